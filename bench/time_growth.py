"""Times each interface, family and kind of request on a usual input and on one ten times its size.

The tiny test checkpoints do almost no arithmetic, so the cost of everything around it shows.
"""

import json
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from bench.generation.models import T5_SMALL
from bench.report import Row, markdown, publish
from tests.conformance import handbook
from tests.conformance.serving import BINARY, Server, serve

CHECKPOINTS = Path("tests/fixtures/checkpoints")
ROUNDS = 5
TOKENS = 15
TASK = "translate English to German: "
COLUMNS = ["Ten times, ms", "Growth"]
PAGE = """\
# Ten times the input

Each interface on 15 tokens in and out, and on 150, with four beams in `fp32`. The last three lines
have 8 sentences, and 80. A figure is the fastest of five. The tiny T5 of the tests does almost no
arithmetic, so it shows the cost of all the rest. Attention's work grows with the square of the
length, so t5-small's grows a little over tenfold.

{table}

`generate` on the tiny checkpoint of each family grows {least:.1f} to {most:.1f} times.
"""

Timed = Callable[[int], object]  # does the work, at this many times the usual size


def post(server: Server, path: str, body: dict[str, Any]) -> None:
    with server.request(path, body) as response:
        reply = response.read()
    if response.status != 200 or b'"error"' in reply:
        raise RuntimeError(f"{path}: {reply!r}")


def search(tokens: int) -> dict[str, Any]:
    return {"num_beams": 4, "min_new_tokens": tokens, "max_new_tokens": tokens}


def interfaces(server: Server, source: Path) -> Iterator[tuple[str, Timed]]:
    """Each reads and writes TOKENS tokens, or ten times as many."""

    def ids(scale: int) -> list[int]:
        return [5 + i % 50 for i in range(TOKENS * scale)]

    def generate(route: str, extra: dict[str, Any], scale: int) -> None:
        body = {"input_ids": ids(scale), "parameters": search(TOKENS * scale) | extra}
        post(server, f"/v2/models/model/{route}", body)

    def infer(route: str, scale: int) -> None:
        shape = [1, TOKENS * scale]
        tensor = {"name": "input_ids", "datatype": "INT64", "shape": shape, "data": ids(scale)}
        body = {"inputs": [tensor], "parameters": search(TOKENS * scale)}
        post(server, f"/v2/models/model/{route}", body)

    def complete(stream: bool, scale: int) -> None:
        length = {"max_tokens": TOKENS * scale, "min_new_tokens": TOKENS * scale}
        body = {"model": "model", "prompt": ids(scale), "num_beams": 4, "temperature": 0}
        post(server, "/v1/completions", body | length | {"stream": stream})

    def run(scale: int) -> None:
        flags = [f"--{name}={value}" for name, value in search(TOKENS * scale).items()]
        given = ["--input", f"input_ids={json.dumps([ids(scale)])}"]
        subprocess.run([BINARY, "run", source, *given, *flags], check=True, capture_output=True)

    yield "`generate`", partial(generate, "generate", {})
    yield "with `details`", partial(generate, "generate", {"details": True})
    yield "with sampling", partial(generate, "generate", {"do_sample": True, "top_p": 0.9})
    yield "with n-gram blocking", partial(generate, "generate", {"no_repeat_ngram_size": 3})
    yield "`generate_stream`", partial(generate, "generate_stream", {})
    yield "with `draft`", partial(generate, "generate_stream", {"draft": True})
    yield "`infer`", partial(infer, "infer")
    yield "`infer_stream`", partial(infer, "infer_stream")
    yield "`/v1/completions`", partial(complete, False)
    yield "streamed", partial(complete, True)
    yield "`beamd run`, with loading", run


def collections(server: Server, source: Path) -> Iterator[tuple[str, Timed]]:
    """Each has 8 sentences, or 80, and writes 8 tokens for each."""
    sentences = [text for text in handbook.sentences("measuring") if 60 < len(text) < 100]
    parameters = search(8) | {"prefix": TASK, "split": "none"}

    def generate(text: str | list[str], extra: dict[str, Any]) -> None:
        body = {"text_input": text, "parameters": parameters | extra}
        post(server, "/v2/models/model/generate", body)

    def run(scale: int) -> None:
        flags = [f"--{name}={value}" for name, value in parameters.items()]
        lines = "\n".join(sentences[: 8 * scale]).encode()
        command = [BINARY, "run", str(source), *flags]
        subprocess.run(command, input=lines, check=True, capture_output=True)

    def document(scale: int) -> None:
        generate(" ".join(sentences[: 8 * scale]), {"split": "sentences"})

    yield "A list", lambda scale: generate(sentences[: 8 * scale], {})
    yield "A document", document
    yield "`beamd run` on lines, with loading", run


def cells(work: Timed) -> list[str]:
    def seconds(scale: int) -> float:
        start = time.perf_counter()
        work(scale)
        return time.perf_counter() - start

    rounds = [(seconds(1), seconds(10)) for _ in range(ROUNDS)]
    usual, large = map(min, zip(*rounds, strict=True))
    return [f"{usual * 1e3:.1f}", f"{large * 1e3:.1f}", f"{large / usual:.1f}x"]


def time_features(source: Path) -> dict[str, list[str]]:
    with serve(f"model={source}", quiet=True) as server:
        features = [*interfaces(server, source), *collections(server, source)]
        return {name: cells(work) for name, work in features}


def time_family(source: Path) -> list[str]:
    with serve(f"model={source}", quiet=True) as server:
        return cells(dict(interfaces(server, source))["`generate`"])


def report(rows: list[Row], family_growths: list[float]) -> None:
    table = markdown(["", "Tiny T5, ms", *COLUMNS, "t5-small, ms", *COLUMNS], rows)
    publish("growth", PAGE.format(table=table, least=min(family_growths), most=max(family_growths)))


def main() -> None:
    tiny, real = time_features(CHECKPOINTS / "t5"), time_features(T5_SMALL.checkpoint())
    families = [[source.name, *time_family(source)] for source in sorted(CHECKPOINTS.iterdir())]
    print(markdown(["Tiny checkpoint", "ms", *COLUMNS], families))
    growths = [float(row[-1].removesuffix("x")) for row in families]
    report([[name, *tiny[name], *real[name]] for name in tiny], growths)


if __name__ == "__main__":
    main()
