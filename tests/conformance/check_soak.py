"""Sends 100,000 mixed requests, and checks that answers stay the same and memory stays flat."""

import argparse
import gzip
import http.client
import json
import random
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from tests.conformance.serving import Server, serve

MODELS = [
    "tests/fixtures/checkpoints/t5",
    "tests/fixtures/checkpoints/qwen2",
    "tests/fixtures/onnx/classifier.onnx",
    "tests/fixtures/onnx/counting.onnx",
    "tests/fixtures/onnx/product.onnx",
    "config/pronounce",
]
CLIENTS = 4
ROUNDS = 20
MOST_GROWTH = 1 << 20  # bytes, from the second quarter of the rounds to the last
LENGTH = {"max_tokens": 4}
WORDS = ["the", "house", "is", "old", "and", "a", "river", "runs", "past", "it", "in", "spring"]


@dataclass
class Case:
    path: str
    body: bytes | None
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    leaves: bool = False  # before the answer is whole
    answer: bytes | None = None  # the first, where it should never change


def post(model: str, route: str, body: dict[str, Any], status: int = 200) -> Case:
    return Case(f"/v2/models/{model}/{route}", json.dumps(body).encode(), status)


def pair(a: int, b: int) -> dict[str, Any]:
    scalars = {"a": a, "b": b}.items()
    return {"inputs": [dict(name=k, datatype="INT64", shape=[], data=[v]) for k, v in scalars]}


def make_cases(rng: random.Random) -> list[Case]:
    text = " ".join(rng.choices(WORDS, k=rng.choice([1, 3, 10, 60])))
    search = {"text_input": text, "max_tokens": rng.randint(2, 12), "num_beams": rng.randint(1, 4)}
    rows = rng.choice([1, 5, 300])
    features = dict(name="features", datatype="FP32", shape=[rows, 4], data=[0.5] * 4 * rows)
    packed = post("classifier", "infer", {"inputs": [features]})
    packed.body, packed.headers = gzip.compress(packed.body or b""), {"Content-Encoding": "gzip"}
    abandoned = post("t5", "generate_stream", search | {"min_new_tokens": 999, "max_tokens": 999})
    abandoned.leaves = True
    completion = {"model": "qwen2", "prompt": text[:40], "max_tokens": 4, "stream": rows > 1}
    return [
        post("t5", "generate", search),
        post("t5", "generate_stream", search | {"draft": True}),
        post("t5", "generate", search | {"text_input": [text, "a"], "details": True}),
        post("t5", "generate", {"text_input": "It is. So be it.", "split": "sentences"} | LENGTH),
        post("t5", "generate", search | {"force_words": ["old"], "stop": ["x"], "max_tokens": 12}),
        post("qwen2", "generate", {"text_input": text[:40], "do_sample": True, "seed": 1} | LENGTH),
        post("pronounce", "generate", {"text_input": rng.choice(WORDS)}),
        post("classifier", "infer", {"inputs": [features]}),
        post("counting", "infer", pair(rng.randint(1, 50_000), rng.randint(1, 2_000))),
        post("product", "infer", pair(rng.randint(0, 9), rng.randint(0, 9))),
        packed,
        abandoned,
        Case("/v1/completions", json.dumps(completion).encode()),
        Case("/metrics", None),
        post("counting", "infer", pair(1 << 40, 1), 400),
        post("t5", "generate", {"text_input": text, "beams": 2}, 400),
        post(f"absent{rows}", "generate", search, 404),
        Case("/v2/models/t5/generate", b'{"text_input": ["cut', 400),
    ]


def send(connection: http.client.HTTPConnection, case: Case) -> None:
    connection.request("POST" if case.body else "GET", case.path, case.body, case.headers)
    response = connection.getresponse()
    if case.leaves:
        response.close()
        connection.close()
        return
    answer = response.read()
    if case.path.startswith("/v2/") and case.answer is None:
        case.answer = answer
    if response.status != case.status or case.answer not in (None, answer):
        raise RuntimeError(f"{case} got {response.status}: {answer!r}")


def send_all(server: Server, cases: list[Case]) -> None:
    connection = server.connect()
    for case in cases:
        send(connection, case)
    connection.close()


def gauge(server: Server, name: str) -> float:
    with server.request("/metrics") as response:
        found = re.search(rf"^{name} (\S+)$", response.read().decode(), re.MULTILINE)
    assert found, name
    return float(found[1])


def check_idle(server: Server) -> None:
    names = ["beamd_in_flight_bytes", "beamd_memory_reserved_bytes"]
    if not any(all(gauge(server, name) == 0 for name in names) for _ in range(1000)):
        sys.exit(f"an idle server holds {[gauge(server, name) for name in names]} of {names}")


def report_growth(resident: list[float]) -> bool:
    """Whether memory stayed flat over the rounds."""
    quarter = len(resident) // 4
    growth = min(resident[-quarter:]) - max(resident[quarter : 2 * quarter])
    print("resident MiB:", " ".join(f"{size / 2**20:.1f}" for size in resident))
    print(f"memory grew by {growth / 1024:.0f} KiB")
    return growth <= MOST_GROWTH


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", action="store_true", help="send 20,000")
    count = 20_000 if parser.parse_args().sample else 100_000
    rng = random.Random(0)
    cases = [case for _ in range(30) for case in make_cases(rng)]
    resident = []
    with serve(*MODELS, quiet=True) as server, ThreadPoolExecutor(CLIENTS) as clients:
        send_all(server, cases)
        for _ in range(ROUNDS):
            shares = [rng.choices(cases, k=count // ROUNDS // CLIENTS) for _ in range(CLIENTS)]
            list(clients.map(lambda share: send_all(server, share), shares))
            resident.append(gauge(server, "process_resident_memory_bytes"))
        check_idle(server)
    print(f"{count} requests")
    sys.exit(not report_growth(resident))


if __name__ == "__main__":
    main()
