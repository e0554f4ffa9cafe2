"""Turns results into Markdown tables."""

import importlib.metadata
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import numpy as np

from bench.generation.engines import PRECISIONS, THREADS
from bench.generation.results import Piece, Result, Results, fastest_peer, request_seconds
from bench.generation.roofline import best_limits, roofline, sizes
from bench.generation.sections import RACES, pieces_of
from bench.report import markdown

NAMES = {
    "beamd": "beamd",
    "ctranslate2": "CTranslate2",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "transformers": "transformers",
}
CELL = ["Model", "Precision", "Clients"]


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


def speedup(result: Result, peer: str | None = None) -> float:
    """Over that peer, or the fastest."""
    return request_seconds(result[peer or fastest_peer(result)]) / request_seconds(result["beamd"])


class Tables:
    def __init__(self, results: Results) -> None:
        self.results = results

    def measured(self, section: str) -> list[tuple[Piece, Result]]:
        """The pieces that have beamd's result, and a peer's if they compare."""
        found = ((piece, self.results.read(piece)) for piece in pieces_of(section))
        return [
            (piece, result)
            for piece, result in found
            if "beamd" in result and len(result) >= min(2, len(piece.engines))
        ]

    def all(self) -> dict[str, str]:
        races = {section: self.race(section) for section in RACES}
        others = [self.roofline, self.work, self.arrivals, self.memory, self.quality, self.scaling]
        others += [self.streaming, self.loading, self.settings, self.weights, self.machine_used]
        return {"summary": self.summary()} | races | {make.__name__: make() for make in others}

    def summary(self) -> str:
        columns = {
            "int8, fastest peer": ("beams", "int8", None),
            "fp32, fastest peer": ("beams", "fp32", None),
            "fp32, CTranslate2": ("beams", "fp32", "ctranslate2"),
            "Greedy int8, fastest peer": ("greedy", "int8", None),
            "Greedy fp32, fastest peer": ("greedy", "fp32", None),
            "AVX2 int8, CTranslate2": ("avx2", "int8", None),
            "AVX2 fp32, CTranslate2": ("avx2", "fp32", None),
        }

        def mean(model: str, section: str, precision: str, peer: str | None) -> str:
            ratios = [
                speedup(result, peer)
                for piece, result in self.measured(section)
                if (piece.model.name, piece.precision) == (model, precision)
                and (peer is None or peer in result)
            ]
            return f"{geometric_mean(ratios):.2f}x" if ratios else ""

        models = dict.fromkeys(piece.model.name for piece, _ in self.measured("beams"))
        rows = [[model, *(mean(model, *column) for column in columns.values())] for model in models]
        return markdown(["Model", *columns], rows)

    def race(self, section: str) -> str:
        engines = pieces_of(section)[0].engines
        rows = [
            [
                *_cell(piece),
                *_by_engine(result, engines, lambda found: _ms(request_seconds(found))),
                f"{speedup(result):.2f}x",
            ]
            for piece, result in self.measured(section)
        ]
        return markdown([*CELL, *(NAMES[engine] for engine in engines), "Speed-up"], rows)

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
                same = sum(a == b for a, b in zip(found["outputs"], ours["outputs"], strict=True))
                total = sum(map(len, found["outputs"]))
                return str(total) if found is ours else f"{total} ({same})"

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
                NAMES[engine] + (", AVX2" if section == "avx2" else ""),
                "large" if piece.model.large else "small",
                *_cell(piece)[1:],
                "; ".join(f"{name}: {value}" for name, value in sorted(found["settings"].items())),
            )
            for section in ("beams", "avx2")
            for piece, result in self.measured(section)
            for engine, found in result.items()
            if engine not in ("beamd", "transformers")
        }
        return markdown(["Peer", "Models", *CELL[1:], "Settings"], sorted(rows))

    def machine_used(self) -> str:
        facts = dict(re.findall(r"(?m)^(.*?)\s*: (.*)$", Path("/proc/cpuinfo").read_text()))
        cpu = f"{facts.get('model name', 'unnamed')}, family {facts.get('cpu family', 'unknown')}"
        readings = [result["beamd"]["limits"] for _, result in self.measured("beams")]
        best = best_limits(readings) if readings else {}
        peaks = (f"{best[name] / 1e9:.0f} Gop/s in {name}" for name in PRECISIONS if best)
        peers = (f"{NAMES[name]} {importlib.metadata.version(name)}" for name in list(NAMES)[1:])
        rows = [
            ["Peak", ", ".join(peaks)],
            ["Peers", ", ".join(peers)],
        ]
        return markdown(["Machine", f"{THREADS} cores of {cpu}"], rows)


def rewrite(page: Path, tables: dict[str, str]) -> None:
    """Puts each table between its <!-- name --> and <!-- end --> in the page."""
    text = page.read_text()
    for name, table in tables.items():
        before, marker, rest = text.partition(f"<!-- {name} -->\n")
        if not marker:
            raise ValueError(f"{page} has no place for the table '{name}'")
        text = f"{before}{marker}{table}\n{rest[rest.index('<!-- end -->') :]}"
    page.write_text(text)
