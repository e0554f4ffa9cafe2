"""Serves many ONNX models at once, and runs them over HTTP with binary tensors."""

import io
import json
import math
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import ml_dtypes
import numpy as np

from tests.conformance.serving import Server, serve

DTYPES = {
    "BOOL": np.dtype(bool),
    **{f"INT{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"UINT{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"FP{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    "BF16": np.dtype(ml_dtypes.bfloat16),
    "BYTES": np.dtype(object),
}
DATATYPES = {dtype: name for name, dtype in DTYPES.items()}
JSON_SIZE = "Inference-Header-Content-Length"


@contextmanager
def serve_models(models: Mapping[str, bytes], *arguments: str) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder:
        for name, model in models.items():
            path = Path(folder, name, "1", "model.onnx")
            path.parent.mkdir(parents=True)
            path.write_bytes(model)
        with serve("--model-repository", folder, *arguments, quiet=True) as server:
            yield server


def refusals(server: Server) -> dict[str, str]:
    """Why each model that did not load was refused."""
    with server.request("/v2/repository/index", {}) as response:
        index = json.load(response)
    return {entry["name"]: entry["reason"] for entry in index if entry["state"] != "READY"}


def raw(x: np.ndarray) -> memoryview:
    """Each string has its size before it."""
    if x.dtype != object:
        return x.ravel().view("u1").data
    texts = [text.encode() for text in x.ravel()]
    return memoryview(b"".join(len(text).to_bytes(4, "little") + text for text in texts))


def read_texts(data: bytes | bytearray) -> np.ndarray:
    stream = io.BytesIO(data)
    texts = []
    while size := stream.read(4):
        texts.append(stream.read(int.from_bytes(size, "little")).decode())
    return np.array(texts, object)


def encode(feeds: Mapping[str, np.ndarray]) -> list[memoryview]:
    """The parts of a request's body: its JSON, then each tensor."""
    parts = {name: raw(x) for name, x in feeds.items()}
    inputs = [
        {
            "name": name,
            "datatype": DATATYPES[x.dtype],
            "shape": x.shape,
            "parameters": {"binary_data_size": parts[name].nbytes},
        }
        for name, x in feeds.items()
    ]
    header = json.dumps({"inputs": inputs, "parameters": {"binary_data_output": True}}).encode()
    return [memoryview(header), *parts.values()]


def decode(reply: bytes | bytearray, offset: int) -> dict[str, np.ndarray]:
    """The outputs of a reply whose JSON ends at `offset`."""
    outputs = {}
    for output in json.loads(reply[:offset])["outputs"]:
        dtype, size = DTYPES[output["datatype"]], output["parameters"]["binary_data_size"]
        if dtype.hasobject:
            flat = read_texts(reply[offset : offset + size])
        else:
            flat = np.frombuffer(reply, dtype, math.prod(output["shape"]), offset)
        outputs[output["name"]] = flat.reshape(output["shape"])
        offset += size
    return outputs


def infer(server: Server, model: str, feeds: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    parts = encode(feeds)
    body, json_size = b"".join(parts), len(parts[0])
    with closing(server.connect()) as connection:
        connection.request("POST", f"/v2/models/{model}/infer", body, {JSON_SIZE: str(json_size)})
        response = connection.getresponse()
        reply = response.read()
    if response.status != 200:
        raise RuntimeError(f"{response.status}: {reply.decode().strip()}")
    return decode(reply, int(response.headers.get(JSON_SIZE, len(reply))))


def difference(got: np.ndarray, expected: np.ndarray, rtol: float, atol: float) -> str:
    """What is wrong with a result, or nothing. Integers and strings must be exact."""
    if (got.dtype, got.shape) != (expected.dtype, expected.shape):
        return f"{got.dtype} {got.shape} in place of {expected.dtype} {expected.shape}"
    if got.dtype.kind in "biuO":
        wrong = got != expected
    else:
        wrong = ~np.isclose(got.astype("f8"), expected.astype("f8"), rtol, atol, equal_nan=True)
    return f"{got[wrong][:4]} in place of {expected[wrong][:4]}" if wrong.any() else ""
