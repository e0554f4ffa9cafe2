"""Finds each peer's best settings on this machine, once, by changing one at a time."""

import importlib.metadata
from dataclasses import dataclass, replace

from bench.generation.engines import THREADS, start_peer
from bench.generation.models import NLLB, T5_SMALL
from tests.conformance.cache import cached

Settings = dict[str, str]

GEMMS = ["oneDNN", "oneDNN, packed", "MKL", "MKL, packed"]
CLEAR_GAIN = 0.97


@dataclass(frozen=True)
class Use:
    """What a peer is tuned for."""

    peer: str
    precision: str
    many_clients: bool = False
    large: bool = False
    avx2: bool = False

    def simpler(self) -> "Use | None":
        """The use whose best settings this one starts from."""
        if self.avx2:
            return replace(self, avx2=False)
        if self.large:
            return replace(self, large=False)
        return replace(self, many_clients=False) if self.many_clients else None

    def choices(self) -> dict[str, list[str]]:
        if self.avx2:
            return {} if self.large else {"gemm": GEMMS}
        found = {}
        if self.peer == "ctranslate2" and not self.large:
            found["gemm"] = GEMMS
            found["openmp"] = ["libgomp", "libomp"]
        elif (self.peer, self.precision) == ("ctranslate2", "fp32"):
            found["gemm"] = ["oneDNN, packed", "MKL, packed"]
        if (self.peer, self.precision) == ("openvino", "int8"):
            found["activations"] = ["int8 in groups of 32", "int8 in groups of 128", "bf16"]
        if self.many_clients:
            found["threads"] = ["within a batch", "across batches"]
        elif not self.large:
            found["threads"] = ["within a batch", "one"]
        if self.many_clients and not self.large:
            found["batch"] = ["full", "half"]
        return found


def _trial(use: Use, settings: Settings) -> float:
    model = NLLB if use.large else T5_SMALL
    clients = model.many_clients if use.many_clients else 1
    job = model.job(clients if use.large else 2 * clients, clients, part="tuning")
    job = replace(job, search=job.search.of_length(6 if use.large else 16))

    def measure() -> float:
        with start_peer(use.peer, model, use.precision, settings, use.avx2) as peer:
            seconds = min(peer.run(job).seconds for _ in range(2 if use.many_clients else 3))
        print(f"{use} with {settings}: {seconds:.3f} s", flush=True)
        return seconds

    version = importlib.metadata.version(use.peer)
    return cached(["trial", version, THREADS, vars(use), settings], measure)


def best_settings(use: Use) -> Settings:
    if use.peer == "transformers":
        return {"threads": "within a batch"}
    simpler, choices = use.simpler(), use.choices()
    best = {name: values[0] for name, values in choices.items()}
    best |= best_settings(simpler) if simpler else {}
    for name, values in choices.items():
        for value in values:
            candidate = best | {name: value}
            if candidate != best and _trial(use, candidate) < CLEAR_GAIN * _trial(use, best):
                best = candidate
    return best
