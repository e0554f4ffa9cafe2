"""A process that holds one peer: it unpickles a Setup, then Jobs, and pickles back Outcomes."""

import importlib
import itertools
import math
import os
import pickle
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from bench.generation.work import Job, Outcome, Setup, Tokens


def memory_of(pid: int, field: str = "VmRSS") -> int:
    """In bytes. VmRSS is what is resident now, and VmHWM its peak."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) * 1024


class Runner:
    def __init__(self, peer: Any, setup: Setup) -> None:
        self.peer = peer
        self.setup = setup
        self.pool = ThreadPoolExecutor(setup.replicas)

    def _generate(self, job: Job, batch: list[int]) -> dict[int, Tokens]:
        outputs = self.peer.generate([job.inputs[i].ids for i in batch], job.search)
        return dict(zip(batch, outputs, strict=True))

    def _batches(self, job: Job) -> list[list[int]]:
        """Inputs of like length share a batch, and the batches are of like work."""
        order = sorted(range(len(job.inputs)), key=lambda i: -len(job.inputs[i].ids))
        if job.clients == 1:
            return [[i] for i in order]
        size = job.clients // 2 if self.setup.settings.get("batch") == "half" else job.clients
        count = max(math.ceil(len(order) / size), self.setup.replicas)
        fixed_length = job.search.min_new_tokens == job.search.max_new_tokens
        work = [1 if fixed_length else len(job.inputs[i].ids) for i in order]
        batches: list[list[int]] = [[] for _ in range(count)]
        for i, own, done in zip(order, work, itertools.accumulate(work), strict=True):
            batches[int((done - own / 2) / sum(work) * count)].append(i)
        return [batch for batch in batches if batch]

    def run_batches(self, job: Job) -> Outcome:
        batches = self._batches(job)
        outputs: dict[int, Tokens] = {}
        start = time.perf_counter()
        for found in self.pool.map(lambda batch: self._generate(job, batch), batches):
            outputs |= found
        return Outcome(time.perf_counter() - start, [outputs[i] for i in sorted(outputs)], [])

    def run_arrivals(self, job: Job, arrivals: list[float]) -> Outcome:
        """A replica that is free takes all that waits, up to a full batch."""
        waiting = list(range(len(arrivals)))
        outputs: dict[int, Tokens] = {}
        latencies: list[float] = []
        lock = threading.Lock()
        start = time.perf_counter()

        def now() -> float:
            return time.perf_counter() - start

        def next_batch() -> list[int]:
            with lock:
                if waiting:
                    time.sleep(max(0, arrivals[waiting[0]] - now()))
                batch = waiting[:1] + [i for i in waiting[1 : job.clients] if arrivals[i] <= now()]
                del waiting[: len(batch)]
                return batch

        def serve(_: int) -> None:
            while batch := next_batch():
                outputs.update(self._generate(job, batch))
                latencies.extend([now() - arrivals[i] for i in batch])

        list(self.pool.map(serve, range(self.setup.replicas)))
        return Outcome(now(), [outputs[i] for i in sorted(outputs)], latencies)


def wait_until_idle() -> None:
    """Thread pools spin for a while after their work, which would slow the next engine."""
    for _ in range(100):
        used = time.process_time()
        time.sleep(0.01)
        if time.process_time() - used < 0.002:
            return


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def reply(value: Any) -> None:
        wait_until_idle()
        pickle.dump(value, replies)
        replies.flush()

    interpreter_memory = memory_of(os.getpid())
    module = importlib.import_module(f"bench.generation.peers.{sys.argv[1]}")
    setup = pickle.load(sys.stdin.buffer)
    start = time.perf_counter()
    runner = Runner(module.Peer(setup), setup)
    reply((time.perf_counter() - start, interpreter_memory))
    while job := pickle.load(sys.stdin.buffer):
        reply(runner.run_arrivals(job, job.arrivals) if job.arrivals else runner.run_batches(job))


if __name__ == "__main__":
    main()
