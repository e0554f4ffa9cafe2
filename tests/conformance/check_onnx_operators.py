"""Compares the operators with ONNX Runtime where the node tests do not reach: random shapes and
types, broadcasts, empty tensors, older opsets, and sizes that are split between threads."""

import argparse
import sys

from tests.conformance.repository import difference, infer, serve_models
from tests.fixtures.layer_cases import draw_layers, layer_answer, with_constants
from tests.fixtures.operator_cases import answer, draw_cases
from tests.fixtures.uncommon_cases import draw_uncommon

SIZES = [12, 100, 3000, 150_000]
LAYER_SIZES = [3, 6, 12, 24]


def check_seed(seed: int) -> tuple[int, int]:
    """Gives the numbers of cases and of failures."""
    cases = {f"case{i}": case for i, case in enumerate(draw_cases(seed, SIZES[seed % len(SIZES)]))}
    answers = {name: answer(case.model(), case.feeds()) for name, case in cases.items()}
    for i, case in enumerate(draw_layers(seed, LAYER_SIZES[seed % len(LAYER_SIZES)])):
        cases[f"layer{i}"], answers[f"layer{i}"] = case, layer_answer(case)
    models = {name: case.model(answers[name]).SerializeToString() for name, case in cases.items()}
    feeds = {name: case.feeds() for name, case in cases.items()}
    for i, case in enumerate(draw_uncommon(seed, LAYER_SIZES[seed % len(LAYER_SIZES)])):
        name = f"layer-uncommon{i}"
        cases[name], answers[name], feeds[name] = (
            case,
            layer_answer(case),
            {"x0": case.feeds()["x0"]},
        )
        models[name] = with_constants(case, answers[name]).SerializeToString()
    failures = 0
    with serve_models(models) as server:
        for name, case in cases.items():
            try:
                fault = ""
                got = infer(server, name, feeds[name])
                for i, expected in enumerate(answers[name]):
                    tolerance = 2e-3 if expected.itemsize == 2 else 1e-4
                    floor = tolerance / (5 if name.startswith("layer") else 50)
                    fault += difference(got[f"y{i}"], expected, tolerance, floor)
            except RuntimeError as error:
                fault = str(error)
            if fault:
                inputs = [f"{x.dtype} {x.shape}" for x in case.feeds().values()]
                print(f"WRONG seed {seed}, {case.op} {case.attributes} of {inputs}: {fault}")
                failures += 1
    return len(cases), failures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", action="store_true")
    counts = [check_seed(seed) for seed in range(8 if parser.parse_args().sample else 80)]
    cases, failures = map(sum, zip(*counts, strict=True))
    print(f"{cases - failures} of {cases} cases agree")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
