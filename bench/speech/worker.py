"""A process that holds one peer. It unpickles a Setup and then Jobs, and pickles back results."""

import os
import pickle
import queue
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np

from bench.generation.worker import memory_of, wait_until_idle

WINDOW_SAMPLES = 30 * 16000
Transcribe = Callable[[np.ndarray, int], str]


@dataclass(frozen=True)
class Setup:
    peer: str
    path: str
    precision: str
    threads: int  # of each replica
    replicas: int


@dataclass(frozen=True)
class Job:
    recordings: list[np.ndarray]
    beams: int


def faster_whisper(setup: Setup) -> Transcribe:
    from faster_whisper import BatchedInferencePipeline, WhisperModel

    compute_type = {"fp32": "float32", "int8": "int8"}[setup.precision]
    model = WhisperModel(setup.path, compute_type=compute_type, cpu_threads=setup.threads)

    def transcribe(samples: np.ndarray, beams: int) -> str:
        engine = BatchedInferencePipeline(model) if len(samples) > WINDOW_SAMPLES else model
        segments, _ = engine.transcribe(
            samples, "en", beam_size=beams, temperature=0, without_timestamps=True
        )
        return "".join(segment.text for segment in segments)

    return transcribe


def openvino(setup: Setup) -> Transcribe:
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    from openvino_genai import WhisperPipeline

    properties: dict[str, Any] = {"INFERENCE_NUM_THREADS": setup.threads}
    if setup.precision == "fp32":
        properties["INFERENCE_PRECISION_HINT"] = "f32"
    if setup.replicas > 1:
        properties["ENABLE_CPU_PINNING"] = False
    pipeline = WhisperPipeline(setup.path, "CPU", **properties)
    return lambda samples, beams: str(
        pipeline.generate(samples, language="<|en|>", task="transcribe", num_beams=beams)
    )


def whisper_cpp(setup: Setup) -> Transcribe:
    import _pywhispercpp as native
    from pywhispercpp.model import Model

    model = Model(setup.path, redirect_whispercpp_logs_to=None, n_threads=setup.threads)
    strategies = native.whisper_sampling_strategy

    def transcribe(samples: np.ndarray, beams: int) -> str:
        segments = model.transcribe(
            samples,
            strategy=strategies(int(beams > 1)),
            beam_search={"beam_size": beams, "patience": -1.0},
            greedy={"best_of": 1},
            language="en",
            no_timestamps=len(samples) <= WINDOW_SAMPLES,
            temperature_inc=0.0,
            print_progress=False,
        )
        return " ".join(segment.text for segment in segments)

    return transcribe


LOADERS = {"faster-whisper": faster_whisper, "OpenVINO GenAI": openvino, "whisper.cpp": whisper_cpp}


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def reply(value: Any) -> None:
        wait_until_idle()
        pickle.dump(value, replies)
        replies.flush()

    interpreter_memory = memory_of(os.getpid())
    setup = pickle.load(sys.stdin.buffer)
    idle: queue.Queue[Transcribe] = queue.Queue()
    for _ in range(setup.replicas):
        idle.put(LOADERS[setup.peer](setup))

    def transcribe(samples: np.ndarray, beams: int) -> str:
        replica = idle.get()
        text = replica(samples, beams)
        idle.put(replica)
        return text

    reply(interpreter_memory)
    with ThreadPoolExecutor(setup.replicas) as pool:
        while job := pickle.load(sys.stdin.buffer):
            start = perf_counter()
            texts = list(pool.map(transcribe, job.recordings, [job.beams] * len(job.recordings)))
            reply((perf_counter() - start, texts))


if __name__ == "__main__":
    main()
