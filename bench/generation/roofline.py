"""The least time in which a machine could do a job's matrix products, attention's included."""

import heapq
import json
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from bench.generation.models import Model
from bench.peaks import measure_peaks

Limits = dict[str, float]  # operations a second in "fp32" and "int8", and "bytes" a second


def measure_limits(model: Model, precision: str) -> Limits:
    briefly = ["--input", "input_ids=[[5, 6]]", "--max-new-tokens=1", "--min-length=0"]
    return measure_peaks(str(model.checkpoint()), "--precision", precision, *briefly)


def best_limits(readings: list[Limits]) -> Limits:
    return {name: max(limits[name] for limits in readings) for name in readings[0]}


def _fits_16_bits(weight: np.ndarray) -> bool:
    fits_bf16 = not (weight.view(np.uint32) & 0xFFFF).any()
    return fits_bf16 or np.array_equal(weight.astype(np.float16), weight)


def _size_of(linears: list[Any]) -> dict[str, int]:
    weights = [linear.weight for linear in linears]
    return {
        "weights": sum(weight.size for weight in weights),
        "lossless_bytes": sum(
            weight.size * (2 if _fits_16_bits(weight) else 4) for weight in weights
        ),
    }


def _linears(stack: Any) -> list[Any]:
    blocks = (block for layer in stack.layers for block in vars(layer).values() if block)
    return [linear for block in blocks for linear in (block.up, block.down)]


@cache
def sizes(model: Model) -> dict[str, Any]:
    """The weights that each input token meets, and those that each step meets."""

    def make(folder: Path) -> None:
        from bench.generation.network import read_network

        network = read_network(model.checkpoint())
        reading = _linears(network.encoder or network.decoder)
        reading += [layer.cross.memory for layer in network.decoder.layers if layer.cross]
        found = {
            "input": _size_of(reading),
            "step": _size_of([*_linears(network.decoder), network.head]),
            "attention_width": len(network.decoder.layers) * network.heads * network.head_size,
        }
        (folder / "sizes.json").write_text(json.dumps(found))

    return json.loads((model.converted("sizes", make) / "sizes.json").read_text())


@dataclass
class Pass:
    """One run through the layers, for all the requests that share it."""

    rows: int = 0
    pairs: int = 0  # of a query and a key
    keys: int = 0  # read from the cache


def _steps(work: dict[str, Any]) -> list[Pass]:
    """Each client sends its next request as soon as it has an answer, and all share each step."""
    free_at = [0] * work["clients"]
    steps: dict[int, Pass] = defaultdict(Pass)
    for given, made in zip(work["input_tokens"], work["output_tokens"], strict=True):
        first = heapq.heappop(free_at)
        for index in range(made):
            step, rows = steps[first + index], work["beams"] if index else 1
            step.rows += rows
            step.pairs += rows * (given + index)
            step.keys += given + index
        heapq.heappush(free_at, first + made)
    return list(steps.values())


def roofline(limits: Limits, model: Model, precision: str, work: dict[str, Any]) -> float:
    size = sizes(model)

    def seconds(part: dict[str, int], run: Pass) -> float:
        weight_bytes = part["weights"] if precision == "int8" else part["lossless_bytes"]
        weights = max(
            weight_bytes / limits["bytes"], 2 * part["weights"] * run.rows / limits[precision]
        )
        key_bytes = 2 * run.keys * (2 if precision == "int8" else 4)
        attention = max(key_bytes / limits["bytes"], 4 * run.pairs / limits["fp32"])
        return weights + attention * size["attention_width"]

    given = work["input_tokens"]
    together = [[tokens] for tokens in given] if work["clients"] == 1 else [given]
    seen = 2 if model.text == "prompts" else 1  # a prompt's tokens see only those before them
    readings = [Pass(sum(group), sum(n * n // seen for n in group)) for group in together]
    return sum(seconds(size["input"], run) for run in readings) + sum(
        seconds(size["step"], run) for run in _steps(work)
    )
