"""Writes this machine's page, and its part of the manual."""

import re
from pathlib import Path

from bench.generation import chart
from bench.generation.machine import ISA, MACHINE
from bench.generation.page import page_of
from bench.generation.tables import Tables
from bench.report import RESULTS, publish

MANUAL = Path("docs/benchmarks.md")
IS_MAIN = ISA == "avx512_vnni"  # the page that the chart draws, and that the manual links to
SUFFIX = "" if IS_MAIN else f"_{ISA}"
NAME = f"generation{SUFFIX}"
PATH = RESULTS / f"{NAME}.md"


def _rows(page: str) -> set[tuple[str, str]]:
    """Each section's title, with what each of its tables' rows begins with."""
    return {
        (section.partition("\n")[0], first)
        for section in page.split("\n## ")
        for first in re.findall(r"(?m)^\| (\w.*?) \|", section)
    }


def _page(tables: Tables) -> str:
    earlier = PATH.read_text() if PATH.exists() else ""
    return page_of(tables.all(), earlier if MACHINE in earlier else "")


def what_would_be_lost(tables: Tables) -> str | None:
    """Of the page as it stands, if these tables took its place."""
    if not PATH.exists():
        return None
    old = PATH.read_text()
    if MACHINE not in old:
        return f"{PATH} is from another machine"
    lost = sorted(_rows(old) - _rows(_page(tables)))
    return f"{PATH} has more, such as '{lost[0][1]}' under '{lost[0][0]}'" if lost else None


def _rewrite_summary(summary: str) -> None:
    """It is between <!-- summary -->, with the page's suffix, and <!-- end -->."""
    text = MANUAL.read_text()
    marker, end = f"<!-- summary{SUFFIX} -->\n", "<!-- end -->\n"
    if marker not in text:
        text = text.replace(end, f"{end}\n{marker}{end}", 1)
    before, _, rest = text.partition(marker)
    block = f"On [{MACHINE}](../{PATH}):\n\n{summary}\n"
    MANUAL.write_text(before + marker + block + rest[rest.index(end) :])


def write(tables: Tables) -> None:
    publish("generation", _page(tables), NAME)
    _rewrite_summary(tables.summary())
    if IS_MAIN:
        Path("docs/speed.svg").write_text(chart.draw(tables.measured("beams")))
