"""Starts beamd or a peer, each in a process of its own, and gives it jobs."""

import importlib
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.generation.machine import THREADS
from bench.generation.models import Model
from bench.generation.work import Input, Job, Outcome, Search, Setup
from bench.generation.worker import memory_of
from tests.conformance.serving import Server, serve

PRECISIONS = ["fp32", "int8"]


@dataclass
class Beamd:
    server: Server
    load_seconds: float

    def memory(self, field: str = "VmRSS") -> int:
        return memory_of(self.server.pid, field)

    @staticmethod
    def body(given: Input, search: Search) -> dict[str, Any]:
        source = {"text_input": given.text} if given.text else {"input_ids": given.ids}
        return {**source, "parameters": search.parameters() | {"split": "none"}}

    def run(self, job: Job) -> Outcome:
        start = time.perf_counter()
        latencies = []

        def send(index: int) -> list[int]:
            if job.arrivals:
                time.sleep(max(0, start + job.arrivals[index] - time.perf_counter()))
            reply = self.server.generate("model", self.body(job.inputs[index], job.search))
            if job.arrivals:
                latencies.append(time.perf_counter() - start - job.arrivals[index])
            return reply["sequences"][0]["token_ids"]

        with ThreadPoolExecutor(len(job.inputs) if job.arrivals else job.clients) as clients:
            outputs = list(clients.map(send, range(len(job.inputs))))
        return Outcome(time.perf_counter() - start, outputs, latencies)


class Worker:
    def __init__(self, process: subprocess.Popen[bytes], setup: Setup) -> None:
        self.process = process
        self.load_seconds, self.interpreter_memory = self._ask(setup)

    def _ask(self, question: Setup | Job) -> Any:
        assert self.process.stdin and self.process.stdout
        pickle.dump(question, self.process.stdin)
        self.process.stdin.flush()
        return pickle.load(self.process.stdout)

    def memory(self, field: str = "VmRSS") -> int:
        """Python's own memory is not held against the peer."""
        return memory_of(self.process.pid, field) - self.interpreter_memory

    def run(self, job: Job) -> Outcome:
        return self._ask(job)


Engine = Beamd | Worker


def exported(model: Model) -> Path:
    def make(folder: Path) -> None:
        from bench.generation.export import export
        from bench.generation.network import read_network

        export(read_network(model.checkpoint()), folder)

    return model.converted("onnx", make)


def converted(peer: str, model: Model, precision: str) -> Path:
    def make(folder: Path) -> None:
        source = model.checkpoint() if peer == "ctranslate2" else exported(model)
        module = importlib.import_module(f"bench.generation.peers.{peer}")
        module.convert(source, precision, folder)

    if peer == "transformers":
        return model.checkpoint()
    if (peer, precision) == ("onnxruntime", "fp32"):
        return exported(model)
    form = "int7" if peer == "onnxruntime" else precision
    return model.converted(f"{peer}-{form}", make)


def peer_environment(settings: dict[str, str]) -> dict[str, str]:
    chosen = {"OPENBLAS_NUM_THREADS": "1"}
    if "gemm" in settings:
        chosen["CT2_USE_MKL"] = str(int("MKL" in settings["gemm"]))
        chosen["CT2_PACKED_GEMM"] = str(int("packed" in settings["gemm"]))
    if settings.get("openmp") == "libomp":
        chosen["LD_PRELOAD"] = f"{sys.prefix}/lib/libomp.so {os.environ.get('LD_PRELOAD', '')}"
    return dict(os.environ) | chosen


@contextmanager
def start_beamd(model: Model, precision: str) -> Iterator[Beamd]:
    source = f"model={model.checkpoint()}"
    start = time.perf_counter()
    with serve(source, "--precision", precision) as server:
        yield Beamd(server, time.perf_counter() - start)


@contextmanager
def start_peer(
    peer: str, model: Model, precision: str, settings: dict[str, str]
) -> Iterator[Worker]:
    setup = Setup(converted(peer, model, precision), precision, THREADS, settings)
    with subprocess.Popen(
        [sys.executable, "-m", "bench.generation.worker", peer],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=peer_environment(settings),
    ) as process:
        try:
            yield Worker(process, setup)
        finally:
            process.terminate()
