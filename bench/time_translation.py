"""Times a document beside its sentences as a list, and beside a splitter with CTranslate2."""

import argparse
import html
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tokenizers import Tokenizer

from bench.generation.engines import PRECISIONS, Worker, start_peer
from bench.generation.models import T5_SMALL
from bench.generation.tuning import Settings
from bench.generation.work import Input, Job
from bench.report import Row, markdown, publish
from tests.conformance import handbook
from tests.conformance.serving import Server, serve

PREFIX = "translate English to German: "
SEARCH = T5_SMALL.search
PARAMETERS = {
    "num_beams": SEARCH.num_beams,
    "max_new_tokens": SEARCH.max_new_tokens,
    "early_stopping": True,
}
PARAGRAPHS = 12
PRECISION = "int8"
GROWTH = 10
MOST_WORDS = 25
PEER_BATCHES = [8, 16, 32]
PEER_START = {"gemm": "oneDNN", "openmp": "libomp", "threads": "within a batch"}
WARM_UP = "Good morning."
LIST = "`generate`, the sentences as a list"
HTML = "`/translate`, HTML"
TENFOLD = "`/translate`, ten times the HTML"
PAGE = """\
# Translating a document

t5-small, in `{precision}` with {beams} beams, translates {paragraphs} of the handbook's paragraphs
into German. No sentence has over {most_words} words, and none is repeated. The paragraphs are every
tenth, by length, of the larger document's. The ways take turns, and each time is the fastest of
{rounds} rounds. The target for a document is 85% of the list's rate, in words a second.

{table}

Ten times the document takes {growth:.1f} times as long.

Only `/translate` protects spans, checks each result and tries again. In HTML it also places tags,
and does not translate code.

The peer follows LibreTranslate's method, in process. Its splitter is a regular expression, which
costs less than a model would. Its settings are the fastest found on this document, by changing one
at a time: {settings}; batches of {batch}.
"""

Way = Callable[[], float]


def text_of(paragraph: str) -> str:
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", paragraph)).split())


def split(text: str) -> list[str]:
    return re.split(r"\n\n|(?<=[.!?]) (?=[A-Z])", text)


@dataclass(frozen=True)
class Document:
    paragraphs: list[str]  # with their inline tags

    @property
    def html(self) -> str:
        return "".join(f"<p>{paragraph}</p>\n" for paragraph in self.paragraphs)

    @property
    def text(self) -> str:
        return "\n\n".join(map(text_of, self.paragraphs))


def documents(count: int) -> tuple[Document, Document]:
    """One of `count` paragraphs, and one of ten times as many with the same mix of lengths."""
    seen: set[str] = set()
    found = []
    for page in sorted(handbook.ROOT.glob("en-US/*.html"))[1::2]:
        for paragraph in handbook.PARAGRAPH.findall(page.read_text("utf-8")):
            sentences = split(text_of(paragraph))
            is_prose = not re.search("<(div|pre)", paragraph) and sentences[-1].endswith(".")
            is_short = all(len(sentence.split()) <= MOST_WORDS for sentence in sentences)
            if is_prose and is_short and len(set(sentences) - seen) == len(sentences):
                seen.update(sentences)
                found.append(" ".join(paragraph.split()))
    if len(found) < GROWTH * count:
        raise ValueError(f"the handbook has enough for {len(found) // GROWTH} paragraphs")
    large = sorted(found[: GROWTH * count], key=lambda paragraph: len(text_of(paragraph)))
    return Document(large[GROWTH // 2 :: GROWTH]), Document(large)


def seconds_of(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def by_list(server: Server, text: str) -> float:
    lines = [PREFIX + sentence for sentence in split(text)]
    body = {"text_input": lines, "parameters": PARAMETERS | {"split": "none"}}
    return seconds_of(lambda: server.generate(T5_SMALL.name, body))


def by_translate(server: Server, form: str, text: str) -> float:
    body = {"q": text, "source": "en", "target": "de", "format": form, "parameters": PARAMETERS}
    return seconds_of(lambda: server.post("/translate", body))


def by_peer(peer: Worker, tokenizer: Tokenizer, batch: int, text: str) -> float:
    """Leaves out the pipe to the peer's process, and the wait for its threads to rest."""
    start = time.perf_counter()
    encoded = tokenizer.encode_batch([PREFIX + sentence for sentence in split(text)])
    reading = time.perf_counter() - start
    outcome = peer.run(Job([Input(found.ids) for found in encoded], SEARCH, batch))
    return reading + outcome.seconds + seconds_of(lambda: tokenizer.decode_batch(outcome.outputs))


def tune_peer(precision: str, tokenizer: Tokenizer, text: str) -> Settings:
    def trial(settings: Settings) -> float:
        with start_peer("ctranslate2", T5_SMALL, precision, settings) as peer:
            by_peer(peer, tokenizer, 1, WARM_UP)
            seconds = by_peer(peer, tokenizer, PEER_BATCHES[0], text)
        print(f"CTranslate2 with {settings}: {seconds:.2f} s", flush=True)
        return seconds

    choices = {"gemm": ["oneDNN, packed"], "threads": ["across batches"]}
    # On other processors MKL emulates int8 with doubles, which is far slower.
    if precision == "fp32" or "GenuineIntel" in Path("/proc/cpuinfo").read_text():
        choices["gemm"].append("MKL, packed")
    best, least = PEER_START, trial(PEER_START)
    for name, values in choices.items():
        for value in values:
            if (seconds := trial(best | {name: value})) < least:
                best, least = best | {name: value}, seconds
    return best


def take_turns(ways: dict[str, Way], rounds: int) -> dict[str, float]:
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(rounds):
        for name, way in ways.items():
            seconds[name].append(way())
            print(f"{name}: {seconds[name][-1]:.2f} s", flush=True)
    return {name: min(times) for name, times in seconds.items()}


def table(fastest: dict[str, float], small: Document, large: Document) -> str:
    list_rate = len(small.text.split()) / fastest[LIST]
    rows: list[Row] = []
    for name, seconds in fastest.items():
        text = (large if name == TENFOLD else small).text
        rate = len(text.split()) / seconds
        share = f"{rate / list_rate:.0%}"
        rows.append([name, len(split(text)), f"{seconds:.2f}", f"{rate:.0f}", share])
    return markdown(["Way", "Sentences", "Seconds", "Words a second", "Of the list's rate"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--paragraphs", type=int, default=PARAGRAPHS)
    parser.add_argument("--precision", choices=PRECISIONS, default=PRECISION)
    arguments = parser.parse_args()
    precision = arguments.precision
    small, large = documents(arguments.paragraphs)
    tokenizer = T5_SMALL.tokenizer()
    settings = tune_peer(precision, tokenizer, small.text)
    with (
        serve(str(T5_SMALL.hub_id), "--precision", precision, quiet=True) as server,
        start_peer("ctranslate2", T5_SMALL, precision, settings) as peer,
    ):
        run_peer = partial(by_peer, peer, tokenizer)
        by_list(server, small.text)
        run_peer(1, WARM_UP)
        batch = min(PEER_BATCHES, key=lambda size: run_peer(size, small.text))
        ways: dict[str, Way] = {
            LIST: partial(by_list, server, small.text),
            "`/translate`, plain text": partial(by_translate, server, "text", small.text),
            HTML: partial(by_translate, server, "html", small.html),
            "A splitter and CTranslate2, plain text": partial(run_peer, batch, small.text),
            TENFOLD: partial(by_translate, server, "html", large.html),
        }
        fastest = take_turns(ways, arguments.rounds)
    page = PAGE.format(
        **vars(arguments),
        beams=SEARCH.num_beams,
        most_words=MOST_WORDS,
        table=table(fastest, small, large),
        growth=fastest[TENFOLD] / fastest[HTML],
        settings="; ".join(f"{name}: {value}" for name, value in sorted(settings.items())),
        batch=batch,
    )
    if (arguments.paragraphs, precision) == (PARAGRAPHS, PRECISION):
        publish("translation", page)
    else:
        print(f"\n{page}")


if __name__ == "__main__":
    main()
