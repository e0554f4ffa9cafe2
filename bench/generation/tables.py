"""Turns results into Markdown tables."""

import importlib.metadata
from collections.abc import Callable, Iterable
from statistics import geometric_mean, median
from typing import Any

import numpy as np

from bench import report
from bench.generation.engines import PRECISIONS
from bench.generation.machine import MACHINE
from bench.generation.models import Model
from bench.generation.results import Piece, Result, Results, fastest_peer, request_seconds
from bench.generation.roofline import best_limits, roofline, sizes
from bench.generation.sections import RACES, use_of

NAMES = {
    "beamd": "beamd",
    "ctranslate2": "CTranslate2",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "transformers": "transformers",
}
CELL = ["Model", "Precision", "Clients"]


def markdown(header: report.Row, rows: Iterable[report.Row]) -> str:
    """Leaves out the columns that are empty, and is nothing if there are no rows."""
    lines = list(rows)
    kept = [i for i in range(len(header)) if any(line[i] != "" for line in lines)]
    first, *rest = ([line[i] for i in kept] for line in [header, *lines])
    return report.markdown(first, rest) if lines else ""


def _ms(seconds: float) -> str:
    return f"{seconds * 1e3:.{0 if seconds >= 0.1 else 1}f}"


def _mb(size: float) -> str:
    return f"{size / 1e6:.0f}"


def _p95(found: dict[str, Any]) -> float:
    return float(np.percentile(found["latencies"], 95))


def _cell(piece: Piece) -> list[Any]:
    return [piece.model.name, piece.precision, piece.clients]


def _by_engine(result: Result, engines: Iterable[str], show: Callable[[Any], str]) -> list[str]:
    return [show(result[engine]) if engine in result else "" for engine in engines]


def _time_and_spread(found: dict[str, Any]) -> str:
    turns = found["seconds"]
    spread = (max(turns) - min(turns)) / 2 / median(turns)
    return f"{_ms(request_seconds(found))} ±{spread:.0%} ({len(turns)})"


def speedup(result: Result) -> float:
    return request_seconds(result[fastest_peer(result)]) / request_seconds(result["beamd"])


def _speedup_range(result: Result) -> str:
    ours, theirs = result["beamd"]["seconds"], result[fastest_peer(result)]["seconds"]
    return f"{min(theirs) / max(ours):.2f} to {max(theirs) / min(ours):.2f}"


class Tables:
    def __init__(self, results: Results, pieces: list[Piece]) -> None:
        self.results = results
        self.pieces = pieces

    def measured(self, section: str) -> list[tuple[Piece, Result]]:
        """The pieces that have beamd's result, and a peer's if they compare."""
        found = ((piece, self.results.read(piece)) for piece in self.pieces)
        return [
            (piece, result)
            for piece, result in found
            if piece.section == section
            and "beamd" in result
            and len(result) >= min(2, len(piece.engines))
        ]

    def all(self) -> dict[str, str]:
        races = {section: self.race(section) for section in RACES}
        others = [self.roofline, self.work, self.arrivals, self.memory, self.quality, self.scaling]
        others += [self.streaming, self.loading, self.settings, self.weights, self.machine_used]
        return races | {make.__name__: make() for make in others}

    def summary(self) -> str:
        def mean(model: Model, section: str, precision: str) -> str:
            """Only of both counts of clients."""
            ratios = [
                speedup(result)
                for piece, result in self.measured(section)
                if (piece.model, piece.precision) == (model, precision)
            ]
            return f"{geometric_mean(ratios):.2f}x" if len(ratios) == 2 else ""

        def row(model: Model) -> list[str]:
            least = min(speedup(result) for piece, result in beams if piece.model is model)
            means = [
                mean(model, race, precision) for race in RACES for precision in ("int8", "fp32")
            ]
            return [model.name, *means[:2], f"{least:.2f}x", *means[2:]]

        beams = self.measured("beams")
        header = ["Model", "int8", "fp32", "Lowest cell", "Greedy int8", "Greedy fp32"]
        return markdown(header, map(row, dict.fromkeys(piece.model for piece, _ in beams)))

    def race(self, section: str) -> str:
        rows = [
            [
                *_cell(piece),
                *_by_engine(result, NAMES, _time_and_spread),
                f"{speedup(result):.2f}x",
                _speedup_range(result),
            ]
            for piece, result in self.measured(section)
        ]
        return markdown([*CELL, *NAMES.values(), "Speed-up", "Worst to best"], rows)

    def roofline(self) -> str:
        def row(piece: Piece, ours: dict[str, Any]) -> list[Any]:
            lengths = [len(output) for output in ours["outputs"]]
            work = ours | {"clients": piece.clients, "output_tokens": lengths}
            least = roofline(ours["limits"], piece.model, piece.precision, work) / len(lengths)
            seconds = request_seconds(ours)
            given = [ours["beams"], f"{ours['limits']['bytes'] / 1e9:.0f}"]
            return [*_cell(piece), *given, _ms(least), _ms(seconds), f"{least / seconds:.0%}"]

        measured = self.measured("beams") + self.measured("greedy")
        rows = [row(piece, result["beamd"]) for piece, result in measured]
        return markdown([*CELL, "Beams", "GB/s", "Roofline, ms", "beamd, ms", "Share"], rows)

    def weights(self) -> str:
        models = dict.fromkeys(piece.model for piece, _ in self.measured("beams"))
        parts = [(part, key) for part in ("input", "step") for key in ("weights", "lossless_bytes")]
        rows = [
            [
                m.name,
                *(_mb(sizes(m)[part][key]) for part, key in parts),
                sizes(m)["attention_width"],
            ]
            for m in models
        ]
        header = [
            "Input weights, millions",
            "MB in fp32",
            "Step weights, millions",
            "MB in fp32",
            "Attention width",
        ]
        return markdown(["Model", *header], rows)

    def work(self) -> str:
        def row(piece: Piece, result: Result) -> list[Any]:
            ours = result["beamd"]

            def show(found: dict[str, Any]) -> str:
                return f"{sum(map(len, found['outputs']))} ({found['likeness']:.0%})"

            given = [len(ours["outputs"]), sum(ours["input_tokens"])]
            return [*_cell(piece), *given, *_by_engine(result, NAMES, show)]

        rows = [row(*measured) for measured in self.measured("beams")]
        return markdown([*CELL, "Requests", "Tokens in", *NAMES.values()], rows)

    def memory(self) -> str:
        rows = [
            [*_cell(piece), *_by_engine(result, NAMES, lambda found: _mb(found["memory"]))]
            for piece, result in self.measured("beams")
        ]
        return markdown([*CELL, *NAMES.values()], rows)

    def arrivals(self) -> str:
        def row(piece: Piece, result: Result) -> list[Any]:
            peer = max(result.keys() - {"beamd"}, key=lambda name: result[name]["when"])
            ours, theirs = _p95(result["beamd"]), _p95(result[peer])
            load = [len(result[peer]["latencies"]), f"{result[peer]['rate']:.1f}"]
            times = [_ms(ours), _ms(theirs), f"{ours / theirs:.2f}"]
            return [*_cell(piece)[:2], NAMES[peer], *load, *times]

        header = ["Peer", "Requests", "A second", "beamd's p95, ms", "Peer's p95, ms", "Ratio"]
        return markdown([*CELL[:2], *header], (row(*found) for found in self.measured("arrivals")))

    def quality(self) -> str:
        rows = [
            [piece.model.name, NAMES[engine], f"{found['chrf']:.2f}"]
            + [f"{found['same']} of {found['sentences']}"]
            for piece, result in self.measured("quality")
            for engine, found in result.items()
        ]
        return markdown(["Model", "Engine", "chrF", "Sentences unchanged"], rows)

    def scaling(self) -> str:
        rows = []
        for piece, result in self.measured("scaling"):
            ours = result["beamd"]
            for point in ours["points"]:
                beams, tokens, seconds = point["beams"], point["tokens"], point["seconds"]
                work: dict[str, Any] = {"input_tokens": [tokens], "output_tokens": [tokens]}
                work |= {"clients": 1, "beams": beams}
                least = roofline(ours["limits"], piece.model, piece.precision, work)
                figures = [_ms(least), _ms(seconds), f"{least / seconds:.0%}"]
                rows.append([piece.precision, beams, tokens, *figures])
        header = ["Precision", "Beams", "Tokens in and out", "Roofline, ms", "beamd, ms", "Share"]
        return markdown(header, rows)

    def streaming(self) -> str:
        def row(piece: Piece, times: list[tuple[float, float]]) -> list[Any]:
            medians = [_ms(median(column)) for column in zip(*times, strict=True)]
            share = median(first / end for first, end in times)
            return [*_cell(piece)[:2], len(times), *medians, f"{share:.0%}"]

        rows = [
            row(piece, result["beamd"]["times"]) for piece, result in self.measured("streaming")
        ]
        return markdown([*CELL[:2], "Requests", "First text, ms", "Whole, ms", "Share"], rows)

    def loading(self) -> str:
        rows = [
            [piece.precision, NAMES[engine], _ms(found["seconds"]), _mb(found["peak"])]
            + [_mb(found["held"]), f"{found['peak'] / found['held']:.2f}"]
            for piece, result in self.measured("loading")
            for engine, found in result.items()
        ]
        return markdown(["Precision", "Engine", "ms", "Peak, MB", "Held, MB", "Ratio"], rows)

    def settings(self) -> str:
        rows = {
            (
                NAMES[engine],
                use_of(piece, engine).model.name,
                *_cell(piece)[1:],
                "; ".join(f"{name}: {value}" for name, value in sorted(found["settings"].items())),
            )
            for piece, result in self.measured("beams")
            for engine, found in result.items()
            if engine not in ("beamd", "transformers")
        }
        return markdown(["Peer", "Tuned on", *CELL[1:], "Settings"], sorted(rows))

    def machine_used(self) -> str:
        readings = [result["beamd"]["limits"] for _, result in self.measured("beams")]
        best = best_limits(readings) if readings else {}
        peaks = (f"{best[name] / 1e9:.0f} Gop/s in {name}" for name in PRECISIONS if best)
        peers = (f"{NAMES[name]} {importlib.metadata.version(name)}" for name in list(NAMES)[1:])
        rows = [
            ["Peak", ", ".join(peaks)],
            ["Peers", ", ".join(peers)],
        ]
        return markdown(["Machine", MACHINE], rows)
