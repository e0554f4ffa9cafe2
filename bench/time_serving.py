"""Times the front end: JSON tensors, a tiny model beside FastAPI, and joined requests."""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import pairwise, product
from pathlib import Path
from statistics import median

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from bench.report import Row, markdown, publish
from bench.serving.load import (
    Request,
    binary_request,
    json_request,
    requests_a_second,
    time_request,
)
from tests.conformance.serving import serve

ROUNDS = 3
SECONDS = 2
CLIENTS = 32
ELEMENTS = (150_528, 2_000_000)
JSON_HEADER = ["Data"] + [
    heading for count in ELEMENTS for heading in (f"Read, {count:,} elements", "Written")
]
TINY_HEADER = ["Server", "Requests a second", "beamd's lead"]
JOINED_HEADER = ["`max_batch_size`", "Requests a second"]
PAGE = """\
# Serving

## JSON tensors

Megabytes of JSON a second, over whole HTTP requests, so sockets and copies count. For reading, the
model returns only the tensor's shape; for writing, it echoes a binary tensor as JSON. Floats are
normally distributed. A figure is the median of 24 requests for the small size, and 6 for the large.

{json}

## A tiny model

A dense network of 4, 16 and 3 units, with one JSON row in each request. wrk keeps 32 connections
busy; the servers take turns, and each figure is the median of three runs of two seconds. The peer
is ONNX Runtime behind FastAPI and uvicorn, with uvloop and httptools and no access log. The tuned
one has an `async` handler, orjson and no validation. The plain one has a pydantic body and an
ordinary function. The liveness probe parses no body and computes nothing, so no model can pass it.

{tiny}

## Joined requests

32 clients send single binary rows to a dense network of three 2048 by 2048 layers (50 MB), timed as
above.

{joined}
"""


def save(path: Path, graph: onnx.GraphProto) -> str:
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return str(path)


def one_operator(path: Path, operator: str, dtype: np.dtype) -> str:
    given = helper.np_dtype_to_tensor_dtype(dtype)
    made = TensorProto.INT64 if operator == "Shape" else given
    x, y = (helper.make_tensor_value_info(n, t, [None]) for n, t in [("x", given), ("y", made)])
    return save(path, helper.make_graph([helper.make_node(operator, ["x"], ["y"])], "g", [x], [y]))


def dense_network(path: Path, widths: list[int]) -> str:
    random = np.random.default_rng(0)
    nodes, weights, value = [], [], "x"
    for i, (depth, width) in enumerate(pairwise(widths)):
        matrix = random.standard_normal((depth, width), np.float32) / np.float32(depth**0.5)
        weights.append(numpy_helper.from_array(matrix, f"w{i}"))
        weights.append(numpy_helper.from_array(random.standard_normal(width, np.float32), f"b{i}"))
        nodes.append(helper.make_node("Gemm", [value, f"w{i}", f"b{i}"], [f"sums{i}"]))
        nodes.append(helper.make_node("Relu", [f"sums{i}"], [value := f"layer{i}"]))
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["rows", widths[0]])
    y = helper.make_tensor_value_info(value, TensorProto.FLOAT, ["rows", widths[-1]])
    return save(path, helper.make_graph(nodes, "dense", [x], [y], weights))


def time_json(folder: Path) -> str:
    """Whole requests to models that compute nothing, so sockets and copies count against us."""
    random = np.random.default_rng(1)
    speeds: dict[str, list[str]] = {}
    for count in ELEMENTS:
        arrays = {
            "FP32": random.standard_normal(count, np.float32),
            "FP64": random.standard_normal(count),
            "FP16": random.standard_normal(count).astype(np.float16),
            "INT64 below 32,000": random.integers(0, 32000, count),
            "UINT8": random.integers(0, 256, count, np.uint8),
        }
        for name, array in arrays.items():
            sources = [
                one_operator(folder / f"{operator}.onnx", operator, array.dtype)
                for operator in ("Shape", "Identity")
            ]
            repeats = 5 + 3_000_000 // count
            with serve(*sources) as server:
                echo = binary_request("Identity", array, binary_reply=False)
                writes, reply = time_request(server.port, echo, repeats)
                data = reply[reply.index(b'"data":') + 7 : -3].decode()
                reads, _ = time_request(server.port, json_request("Shape", array, data), repeats)
            assert np.array_equal(np.array(json.loads(data), array.dtype), array)
            read, written = (len(data) / median(seconds) / 1e6 for seconds in (reads, writes))
            speeds.setdefault(name, []).extend([f"{read:.0f}", f"{written:.0f}"])
    return markdown(JSON_HEADER, ([name, *cells] for name, cells in speeds.items()))


@contextmanager
def fastapi_peer(model: str, app: str, workers: int, request: Request) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "uvicorn", f"bench.serving.fastapi_peer:{app}"]
    command += [f"--port={port}", f"--workers={workers}", "--loop=uvloop", "--http=httptools"]
    command += ["--no-access-log", "--no-proxy-headers", "--log-level=warning"]
    with subprocess.Popen(command, env=os.environ | {"PEER_MODEL": model}) as process:
        try:
            while True:
                try:
                    time_request(port, request, 1)
                    break
                except ConnectionError:
                    if process.poll() is not None:
                        raise
                    time.sleep(0.1)
            time.sleep(1)  # for the other workers
            yield port
        finally:
            process.terminate()


def interleave(ports: dict[str, int], request: Request, clients: int) -> dict[str, float]:
    rates: dict[str, list[float]] = {name: [] for name in ports}
    for _ in range(ROUNDS):
        for name, port in ports.items():
            rates[name].append(requests_a_second(port, request, clients, SECONDS))
    for name, runs in rates.items():
        print(f"{name}: {median(runs):,.0f} requests/s ({min(runs):,.0f} to {max(runs):,.0f})")
    return {name: median(runs) for name, runs in rates.items()}


def three_digits(rate: float) -> str:
    return f"{float(f'{rate:.3g}'):,.0f}"


def time_tiny(folder: Path) -> str:
    model = dense_network(folder / "tiny.onnx", [4, 16, 3])
    request = json_request("tiny", np.zeros((1, 4), np.float32), "[5.1,3.5,1.4,0.2]")
    with ExitStack() as stack:
        ports = {"beamd": stack.enter_context(serve(model)).port}
        worker_counts = sorted({1, len(os.sched_getaffinity(0))}, reverse=True)
        for app, workers in product(["tuned", "plain"], worker_counts):
            name = f"{app.capitalize()} FastAPI, {workers} worker{'s' * (workers > 1)}"
            ports[name] = stack.enter_context(fastapi_peer(model, app, workers, request))
        replies = [json.loads(time_request(port, request, 1)[1]) for port in ports.values()]
        answers = [reply["outputs"][0]["data"] for reply in replies]
        np.testing.assert_allclose(answers[1:], answers[:1] * (len(answers) - 1), atol=1e-5)
        rates = interleave(ports, request, CLIENTS)
        probe = Request("/v2/health/live", b"", method="GET")
        bound = interleave({"beamd's liveness probe": ports["beamd"]}, probe, CLIENTS)
    rows: list[Row] = [
        [name, three_digits(rate), f"{rates['beamd'] / rate:.2g}x" if "FastAPI" in name else ""]
        for name, rate in (rates | bound).items()
    ]
    return markdown(TINY_HEADER, rows)


def time_joined(folder: Path) -> str:
    model = dense_network(folder / "dense.onnx", [2048] * 4)
    configuration = folder / "joined.json"
    configuration.write_text(json.dumps({"models": [{"source": model, "max_batch_size": CLIENTS}]}))
    row = np.random.default_rng(2).standard_normal((1, 2048), np.float32)
    request = binary_request("dense", row, binary_reply=True)
    with serve(model) as alone, serve("--config", str(configuration)) as joined:
        rates = interleave({"alone": alone.port, "joined": joined.port}, request, CLIENTS)
    gain = f"{three_digits(rates['joined'])} ({rates['joined'] / rates['alone']:.1f}x)"
    return markdown(JOINED_HEADER, [[0, three_digits(rates["alone"])], [CLIENTS, gain]])


def main() -> None:
    parts = {"json": time_json, "tiny": time_tiny, "joined": time_joined}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=parts, action="append")
    chosen = parser.parse_known_args()[0].part
    with tempfile.TemporaryDirectory() as folder:
        tables = {name: parts[name](Path(folder)) for name in chosen or parts}
    if chosen:
        print(*tables.values(), sep="\n\n")
    else:
        publish("serving", PAGE.format(**tables))


if __name__ == "__main__":
    main()
