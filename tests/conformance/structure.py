"""What translation must leave alone in HTML and Markdown, as other parsers read them."""

import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from html.parser import HTMLParser
from itertools import groupby

VOID = {"area", "base", "br", "col", "hr", "img", "input", "link", "meta", "source", "wbr"}
CODE = {"code", "kbd", "pre", "samp", "script", "style", "tt", "var"}
INLINE = {"a", "abbr", "acronym", "b", "code", "del", "em", "i", "img", "kbd", "samp", "span"}
INLINE |= {"strong", "sub", "sup", "tt", "var"}
GITHUB_EXTENSIONS = ["autolink", "footnotes", "strikethrough", "table", "tasklist"]


@dataclass
class Element:
    tag: str
    attributes: list[tuple[str, str | None]] = field(default_factory=list)
    content: list["Element | str"] = field(default_factory=list)

    def children(self) -> list["Element"]:
        return [part for part in self.content if isinstance(part, Element)]

    def descendants(self) -> Iterator["Element"]:
        for child in self.children():
            yield child
            yield from child.descendants()

    def text(self) -> str:
        return "".join(part if isinstance(part, str) else part.text() for part in self.content)

    def own_text(self) -> str:
        """Without that of the blocks inside it."""
        parts = [part for part in self.content if isinstance(part, str) or part.tag in INLINE]
        return Element(self.tag, content=parts).text()

    def outline(self, is_code: bool = False) -> list[str]:
        """A line for each element, with its attributes, whether it has text, and any code.

        Inline elements that stand together are sorted, since they move with their words.
        """
        is_code = is_code or self.tag in CODE
        # A broken Markdown link can leave a link to the same place, whose text is its address.
        is_address = ("href", self.text()) in self.attributes
        text = self.text() if is_code or is_address else bool(self.text().strip())
        lines = [f"{self.tag} {self.attributes} {text!r}"]
        for is_inline, run in groupby(self.children(), lambda child: child.tag in INLINE):
            outlines = [child.outline(is_code) for child in run]
            for outline in sorted(outlines) if is_inline and not is_code else outlines:
                lines += [f" {line}" for line in outline]
        return lines


class _Builder(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.unclosed = [Element("document")]

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        element = Element(tag, attrs)
        self.unclosed[-1].content.append(element)
        if tag not in VOID:
            self.unclosed.append(element)

    def handle_endtag(self, tag: str) -> None:
        if any(element.tag == tag for element in self.unclosed):
            while self.unclosed.pop().tag != tag:
                pass

    def handle_data(self, data: str) -> None:
        self.unclosed[-1].content.append(data)

    def handle_comment(self, data: str) -> None:
        self.unclosed[-1].content.append(Element("!", [(data, None)]))

    handle_decl = handle_pi = handle_comment


def read_html(source: str) -> Element:
    builder = _Builder()
    builder.feed(source)
    builder.close()
    return builder.unclosed[0]


def read_markdown(source: str) -> Element:
    command = ["cmark-gfm", "--unsafe", "--full-info-string"]
    command += [word for name in GITHUB_EXTENSIONS for word in ("--extension", name)]
    return read_html(subprocess.check_output(command, input=source, encoding="utf-8"))
