"""The least time in which a machine could multiply by a model's weights for a given job."""

import heapq
import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from bench.generation.models import Model

PARTLY_CACHED_BYTES = 100e6


@dataclass(frozen=True)
class Machine:
    peak: dict[str, float]  # operations a second, by precision
    bandwidth: float  # bytes a second
    cached_bandwidth: float  # over at most PARTLY_CACHED_BYTES

    def seconds(self, part: dict[str, int], rows: int, precision: str) -> float:
        size = part["weights"] if precision == "int8" else part["lossless_bytes"]
        bandwidth = self.cached_bandwidth if size <= PARTLY_CACHED_BYTES else self.bandwidth
        return max(size / bandwidth, 2 * part["weights"] * rows / self.peak[precision])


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


def roofline(machine: Machine, model: Model, precision: str, work: dict[str, Any]) -> float:
    """Each client sends its next request as soon as it has an answer, and all share each step."""
    size, clients = sizes(model), work["clients"]
    free_at = [0] * clients
    rows = np.zeros(sum(work["output_tokens"]), int)
    for tokens in work["output_tokens"]:
        first = heapq.heappop(free_at)
        rows[first] += 1
        rows[first + 1 : first + tokens] += work["beams"]
        heapq.heappush(free_at, first + tokens)

    read = work["input_tokens"] if clients == 1 else [sum(work["input_tokens"])]
    reading = sum(machine.seconds(size["input"], tokens, precision) for tokens in read)
    return reading + sum(machine.seconds(size["step"], count, precision) for count in rows if count)


def operations(model: Model, tokens: int, beams: int) -> float:
    """Of an encoder-decoder with like stacks, for that many tokens in and out, with attention."""
    size = sizes(model)
    rows = tokens * beams
    products = tokens * size["input"]["weights"] + rows * size["step"]["weights"]
    keys_read = tokens * tokens + rows * 1.5 * tokens
    return 2 * products + 4 * keys_read * size["attention_width"]
