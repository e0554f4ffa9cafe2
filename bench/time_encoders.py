"""Times encoders: beamd over HTTP, beside ONNX Runtime, OpenVINO, CTranslate2 and llama.cpp in
process. Each peer is checked, and gets its fastest batch size and number of streams."""

import argparse
import base64
import json
import os
import random
import re
import selectors
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from tokenizers import Tokenizer

from bench.encoders.convert import Converted
from bench.overlay import python_with
from bench.peaks import measure_peaks
from bench.report import Row, markdown, publish
from bench.serving.load import Request
from tests.conformance import handbook
from tests.conformance.serving import Server, serve

ONNX_PEERS = ["ONNX Runtime", "OpenVINO"]
ALL_PEERS = [*ONNX_PEERS, "CTranslate2", "llama.cpp"]
# The other two have neither MPNet nor the heads that classify.
PEERS = {
    "sentence-transformers/all-MiniLM-L6-v2": ALL_PEERS,
    "cross-encoder/ms-marco-MiniLM-L6-v2": ONNX_PEERS,
    "sentence-transformers/all-mpnet-base-v2": ONNX_PEERS,
    "intfloat/e5-small-v2": ALL_PEERS,
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": ONNX_PEERS,
    "FacebookAI/roberta-base": ONNX_PEERS,
    "FacebookAI/xlm-roberta-base": [*ONNX_PEERS, "CTranslate2"],
}
USUAL_MODELS = "MiniLM-L6|mpnet"
# pip compiles it for this CPU, which takes minutes. conda-forge's kernels use no AVX.
LLAMA_PACKAGES = "llama-cpp-python==0.3.38 diskcache"
QUERY = "How do I install a package?"
CLIENTS = 32
LEAST_COSINE = {"fp32": 0.9999, "int8": 0.9}
# The peers' int8 MPNet is only about this close. It would be nearer with slower layers in fp32.
LEAST_PEER_COSINE = LEAST_COSINE | {"int8": 0.8}
TURN_SECONDS = 0.4
PAUSE_SECONDS = 0.1  # for the last engine's threads to stop spinning
PAGE = """\
# Encoders

beamd answers over HTTP, with tokenizing and JSON (vectors in base64, as OpenAI's client asks). The
peers run in process, from texts to arrays, with batches sorted by length, and each at its fastest
batch size and number of streams. In place of 32 clients with a sentence each, a peer gets their 32
sentences at once. The texts are from the Debian Administrator's Handbook. The engines take {rounds}
turns of at least {turn} s on {threads} threads, and a speed-up is the median of the rounds' ratios
to the fastest peer.
A peer's time in brackets is from tuning, after which it was too far behind to go on. The roofline
is that of the layers' and attention's products, or of reading the weights once.

{times}

{means}

The mean cosine of each engine's outputs to ONNX Runtime's in fp32. In int8, ONNX Runtime is
quantised dynamically, OpenVINO statically, and llama.cpp is Q8_0.

{cosines}
"""


@dataclass
class Load:
    name: str
    calls: list[list[str]]  # the texts that are answered together, and timed as one
    has_clients: bool = False


def loads() -> list[Load]:
    chooser = random.Random(1)
    sentences = [text for text in handbook.sentences("measuring") if len(text.split()) <= 30]
    queries = [text for text in sentences if len(text.split()) <= 10]
    paragraphs = [p for p in handbook.paragraphs(part="measuring") if 30 <= len(p.split()) <= 70]
    return [
        Load("One query", [[text] for text in chooser.sample(queries, 16)]),
        Load("32 paragraphs", [chooser.sample(paragraphs, 32)]),
        Load("32 clients", [chooser.sample(sentences, CLIENTS) for _ in range(2)], True),
    ]


def read_body(reader: IO[bytes]) -> bytes:
    head = b"".join(iter(lambda: reader.readline() or b"\r\n", b"\r\n")).lower()
    body = reader.read(int(head.split(b"\ncontent-length:")[1].split()[0]))
    if not head.startswith(b"http/1.1 200"):
        raise RuntimeError(body.decode())
    return body


class Beamd:
    def __init__(self, server: Server, model: str, ranks: bool, stack: ExitStack) -> None:
        self.model, self.ranks = model, ranks
        address = ("127.0.0.1", server.port)
        self.clients = [stack.enter_context(socket.create_connection(address)) for _ in range(32)]
        self.readers = [stack.enter_context(client.makefile("rb")) for client in self.clients]

    def send(self, client: int, texts: list[str]) -> None:
        body: dict[str, Any] = {"model": self.model}
        if self.ranks:
            body |= {"query": QUERY, "documents": texts, "function_to_apply": "none"}
        else:
            body |= {"input": texts, "encoding_format": "base64"}
        path = "/v1/rerank" if self.ranks else "/v1/embeddings"
        self.clients[client].sendall(Request(path, json.dumps(body).encode()).encode())

    def receive(self, client: int) -> Any:
        reply = json.loads(read_body(self.readers[client]))
        if self.ranks:
            results = sorted(reply["results"], key=lambda result: result["index"])
            return [[result["relevance_score"]] for result in results]
        return [np.frombuffer(base64.b64decode(d["embedding"]), np.float32) for d in reply["data"]]

    def ask(self, texts: list[str]) -> Any:
        self.send(0, texts)
        return self.receive(0)

    def seconds(self, load: Load) -> float:
        """For each of the load's calls. A client sends its next text once it has an answer."""
        start = time.perf_counter()
        if not load.has_clients:
            for texts in load.calls:
                self.ask(texts)
            return (time.perf_counter() - start) / len(load.calls)
        with selectors.DefaultSelector() as selector:
            for client, (first, *later) in enumerate(zip(*load.calls, strict=True)):
                selector.register(self.clients[client], selectors.EVENT_READ, (client, later))
                self.send(client, [first])
            while selector.get_map():
                for key, _ in selector.select():
                    client, later = key.data
                    self.receive(client)
                    if later:
                        self.send(client, [later.pop(0)])
                    else:
                        selector.unregister(key.fileobj)
        return (time.perf_counter() - start) / len(load.calls)


class Peer:
    def __init__(self, process: subprocess.Popen[str], ranks: bool) -> None:
        self.process, self.ranks = process, ranks
        self.settings = {"batch_size": 1, "streams": 1}

    def call(self, calls: list[list[str]]) -> Any:
        assert self.process.stdin
        assert self.process.stdout
        inputs = [[(QUERY, text) if self.ranks else text for text in texts] for texts in calls]
        print(json.dumps({"calls": inputs, **self.settings}), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def ask(self, texts: list[str]) -> Any:
        return self.call([texts])["outputs"]

    def seconds(self, load: Load) -> float:
        return float(statistics.mean(self.call(load.calls)["seconds"]))

    def tune(self, load: Load, threads: int) -> float:
        """Goes on to larger batches while they are faster. Gives the best time."""
        if len(load.calls[0]) == 1:
            self.settings = {"batch_size": 1, "streams": 1}
            self.seconds(load)
            return self.seconds(load)
        times: dict[tuple[int, int], float] = {}

        def measure(batch_size: int, streams: int) -> float:
            self.settings = {"batch_size": batch_size, "streams": streams}
            times[batch_size, streams] = self.seconds(Load("", load.calls[:1]))
            return times[batch_size, streams]

        for streams in sorted({1, threads}):
            previous = measure(4, streams)
            for size in (8, 16, 32) if measure(2, streams) > previous else (1,):
                if size * streams > len(load.calls[0]) or measure(size, streams) > previous:
                    break
                previous = times[size, streams]
        best = min(times, key=lambda key: times[key])
        self.settings = {"batch_size": best[0], "streams": best[1]}
        return times[best]


@contextmanager
def start_peer(name: str, files: Converted, precision: str, threads: int) -> Iterator[Peer]:
    setup = {
        "peer": name,
        "path": str(files.for_peer(name, precision)),
        "tokenizer": str(files.tokenizer_file()),
        "precision": precision,
        "threads": threads,
    }
    is_llama = name == "llama.cpp"
    python = python_with("llama", LLAMA_PACKAGES) if is_llama else sys.executable
    with subprocess.Popen(
        [python, "-m", "bench.encoders.peer"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL if is_llama else None,
        text=True,
    ) as process:
        print(json.dumps(setup), file=process.stdin, flush=True)
        peer = Peer(process, files.classifies)
        for streams in {1, threads}:  # each is slow the first time
            peer.settings = {"batch_size": 1, "streams": streams}
            peer.ask([QUERY] * 2 * threads)
        yield peer


def mean_cosine(outputs: Any, expected: Any) -> float:
    """Of each text's vector; or, where a text has one score, of the list of them."""
    a, b = np.array(outputs), np.array(expected)
    axis = 0 if a.shape[1] == 1 else 1
    lengths = np.linalg.norm(a, axis=axis) * np.linalg.norm(b, axis=axis)
    return float(np.mean((a * b).sum(axis) / lengths))


def least_seconds(name: str, files: Converted, precision: str, threads: int) -> dict[str, float]:
    """The roofline of each load."""
    peaks = measure_peaks(name, "a", f"--precision={precision}", f"--threads={threads}")
    config = json.loads((files.checkpoint / "config.json").read_text())
    width, layers = config["hidden_size"], config["num_hidden_layers"]
    weights = layers * width * (4 * width + 2 * config["intermediate_size"])
    tokenizer = Tokenizer.from_file(str(files.tokenizer_file()))
    tokenizer.no_padding()
    tokenizer.no_truncation()

    def least(texts: list[str]) -> float:
        pairs = [(QUERY, text) if files.classifies else (text,) for text in texts]
        lengths = [len(tokenizer.encode(*pair)) for pair in pairs]
        products = 2 * weights * sum(lengths) / peaks[precision]
        attention = 4 * layers * width * sum(length**2 for length in lengths) / peaks["fp32"]
        reading = weights * (1 if precision == "int8" else 4) / peaks["bytes"]
        return float(max(products + attention, reading))

    return {load.name: statistics.mean(map(least, load.calls)) for load in loads()}


def take_turn(engine: Beamd | Peer, load: Load) -> float:
    """The median of as many passes as fill a turn."""
    time.sleep(PAUSE_SECONDS)
    engine.ask([QUERY])  # wakes its threads
    end = time.perf_counter() + TURN_SECONDS
    times = [engine.seconds(load)]
    while time.perf_counter() < end:
        times.append(engine.seconds(load))
    return statistics.median(times)


def race(ours: Beamd, peers: dict[str, Peer], load: Load, rounds: int, threads: int) -> Row:
    """beamd's time, each peer's, and the speed-up."""
    tuned = {}
    for name, peer in peers.items():
        time.sleep(PAUSE_SECONDS)
        tuned[name] = peer.tune(load, threads)
    close = {name: peer for name, peer in peers.items() if tuned[name] < 1.5 * min(tuned.values())}
    engines: dict[str, Beamd | Peer] = {"beamd": ours, **close}
    times: dict[str, list[float]] = {name: [] for name in engines}
    for _ in range(rounds):
        for name, engine in engines.items():
            times[name].append(take_turn(engine, load))
    medians = {name: statistics.median(seconds) for name, seconds in times.items()}
    fastest = min(close, key=lambda name: medians[name])
    ratio = statistics.median(a / b for a, b in zip(times[fastest], times["beamd"], strict=True))
    cells = {name: f"({1000 * seconds:.1f})" for name, seconds in tuned.items()}
    cells |= {name: f"{1000 * seconds:.1f}" for name, seconds in medians.items()}
    return [medians["beamd"], ratio, *(cells.get(name, "") for name in ["beamd", *ALL_PEERS])]


def time_model(name: str, precision: str, rounds: int, threads: int) -> tuple[list[Row], Row]:
    files, model = Converted(name, "cross-encoder" in name), name.split("/")[1]
    probe = loads()[2].calls[0][:8]
    with start_peer("ONNX Runtime", files, "fp32", 1) as reference:
        expected = reference.ask(probe)
    least = least_seconds(name, files, precision, threads)
    with ExitStack() as stack:
        options = ["--precision", precision, "--threads", str(threads), "--idle-timeout", "3600"]
        peers = {
            peer: stack.enter_context(start_peer(peer, files, precision, threads))
            for peer in PEERS[name]
        }
        server = stack.enter_context(serve(name, *options, quiet=True))
        ours = Beamd(server, model, files.classifies, stack)
        cosines = {"beamd": mean_cosine(ours.ask(probe), expected)}
        for peer_name, peer in peers.items():
            peer.settings["batch_size"] = 4
            cosines[peer_name] = mean_cosine(peer.ask(probe), expected)
        if cosines["beamd"] < LEAST_COSINE[precision]:
            raise RuntimeError(f"beamd's answers are wrong: {cosines}")
        right = {
            key: peer for key, peer in peers.items() if cosines[key] >= LEAST_PEER_COSINE[precision]
        }
        rows: list[Row] = []
        for load in loads():
            seconds, ratio, *cells = race(ours, right, load, rounds, threads)
            assert isinstance(seconds, float)
            rows.append([model, precision, load.name, *cells, ratio, least[load.name] / seconds])
            print(rows[-1], flush=True)
    shown = [f"{cosines[key]:.4f}" if key in cosines else "" for key in ["beamd", *ALL_PEERS]]
    print(cosines, flush=True)
    return rows, [model, precision, *shown]


def page(rows: list[Any], cosines: list[Row], rounds: int, threads: int) -> str:
    def figures(ratio: float, share: float) -> list[str]:
        return [f"{ratio:.2f}x", f"{share:.0%}"]

    means = []
    for precision in sorted({row[1] for row in rows}):
        own = [row[-2:] for row in rows if row[1] == precision]
        means.append([precision, *figures(*map(statistics.geometric_mean, zip(*own, strict=True)))])
    engines = ["beamd", *ALL_PEERS]
    header = ["Model", "Precision", "Load", *(f"{name}, ms" for name in engines)]
    return PAGE.format(
        rounds=rounds,
        turn=TURN_SECONDS,
        threads=threads,
        times=markdown(
            [*header, "Speed-up", "Of the roofline"],
            ([*row[:-2], *figures(*row[-2:])] for row in rows),
        ),
        means=markdown(["Geometric mean", "Speed-up", "Of the roofline"], means),
        cosines=markdown(["Model", "Precision", *engines], cosines),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=USUAL_MODELS, help="a pattern for the names of models")
    parser.add_argument("--precision", choices=["fp32", "int8"], action="append")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--convert", action="store_true", help="only make the peers' files")
    arguments = parser.parse_args()
    rows, cosines = [], []
    for name in (name for name in PEERS if re.search(arguments.only, name)):
        for precision in arguments.precision or ["fp32", "int8"]:
            if arguments.convert:
                files = Converted(name, "cross-encoder" in name)
                print(files.tokenizer_file(), *(files.for_peer(p, precision) for p in PEERS[name]))
                continue
            timed, checked = time_model(name, precision, arguments.rounds, arguments.threads)
            rows += timed
            cosines.append(checked)
    if rows:
        publish("encoders", page(rows, cosines, arguments.rounds, arguments.threads))


if __name__ == "__main__":
    main()
