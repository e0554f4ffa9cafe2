"""Published checkpoints, served over HTTP, against transformers in float32."""

import argparse
import functools
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from transformers import AutoTokenizer

from tests.conformance import handbook, reference
from tests.conformance.cache import cached
from tests.conformance.serving import serve

SCORE_TOLERANCE = 1e-3
NEAR_TIE = 1e-4
MOST_NEAR_TIES = 0.01

TRANSLATE = [f"translate English to {name}: " for name in ("German", "French", "Romanian")]
INSTRUCT = [*TRANSLATE, "Rewrite this in simpler words: ", "Ask a question about this: ", ""]


@dataclass
class Subject:
    source: str
    cases: int
    sample: int
    prefixes: tuple[str, ...] = ("",)
    article_prefix: str = ""
    decoder_only: bool = False
    articles_only: bool = False  # with the checkpoint's own settings


SUBJECTS = [
    Subject("google-t5/t5-small", 200, 24, tuple(TRANSLATE), "summarize: "),
    Subject("google/flan-t5-small", 200, 24, tuple(INSTRUCT), "summarize: "),
    Subject("google/flan-t5-base", 30, 0, tuple(INSTRUCT), "summarize: "),
    Subject("openai-community/gpt2", 40, 6, decoder_only=True),
    Subject("HuggingFaceTB/SmolLM2-135M-Instruct", 20, 0, decoder_only=True),
    Subject("facebook/bart-large-cnn", 8, 0, articles_only=True),
]

load_model = functools.lru_cache(maxsize=1)(reference.load_model)
sentences = functools.cache(handbook.sentences)
articles = functools.cache(handbook.articles)


def transformers_gives(source, ids, parameters):
    return cached(
        [reference.VERSION, source, ids, parameters],
        lambda: reference.generate(load_model(source), ids, parameters),
    )


def make_case(subject, tokenizer, index):
    """A request body, and what transformers gives for it."""
    rng = random.Random(f"{subject.source} {index}")
    if subject.articles_only:
        text = articles("measuring")[index]
    elif index % 10 == 9:
        text = subject.article_prefix + rng.choice(articles("measuring", 200))
    else:
        text = rng.choice(subject.prefixes) + rng.choice(sentences("measuring"))
    ids = tokenizer(text, truncation=True).input_ids

    parameters = {}
    if not subject.articles_only:
        parameters = {"num_beams": 4, "max_new_tokens": 64}
    if not subject.articles_only and index % 4 > 0:
        opening = transformers_gives(
            subject.source, ids, {"max_new_tokens": 6, "min_new_tokens": 6}
        )
        likely = opening["sequences"][0]["token_ids"]
        prompt = len(ids) if subject.decoder_only else 1
        parameters = reference.random_parameters(rng, likely, tokenizer.eos_token_id, 64, prompt)
    body = {"text_input": text, "parameters": parameters | {"truncate": True, "split": "none"}}
    return body, transformers_gives(subject.source, ids, parameters)


def compare(subject, tokenizer, cases, replies):
    near_ties = wrong = 0
    worst = 0.0
    for (body, expected), reply in zip(cases, replies, strict=True):
        ours, theirs = reply["sequences"], expected["sequences"]
        if [s["token_ids"] for s in ours] != [s["token_ids"] for s in theirs]:
            is_tie = expected["margin"] < NEAR_TIE
            near_ties += is_tie
            wrong += not is_tie
            print(f"  {'near-tie' if is_tie else 'WRONG'}, margin {expected['margin']:.1e}: {body}")
            continue
        for mine, other in zip(ours, theirs, strict=True):
            worst = max(worst, abs(mine["score"] - other["score"]))
            text = reference.decode(tokenizer, other["token_ids"])
            if not reference.is_text_of(mine["text"], text, body["text_input"]):
                wrong += 1
                print(f"  WRONG text: {mine['text']!r}, not {text!r}")
    print(
        f"{subject.source}: {len(cases)} cases, {wrong} wrong, {near_ties} near-ties, "
        f"scores within {worst:.1e}"
    )
    return wrong == 0 and near_ties <= MOST_NEAR_TIES * len(cases) and worst <= SCORE_TOLERANCE


def streamed(server, body):
    """The last event's sequences, provided that the pieces join to the best of them."""
    events = list(server.stream("model", body))
    sequences = events[-1]["sequences"]
    assert "".join(event["text_output"] for event in events) == sequences[0]["text"]
    assert [i for event in events for i in event["token_ids"]] == sequences[0]["token_ids"]
    return sequences


def is_same_under_load(subject, bodies, alone):
    """All at once, streamed: on one thread, on two, and on 16 in four lanes."""
    same = True
    for threads in ("1", "2", "16"):
        arguments = f"model={subject.source}", "--threads", threads, "--lane-threads", "4"
        with serve(*arguments) as server, ThreadPoolExecutor(len(bodies)) as clients:
            found = list(clients.map(functools.partial(streamed, server), bodies))
        same &= found == [reply["sequences"] for reply in alone]
    print(f"  {len(bodies)} streams at once: {'the same bit for bit' if same else 'DIFFERENT'}")
    return same


def check(subject, count):
    tokenizer = AutoTokenizer.from_pretrained(subject.source)
    cases = [make_case(subject, tokenizer, index) for index in range(count)]
    bodies = [body for body, _ in cases]
    with serve(f"model={subject.source}") as server:
        replies = [server.generate("model", body) for body in bodies]
    crowd = 3 if subject.articles_only else 33
    return compare(subject, tokenizer, cases, replies) & is_same_under_load(
        subject, bodies[:crowd], replies[:crowd]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", action="store_true")
    parser.add_argument("--model", default="", help="only checkpoints whose id holds this")
    arguments = parser.parse_args()
    counts = [(s, s.sample if arguments.sample else s.cases) for s in SUBJECTS]
    passed = [check(s, count) for s, count in counts if count and arguments.model in s.source]
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
