"""Sends the node tests of the onnx package over HTTP. Each must pass or be refused, and more must
pass than under ONNX Runtime."""

import argparse
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

from tests.conformance.repository import DATATYPES, difference, infer, refusals, serve_models

Tensors = dict[str, np.ndarray]

FOLDER = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"
QUALIFYING = 1360
LEAST_PASSING = 1313
TYPES = {onnx.helper.np_dtype_to_tensor_dtype(dtype) for dtype in DATATYPES}
DOMAINS = ("", "ai.onnx.ml")
RANDOM = ("Bernoulli", "Random")
LOSSES = ("test_nllloss", "test_sce")
# Here PyTorch and ONNX Runtime agree with each other, and not with the tests. beamd must give ONNX
# Runtime's answer, and neither is counted as passing.
DISPUTED = {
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
    """Whether the protocol can carry its inputs and outputs, and it has one answer to infer."""
    ends = [*model.graph.input, *model.graph.output]
    nodes = list(all_nodes(model.graph))
    return (
        all(end.type.tensor_type.elem_type in TYPES for end in ends)
        and all(node.domain in DOMAINS and not node.op_type.startswith(RANDOM) for node in nodes)
        and "training" not in name
        and not name.startswith(LOSSES)
    )


def read_tensors(name: str, kind: str, count: int) -> list[np.ndarray]:
    paths = [FOLDER / name / "test_data_set_0" / f"{kind}_{i}.pb" for i in range(count)]
    return [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def saturated_product(inputs: list[np.ndarray]) -> np.ndarray:
    """QLinearMatMul as specified. The package's int8 data wraps around instead."""
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = (x.astype("f8") for x in inputs)
    product = (a - a_zero) @ (b - b_zero) * (a_scale * b_scale / scale)
    return np.clip(np.rint(product) + zero, -128, 127).astype(np.int8)


def exact_inverse(x: np.ndarray) -> np.ndarray:
    """The package's data was computed in FP32, and has 2e-7 where the answer is 0."""
    y = np.fft.ifft(x.astype("f8").view("c16"), axis=1)
    return np.concatenate([y.real, y.imag], -1).astype(x.dtype)


def run_peer(name: str, feeds: Tensors) -> Tensors:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(FOLDER / name / "model.onnx", options)
        names = [end.name for end in session.get_outputs()]
        return dict(zip(names, session.run(None, feeds), strict=True))
    except Exception as error:  # its errors have no base class of their own
        raise RuntimeError(error) from error


def fault_of(run: Callable[[str, Tensors], Tensors], name: str, graph: onnx.GraphProto) -> str:
    inputs = read_tensors(name, "input", len(graph.input))
    feeds = {end.name: x for end, x in zip(graph.input, inputs, strict=True)}
    expected = read_tensors(name, "output", len(graph.output))
    if name.startswith("test_qlinearmatmul") and "_int8_" in name:
        expected = [saturated_product(inputs)]
    if name.startswith("test_dft_inverse"):
        expected = [exact_inverse(inputs[0])]
    if name in DISPUTED:
        expected = list(run_peer(name, feeds).values())
    try:
        got = run(name, feeds)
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
        faults = {
            name: fault_of(partial(infer, server), name, models[name].graph) for name in loaded
        }

    reasons = Counter(reason.rsplit("model.onnx': ", 1)[-1] for reason in refused.values())
    for reason, count in reasons.most_common():
        print(f"{count:4} refused: {reason}")
    wrong = {name: fault for name, fault in faults.items() if fault}
    for name, fault in wrong.items():
        print(f"WRONG {name}: {fault}")
    passed = len(faults.keys() - wrong.keys() - DISPUTED)
    peer = sum(
        not fault_of(run_peer, name, models[name].graph) for name in models.keys() - DISPUTED
    )
    print(
        f"of {len(models)} cases, {passed} pass, {len(refused)} are refused, {len(wrong)} fail and "
        f"{len(DISPUTED)} are disputed; {peer} pass under ONNX Runtime {onnxruntime.__version__}"
    )
    is_enough = len(models) == QUALIFYING and passed >= max(LEAST_PASSING, peer + 1)
    return 0 if is_enough and not wrong else 1


if __name__ == "__main__":
    sys.exit(main())
