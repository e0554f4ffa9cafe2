"""Holds each engine's outputs to ONNX Runtime's in fp32, so that no time for nonsense counts."""

import importlib.metadata
from difflib import SequenceMatcher
from statistics import mean

from bench.generation.engines import start_peer
from bench.generation.models import Model
from bench.generation.work import Job, Tokens
from tests.conformance.cache import cached

MOST_LENGTH_RATIO = 1.3


class WrongOutput(Exception):
    pass


def reference_outputs(model: Model, job: Job) -> list[Tokens]:
    def generate() -> list[Tokens]:
        with start_peer("onnxruntime", model, "fp32", {"threads": "one"}) as peer:
            return peer.run(Job(job.inputs, job.search, model.many_clients)).outputs

    version = importlib.metadata.version("onnxruntime")
    inputs = [given.ids for given in job.inputs]
    return cached(["outputs", version, model.name, vars(job.search), inputs], generate)


def _least_likeness(engine: str, model: Model, precision: str) -> float:
    if precision == "fp32":
        return 0.7 if engine == "ctranslate2" else 0.95  # whose search is not quite the same
    # Where no source holds the output to a course, one other token changes all that follows.
    return 0.4 if model.hub_id and model.text != "prompts" else 0.15


def check_outputs(
    engine: str, model: Model, precision: str, job: Job, outputs: list[Tokens]
) -> float:
    """The mean share of an output's tokens that match the reference's, in order."""
    wanted = reference_outputs(model, job)
    pairs = zip(outputs, wanted, strict=True)
    likeness = mean(SequenceMatcher(None, *pair, autojunk=False).ratio() for pair in pairs)
    length = sum(map(len, outputs)) / sum(map(len, wanted))
    is_alike = likeness >= _least_likeness(engine, model, precision)
    if not is_alike or not 1 / MOST_LENGTH_RATIO <= length <= MOST_LENGTH_RATIO:
        raise WrongOutput(
            f"{engine}'s outputs for {model.name} in {precision} are {likeness:.0%} like "
            f"the reference's, and {length:.2f} times as long"
        )
    return likeness
