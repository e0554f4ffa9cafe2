"""Times ONNX models: beamd over HTTP with binary tensors, beside ONNX Runtime in this process.

The two take short turns, with a pause between so that neither's spinning threads slow the other.
ONNX Runtime gets whichever of its settings proves fastest for each model and size.
"""

import argparse
import itertools
import os
import re
import socket
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import onnxruntime

from bench.report import Row, markdown, publish
from tests.conformance.onnx_models import MODELS, Feed, Size
from tests.conformance.repository import JSON_SIZE, decode, encode
from tests.conformance.serving import serve

TURN_SECONDS = 0.2
PAUSE_SECONDS = 0.1
SIZES: dict[str, list[Size]] = {
    "minilm": [(1, 16), (1, 128), (32, 128)],
    "minilm-int8": [(1, 16), (1, 128), (32, 128)],
    "distilbert-dynamo": [(1, 128)],
    "resnet50-dynamo": [(1, 224), (8, 224)],
    "resnet50-qdq": [(1, 224)],
    "mobilenet-dynamo": [(1, 224), (8, 224)],
    "vit-dynamo": [(1, 224)],
    "dinov2-dynamo": [(1, 224), (10, 224)],
    "detr-dynamo": [(1, 256), (1, 800)],
    "roberta-dynamo": [(1, 16), (1, 128)],
    "piper": [(1, 40), (1, 400)],
    "wav2vec2-dynamo": [(1, 48000)],
    "lstm-torchscript": [(1, 100), (16, 100)],
    "gru-torchscript": [(1, 100), (16, 100)],
}
PAGE = """\
# ONNX models

A size is the batch, then the tokens, steps or samples, or the side of an image. Models are FP32 but
for `-int8` (dynamic) and `-qdq`. MobileNetV2, the LSTM and the GRU have random weights. The two
sides take {rounds} turns of 0.2 s each. A time is the median of the turns' medians, and a speed-up
is the median of the rounds' ratios.

{table}
"""

Call = Callable[[], object]


def infer(connection: socket.socket, feed: Feed) -> Feed:
    """One request, from arrays to arrays. http.client would add a tenth of a millisecond."""
    parts = encode(feed)
    size = sum(map(len, parts))
    request = (
        "POST /v2/models/model/infer HTTP/1.1\r\nHost: localhost\r\n"
        f"Content-Length: {size}\r\n{JSON_SIZE}: {len(parts[0])}\r\n\r\n"
    ).encode()
    if connection.sendmsg([request, *parts]) != len(request) + size:
        raise RuntimeError("the request was cut short")
    head, _, start = connection.recv(4096).partition(b"\r\n\r\n")
    if not head.startswith(b"HTTP/1.1 200"):
        raise RuntimeError(head + start)
    sizes = dict(re.findall(r"\n([\w-]*Content-Length): (\d+)", head.decode()))
    reply = bytearray(int(sizes["Content-Length"]))
    reply[: len(start)] = start
    rest = memoryview(reply)[len(start) :]
    if rest and connection.recv_into(rest, 0, socket.MSG_WAITALL) != len(rest):
        raise RuntimeError("the reply was cut short")
    return decode(reply, int(sizes[JSON_SIZE]))


def take_turn(call: Call, length: float = TURN_SECONDS, pause: float = PAUSE_SECONDS) -> float:
    """The median seconds of a call, after one that wakes the threads and fills the caches."""
    time.sleep(pause)
    call()
    seconds: list[float] = []
    while sum(seconds) < length:
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def sessions(model: Path | bytes) -> Iterator[onnxruntime.InferenceSession]:
    """With every optimisation, and with all but the changes of layout; on all threads, and one."""
    levels = onnxruntime.GraphOptimizationLevel
    for level, threads in itertools.product(
        [levels.ORT_ENABLE_ALL, levels.ORT_ENABLE_EXTENDED], {len(os.sched_getaffinity(0)), 1}
    ):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = level
        options.intra_op_num_threads = threads
        yield onnxruntime.InferenceSession(model, options)


def fastest(choices: list[onnxruntime.InferenceSession], feed: Feed) -> Call:
    calls = [partial(session.run, None, feed) for session in choices]
    return min(calls, key=lambda call: min(take_turn(call), take_turn(call)))


def compare(name: str, rounds: int) -> Iterator[Row]:
    model = MODELS[name]
    choices = list(sessions(model.path()))
    with serve(f"model={model.path()}") as server:
        for size in SIZES[name]:
            feed = model.feed(size)
            peer = fastest(choices, feed)
            with socket.create_connection(("127.0.0.1", server.port)) as connection:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                ours = partial(infer, connection, feed)
                turns = [(take_turn(ours), take_turn(peer)) for _ in range(rounds)]
            times = [1e3 * statistics.median(side) for side in zip(*turns, strict=True)]
            ratio = statistics.median(theirs / own for own, theirs in turns)
            row = [name, f"{size[0]}x{size[1]}", *(f"{figure:.2f}" for figure in [*times, ratio])]
            print("{} at {}: beamd {} ms, ONNX Runtime {} ms, {}x".format(*row), flush=True)
            yield row


def report(rows: list[Row], rounds: int, version: str) -> None:
    header = ["Model", "Size", "beamd, ms", f"ONNX Runtime {version}, ms", "Speed-up"]
    publish("onnx", PAGE.format(table=markdown(header, rows), rounds=rounds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("models", nargs="*", choices=SIZES, metavar="MODEL")
    arguments = parser.parse_args()
    rows = [row for name in arguments.models or SIZES for row in compare(name, arguments.rounds)]
    if not arguments.models:
        report(rows, arguments.rounds, onnxruntime.__version__)


if __name__ == "__main__":
    main()
