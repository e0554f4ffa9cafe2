"""Times the engine beside ONNX Runtime, with no HTTP on either side.

A group's name times each of its operators alone, at the usual size and at ten times that. A model's
name lists where each side spends that model's time. With no name, every group is timed.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from bench.operator_uses import GROUPS, Use, real, use
from bench.report import Row, markdown, publish
from bench.time_onnx import SIZES, sessions, take_turn
from tests.conformance.onnx_models import MODELS, Feed
from tests.conformance.serving import BINARY

TIMER = Path(BINARY).parent / "tests/conformance/time_graph"
SCALES = (1, 10)
TURN_SECONDS = 0.008
PAUSE_SECONDS = 0.002
PROFILED_RUNS = 5
BEHIND = 0.9
PAGE = """\
# ONNX operators

{count} uses of single operators, with no HTTP, at a usual size and at ten times that. A time is
the median of the best of {rounds} turns of 8 ms. ONNX Runtime has the fastest of its four
settings, less the cost of calling it from Python. These are the geometric means of the speed-ups;
one operator's can vary twofold between runs.

{groups}

These are under {behind} at either size:

{slow}

A convolution or pooling alone also moves its channels last and back, which a network does only at
its ends.
"""

Speedups = dict[str, list[float]]  # by use or group, at each scale


@contextmanager
def engine(path: Path, feed: Feed) -> Iterator[Callable[..., list[Any]]]:
    """Gives a function that runs the model for some seconds, and returns what time_graph says."""
    with tempfile.TemporaryDirectory() as folder:
        files = [f"{folder}/{i}.npy" for i in range(len(feed))]
        for file, value in zip(files, feed.values(), strict=True):
            np.save(file, value)
        command = [str(TIMER), str(path), str(len(os.sched_getaffinity(0))), *files]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as timer:

            def turn(seconds: float, rows: int = 0) -> list[Any]:
                assert timer.stdin and timer.stdout
                print(seconds, rows, file=timer.stdin, flush=True)
                return json.loads(timer.stdout.readline())

            yield turn


def peer_seconds(model: bytes, feed: Feed) -> float:
    """At its best setting. Sessions are not kept, since their threads would go on spinning."""
    return min(
        take_turn(partial(session.run, None, feed), TURN_SECONDS, PAUSE_SECONDS)
        for session in sessions(model)
    )


@cache
def call_seconds() -> float:
    """What calling ONNX Runtime from Python costs, which is not counted against it."""
    nothing = use("Neg", real(1))
    model = nothing.model().SerializeToString()
    return min(peer_seconds(model, nothing.feeds()) for _ in range(9))


def time_use(timed: Use, rounds: int) -> tuple[float, float]:
    """The least median seconds of beamd, and of ONNX Runtime."""
    model, feed = timed.model().SerializeToString(), timed.feeds()
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(model)
        with engine(Path(file.name), feed) as turn:
            turns = [(turn(TURN_SECONDS)[0], peer_seconds(model, feed)) for _ in range(rounds)]
    ours, theirs = map(min, zip(*turns, strict=True))
    return ours, theirs - call_seconds()


def geometric_means(speedups: Speedups) -> list[float]:
    return [statistics.geometric_mean(column) for column in zip(*speedups.values(), strict=True)]


def compare_group(name: str, rounds: int, only: str) -> Speedups:
    speedups = {}
    for uses in zip(*map(GROUPS[name], SCALES), strict=True):
        if only not in uses[0].title:
            continue
        times = [time_use(timed, rounds) for timed in uses]
        speedups[uses[0].title] = [theirs / ours for ours, theirs in times]
        cells = [f"{1e6 * a:.0f} | {1e6 * b:.0f} | {b / a:.2f}" for a, b in times]
        print(f"| {uses[0].title} | {' | '.join(cells)} |", flush=True)
    if means := [f"| | {mean:.2f}" for mean in geometric_means(speedups)]:
        print(f"| **{name}**, geometric mean | {' | '.join(means)} |")
    return speedups


def peer_profile(path: Path, feed: Feed) -> Counter[str]:
    """Microseconds by operator, after a first run. Profiling adds a few to each node."""
    with tempfile.TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = len(os.sched_getaffinity(0))
        options.enable_profiling = True
        options.profile_file_prefix = f"{folder}/profile"
        session = onnxruntime.InferenceSession(path, options)
        for _ in range(1 + PROFILED_RUNS):
            session.run(None, feed)
        events = json.loads(Path(session.end_profiling()).read_text())
    nodes = [event for event in events if event["name"].endswith("_kernel_time")]
    spent: Counter[str] = Counter()
    for node in nodes[len(nodes) // (1 + PROFILED_RUNS) :]:
        spent[node["args"]["op_name"]] += node["dur"] / PROFILED_RUNS
    return spent


def compare_model(name: str) -> None:
    model = MODELS[name]
    for size in SIZES[name]:
        feed = model.feed(size)
        theirs = peer_profile(model.path(), feed)
        time.sleep(PAUSE_SECONDS)
        ours: Counter[str] = Counter()
        with engine(model.path(), feed) as turn:
            for op, seconds in turn(theirs.total() * PROFILED_RUNS / 1e6)[1:]:
                ours[op] += 1e6 * seconds
        print(f"{name} at {size[0]}x{size[1]}, ms")
        for side, spent in {"beamd": ours, "ONNX Runtime": theirs}.items():
            parts = ", ".join(f"{op} {share / 1e3:.2f}" for op, share in spent.most_common(8))
            print(f"  {side} {spent.total() / 1e3:.2f}: {parts}", flush=True)


def report(groups: Speedups, slow: Speedups, count: int, rounds: int) -> None:
    def table(heading: str, speedups: Speedups) -> str:
        rows: list[Row] = [[name, *(f"{x:.2f}" for x in pair)] for name, pair in speedups.items()]
        return markdown([heading, "Usual size", "Ten times"], rows)

    tables = {"groups": table("Group", groups), "slow": table("Use", slow)}
    publish("onnx_operators", PAGE.format(count=count, rounds=rounds, behind=BEHIND, **tables))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="operators whose title holds this")
    parser.add_argument("names", nargs="*", choices=[*GROUPS, *SIZES], metavar="GROUP or MODEL")
    arguments = parser.parse_args()
    onnxruntime.set_default_logger_severity(3)
    names = arguments.names or list(GROUPS)
    if GROUPS.keys() & names:
        columns = "beamd, µs | ONNX Runtime, µs | Speed-up"
        print(f"| Operator | {columns} | Ten times: {columns} |\n{'|---' * 7}|")
    groups = {}
    for name in names:
        if name in GROUPS:
            groups[name] = compare_group(name, arguments.rounds, arguments.only)
        else:
            compare_model(name)
    if not arguments.names and not arguments.only:
        means = {name.capitalize(): geometric_means(group) for name, group in groups.items()}
        uses = [timed for group in groups.values() for timed in group.items()]
        slow = {title: pair for title, pair in uses if min(pair) < BEHIND}
        report(means, slow, len(uses), arguments.rounds)


if __name__ == "__main__":
    main()
