"""OpenVINO, on our export, with the cache made stateful as optimum-intel makes it."""

import sys
import threading
from pathlib import Path
from typing import Any

import numpy as np

from bench.generation.beam_search import ExportedModel, Feed
from bench.generation.work import Setup

# Importing the converter, which we do not need, would send telemetry.
sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]

import openvino  # noqa: E402
from openvino import opset13 as ops  # noqa: E402
from openvino._offline_transformations import apply_make_stateful_transformation  # noqa: E402


def _make_stateful(model: Any) -> None:
    pasts = [port.any_name for port in model.inputs if port.any_name.startswith("past")]
    _, heads, _, head_size = model.input(pasts[0]).partial_shape
    apply_make_stateful_transformation(
        model, {name: name.replace("past", "present") for name in pasts}
    )
    rest = ops.constant(np.array([heads.get_length(), 0, head_size.get_length()]))
    empty_shape = ops.concat([ops.shape_of(model.input("parents")), rest], axis=0)
    for node in model.get_ops():
        if node.get_type_name() == "ReadValue":
            node.set_arguments([ops.broadcast(ops.constant(np.float32(0)), empty_shape)])
    model.validate_nodes_and_infer_types()


def _compressed(weight: np.ndarray) -> Any:
    """8 bits with a scale and a zero point for each output, the form that NNCF gives them."""
    low = np.minimum(weight.min(axis=1, keepdims=True), 0)
    scale = np.maximum(weight.max(axis=1, keepdims=True) - low, 1e-9) / 255
    zero = np.rint(-low / scale)
    levels = np.rint(weight / scale + zero).clip(0, 255)
    widened = (ops.convert(ops.constant(x.astype(np.uint8)), "f32") for x in (levels, zero))
    return ops.multiply(ops.subtract(*widened), ops.constant(scale))


def _store_weights(model: Any, precision: str) -> None:
    """As [outputs, inputs], or OpenVINO would keep a transposed copy as well."""
    for node in model.get_ops():
        if node.get_type_name() == "MatMul":
            weight = node.input_value(1).get_node().data.T.copy()
            stored = _compressed(weight) if precision == "int8" else ops.constant(weight)
            node.output(0).replace(ops.matmul(node.input_value(0), stored, False, True).output(0))


def convert(exported: Path, precision: str, folder: Path) -> None:
    for path in exported.iterdir():
        if ".onnx" not in path.suffixes:
            (folder / path.name).symlink_to(path)
        elif path.suffix == ".onnx":
            model = openvino.Core().read_model(path)
            if path.stem == "decoder":
                _make_stateful(model)
            _store_weights(model, precision)
            openvino.save_model(model, folder / f"{path.stem}.xml", compress_to_fp16=False)


def _properties(setup: Setup) -> dict[str, Any]:
    threads = {
        "NUM_STREAMS": str(setup.replicas),
        "INFERENCE_NUM_THREADS": setup.replicas * setup.threads_per_replica,
    }
    if setup.precision == "fp32":
        exact = {"INFERENCE_PRECISION_HINT": "f32", "KV_CACHE_PRECISION": "f32"}
        return threads | exact | {"DYNAMIC_QUANTIZATION_GROUP_SIZE": "0"}
    activations = setup.settings["activations"]
    if activations == "bf16":
        return threads | {"INFERENCE_PRECISION_HINT": "bf16"}
    group = activations.removeprefix("int8 in groups of ")
    return threads | {"INFERENCE_PRECISION_HINT": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": group}


class Peer(ExportedModel):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup.folder)
        core = openvino.Core()
        self.graphs = {
            path.stem: core.compile_model(path, "CPU", _properties(setup))
            for path in setup.folder.glob("*.xml")
        }
        self.thread = threading.local()

    def _request(self, graph: str) -> Any:
        if not hasattr(self.thread, graph):
            setattr(self.thread, graph, self.graphs[graph].create_infer_request())
        return getattr(self.thread, graph)

    def encode(self, feed: Feed) -> Feed:
        outputs = self._request("encoder").infer(feed, share_inputs=True, share_outputs=True)
        return {port.any_name: value for port, value in outputs.items()}

    def clear_cache(self, rows: int) -> None:
        self._request("decoder").reset_state()

    def decode(self, feed: Feed) -> np.ndarray:
        return self._request("decoder").infer(feed, share_inputs=True, share_outputs=True)[0]
