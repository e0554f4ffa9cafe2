"""Forces a synonym into t5-small's translations, which should otherwise stay much as they were."""

import argparse
import statistics
import sys

from sacrebleu.metrics import CHRF

from tests.conformance import synonyms
from tests.conformance.serving import serve

LEAST_CHRF = 60
CASES = 50
LEAST_REPLACED = 43
LEAST_CLOSE = {4: 50, 1: 48}  # by num_beams


def check(server, count, beams):
    cases = synonyms.cases(server, count, beams)
    appear = replace = 0
    scores = []
    for case in cases:
        text = server.generate("t5", case.body(beams))["text_output"]
        ((word, synonym),) = case.swaps.items()
        words = synonyms.words_of(text)
        appear += synonym in words
        replace += words.count(word) < synonyms.words_of(case.free).count(word)
        scores.append(CHRF().sentence_score(text, [case.free]).score)
    close = sum(score >= LEAST_CHRF for score in scores)
    mean = statistics.mean(scores)
    print(
        f"num_beams {beams}: the synonym appears in {appear} of {count}, and the word is gone from "
        f"{replace}; {close} keep a chrF of {LEAST_CHRF}, and the mean is {mean:.1f}"
    )
    return appear == count and replace >= LEAST_REPLACED and close >= LEAST_CLOSE[beams]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", action="store_true")
    widths = [4] if parser.parse_args().sample else [4, 1]
    with serve(synonyms.MODEL) as server:
        passed = [check(server, CASES, beams) for beams in widths]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
