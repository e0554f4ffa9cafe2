"""Times the bundled pipeline in beamd, over HTTP, beside a numpy beam loop over ONNX Runtime."""

import argparse
import json
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.client import HTTPConnection
from queue import SimpleQueue
from typing import NamedTuple

import numpy as np

from bench.report import Row, markdown, publish
from config.pronounce.words import held_out_words
from tests.conformance.pronouncing import FOLDER, NumpySearch, spell
from tests.conformance.serving import Server, serve

BEAMS = 4
CPUS = len(os.sched_getaffinity(0))
LONE_WORDS = 500
PAGE = """\
# The bundled pipeline

Words a second, through `generate`, beside a numpy beam loop over ONNX Runtime on the same two
networks. Both use 4 beams and give the same pronunciations.

{table}

Batches sent to `infer` run at {infer:,.0f}.

- The words are the held-out ones, sorted by length so that batches need little padding. One in
  twelve of them is used for one word at a time.
- beamd has its default settings. Its time includes a Python client that parses the replies. Batches
  are 256 words a request, from two connections.
- The loop, in `tests/conformance/pronouncing.py`, runs in process on ids made beforehand. It is
  vectorised over words and beams, starts with one row a word, and drops a word once no beam can
  beat its best result. Its figure is its best over batches of 64, 256 and 1,024 words, on one ONNX
  Runtime thread or all.
- Every run takes a turn in each of {rounds} rounds, and its best round counts.
"""

Run = Callable[[], object]


class Layout(NamedTuple):
    """Of the peer: `loops` Python threads share the batches, and ONNX Runtime has `threads`."""

    size: int
    threads: int
    loops: int


def chunks(words: list[str], size: int) -> list[list[str]]:
    return [words[i : i + size] for i in range(0, len(words), size)]


def peer_run(words: list[str], layout: Layout) -> Run:
    search = partial(NumpySearch(layout.threads), width=BEAMS)
    batches = [spell(batch) for batch in chunks(words, layout.size)]
    pool = ThreadPoolExecutor(layout.loops)
    return lambda: list(pool.map(search, batches))


def infer_body(words: list[str]) -> dict[str, object]:
    letters: np.ndarray = spell(words)
    tensor = {"name": "letters", "datatype": "INT64", "shape": letters.shape}
    return {"inputs": [tensor | {"data": letters.ravel().tolist()}]}


def beamd_run(server: Server, action: str, words: list[str], size: int, clients: int) -> Run:
    bodies = [
        json.dumps(infer_body(batch) if action == "infer" else {"text_input": batch}).encode()
        for batch in chunks(words, size)
    ]
    connections: SimpleQueue[HTTPConnection] = SimpleQueue()
    for _ in range(clients):
        connections.put(server.connect())

    def post(body: bytes) -> object:
        connection = connections.get()
        connection.request("POST", f"/v2/models/pronounce/{action}", body)
        response = connection.getresponse()
        reply = json.load(response)
        connections.put(connection)
        if response.status != 200:
            raise RuntimeError(reply)
        return reply

    pool = ThreadPoolExecutor(clients)
    return lambda: list(pool.map(post, bodies))


def compare(
    words: list[str], ours: list[Run], layouts: list[Layout], rounds: int
) -> tuple[list[float], dict[Layout, float]]:
    """Words a second. Every run takes a turn in each round, and its best round counts."""
    runs = ours + [peer_run(words, layout) for layout in layouts]
    rates = [0.0] * len(runs)
    for _ in range(rounds):
        for index, run in enumerate(runs):
            time.sleep(0.05)  # for threads that still spin after the last run
            start = time.perf_counter()
            run()
            rates[index] = max(rates[index], len(words) / (time.perf_counter() - start))
    return rates[: len(ours)], dict(zip(layouts, rates[len(ours) :], strict=True))


def against_best(work: str, ours: float, peer: dict[Layout, float], loops: int) -> Row:
    rate, best = max((rate, layout) for layout, rate in peer.items() if layout.loops == loops)
    return [work, f"{ours:,.0f}", f"{rate:,.0f}", f"{ours / rate:.1f}x", best.size, best.threads]


def report(rows: list[Row], infer: float, rounds: int) -> None:
    header = ["Work", "beamd", "The loop", "Ratio", "The loop's batch", "Its threads"]
    publish("pipeline", PAGE.format(table=markdown(header, rows), infer=infer, rounds=rounds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    words = sorted(held_out_words(), key=len)
    lone = words[:: len(words) // LONE_WORDS]
    teams = sorted({(1, 1), (CPUS, 1), (1, CPUS)})
    with serve(f"pronounce={FOLDER}") as server:
        ours = [beamd_run(server, action, words, 256, 2) for action in ("infer", "generate")]
        layouts = [Layout(size, *team) for size in (64, 256, 1024) for team in teams]
        (infer, batched), peer_batched = compare(words, ours, layouts, rounds)

        ours = [beamd_run(server, "generate", lone, 1, 1)]
        layouts = [Layout(1, threads, 1) for threads in sorted({1, CPUS})]
        (alone,), peer_alone = compare(lone, ours, layouts, rounds)
    rows = [
        against_best("One word at a time", alone, peer_alone, 1),
        against_best("Batches; one loop", batched, peer_batched, 1),
        against_best("Batches; a loop on each core", batched, peer_batched, CPUS),
    ]
    report(rows, infer, rounds)


if __name__ == "__main__":
    main()
