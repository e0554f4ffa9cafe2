"""Compares real ONNX models, served over HTTP, with ONNX Runtime at several sizes.

An FP32 model must agree within its tolerance, which is mostly 1e-4. In a quantised one, a sum that
differs in its last bit can round to another integer, and that spreads; so it must be nearer to ONNX
Runtime's answer than that is to the original model's.
"""

import argparse
import sys

import numpy as np
import onnxruntime

from tests.conformance.onnx_models import MODELS, Feed
from tests.conformance.repository import infer
from tests.conformance.serving import serve

SAMPLE = [
    "minilm",
    "minilm-int8",
    "resnet50-torchscript",
    "distilbert-dynamo",
    "mobilenet-torchscript",
    "lstm-torchscript",
    "gru-torchscript",
]


def reference(name: str, feeds: list[Feed]) -> list[np.ndarray]:
    options = onnxruntime.SessionOptions()
    # Without VNNI, its products of bytes otherwise saturate.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(MODELS[name].path(), options)
    return [session.run(None, feed)[0] for feed in feeds]


def check(name: str) -> bool:
    model = MODELS[name]
    feeds = [model.feed(size) for size in model.sizes]
    expected = reference(name, feeds)
    with serve(f"model={model.path()}") as server:
        got = [next(iter(infer(server, "model", feed).values())) for feed in feeds]
    if [(y.dtype, y.shape) for y in got] != [(y.dtype, y.shape) for y in expected]:
        print(f"WRONG {name}: the types or shapes differ")
        return False

    gaps = [a - b for a, b in zip(got, expected, strict=True)]
    if model.original:
        losses = [a - b for a, b in zip(reference(model.original, feeds), expected, strict=True)]
        errors = [np.linalg.norm(a) / np.linalg.norm(b) for a, b in zip(gaps, losses, strict=True)]
        limit, unit = 1.0, "what quantising changes"
    else:
        errors = [abs(gap).max() / abs(y).max() for gap, y in zip(gaps, expected, strict=True)]
        limit, unit = model.tolerance, "the output's scale"
    passed = bool(np.max(errors) <= limit)
    verdict = "ok" if passed else "WRONG"
    print(f"{verdict:5} {name:24} {len(feeds)} sizes, off by {np.max(errors):.1e} of {unit}")
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", action="store_true")
    parser.add_argument("models", nargs="*", choices=MODELS, metavar="MODEL")
    arguments = parser.parse_args()
    names = arguments.models or (SAMPLE if arguments.sample else MODELS)
    return 0 if all([check(name) for name in names]) else 1


if __name__ == "__main__":
    sys.exit(main())
