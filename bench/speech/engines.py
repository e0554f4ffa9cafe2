"""Converts a Whisper checkpoint for each peer, and starts beamd or a peer on it."""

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

from bench.generation.engines import peer_environment
from bench.generation.machine import THREADS
from bench.generation.worker import memory_of
from bench.overlay import python_with
from bench.speech import ggml
from bench.speech.worker import Job, Setup
from tests.conformance.cache import FOLDER
from tests.conformance.recordings import Recording
from tests.conformance.serving import Server, serve
from tests.conformance.speech_references import checkpoint, converted_for_faster_whisper, hub_id

HOME = FOLDER / "speech"
NO_TELEMETRY = {"OPENVINO_TELEMETRY_OPTOUT": "1"}

# OpenVINO GenAI and its exporter need other versions than the references have.
PACKAGES = """openvino==2026.4.1 openvino-genai==2026.4.1.0 openvino-tokenizers==2026.4.1.0
optimum==2.3.1 optimum-intel==2.4.0 nncf==3.5.0 transformers==5.15.1 tokenizers==0.22.2
pywhispercpp==1.5.1 platformdirs pydot ninja scipy scikit-learn joblib threadpoolctl narwhals
cloudpickle pillow"""

Outcome = tuple[float, list[str]]  # seconds, and the texts


def converted(peer: str, size: str, precision: str) -> Path:
    if peer == "faster-whisper":
        return converted_for_faster_whisper(size)
    path = HOME / f"{peer.split()[0].lower()}-{size}-{precision}"
    partial = path.with_name(f"{path.name}.partial")
    if path.exists():
        return path
    HOME.mkdir(parents=True, exist_ok=True)
    if peer == "whisper.cpp":
        ggml.write(checkpoint(size), precision, partial)
    else:
        export = [
            python_with("speech", PACKAGES),
            "-m",
            "optimum.commands.optimum_cli",
            "export",
            "openvino",
        ]
        export += ["--task", "automatic-speech-recognition-with-past", "--weight-format", precision]
        export += ["--model", str(checkpoint(size)), str(partial)]
        subprocess.run(export, check=True, env={**peer_environment({}), **NO_TELEMETRY})
    return partial.rename(path)


@dataclass
class Beamd:
    server: Server

    def peak_memory(self) -> int:
        return memory_of(self.server.pid, "VmHWM")

    def run(self, recordings: list[Recording], beams: int) -> Outcome:
        """Each recording has a client of its own."""
        fields = {"language": "en", "num_beams": beams, "return_timestamps": False}
        files = [recording.wav for recording in recordings]
        with ThreadPoolExecutor(len(files)) as clients:
            start = time.perf_counter()
            replies = list(clients.map(lambda wav: self.server.transcribe(wav, fields), files))
            return time.perf_counter() - start, [reply["text"] for reply in replies]


class Peer:
    def __init__(self, process: subprocess.Popen[bytes], setup: Setup) -> None:
        self.process = process
        self.interpreter_memory = self._ask(setup)

    def _ask(self, question: Setup | Job) -> Any:
        assert self.process.stdin and self.process.stdout
        pickle.dump(question, self.process.stdin)
        self.process.stdin.flush()
        return pickle.load(self.process.stdout)

    def peak_memory(self) -> int:
        """Python's own memory is not held against the peer."""
        return memory_of(self.process.pid, "VmHWM") - self.interpreter_memory

    def run(self, recordings: list[Recording], beams: int) -> Outcome:
        return self._ask(Job([recording.samples for recording in recordings], beams))


Engine = Beamd | Peer


@contextmanager
def start_beamd(size: str, precision: str) -> Iterator[Beamd]:
    with serve(f"model={hub_id(size)}", "--precision", precision, quiet=True) as server:
        yield Beamd(server)


@contextmanager
def start_peer(
    peer: str, size: str, precision: str, settings: dict[str, str], replicas: int = 1
) -> Iterator[Peer]:
    path = converted(peer, size, precision)
    python = sys.executable if peer == "faster-whisper" else python_with("speech", PACKAGES)
    with subprocess.Popen(
        [python, "-m", "bench.speech.worker"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**peer_environment(settings), **NO_TELEMETRY},
    ) as process:
        try:
            yield Peer(process, Setup(peer, str(path), precision, THREADS // replicas, replicas))
        finally:
            process.terminate()
