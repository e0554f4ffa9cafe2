"""Times each kind of request on one thread, alone and beside one busy neighbour of each kind."""

import argparse
import json
import random
import statistics
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from typing import Any

from huggingface_hub import hf_hub_download

from bench.report import markdown, publish
from tests.conformance.serving import Server, serve

TURNS = 3
LEAST_SAMPLES = 3
SAMPLE_SECONDS = 0.5  # of a cell in each turn, unless that gives too few samples
LONGEST_PAUSE = 0.02  # before a request, so that it arrives at any point of the neighbour's work


@dataclass(frozen=True)
class Request:
    route: str
    body: dict[str, Any]

    def send(self, connection: HTTPConnection) -> None:
        connection.request("POST", f"/v2/models/{self.route}", json.dumps(self.body).encode())
        response = connection.getresponse()
        reply = response.read()
        if response.status != 200 or b'"error"' in reply:
            raise RuntimeError(f"{self.route}: {reply!r}")


def search(route: str, tokens: int, steps: int, beams: int = 1, inputs: int = 1) -> Request:
    one = [100 + i for i in range(tokens)]
    ids = one if inputs == 1 else [one] * inputs
    lengths = {"min_new_tokens": steps, "max_new_tokens": steps}
    return Request(route, {"input_ids": ids, "num_beams": beams} | lengths)


def embedding(tokens: int) -> Request:
    values = {"input_ids": 2000, "attention_mask": 1, "token_type_ids": 0}
    inputs = [
        {"name": name, "datatype": "INT64", "shape": [1, tokens], "data": [value] * tokens}
        for name, value in values.items()
    ]
    return Request("minilm/infer", {"inputs": inputs, "parameters": {"binary_data_output": True}})


REQUESTS = {
    "GPT-2 stream": search("gpt2/generate_stream", 8, 16),
    "GPT-2 prompt of 130": search("gpt2/generate", 130, 1),
    "t5-small stream": search("t5/generate_stream", 16, 32),
    "t5-small, 4 inputs of 140": search("t5/generate", 140, 1, inputs=4),
    "MiniLM (ONNX), 64 tokens": embedding(64),
    "`pronounce`, one word": Request("pronounce/generate", {"text_input": "neighbourhood"}),
}
NEIGHBOURS = {
    "GPT-2 stream": search("gpt2/generate_stream", 8, 64),
    "GPT-2 prompt of 600": search("gpt2/generate", 600, 1),
    "t5-small stream, 32 beams": search("t5/generate_stream", 16, 32, beams=32),
    "t5-small, 8 inputs of 500": search("t5/generate", 500, 1, inputs=8),
    "MiniLM (ONNX), 256 tokens": embedding(256),
    "`pronounce`, 256 words": Request("pronounce/generate", {"text_input": ["either"] * 256}),
}


@contextmanager
def kept_busy(server: Server, request: Request) -> Iterator[None]:
    """A client sends the request again as soon as it is answered."""
    stopping = threading.Event()

    def keep_sending() -> None:
        connection = server.connect()
        while not stopping.is_set():
            request.send(connection)
        connection.close()

    client = threading.Thread(target=keep_sending)
    client.start()
    try:
        yield
        if not client.is_alive():
            raise RuntimeError("the neighbour failed")
    finally:
        stopping.set()
        client.join()


def sample(connection: HTTPConnection, request: Request, least: int) -> list[float]:
    seconds: list[float] = []
    end = time.monotonic() + SAMPLE_SECONDS
    while len(seconds) < least or time.monotonic() < end:
        time.sleep(random.uniform(0, LONGEST_PAUSE))
        start = time.perf_counter()
        request.send(connection)
        seconds.append(time.perf_counter() - start)
    return seconds


def measure(server: Server, turns: int) -> dict[tuple[str, str | None], float]:
    """The median seconds of each request beside each neighbour, and beside None."""
    seconds: dict[tuple[str, str | None], list[float]] = {}
    connection = server.connect()

    def sample_all(neighbour: str | None) -> None:
        for name, request in REQUESTS.items():
            samples = sample(connection, request, -(-LEAST_SAMPLES // turns))
            seconds.setdefault((name, neighbour), []).extend(samples)

    for request in REQUESTS.values():
        request.send(connection)
    for _ in range(turns):
        sample_all(None)
        for neighbour, request in NEIGHBOURS.items():
            with kept_busy(server, request):
                sample_all(neighbour)
    return {cell: statistics.median(samples) for cell, samples in seconds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=TURNS)
    turns = parser.parse_args().turns
    models = {
        "gpt2": "openai-community/gpt2",
        "t5": "google-t5/t5-small",
        "minilm": hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
        "pronounce": "config/pronounce",
    }
    sources = [f"{name}={source}" for name, source in models.items()]
    with serve("--threads", "1", *sources, quiet=True) as server:
        seconds = measure(server, turns)
    rows = [
        [name, f"{1000 * seconds[name, None]:.1f} ms"]
        + [f"{seconds[name, neighbour] / seconds[name, None]:.1f}x" for neighbour in NEIGHBOURS]
        for name in REQUESTS
    ]
    publish(
        "sharing",
        "# Sharing one thread\n\n"
        "A request's median time beside one busy neighbour, over its time alone.\n\n"
        + markdown(["Request", "Alone", *NEIGHBOURS], rows)
        + "\n",
    )


if __name__ == "__main__":
    main()
