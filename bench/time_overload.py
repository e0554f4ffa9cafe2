"""Sends t5-small ten times the requests that it can serve, over 2,000 connections, and times the
liveness probe and short requests meanwhile."""

import asyncio
import json
import multiprocessing
import re
import resource
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path

import numpy as np

from bench.report import Row, markdown, publish
from bench.serving.load import Request, run_wrk, time_request
from tests.conformance import handbook
from tests.conformance.serving import Server, serve

MODELS = ["google-t5/t5-small", "config/pronounce"]
COUNTING = "tests/fixtures/onnx/counting.onnx"
CONNECTIONS = 2000
SECONDS = 6
PROBE = Request("/v2/health/live", b"", method="GET")
PROBES = {"Liveness probe": PROBE}
MEMORY_RUNS = 4
PAGE = """\
# Overload

t5-small with four beams and `--max-queue 400`. Each load lasts six seconds. The timed request is
sent every 10 ms on a new connection.

{table}

Under the first load, {right:,} requests got the answer that they get alone, and the other
{refused:,} got 429.

With a budget of 256 MiB and 128 MiB in flight, 256 clients sending long inputs, large bodies and
requests for large tensors raised resident memory by {least:.0f} to {most:.0f} MiB in four runs.
"""

Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


def generate(model: str, text: str, **parameters: int | str) -> Request:
    body = json.dumps({"text_input": text, "parameters": parameters})
    return Request(f"/v2/models/{model}/generate", body.encode())


def translation(text: str, **parameters: int) -> Request:
    return generate("t5-small", f"translate English to German: {text}", split="none", **parameters)


def repeat(port: int, request: Request, seconds: float) -> list[float]:
    """The times of a request that is sent every 10 ms, each time on a new connection."""
    times, end = [], time.monotonic() + seconds
    while time.monotonic() < end:
        start = time.perf_counter()
        time_request(port, request, 1)
        times.append(time.perf_counter() - start)
        time.sleep(0.01)
    return times


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.{0 if seconds >= 0.1 else 1}f} ms"


@contextmanager
def timing(server: Server, load: str, requests: dict[str, Request]) -> Iterator[list[Row]]:
    """Times each request in a process of its own, while the body makes the load.

    The list has a row for each request once the body has ended.
    """
    print(load, flush=True)
    rows: list[Row] = []
    with multiprocessing.get_context("fork").Pool(len(requests)) as pool:
        results = [pool.apply_async(repeat, (server.port, r, SECONDS)) for r in requests.values()]
        yield rows
        for name, result in zip(requests, results, strict=True):
            rows.append([load, name, *map(milliseconds, np.percentile(result.get(), [50, 99]))])


async def exchange(connection: Connection, request: Request) -> tuple[int, bytes]:
    reader, writer = connection
    writer.write(request.encode())
    head = (await reader.readuntil(b"\r\n\r\n")).lower()
    size = int(head.split(b"content-length:")[1].split()[0])
    return int(head.split()[1]), await reader.readexactly(size)


async def offer(
    server: Server, cases: list[tuple[Request, bytes]], clients: int, rate: float, seconds: float
) -> Counter[str]:
    """Sends `rate` requests a second, each on the connection that has been idle longest."""
    idle: asyncio.Queue[Connection] = asyncio.Queue()
    for _ in range(clients):
        idle.put_nowait(await asyncio.open_connection("127.0.0.1", server.port))
    outcomes: Counter[str] = Counter()

    async def ask(connection: Connection, request: Request, expected: bytes) -> None:
        status, body = await exchange(connection, request)
        outcomes["right" if body == expected else str(status)] += 1
        idle.put_nowait(connection)

    async with asyncio.TaskGroup() as tasks:
        start = time.monotonic()
        for sent, case in enumerate(cycle(cases)):
            await asyncio.sleep(max(0, start + sent / rate - time.monotonic()))
            if time.monotonic() > start + seconds:
                break
            tasks.create_task(ask(await idle.get(), *case))
    while not idle.empty():
        idle.get_nowait()[1].close()
    return outcomes


def peak_mebibytes(server: Server) -> float:
    peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{server.pid}/status").read_text())
    assert peak
    return int(peak[1]) / 1024


def at_ten_times_capacity(server: Server) -> tuple[list[Row], Counter[str]]:
    texts = [text for text in handbook.sentences() if len(text.split()) <= 10][:32]
    requests = [translation(text, num_beams=4) for text in texts]
    cases = [(request, time_request(server.port, request, 1)[1]) for request in requests]
    start = time.monotonic()
    served = asyncio.run(offer(server, cases, 64, 1e6, 2))["right"]
    capacity = served / (time.monotonic() - start)
    load = f"Ten times capacity, {10 * capacity:.0f} a second, over {CONNECTIONS:,} connections"
    with timing(server, load, PROBES) as rows:
        outcomes = asyncio.run(offer(server, cases, CONNECTIONS, 10 * capacity, SECONDS))
    if set(outcomes) - {"right", "429"}:
        raise RuntimeError(f"some request got neither its answer nor 429: {dict(outcomes)}")
    return rows, outcomes


def with_no_pause(server: Server) -> list[Row]:
    with timing(server, f"{CONNECTIONS:,} connections that ask again at once", PROBES) as rows:
        output = run_wrk(server.port, translation("Good day.", num_beams=4), CONNECTIONS, SECONDS)
    print(" ", *re.findall(r"Requests/sec.*", output))
    return rows


def behind_long_requests(server: Server) -> list[Row]:
    long = translation("Good day.", num_beams=4, min_new_tokens=300, max_new_tokens=300)
    short = {
        "A short translation": translation("Good morning.", num_beams=4),
        "Another model, the bundled one": generate("pronounce", "either"),
    }
    with timing(server, "Ten batches of 300-token answers", short) as rows:
        run_wrk(server.port, long, 320, SECONDS)
    return rows


def counting(count: int, shown: int) -> Request:
    scalars = {"a": count, "b": shown}.items()
    inputs = [dict(name=k, datatype="INT64", shape=[], data=[v]) for k, v in scalars]
    return Request("/v2/models/counting/infer", json.dumps({"inputs": inputs}).encode())


def with_little_memory() -> float:
    """The MiB that long inputs, large tensors, large answers and large bodies add together."""
    limits = ["--memory-budget=256MiB", "--max-bytes-in-flight=128MiB"]
    article = " ".join(handbook.sentences()[:200])
    requests = [
        translation(article[: 600 * n], truncate=True, max_new_tokens=40) for n in (1, 2, 4)
    ]
    requests += [counting(n * 5_000_000, 1) for n in (1, 2, 3)] + [counting(10**6, 10**6)]
    requests.append(translation(article * 400))
    with serve(MODELS[0], COUNTING, *limits, quiet=True) as server:
        Path(f"/proc/{server.pid}/clear_refs").write_text("5")  # forgets the peak of loading
        idle = peak_mebibytes(server)
        with ThreadPoolExecutor(len(requests)) as clients:
            list(clients.map(lambda r: run_wrk(server.port, r, 32, SECONDS), requests))
        return peak_mebibytes(server) - idle


def report(rows: list[Row], outcomes: Counter[str], growths: list[float]) -> None:
    page = PAGE.format(
        table=markdown(["Load", "Timed", "Median", "p99"], rows),
        right=outcomes["right"],
        refused=outcomes["429"],
        least=min(growths),
        most=max(growths),
    )
    publish("overload", page)


def main() -> None:
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with serve(*MODELS, "--max-queue=400", quiet=True) as server:
        rows, outcomes = at_ten_times_capacity(server)
        rows += with_no_pause(server) + behind_long_requests(server)
    report(rows, outcomes, [with_little_memory() for _ in range(MEMORY_RUNS)])


if __name__ == "__main__":
    main()
