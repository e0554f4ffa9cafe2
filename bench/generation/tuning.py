"""Finds each peer's best settings on this machine, once, by changing one at a time."""

import importlib.metadata
import math
from dataclasses import dataclass, replace

from bench.generation.checking import WrongOutput, check_outputs
from bench.generation.engines import start_peer
from bench.generation.machine import MACHINE
from bench.generation.models import NLLB, T5_SMALL, Model
from bench.generation.work import Job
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

    @property
    def model(self) -> Model:
        return NLLB if self.large else T5_SMALL

    def simpler(self) -> "Use | None":
        """The use whose best settings this one starts from."""
        if self.large:
            return replace(self, large=False)
        return replace(self, many_clients=False) if self.many_clients else None

    def choices(self) -> dict[str, list[str]]:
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


def trial_job(use: Use) -> Job:
    clients = use.model.many_clients if use.many_clients else 1
    job = use.model.job(clients if use.large else 2 * clients, clients, part="tuning")
    return replace(job, search=job.search.of_length(6 if use.large else 12))


def _trial(use: Use, settings: Settings) -> float:
    """The time, which is infinite for settings that give wrong outputs."""
    job = trial_job(use)

    def measure() -> float:
        with start_peer(use.peer, use.model, use.precision, settings) as peer:
            outcomes = [peer.run(job) for _ in range(2 if use.many_clients else 3)]
        seconds = min(outcome.seconds for outcome in outcomes)
        print(f"{use} with {settings}: {seconds:.3f} s", flush=True)
        try:
            check_outputs(use.peer, use.model, use.precision, job, outcomes[0].outputs)
        except WrongOutput as problem:
            print(problem, flush=True)
            return math.inf
        return seconds

    version = importlib.metadata.version(use.peer)
    return cached(["trial", version, MACHINE, vars(use), vars(job.search), settings], measure)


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
