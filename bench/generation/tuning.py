"""Finds each peer's best settings by changing one at a time.

What was found is kept for each kind of machine and version of a peer, beside the results.
"""

import importlib.metadata
import json
import math
from dataclasses import dataclass, replace

from bench.generation.checking import WrongOutput, check_outputs
from bench.generation.engines import start_peer
from bench.generation.machine import MACHINE
from bench.generation.models import T5_SMALL, Model
from bench.generation.work import Job
from bench.report import RESULTS

Settings = dict[str, str]

KEPT = RESULTS / "generation_settings.json"
GEMMS = ["oneDNN", "oneDNN, packed", "MKL", "MKL, packed"]
CLEAR_GAIN = 0.97


@dataclass(frozen=True)
class Use:
    """What a peer is tuned for."""

    peer: str
    precision: str
    many_clients: bool
    model: Model

    @property
    def name(self) -> str:
        version = importlib.metadata.version(self.peer)
        clients = "many clients" if self.many_clients else "one client"
        return f"{self.peer} {version}, {self.model.name}, {self.precision}, {clients}"

    def simpler(self) -> "Use | None":
        """The use whose best settings this one starts from."""
        if self.model is not T5_SMALL:
            return replace(self, model=T5_SMALL)
        return replace(self, many_clients=False) if self.many_clients else None

    def choices(self) -> dict[str, list[str]]:
        is_first = self.model is T5_SMALL
        found = {}
        if self.peer == "ctranslate2" and is_first:
            found["gemm"] = GEMMS
            found["openmp"] = ["libgomp", "libomp"]
        elif (self.peer, self.precision) == ("ctranslate2", "fp32") and self.model.large:
            found["gemm"] = ["oneDNN, packed", "MKL, packed"]
        if (self.peer, self.precision) == ("openvino", "int8") and (is_first or self.model.large):
            found["activations"] = ["int8 in groups of 32", "int8 in groups of 128", "bf16"]
        found["threads"] = ["within a batch"]
        if self.many_clients:
            found["threads"].append("across batches")
        elif is_first:
            found["threads"].append("one")
        if self.many_clients and is_first:
            found["batch"] = ["full", "half"]
        return found


def trial_job(use: Use) -> Job:
    clients = use.model.many_clients if use.many_clients else 1
    job = use.model.job(clients if use.model.large else 2 * clients, clients, part="tuning")
    return replace(job, search=job.search.of_length(6 if use.model.large else 12))


def _trial(use: Use, settings: Settings) -> float:
    """The time, which is infinite for settings that give wrong outputs."""
    job = trial_job(use)
    with start_peer(use.peer, use.model, use.precision, settings) as peer:
        outcomes = [peer.run(job) for _ in range(2 if use.many_clients else 3)]
    seconds = min(outcome.seconds for outcome in outcomes)
    print(f"{use.name}, with {settings}: {seconds:.3f} s", flush=True)
    try:
        check_outputs(use.peer, use.model, use.precision, job, outcomes[0].outputs)
    except WrongOutput as problem:
        print(problem, flush=True)
        return math.inf
    return seconds


def _tune(use: Use) -> Settings:
    simpler, choices = use.simpler(), use.choices()
    best = {name: values[0] for name, values in choices.items()}
    best |= best_settings(simpler) if simpler else {}
    least = None
    for name, values in choices.items():
        for value in [value for value in values if value != best[name]]:
            least = least or _trial(use, best)
            seconds = _trial(use, best | {name: value})
            if seconds < CLEAR_GAIN * least:
                best[name], least = value, seconds
    return best


def _kept() -> dict[str, dict[str, Settings]]:
    return json.loads(KEPT.read_text())


def best_settings(use: Use) -> Settings:
    if use.peer == "transformers":
        return {"threads": "within a batch"}
    if known := _kept().get(MACHINE, {}).get(use.name):
        return known
    best = _tune(use)
    kept = _kept()
    kept.setdefault(MACHINE, {})[use.name] = best
    KEPT.write_text(json.dumps(kept, indent=2, sort_keys=True) + "\n")
    return best
