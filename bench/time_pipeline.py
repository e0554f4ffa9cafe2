"""Times the bundled pipeline in beamd, over HTTP, beside a numpy beam loop over ONNX Runtime.

docs/benchmarks-pipeline.md gives the method.
"""

import argparse
import json
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.client import HTTPConnection
from queue import SimpleQueue

import numpy as np

from config.pronounce.words import held_out_words
from tests.conformance.pronouncing import FOLDER, NumpySearch, spell
from tests.conformance.serving import Server, serve

BEAMS = 4
CPUS = len(os.sched_getaffinity(0))
LONE_WORDS = 500

Run = Callable[[], object]


def chunks(words: list[str], size: int) -> list[list[str]]:
    return [words[i : i + size] for i in range(0, len(words), size)]


def peer_run(words: list[str], size: int, threads: int, loops: int) -> Run:
    """`loops` Python threads share the batches, and ONNX Runtime has `threads`."""
    search = partial(NumpySearch(threads), width=BEAMS)
    batches = [spell(batch) for batch in chunks(words, size)]
    pool = ThreadPoolExecutor(loops)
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
    title: str, count: int, ours: dict[str, Run], peer: dict[str, Run], rounds: int
) -> None:
    """Every run takes a turn in each round, and its best round counts."""
    runs = ours | peer
    rates = dict.fromkeys(runs, 0.0)
    for _ in range(rounds):
        for name, run in runs.items():
            time.sleep(0.05)  # for threads that still spin after the last run
            start = time.perf_counter()
            run()
            rates[name] = max(rates[name], count / (time.perf_counter() - start))
    fastest = max(rates[name] for name in peer)
    print(f"\n{title}\n\n| Run | Words a second | Against the best loop |\n|---|--:|--:|")
    for name, rate in rates.items():
        print(f"| {name} | {rate:,.0f} | {rate / fastest:.2f}x |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    words = sorted(held_out_words(), key=len)
    lone = words[:: len(words) // LONE_WORDS]
    layouts = sorted({(1, 1), (CPUS, 1), (1, CPUS)})
    with serve(f"pronounce={FOLDER}") as server:
        ours = {
            f"beamd /{action}, {size} a request": beamd_run(server, action, words, size, 2)
            for action, size in [("infer", 256), ("generate", 256)]
        }
        peer = {
            f"numpy, {size} a batch, {loops} x {threads} threads": peer_run(
                words, size, threads, loops
            )
            for size in (64, 256, 1024)
            for threads, loops in layouts
        }
        compare(f"{len(words)} words in batches", len(words), ours, peer, rounds)

        ours = {"beamd /generate": beamd_run(server, "generate", lone, 1, 1)}
        peer = {f"numpy, {n} threads": peer_run(lone, 1, n, 1) for n in sorted({1, CPUS})}
        compare(f"{len(lone)} words, one at a time", len(lone), ours, peer, rounds)


if __name__ == "__main__":
    main()
