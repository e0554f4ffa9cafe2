"""Times chat on SmolLM2 beside llama.cpp's server, and a conversation's tenth turn."""

import argparse
import json
import os
import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

from bench.chat import llama_cpp
from bench.peaks import measure_peaks
from bench.report import Row, markdown, publish
from tests.conformance import handbook
from tests.conformance.serving import Server, serve

SOURCE = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROUTE = "/v1/chat/completions"
CLIENTS = 16
FRAME_TOKENS = 14  # that the template puts around a system prompt and a question
PAUSE_SECONDS = 0.25  # for the last server's threads to stop spinning
LLAMA_SETTINGS = [
    "-fa on",
    "-fa on -kvu",
    "-fa off",
    "-fa off -kvu",
    "-fa on -ctk f32 -ctv f32",
    "-fa off -ctk f32 -ctv f32",
]
PACKAGED = f"conda-forge's build {llama_cpp.VERSION} has MKL, but its own kernels use no AVX."
PAGE = """\
# Chat

SmolLM2-135M-Instruct answers `/v1/chat/completions`, greedily, in beamd and in llama.cpp's
server: F32 beside `fp32`, and Q8_0 beside `int8`. Both must first answer a question
rightly. Each prompt is new text from the Debian Administrator's Handbook. Figures are tokens a
second over whole requests, and the writers' prompts have {short} tokens. The servers take {rounds}
turns on {threads} threads, and a speed-up is the median of the rounds' ratios.
{builds}

The checkpoint is in bf16, so `fp32` reads half the bytes that F32 does. The roofline is that of the
layers' products, or of reading their weights at each step. It leaves out the output layer.

{times}

{means}

llama.cpp has the fastest of {setting_count} settings for each build and load:

{settings}

## The tenth turn

The time to the first token of a conversation's tenth turn, after the ninth and with nothing kept.

{turns}
"""

Message = dict[str, str]


@dataclass(frozen=True)
class Load:
    name: str
    clients: int
    prompt_tokens: int
    new_tokens: int

    @property
    def tokens(self) -> int:
        return self.clients * (self.prompt_tokens if self.new_tokens == 1 else self.new_tokens)


LOADS = [
    Load("Reading 500 tokens", 1, 500, 1),
    Load("Writing 128, 1 client", 1, 24, 128),
    Load(f"Writing 64, {CLIENTS} clients", CLIENTS, 24, 64),
]


class Texts:
    """Passages that start at random, so that no server has seen one before."""

    def __init__(self, checkpoint: Path) -> None:
        self.tokenizer = Tokenizer.from_file(str(checkpoint / "tokenizer.json"))
        sentences = [text for text in handbook.sentences("measuring") if text.isascii()]
        self.ids = self.tokenizer.encode(" ".join(sentences)).ids
        self.chooser = random.Random(1)

    def message(self, role: str, tokens: int) -> Message:
        start = self.chooser.randrange(len(self.ids) - tokens)
        return {"role": role, "content": self.tokenizer.decode(self.ids[start : start + tokens])}

    def prompts(self, load: Load) -> list[list[Message]]:
        rest = load.prompt_tokens - FRAME_TOKENS - 4
        return [
            [self.message("system", 4), self.message("user", rest)] for _ in range(load.clients)
        ]


def body(messages: list[Message], tokens: int, **more: Any) -> dict[str, Any]:
    return {"model": "m", "messages": messages, "max_tokens": tokens, "temperature": 0, **more}


def check_answer(server: Server) -> None:
    question = [{"role": "user", "content": "What is the capital of France?"}]
    reply = server.post(ROUTE, body(question, 8))
    if not reply["choices"][0]["message"]["content"].startswith("The capital of France is Paris."):
        raise RuntimeError(f"a wrong answer: {reply}")


def seconds(server: Server, prompts: list[list[Message]], new_tokens: int) -> float:
    bodies = [body(messages, new_tokens, ignore_eos=True) for messages in prompts]
    time.sleep(PAUSE_SECONDS)
    start = time.perf_counter()
    with ThreadPoolExecutor(len(bodies)) as clients:
        replies = list(clients.map(partial(server.post, ROUTE), bodies))
    elapsed = time.perf_counter() - start
    assert all(reply["usage"]["completion_tokens"] == new_tokens for reply in replies)
    return elapsed


@dataclass
class Contest:
    checkpoint: Path
    texts: Texts
    builds: dict[str, str]  # a llama-server by each name
    settings: list[str]
    precision: str
    threads: int
    rounds: int

    def start_beamd(self) -> AbstractContextManager[Server]:
        options = [f"--precision={self.precision}", f"--threads={self.threads}"]
        return serve(f"m={self.checkpoint}", *options, quiet=True)

    def start_peer(self, build: str, settings: str, load: Load) -> AbstractContextManager[Server]:
        model = llama_cpp.converted(self.checkpoint, self.precision)
        context = 1024 if load.clients == 1 else 256 * load.clients
        sizes = f"-t {self.threads} -np {load.clients} -c {context} --cache-ram 0"
        return llama_cpp.serve(
            [self.builds[build], "-m", str(model), *f"{sizes} {settings}".split()]
        )

    def tune(self, build: str, load: Load) -> str:
        """On a quarter of the output. One client has a cache to itself, unified or not."""
        times = {}
        for settings in self.settings:
            if load.clients > 1 or "-kvu" not in settings:
                with self.start_peer(build, settings, load) as peer:
                    check_answer(peer)
                    tokens = max(1, load.new_tokens // 4)
                    times[settings] = seconds(peer, self.texts.prompts(load), tokens)
        print(build, load.name, times, flush=True)
        return min(times, key=lambda settings: times[settings])

    def race(self, ours: Server, tuned: dict[str, str], load: Load) -> dict[str, list[float]]:
        with ExitStack() as stack:
            servers = {"beamd": ours}
            for build, settings in tuned.items():
                servers[build] = stack.enter_context(self.start_peer(build, settings, load))
            for server in servers.values():
                check_answer(server)
            times: dict[str, list[float]] = {name: [] for name in servers}
            for _ in range(self.rounds):
                prompts = self.texts.prompts(load)
                for name, server in servers.items():
                    times[name].append(seconds(server, prompts, load.new_tokens))
        return times

    def least_seconds(self, load: Load) -> float:
        options = [f"--precision={self.precision}", f"--threads={self.threads}"]
        peaks = measure_peaks(str(self.checkpoint), "a", "--max-tokens=1", *options)
        weight_bytes = 1 if self.precision == "int8" else 2
        config = json.loads((self.checkpoint / "config.json").read_text())
        width, layers = config["hidden_size"], config["num_hidden_layers"]
        keys = width * config["num_key_value_heads"] // config["num_attention_heads"]
        weights = layers * width * (2 * width + 2 * keys + 3 * config["intermediate_size"])

        def one_pass(rows: int) -> float:
            computing = 2 * rows / peaks[self.precision]
            return float(weights * max(computing, weight_bytes / peaks["bytes"]))

        reading = one_pass(load.clients * load.prompt_tokens)
        return reading + (load.new_tokens - 1) * one_pass(load.clients)

    def tenth_turn(self, ours: Server) -> Row:
        warm, cold, lengths = [], [], []
        for _ in range(min(self.rounds, 3)):
            messages = [self.texts.message("system", 140)]
            for _ in range(9):
                messages += [self.texts.message("user", 40), self.texts.message("assistant", 150)]
            # As in a real conversation, the server itself wrote the ninth reply.
            ninth = ours.post(ROUTE, body(messages[:-1], 150, min_new_tokens=150))
            messages[-1] = ninth["choices"][0]["message"]
            messages.append(self.texts.message("user", 40))
            warm.append(seconds(ours, [messages], 1))
            messages[0] = self.texts.message("system", 140)
            cold.append(seconds(ours, [messages], 1))
            lengths.append(ours.post(ROUTE, body(messages, 1))["usage"]["prompt_tokens"])
        ratio = statistics.median(a / b for a, b in zip(cold, warm, strict=True))
        shown = [f"{1000 * statistics.median(times):.0f}" for times in (cold, warm)]
        return [self.precision, statistics.median_low(lengths), *shown, f"{ratio:.1f}x"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--precision", choices=["fp32", "int8"], action="append")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--settings", action="append", help="flags for llama-server to try")
    parser.add_argument("--build", action="append", default=[], help="NAME=a llama-server to time")
    parser.add_argument("--note", default=PACKAGED, help="says on the page what those builds are")
    arguments = parser.parse_args()
    checkpoint = Path(snapshot_download(SOURCE, allow_patterns=["*.json", "*.safetensors"]))
    builds = dict(build.split("=", 1) for build in arguments.build)
    builds = builds or {"conda-forge": str(llama_cpp.program("llama-server"))}
    texts, settings = Texts(checkpoint), arguments.settings or LLAMA_SETTINGS

    rows: list[Row] = []
    chosen: list[Row] = []
    turns: list[Row] = []
    ratios: dict[str, list[float]] = {build: [] for build in builds}
    for precision in arguments.precision or ["fp32", "int8"]:
        contest = Contest(
            checkpoint, texts, builds, settings, precision, arguments.threads, arguments.rounds
        )
        with contest.start_beamd() as ours:
            for load in LOADS:
                tuned = {build: contest.tune(build, load) for build in builds}
                times = contest.race(ours, tuned, load)
                for build in builds:
                    pairs = zip(times[build], times["beamd"], strict=True)
                    ratios[build].append(statistics.median(a / b for a, b in pairs))
                speeds = [f"{load.tokens / statistics.median(t):.0f}" for t in times.values()]
                gains = [f"{found[-1]:.2f}x" for found in ratios.values()]
                share = contest.least_seconds(load) / statistics.median(times["beamd"])
                rows.append([precision, load.name, *speeds, *gains, f"{share:.0%}"])
                chosen.append([precision, load.name, *(f"`{flags}`" for flags in tuned.values())])
                print(rows[-1], flush=True)
            turns.append(contest.tenth_turn(ours))

    over = [f"Over {build}" for build in builds]
    means = [f"{statistics.geometric_mean(found):.2f}x" for found in ratios.values()]
    page = PAGE.format(
        short=LOADS[1].prompt_tokens,
        rounds=arguments.rounds,
        threads=arguments.threads,
        builds=arguments.note,
        times=markdown(["Precision", "Load", "beamd", *builds, *over, "Of the roofline"], rows),
        means=markdown(["", *over], [["Geometric mean", *means]]),
        setting_count=len(settings),
        settings=markdown(["Precision", "Load", *builds], chosen),
        turns=markdown(["Precision", "Tokens", "Cold, ms", "Kept, ms", "Sooner by"], turns),
    )
    publish("chat", page)


if __name__ == "__main__":
    main()
