"""Sends the node tests of the onnx package over HTTP. Each must pass or be refused."""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from tests.conformance.repository import DATATYPES, difference, infer, refusals, serve_models
from tests.conformance.serving import Server

FOLDER = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"
QUALIFYING = 1422
LEAST_PASSING = 1300
TYPES = {onnx.helper.np_dtype_to_tensor_dtype(dtype) for dtype in DATATYPES}
# Operators that are random, or are for text or optional values.
LEFT_OUT = ("Bernoulli", "Random", "TfIdfVectorizer", "Optional")
# What these ask for shows only in their inputs, so the request is refused and not the model.
REFUSED_WHEN_RUN = {
    "test_maxunpool_export_with_output_shape",
    "test_resize_downsample_scales_cubic_align_corners",
    "test_resize_downsample_scales_linear_align_corners",
}


def all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def qualifies(name: str, model: onnx.ModelProto) -> bool:
    """Whether it uses only numeric tensors of the protocol's types, and standard operators."""
    ends = [*model.graph.input, *model.graph.output]
    return (
        all(end.type.tensor_type.elem_type in TYPES for end in ends)
        and not any(
            node.domain or node.op_type.startswith(LEFT_OUT) for node in all_nodes(model.graph)
        )
        and "training" not in name
    )


def read_tensors(name: str, kind: str, count: int) -> list[np.ndarray]:
    paths = [FOLDER / name / "test_data_set_0" / f"{kind}_{i}.pb" for i in range(count)]
    return [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def saturated_product(inputs: list[np.ndarray]) -> np.ndarray:
    """QLinearMatMul as specified. The package's int8 data wraps around instead."""
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = (x.astype("f8") for x in inputs)
    product = (a - a_zero) @ (b - b_zero) * (a_scale * b_scale / scale)
    return np.clip(np.rint(product) + zero, -128, 127).astype(np.int8)


def fault_of(server: Server, name: str, graph: onnx.GraphProto) -> str:
    inputs = read_tensors(name, "input", len(graph.input))
    expected = read_tensors(name, "output", len(graph.output))
    if name.startswith("test_qlinearmatmul") and "_int8_" in name:
        expected = [saturated_product(inputs)]
    try:
        got = infer(server, name, {end.name: x for end, x in zip(graph.input, inputs, strict=True)})
    except RuntimeError as error:
        return str(error)
    pairs = zip(graph.output, expected, strict=True)
    return "".join(difference(got[end.name], y, rtol=1e-3, atol=1e-7) for end, y in pairs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", action="store_true", help="no effect: all of it is quick")
    parser.add_argument("--isa", default="auto")
    arguments = parser.parse_args()

    every = {path.name: onnx.load(path / "model.onnx") for path in sorted(FOLDER.iterdir())}
    models = {name: model for name, model in every.items() if qualifies(name, model)}
    files = {name: model.SerializeToString() for name, model in models.items()}
    with serve_models(files, "--isa", arguments.isa) as server:
        refused = refusals(server)
        loaded = [name for name in models if name not in refused]
        faults = {name: fault_of(server, name, models[name].graph) for name in loaded}

    for name in REFUSED_WHEN_RUN:
        if faults.get(name, "").startswith("400: "):
            refused[name] = faults.pop(name)
    reasons = Counter(reason.rsplit("model.onnx': ", 1)[-1] for reason in refused.values())
    for reason, count in reasons.most_common():
        print(f"{count:4} refused: {reason}")
    wrong = {name: fault for name, fault in faults.items() if fault}
    for name, fault in wrong.items():
        print(f"WRONG {name}: {fault}")
    passed = len(faults) - len(wrong)
    print(f"of {len(models)} cases, {passed} pass, {len(refused)} are refused, {len(wrong)} fail")
    return 0 if len(models) == QUALIFYING and passed >= LEAST_PASSING and not wrong else 1


if __name__ == "__main__":
    sys.exit(main())
