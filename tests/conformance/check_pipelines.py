"""Pipelines over HTTP: an exported t5-small beside its checkpoint, and the bundled model."""

import argparse
import re
import sys
from concurrent.futures import ThreadPoolExecutor

from config.pronounce.words import held_out_words
from tests.conformance import handbook, t5_pipeline
from tests.conformance.pronouncing import FOLDER, NumpySearch, spell
from tests.conformance.serving import serve

T5 = "google-t5/t5-small"
T5_SETTINGS = [
    {"num_beams": 1},
    {"num_beams": 4, "num_return_sequences": 2},
    {"num_beams": 3, "no_repeat_ngram_size": 2, "length_penalty": 2, "early_stopping": True},
]
SCORE_TOLERANCE = 1e-3
NEAR_TIE = 1e-4
LEAST_ACCURACY = 0.60


def check_t5(count):
    """The requests go at once, so that searches of different ages are in the batch together."""
    bodies = [
        {
            "text_input": f"translate English to German: {sentence}",
            "parameters": {
                "max_new_tokens": 80,
                "split": "none",
                **T5_SETTINGS[i % len(T5_SETTINGS)],
            },
        }
        for i, sentence in enumerate(handbook.sentences("measuring")[:count])
    ]
    with (
        serve(f"direct={T5}", f"unrolled={t5_pipeline.exported(T5)}") as server,
        ThreadPoolExecutor(6) as pool,
    ):
        direct = list(pool.map(lambda body: server.generate("direct", body), bodies))
        unrolled = list(pool.map(lambda body: server.generate("unrolled", body), bodies))

    def agree(a, b):
        return all(
            x["token_ids"] == y["token_ids"] and abs(x["score"] - y["score"]) < SCORE_TOLERANCE
            for x, y in zip(a["sequences"], b["sequences"], strict=True)
        )

    same = sum(map(agree, direct, unrolled))
    print(f"t5-small, unrolled: {same} of {len(bodies)} have the checkpoint's tokens and scores")
    return same == len(bodies)


def without_stress(sounds):
    return re.sub(r"\d", "", sounds)


def accuracy(words, results, rank=1, simplify=without_stress):
    """The share of words with one of their listed pronunciations among the best `rank`."""
    right = 0
    for listed, result in zip(words.values(), results, strict=True):
        found = {simplify(sequence["text"]) for sequence in result["sequences"][:rank]}
        right += any(simplify(" ".join(sounds)) in found for sounds in listed)
    return right / len(words)


def check_bundled():
    words = held_out_words()
    with serve(f"pronounce={FOLDER}") as server:

        def pronounce(**parameters):
            body = {"text_input": list(words), "parameters": parameters}
            return server.generate("pronounce", body)["results"]

        greedy, beams = pronounce(num_beams=1), pronounce(num_return_sequences=4)
    print(
        f"pronounce, {len(words)} held-out words: greedy {accuracy(words, greedy):.1%}, "
        f"4 beams {accuracy(words, beams):.1%} ({accuracy(words, beams, simplify=str):.1%} with "
        f"stress), among the best 4 {accuracy(words, beams, rank=4):.1%}"
    )

    differing = 0
    for result, tokens, score in zip(beams, *NumpySearch(1)(spell(list(words)), 4), strict=True):
        best = result["sequences"][0]
        gap = abs(best["score"] - score)
        differing += gap > (SCORE_TOLERANCE if best["token_ids"] == tokens else NEAR_TIE)
    print(f"pronounce: {differing} differ from a numpy search over ONNX Runtime")
    return differing == 0 and accuracy(words, beams) >= max(LEAST_ACCURACY, accuracy(words, greedy))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", action="store_true")
    sample = parser.parse_args().sample
    results = [check_bundled(), check_t5(9 if sample else 60)]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
