"""What an engine is asked to do, and what it hands back."""

from dataclasses import dataclass, replace
from pathlib import Path

Tokens = list[int]


@dataclass(frozen=True)
class Search:
    """The fields have the names and meanings of transformers' GenerationConfig."""

    num_beams: int = 4
    max_new_tokens: int = 128
    min_new_tokens: int = 0
    length_penalty: float = 1.0
    no_repeat_ngram_size: int = 0
    forced_bos_token_id: int | None = None
    forced_eos_token_id: int | None = None

    def of_length(self, tokens: int) -> "Search":
        return replace(self, min_new_tokens=tokens, max_new_tokens=tokens)

    def parameters(self) -> dict[str, float]:
        """Stopping at `num_beams` finished hypotheses is the one rule that every engine has."""
        given = {name: value for name, value in vars(self).items() if value is not None}
        return given | {"early_stopping": True}


@dataclass(frozen=True)
class Input:
    ids: Tokens
    text: str | None = None


@dataclass(frozen=True)
class Job:
    inputs: list[Input]
    search: Search
    clients: int = 1
    arrivals: list[float] | None = None  # when each input is sent, however busy the engine is

    def warm_up(self) -> "Job":
        return Job(self.inputs[: self.clients], self.search.of_length(3), self.clients)


@dataclass(frozen=True)
class Outcome:
    seconds: float
    outputs: list[Tokens]
    latencies: list[float]  # of a job with arrivals


@dataclass(frozen=True)
class Setup:
    """How a peer is loaded."""

    folder: Path
    precision: str
    threads: int
    settings: dict[str, str]

    @property
    def replicas(self) -> int:
        """How many batches run at once."""
        return self.threads if self.settings["threads"] == "across batches" else 1

    @property
    def threads_per_replica(self) -> int:
        return self.threads if self.settings["threads"] == "within a batch" else 1
