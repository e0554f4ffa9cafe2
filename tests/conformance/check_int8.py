"""In int8, checkpoints nearly always choose the next token that they do in fp32, given the same
history, and their translations stay close."""

import argparse
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import sacrebleu
import tokenizers

from bench.generation.models import BART, FLAN_T5_SMALL, GPT2, T5_SMALL, Model
from bench.generation.work import Tokens
from tests.conformance.serving import Server, serve

POSITIONS = 2000
SENTENCES = 300
CLIENTS = 16
GREEDY = {
    "num_beams": 1,
    "min_new_tokens": 0,
    "no_repeat_ngram_size": 0,
    "forced_eos_token_id": None,
}


@dataclass(frozen=True)
class Gate:
    model: Model
    least_agreement: float
    least_chrf: float | None = None
    inputs: int = 80  # enough for POSITIONS
    new_tokens: int = 48


FLAN_T5_BASE = replace(FLAN_T5_SMALL, name="flan-t5-base", hub_id="google/flan-t5-base")
SMOLLM2 = replace(GPT2, name="smollm2", hub_id="HuggingFaceTB/SmolLM2-135M-Instruct")
GATES = [
    Gate(T5_SMALL, 0.99, least_chrf=97),
    Gate(FLAN_T5_SMALL, 0.97, least_chrf=90),
    # Longer greedy texts fall into loops, which are easy to agree on.
    Gate(GPT2, 0.94, inputs=128, new_tokens=16),
    Gate(SMOLLM2, 0.95, inputs=144, new_tokens=16),
    Gate(FLAN_T5_BASE, 0.97),
    Gate(BART, 0.97, inputs=40, new_tokens=64),
]


@dataclass(frozen=True)
class Writer:
    gate: Gate
    tokenizer: tokenizers.Tokenizer
    server: Server

    def go_on(self, ids: Tokens, history: Tokens) -> Tokens:
        """The greedy output after that start, which it includes. An encoder's decoder is given the
        start as text, so it may come back in other tokens."""
        parameters: dict[str, Any] = {"max_new_tokens": self.gate.new_tokens - len(history)}
        body = {"input_ids": ids, "parameters": parameters}
        parameters |= GREEDY
        if self.gate.model.text == "prompts":
            return history + self._tokens(body | {"input_ids": ids + history})
        start = self.gate.model.search.forced_bos_token_id
        if start is not None:
            # Greedy BART repeats this token, which no text can spell.
            parameters["bad_words_ids"] = [[start, start]]
        parameters["target_prefix"] = self.tokenizer.decode(history)
        return self._tokens(body)

    def agreements(self, ids: Tokens, wanted: Tokens) -> Iterator[bool]:
        """Follows the wanted output, and is put back on it after each difference."""
        at = 0 if self.gate.model.search.forced_bos_token_id is None else 1
        while at < len(wanted):
            got = self.go_on(ids, wanted[:at])
            if got[:at] != wanted[:at]:
                at += 1
                continue
            while at < len(wanted) and got[:at] == wanted[:at]:
                yield got[at] == wanted[at]
                at += 1

    def translate(self) -> list[str]:
        if self.gate.least_chrf is None:
            return []
        job = self.gate.model.job(SENTENCES)
        parameters = job.search.parameters() | {"split": "none"}
        bodies = [{"text_input": x.text, "parameters": parameters} for x in job.inputs]
        with ThreadPoolExecutor(CLIENTS) as clients:
            return self.tokenizer.decode_batch(list(clients.map(self._tokens, bodies)))

    def _tokens(self, body: dict[str, Any]) -> Tokens:
        return list(self.server.generate("model", body)["sequences"][0]["token_ids"])


@contextmanager
def start_writer(gate: Gate, *flags: str) -> Iterator[Writer]:
    with serve(f"model={gate.model.checkpoint()}", *flags) as server:
        yield Writer(gate, gate.model.tokenizer(), server)


@dataclass(frozen=True)
class Exact:
    """What fp32 writes."""

    inputs: list[Tokens]
    outputs: list[Tokens]
    translations: list[str]


def write_exactly(gate: Gate) -> Exact:
    inputs = [x.ids for x in gate.model.job(gate.inputs).inputs]
    with start_writer(gate) as writer, ThreadPoolExecutor(CLIENTS) as clients:
        outputs = list(clients.map(lambda ids: writer.go_on(ids, []), inputs))
        return Exact(inputs, outputs, writer.translate())


def check_agreement(title: str, writer: Writer, exact: Exact) -> bool:
    least = writer.gate.least_agreement
    with ThreadPoolExecutor(CLIENTS) as clients:
        found = clients.map(list, map(writer.agreements, exact.inputs, exact.outputs))
        same = [agrees for output in found for agrees in output]
    share = sum(same) / len(same)
    print(
        f"{title}: the same token at {share:.2%} of {len(same)} positions,"
        f" and {least:.0%} of {POSITIONS} are needed",
        flush=True,
    )
    return share >= least and len(same) >= POSITIONS


def check_chrf(title: str, writer: Writer, exact: Exact) -> bool:
    least = writer.gate.least_chrf
    if least is None:
        return True
    rounded = writer.translate()
    chrf = sacrebleu.corpus_chrf(rounded, [exact.translations]).score
    unchanged = sum(a == b for a, b in zip(exact.translations, rounded, strict=True))
    print(
        f"{title}: {unchanged} of {SENTENCES} sentences are unchanged;"
        f" chrF is {chrf:.2f}, and {least} is needed",
        flush=True,
    )
    return chrf >= least


def check(gate: Gate, instruction_sets: list[str]) -> bool:
    exact = write_exactly(gate)
    passed = []
    for isa in instruction_sets:
        title = f"{gate.model.name} on {isa}"
        with start_writer(gate, "--precision", "int8", "--isa", isa) as writer:
            passed += [check_agreement(title, writer, exact), check_chrf(title, writer, exact)]
    return all(passed)


def main() -> int:
    names = [gate.model.name for gate in GATES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", action="store_true", help="skip it")
    parser.add_argument("--models", nargs="+", choices=names, default=names)
    parser.add_argument("--isa", nargs="+", default=["auto"], help="the instruction sets")
    arguments = parser.parse_args()
    if arguments.sample:
        print("skipped: the figures are of all the positions, which take minutes")
        return 0
    passed = [check(gate, arguments.isa) for gate in GATES if gate.model.name in arguments.models]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
