"""Times 1,000 lines through `beamd run`, `generate` and OpenAI's route."""

import argparse
import json
import statistics
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from bench.report import Row, markdown, publish
from tests.conformance import handbook
from tests.conformance.serving import BINARY, Server, serve

MODEL = ["google-t5/t5-small", "--precision", "int8"]
NAME = "t5-small"
PREFIX = "translate English to German: "
MOST_WORDS = 12
MAX_TOKENS = 64
BATCH_ROWS = 128
LINES = 1000
WIDTHS = [1, 4]
PAGE = """\
# Ways to send lines

t5-small, in `int8`, translates the handbook's first 1,000 sentences of up to 12 words into German.
The ways take turns, and must all give the same texts. With a request a line, there are enough
clients to fill the batch twice. The figures are seconds: the median of {rounds} rounds.

{table}

The last two include loading the model and first touching its memory.
"""

Way = Callable[[list[str]], list[str]]


def by_filter(beams: int, lines: list[str]) -> list[str]:
    command = [BINARY, "run", *MODEL, f"--num-beams={beams}", f"--max-tokens={MAX_TOKENS}"]
    text = "".join(f"{line}\n" for line in lines)
    return subprocess.check_output(command, input=text, text=True).split("\n")[:-1]


def by_generate(server: Server, beams: int, lines: list[str]) -> list[str]:
    body = {"text_input": lines, "num_beams": beams, "max_tokens": MAX_TOKENS}
    return [result["text_output"] for result in server.generate(NAME, body)["results"]]


def by_new_server(beams: int, lines: list[str]) -> list[str]:
    with serve(*MODEL, quiet=True) as server:
        return by_generate(server, beams, lines)


def by_completions(server: Server, beams: int, lines: list[str]) -> list[str]:
    body: dict[str, Any] = {"model": NAME, "prompt": lines}
    body |= {"num_beams": beams, "max_tokens": MAX_TOKENS}
    with server.request("/v1/completions", body) as response:
        return [choice["text"] for choice in json.load(response)["choices"]]


def one_at_a_time(way: Way, clients: int, lines: list[str]) -> list[str]:
    with ThreadPoolExecutor(clients) as pool:
        return list(pool.map(lambda line: way([line])[0], lines))


def ways_to(server: Server, beams: int) -> dict[str, Way]:
    generate = partial(by_generate, server, beams)
    completions = partial(by_completions, server, beams)
    clients = 2 * BATCH_ROWS // beams
    return {
        "`generate`, one request": generate,
        "`/v1/completions`, one request": completions,
        "`generate`, a request a line": partial(one_at_a_time, generate, clients),
        "`/v1/completions`, a request a line": partial(one_at_a_time, completions, clients),
        "`beamd run`, from its start": partial(by_filter, beams),
        "`generate`, one request, from the server's start": partial(by_new_server, beams),
    }


def compare(ways: dict[str, Way], lines: list[str], rounds: int) -> dict[str, float]:
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    answers = set()
    for _ in range(rounds):
        for name, way in ways.items():
            start = time.perf_counter()
            answers.add(tuple(way(lines)))
            seconds[name].append(time.perf_counter() - start)
    if len(answers) != 1:
        raise RuntimeError("the answers differ")
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    for name, median in medians.items():
        print(f"{name}: {median:.2f} s, {len(lines) / median:.0f} lines a second")
    return medians


def report(rows: list[Row], rounds: int) -> None:
    table = markdown(["Way", "Greedy", "4 beams"], rows)
    publish("lines", PAGE.format(table=table, rounds=rounds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--lines", type=int, default=LINES)
    parser.add_argument("--beams", type=int, nargs="+", default=WIDTHS)
    arguments = parser.parse_args()
    short = [text for text in handbook.sentences() if len(text.split()) <= MOST_WORDS]
    lines = [PREFIX + text for text in short[: arguments.lines]]
    columns = []
    with serve(*MODEL, quiet=True) as server:
        by_generate(server, 4, lines[:BATCH_ROWS])
        for beams in arguments.beams:
            print(f"\n{len(lines)} lines, {beams} beam(s)\n")
            columns.append(compare(ways_to(server, beams), lines, arguments.rounds))
    if (arguments.lines, arguments.beams) == (LINES, WIDTHS):
        greedy, wide = columns
        report([[way, f"{greedy[way]:.2f}", f"{wide[way]:.2f}"] for way in wide], arguments.rounds)


if __name__ == "__main__":
    main()
