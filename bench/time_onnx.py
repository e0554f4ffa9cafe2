"""Times ONNX models: beamd over HTTP with binary tensors, beside ONNX Runtime in this process.

The two take short turns, with a pause between so that neither's spinning threads slow the other.
ONNX Runtime gets the fastest of its settings that gives right answers, for each model and size.
"""

import argparse
import itertools
import re
import socket
import statistics
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np
import onnxruntime

from bench.generation.machine import ISA, MACHINE, THREADS, hold_to_avx2
from bench.report import Row, markdown, publish
from tests.conformance.check_onnx_models import reference
from tests.conformance.onnx_models import MODELS, Feed, Size
from tests.conformance.repository import JSON_SIZE, decode, encode
from tests.conformance.serving import serve

TURN_SECONDS = 0.1
PAUSE_SECONDS = 0.1
LONG_CALL_SECONDS = 0.1  # beside which waking the threads is nothing, and a lone thread has no hope
LEVELS = [
    onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL,
    onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED,  # all but the changes of layout
]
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

On {machine}.

A size is the batch, then the tokens, steps or samples, or the side of an image. Models are FP32 but
for `-int8` (dynamic) and `-qdq`. MobileNetV2, the LSTM and the GRU have random weights. The two
sides take {rounds} turns of 0.1 s or more. A time is the median of the turns' medians, and a
speed-up is the median of the rounds' ratios, with the least and the most. Where ONNX Runtime's
bytes saturate, it has `session.x64quantprecision`.

{table}
"""

Call = Callable[[], object]
Judge = Callable[[np.ndarray], bool]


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


def time_call(call: Call) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def take_turn(call: Call, length: float = TURN_SECONDS, pause: float = PAUSE_SECONDS) -> float:
    """The median seconds of a call, after one that wakes the threads and fills the caches."""
    time.sleep(pause)
    first = time_call(call)
    seconds = [first] if first > LONG_CALL_SECONDS else []
    while sum(seconds) < length:
        seconds.append(time_call(call))
    return statistics.median(seconds)


def open_session(
    model: Path | bytes, level: object, threads: int, never_saturates: bool = False
) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = level
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.x64quantprecision", str(int(never_saturates)))
    return onnxruntime.InferenceSession(model, options)


def sessions(model: Path | bytes) -> Iterator[onnxruntime.InferenceSession]:
    for level, threads in itertools.product(LEVELS, {THREADS, 1}):
        yield open_session(model, level, threads)


def judge(name: str, feed: Feed) -> Judge:
    """A quantised model's answer must be nearer to the right one than the original model's is."""
    if not MODELS[name].original:
        return lambda _: True
    [right], [original] = reference(name, [feed]), reference(MODELS[name].original, [feed])
    return lambda answer: bool(np.linalg.norm(answer - right) <= np.linalg.norm(original - right))


def fastest(
    session: Callable[..., onnxruntime.InferenceSession], feed: Feed, is_right: Judge
) -> Call:
    timed: dict[Call, float] = {}
    for threads, level in itertools.product(sorted({THREADS, 1}, reverse=True), LEVELS):
        if threads < THREADS and min(timed.values()) > LONG_CALL_SECONDS:
            break
        call = partial(session(level, threads).run, None, feed)
        if not is_right(call()[0]):
            call = partial(session(level, threads, never_saturates=True).run, None, feed)
            call()
        timed[call] = take_turn(call)
    return min(timed, key=lambda call: timed[call])


def describe(turns: list[tuple[float, float]]) -> list[str]:
    times = [f"{1e3 * statistics.median(side):.2f}" for side in zip(*turns, strict=True)]
    ratios = [theirs / own for own, theirs in turns]
    return [*times, f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"]


def compare(name: str, rounds: int) -> Iterator[Row]:
    model = MODELS[name]
    session = cache(partial(open_session, model.path()))
    with serve(f"model={model.path()}") as server:
        for size in SIZES[name]:
            feed = model.feed(size)
            is_right = judge(name, feed)
            peer = fastest(session, feed, is_right)
            with socket.create_connection(("127.0.0.1", server.port)) as connection:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                ours = partial(infer, connection, feed)
                if not is_right(next(iter(ours().values()))):
                    raise RuntimeError(f"beamd's answer for {name} at {size} is wrong")
                turns = [(take_turn(ours), take_turn(peer)) for _ in range(rounds)]
            row = [name, f"{size[0]}x{size[1]}", *describe(turns)]
            print("{} at {}: beamd {} ms, ONNX Runtime {} ms, {}".format(*row), flush=True)
            yield row


def report(rows: list[Row], rounds: int) -> None:
    peer = f"ONNX Runtime {onnxruntime.__version__}, ms"
    table = markdown(["Model", "Size", "beamd, ms", peer, "Speed-up"], rows)
    page = PAGE.format(machine=MACHINE, table=table, rounds=rounds)
    publish("onnx", page, "onnx-avx2" if ISA == "avx2" else "onnx")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--avx2", action="store_true", help="hold both sides to AVX2")
    parser.add_argument("models", nargs="*", choices=SIZES, metavar="MODEL")
    arguments = parser.parse_args()
    if arguments.avx2:
        hold_to_avx2()
    rows = [row for name in arguments.models or SIZES for row in compare(name, arguments.rounds)]
    if not arguments.models:
        report(rows, arguments.rounds)


if __name__ == "__main__":
    main()
