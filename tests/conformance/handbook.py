"""Real text in many languages: The Debian Administrator's Handbook, by Raphaël Hertzog and
Roland Mas, from Debian's debian-handbook package."""

import html
import re
from pathlib import Path

ROOT = Path("/usr/share/doc/debian-handbook/html")
PARAGRAPH = re.compile(r'<div class="para">(.*?)</div>', re.DOTALL)


def languages() -> list[str]:
    return sorted(folder.name for folder in ROOT.iterdir() if folder.is_dir())


def pages(language: str = "en-US", part: str = "all") -> list[list[str]]:
    """Each page's paragraphs. The parts "tuning" and "measuring" are alternate pages."""
    files = sorted((ROOT / language).glob("*.html"))
    chosen = {"all": files, "tuning": files[0::2], "measuring": files[1::2]}[part]
    return [_paragraphs_of(file.read_text(encoding="utf-8")) for file in chosen]


def _paragraphs_of(page: str) -> list[str]:
    plain = (html.unescape(re.sub(r"<[^>]*>", "", found)) for found in PARAGRAPH.findall(page))
    return [" ".join(text.split()) for text in plain if text.strip()]


def paragraphs(language: str = "en-US", part: str = "all") -> list[str]:
    return [paragraph for page in pages(language, part) for paragraph in page]


def sentences(part: str = "all") -> list[str]:
    """English sentences of 4 to 60 words."""
    found = (s for text in paragraphs(part=part) for s in re.split(r"(?<=[.!?]) (?=[A-Z])", text))
    return [s for s in found if 4 <= len(s.split()) <= 60 and s[-1] in ".!?"]


def articles(part: str = "all", words: int = 500) -> list[str]:
    """The opening paragraphs of each long English page, up to about `words` words."""
    found = []
    for page in pages(part=part):
        taken: list[str] = []
        for paragraph in page:
            if len(" ".join([*taken, paragraph]).split()) > words:
                found.append(" ".join(taken))
                break
            taken.append(paragraph)
    return [article for article in found if len(article.split()) > words // 2]
