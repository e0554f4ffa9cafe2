"""Writes a benchmark's page in bench/results."""

from collections.abc import Iterable, Sequence
from pathlib import Path

Row = Sequence[object]

RESULTS = Path("bench/results")
ORIGIN = """\
`make bench ONLY=time_{name}.py` writes this page.
[The benchmarks](../../docs/benchmarks.md) give the machine and the method."""


def markdown(header: Row, rows: Iterable[Row]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def publish(name: str, page: str, stem: str | None = None) -> None:
    """Prints and stores the page of bench/time_NAME.py. Its first line is its title.
    A benchmark with several pages gives each a `stem` for its file."""
    title, _, body = page.partition("\n")
    text = f"{title}\n\n{ORIGIN.format(name=name)}\n{body}"
    (RESULTS / f"{stem or name}.md").write_text(text)
    print(f"\n{text}")
