"""Times each constraint on t5-small, over HTTP, against the same requests with none."""

import argparse
import random
import time
from collections.abc import Callable
from typing import Any

from bench.report import Row, markdown, publish
from tests.conformance import handbook, synonyms
from tests.conformance.cache import cached
from tests.conformance.serving import Server, serve

BEAMS = 4
CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GRAMMAR_TOKENS = 100
PAGE = """\
# Constraints

t5-small in `fp32`, one request at a time. Requests take turns with the unconstrained one, and each
counts at its best round.

## One forced word

The 50 sentences of `make conformance ONLY=glossary`, each with one synonym in `force_words`.

{synonyms}

## Long lists

Four beams, and outputs of a fixed length. A line that names only that length has no constraint, and
is the baseline for those below it. Each choice has nine words.

{lists}

## Schemas and patterns

SmolLM2-135M-Instruct in `int8`, whose tokens cost least. Each request writes {tokens} tokens.

{grammars}
"""

Body = dict[str, Any]


def seconds(server: Server, model: str, body: Body) -> float:
    start = time.perf_counter()
    server.generate(model, body)
    return time.perf_counter() - start


def compare(
    server: Server, model: str, rows: dict[str, list[Body]], rounds: int
) -> dict[str, float]:
    """The rows take turns on each input, and a request's best round counts."""
    totals = dict.fromkeys(rows, 0.0)
    for bodies in zip(*rows.values(), strict=True):
        times = [[seconds(server, model, body) for body in bodies] for _ in range(rounds)]
        for name, best in zip(rows, map(min, zip(*times, strict=True)), strict=True):
            totals[name] += best / len(rows[name])
    for name, total in totals.items():
        print(f"{name}: {1000 * total:.1f} ms", flush=True)
    return totals


def synonym_rows(server: Server, beams: int) -> dict[str, list[Body]]:
    cases = synonyms.cases(server, 50, beams)
    return {
        f"`num_beams` {beams}": [case.body(beams, forced=False) for case in cases],
        "With a synonym forced": [case.body(beams) for case in cases],
    }


def german_words(count: int) -> list[str]:
    def collect() -> list[str]:
        found = synonyms.words_of(" ".join(handbook.paragraphs("de-DE")))
        return sorted({word for word in found if word.isascii() and word.isalpha()})

    return random.Random(count).sample(cached("the handbook's German words", collect), count)


def rows_of(tokens: int, settings: dict[str, Body]) -> dict[str, list[Body]]:
    """Outputs of one length, so that only the constraint's own work differs."""
    texts = [synonyms.TASK + text for text in handbook.sentences("measuring")[:2]]
    plain: dict[str, Body] = {f"{tokens} tokens": {}}
    fixed = {
        "num_beams": BEAMS,
        "min_new_tokens": tokens,
        "max_new_tokens": tokens,
        "split": "none",
    }
    return {
        name: [{"text_input": text, "parameters": fixed | extra} for text in texts]
        for name, extra in (plain | settings).items()
    }


def glossary_rows(_: Server) -> dict[str, list[Body]]:
    return rows_of(
        400, {f"{n} `force_words`": {"force_words": german_words(n)} for n in (1, 10, 100)}
    )


def list_rows(_: Server) -> dict[str, list[Body]]:
    settings: dict[str, Body] = {}
    for count in (10, 1000):
        settings[f"{count:,} `stop`"] = {"stop": [word + "#" for word in german_words(count)]}
    for count in (10, 1000, 10000):
        settings[f"{count:,} `bad_words`"] = {"bad_words": german_words(count)}
    return rows_of(40, settings)


def choice_rows(_: Server) -> dict[str, list[Body]]:
    """Every choice is one word of its own, and then the same long ending."""
    ending = " und" * 8
    settings = {
        f"{n:,} `choices`": {
            "choices": [word + ending for word in german_words(n)],
            "max_new_tokens": 40,
        }
        for n in (10, 1000, 10000)
    }
    return rows_of(12, settings)


def prefix_rows(_: Server) -> dict[str, list[Body]]:
    return rows_of(
        10, {f"After a `target_prefix` of {n}": {"target_prefix": "und " * n} for n in (10, 100)}
    )


def grammar_rows(search: Body) -> dict[str, list[Body]]:
    """Neither grammar can be finished within the limit."""
    fields = {
        "name": {"type": "string", "maxLength": 30},
        "age": {"type": "integer", "minimum": 0, "maximum": 120},
        "role": {"enum": ["student", "teacher", "retired"]},
    }
    person = {"type": "object", "properties": fields, "required": list(fields)}
    settings: dict[str, Body] = {
        "none": {"ignore_eos": True},
        "json_schema": {"json_schema": {"type": "array", "items": person, "minItems": 100}},
        "regex": {"regex": r"([A-Z][a-z]+, \d{1,3}, (student|teacher|retired)\n){100}"},
    }
    prompts = ["A JSON list of people with name, age and role:\n", "Once upon a time"]
    fixed = search | {"max_new_tokens": GRAMMAR_TOKENS, "seed": 1}
    return {
        name: [{"text_input": text, "parameters": fixed | extra} for text in prompts]
        for name, extra in settings.items()
    }


def time_grammars(rounds: int) -> list[Row]:
    searches: dict[str, Body] = {
        "Greedy": {},
        "Sampled": {"do_sample": True, "top_k": 0},
        "Four beams": {"num_beams": BEAMS},
    }
    rows: list[Row] = []
    with serve("--precision", "int8", f"model={CHAT_MODEL}") as server:
        for name, search in searches.items():
            plain, *others = compare(server, "model", grammar_rows(search), rounds).values()
            rows.append([name, *(f"{other / plain:.2f}x" for other in others)])
    return rows


PARTS: dict[str, Callable[[Server], dict[str, list[Body]]]] = {
    "synonyms": lambda server: synonym_rows(server, BEAMS),
    "greedy": lambda server: synonym_rows(server, 1),
    "glossary": glossary_rows,
    "lists": list_rows,
    "choices": choice_rows,
    "prefix": prefix_rows,
}


def report(forced: list[Row], lists: list[Row], grammars: list[Row]) -> None:
    page = PAGE.format(
        synonyms=markdown(["`num_beams`", "Time against unconstrained"], forced),
        lists=markdown(["Request", "ms"], lists),
        tokens=GRAMMAR_TOKENS,
        grammars=markdown(["Time against unconstrained", "`json_schema`", "`regex`"], grammars),
    )
    publish("constraints", page)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    with serve(synonyms.MODEL) as server:
        times = {
            part: compare(server, "t5", PARTS[part](server), arguments.rounds)
            for part in arguments.only
        }
    if times.keys() != PARTS.keys():
        return
    forced: list[Row] = []
    for beams, part in [(BEAMS, "synonyms"), (1, "greedy")]:
        plain, constrained = times.pop(part).values()
        forced.append([beams, f"{constrained / plain:.2f}x"])
    lists = (request for part in times.values() for request in part.items())
    report(
        forced,
        [[name, f"{1000 * total:.0f}"] for name, total in lists],
        time_grammars(arguments.rounds),
    )


if __name__ == "__main__":
    main()
