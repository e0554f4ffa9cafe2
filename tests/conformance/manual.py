"""Reads the manual's pages, and finds what they name that does not exist."""

import re
import shlex
import subprocess
import textwrap
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tests.conformance.serving import BINARY

PAGES = [Path("README.md"), Path("CHANGELOG.md"), *sorted(Path("docs").glob("*.md"))]
RESULTS = sorted(Path("bench/results").glob("*.md"))
FENCED = re.compile(r"^( *)```([^\n]*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
SOURCE_PATH = re.compile(r"(?:api|bench|config|docker|engine|server|tests|\.ci)/[\w./*-]+")
PICKED_BY_ONLY = {
    "bench": "bench/time_*.py",
    "conformance": "tests/conformance/check_*.py",
    "fuzz": "tests/fuzz/fuzz_*.c",
    "test": "tests/**/test_*.c",
}


@dataclass
class Block:
    line: int
    language: str
    marks: dict[str, str]  # the words after the language, as KEY or KEY=VALUE
    text: str


def blocks(page: Path) -> list[Block]:
    text, found = page.read_text(), []
    for match in FENCED.finditer(text):
        language, *words = shlex.split(match[2]) or [""]
        marks = dict(word.partition("=")[::2] for word in words)
        line = text.count("\n", 0, match.start()) + 1
        found.append(Block(line, language, marks, textwrap.dedent(match[3])))
    return found


def prose(page: Path) -> str:
    return FENCED.sub("", page.read_text())


def anchors(page: Path) -> set[str]:
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page: Path) -> list[tuple[Path, str]]:
    """The file and the anchor of each link within the project."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [(page.parent / file if file else page, anchor) for file, anchor in found]


@cache
def make_targets() -> set[str]:
    rules = subprocess.run(["make", "-pq", "clean"], capture_output=True, text=True).stdout
    return set(re.findall(r"^\.PHONY:(.*)", rules, re.MULTILINE)[0].split())


def is_make_command(command: str) -> bool:
    """Whether its target exists, and its ONLY picks something."""
    match = re.search(r"\bmake ([a-z][\w-]*)(?:.* ONLY=(\S+))?", command)
    if not match or match[1] not in make_targets():
        return False
    target, only = match.groups()
    return not only or any(only in str(path) for path in Path().glob(PICKED_BY_ONLY[target]))


def broken_references(page: Path) -> list[str]:
    broken = [
        f"the link to {file}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    for code in re.findall(r"`([^`]+)`", prose(page)):
        if re.search(r"\bmake [a-z]", code) and not is_make_command(code):
            broken.append(f"the command `{code}`")
        if SOURCE_PATH.fullmatch(code) and not any(Path().glob(code + "*")):
            broken.append(f"the path {code}")
    return [f"{page}: {reference} leads nowhere" for reference in broken]


def omissions() -> list[str]:
    """Pages, flags and checks that the manual should list, and does not."""
    listed = {file for file, _ in links(Path("README.md"))}
    missing = [f"README.md lacks {page}" for page in PAGES[1:] if page not in listed]
    shown = {file.resolve() for file, _ in links(Path("docs/benchmarks.md"))}
    missing += [
        f"docs/benchmarks.md lacks {page}" for page in RESULTS if page.resolve() not in shown
    ]

    usage = subprocess.run([BINARY, "--help"], capture_output=True, text=True, check=True).stdout
    described = set(re.findall(r"--[a-z-]+", "".join(map(prose, PAGES[2:]))))
    flags = set(re.findall(r"^ +(--[a-z-]+)", usage, re.MULTILINE))
    missing += [f"no page has {flag}" for flag in sorted(flags - described)]

    table = prose(Path("docs/architecture.md")).partition("## Checks")[2]
    rules = "".join(path.read_text() for path in Path("tests").glob("**/*.mk"))
    targets = set(re.findall(r"^([a-z-]+):", rules, re.MULTILINE))
    checks = {name for name in targets - {"python"} if not name.startswith("run-")}
    lacking = checks - set(re.findall(r"`make ([a-z-]+)", table))
    return missing + [f"docs/architecture.md lacks `make {name}`" for name in sorted(lacking)]
