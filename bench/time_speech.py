"""Times speech to text over HTTP, beside faster-whisper, OpenVINO GenAI and whisper.cpp."""

import argparse
import itertools
import statistics
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from bench.generation.engines import PRECISIONS
from bench.generation.machine import THREADS
from bench.report import Row, markdown, publish
from bench.speech.engines import Engine, start_beamd, start_peer
from bench.speech.roofline import Roofline
from tests.conformance.recordings import (
    RATE,
    Recording,
    prompt,
    sentence_names,
    word_errors,
    words_of,
)

BEAMD, FASTER_WHISPER = "beamd", "faster-whisper"
PEERS = [FASTER_WHISPER, "OpenVINO GenAI", "whisper.cpp"]
SHORT, WINDOW, LONG, CLIENTS = "5 s", "30 s", "5 minutes", "8 clients"
BEAMS = {5: "five beams", 1: "greedy"}
TARGETS = {("int8", 5): 3, ("fp32", 5): 2.5, ("int8", 1): 2.2, ("fp32", 1): 1.6}
CLOSE = 1.25  # a peer within this of the fastest goes on to the longer runs
MOST_ERRORS = 0.3
PAUSE = bytes(2 * RATE * 3 // 10)
PAGE = """\
# Speech to text

whisper-{size} hears English, with the language given and {threads} threads. beamd answers over HTTP
with its safeguards on, and the peers run in process with no retries. Nobody writes timestamps,
except where a long recording needs them. Each of the 8 clients sends one clip of about 5 s. Times
are in seconds; the engines take turns, and a time is the fastest of {rounds} rounds.

{times}

The ratio is the fastest peer's time over beamd's. A peer that takes over {close} times the fastest
one's time on a clip is left out of the longer run like it, unless that is faster-whisper, which
batches a long recording's windows. Each hears the five minutes once, for its memory.
For the clients a peer has a replica on each thread.
whisper.cpp's `fp32` has 16-bit weights. faster-whisper's settings are the fastest found on the
short clip: {settings}.

{means}

In `fp32` the targets lie near the roofline or past it.
{arithmetic}

{roofline}

Peak memory, in MB and without Python's own, after the clips and after the five minutes:

{memory}
"""


def speech(seconds: float, skipped: int = 0) -> Recording:
    """Sentences with short pauses, leaving out those that do not fit."""
    pcm, texts, size = b"", [], int(seconds * RATE) * 2
    for name in sentence_names("en", False)[skipped:]:
        if size - len(pcm) < 2 * RATE:
            break
        sentence = prompt("en", name)
        if len(pcm) + len(sentence.pcm) <= size:
            pcm += sentence.pcm + PAUSE
            texts.append(sentence.text)
    return Recording(f"{seconds} s", "en", " ".join(texts), pcm[:size].ljust(size, b"\0"))


@dataclass
class Results:
    """Of one precision."""

    workloads: dict[str, list[Recording]]
    seconds: dict[tuple[int, str], dict[str, float]] = field(default_factory=dict)
    memory: dict[str, list[int]] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)

    def measure(self, name: str, engine: Engine, beams: int, workload: str) -> None:
        recordings = self.workloads[workload]
        seconds, texts = engine.run(recordings, beams)
        errors = sum(word_errors(r.text, text) for r, text in zip(recordings, texts, strict=True))
        rate = errors / sum(len(words_of(recording.text)) for recording in recordings)
        print(f"{name}, {BEAMS[beams]}, {workload}: {seconds:.2f} s, {rate:.1%} wrong", flush=True)
        if rate > MOST_ERRORS:
            raise RuntimeError(f"{name} wrote {texts}")
        cell = self.seconds.setdefault((beams, workload), {})
        cell[name] = min(seconds, cell.get(name, seconds))

    def best_peer(self, beams: int, workload: str) -> float:
        return min(time for name, time in self.seconds[beams, workload].items() if name != BEAMD)

    def contenders(self, beams: int, workload: str) -> list[str]:
        most = CLOSE * self.best_peer(beams, workload)
        cell = self.seconds[beams, workload]
        return [name for name in cell if name in (BEAMD, FASTER_WHISPER) or cell[name] <= most]

    def ratio(self, beams: int, workload: str) -> float:
        return self.best_peer(beams, workload) / self.seconds[beams, workload][BEAMD]


def tune_faster_whisper(size: str, precision: str, clip: list[Recording]) -> dict[str, str]:
    def trial(settings: dict[str, str]) -> float:
        with start_peer(FASTER_WHISPER, size, precision, settings) as peer:
            return min(peer.run(clip, 1)[0] for _ in range(2))

    libraries = ["oneDNN", "oneDNN, packed"]
    # On other processors MKL emulates int8 with doubles, which is far slower.
    if precision == "fp32" or "GenuineIntel" in Path("/proc/cpuinfo").read_text():
        libraries.append("MKL, packed")
    return min(({"gemm": library, "openmp": "libomp"} for library in libraries), key=trial)


def measure(results: Results, size: str, precision: str, rounds: int) -> None:
    short = results.workloads[SHORT]
    results.settings = tune_faster_whisper(size, precision, short)
    with ExitStack() as stack:

        def start(peer: str, replicas: int) -> Engine:
            settings = results.settings if peer == FASTER_WHISPER else {}
            engine = stack.enter_context(start_peer(peer, size, precision, settings, replicas))
            engine.run(short * replicas, 1)
            return engine

        engines: dict[str, Engine] = {BEAMD: stack.enter_context(start_beamd(size, precision))}
        engines[BEAMD].run(short, 1)
        engines |= {peer: start(peer, 1) for peer in PEERS}
        for turn in range(rounds):
            for beams, workload in ((b, w) for b in BEAMS for w in (SHORT, WINDOW)):
                for name in results.contenders(beams, workload) if turn > 0 else engines:
                    results.measure(name, engines[name], beams, workload)
        results.memory = {name: [engine.peak_memory()] for name, engine in engines.items()}

        for turn, beams in itertools.product(range(rounds), BEAMS):
            is_for_memory = (turn, beams) == (0, 1)
            for name in engines if is_for_memory else results.contenders(beams, WINDOW):
                results.measure(name, engines[name], beams, LONG)
        for name, engine in engines.items():
            results.memory[name].append(engine.peak_memory())

        replicated = {BEAMD: engines[BEAMD]}
        for _, beams in itertools.product(range(rounds), BEAMS):
            for name in results.contenders(beams, SHORT):
                if name not in replicated:
                    replicated[name] = start(name, THREADS)
                results.measure(name, replicated[name], beams, CLIENTS)


def roofline_parts(results: Results, size: str) -> dict[str, str]:
    roofline = Roofline(size)
    rows: list[Row] = []
    for (beams, search), workload in itertools.product(BEAMS.items(), results.workloads):
        least = roofline.seconds(results.workloads[workload], beams)
        share = least / results.seconds[beams, workload][BEAMD]
        best_ratio = results.best_peer(beams, workload) / least
        rows.append([search, workload, f"{least:.2f}", f"{share:.0%}", f"{best_ratio:.2f}"])
    header = ["Search", "Audio", "Roofline", "Reached", "Ratio at the roofline"]
    return {"arithmetic": roofline.arithmetic(), "roofline": markdown(header, rows)}


def tables(by_precision: dict[str, Results]) -> dict[str, str]:
    names = [BEAMD, *PEERS]
    times: list[Row] = []
    means: list[Row] = []
    memory: list[Row] = []
    for precision, results in by_precision.items():
        for beams, search in BEAMS.items():
            ratios = {workload: results.ratio(beams, workload) for workload in results.workloads}
            for workload, ratio in ratios.items():
                cell = results.seconds[beams, workload]
                seconds = [f"{cell[name]:.3g}" if name in cell else "" for name in names]
                times.append([f"`{precision}`, {search}", workload, *seconds, f"{ratio:.2f}"])
            mean = statistics.geometric_mean(ratios.values())
            means.append([f"`{precision}`, {search}", f"{mean:.2f}", TARGETS[precision, beams]])
        peaks = [", ".join(f"{size / 1e6:.0f}" for size in results.memory[name]) for name in names]
        memory.append([f"`{precision}`", *peaks])
    return {
        "times": markdown(["Search", "Audio", *names, "Ratio"], times),
        "means": markdown(["Search", "Geometric mean of the ratios", "Target"], means),
        "memory": markdown(["Precision", *names], memory),
        "settings": "; ".join(f"{r.settings['gemm']} in `{p}`" for p, r in by_precision.items()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", default="base")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--precision", choices=PRECISIONS)
    parser.add_argument("--smoke", action="store_true", help="with less audio")
    arguments = parser.parse_args()
    workloads = {
        SHORT: [speech(5)],
        WINDOW: [speech(6 if arguments.smoke else 30)],
        LONG: [speech(35 if arguments.smoke else 300)],
        CLIENTS: [speech(5, 8 * client) for client in range(2 if arguments.smoke else 8)],
    }
    by_precision = {}
    for precision in [arguments.precision] if arguments.precision else PRECISIONS:
        by_precision[precision] = Results(workloads)
        measure(by_precision[precision], arguments.size, precision, arguments.rounds)
    parts = tables(by_precision) | {"arithmetic": "", "roofline": ""}
    if "fp32" in by_precision:
        parts |= roofline_parts(by_precision["fp32"], arguments.size)
    page = PAGE.format(**vars(arguments), **parts, threads=THREADS, close=CLOSE)
    if arguments.size == "base" and not arguments.precision and not arguments.smoke:
        publish("speech", page)
    else:
        print(f"\n{page}")


if __name__ == "__main__":
    main()
