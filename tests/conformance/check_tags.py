"""Whether inline tags go around the right words, in t5-small's German for handbook sentences.

tag_labels.json names sentences from chapter 6 on, which placement was not tuned on. It has a
model-labelled entry for each tag: the right words, or true if those are the source's own. A tag is
right when it has just those words, in any letter case. One is not counted when the translation has
changed, and lacks them.
"""

import argparse
import json
import re
import sys
from html.parser import HTMLParser
from pathlib import Path

from tests.conformance import handbook
from tests.conformance.serving import serve

LABELS = Path(__file__).with_name("tag_labels.json")
LEAST_RIGHT = 0.9
LEAST_COUNTED = 100
SAMPLE_SENTENCES = 5
CODE = {"code", "kbd", "samp"}


class Tagged(HTMLParser):
    """A fragment's text, and by number the span of each element outside code."""

    def __init__(self, fragment):
        super().__init__()
        self.text = ""
        self.spans = {}
        self.unclosed = []
        self.feed(fragment)
        self.close()

    def handle_starttag(self, tag, attrs):
        self.unclosed.append((tag, dict(attrs).get("data-tag"), len(self.text)))

    def handle_endtag(self, tag):
        is_code = any(name in CODE for name, _, _ in self.unclosed)
        _, number, start = self.unclosed.pop()
        if not is_code and start < len(self.text):
            self.spans[int(number)] = (start, len(self.text))

    def handle_data(self, data):
        self.text += data

    def words(self, number):
        start, end = self.spans.get(number, (0, 0))
        return self.text[start:end]

    def distinct(self):
        """The numbers of the elements, but for those with the same text as one inside them."""
        return sorted({span: number for number, span in sorted(self.spans.items())}.values())


def sentences_of(page):
    """As HTML, with their elements numbered."""
    paragraphs = handbook.PARAGRAPH.findall((handbook.ROOT / "en-US" / page).read_text("utf-8"))
    found = []
    for paragraph in paragraphs:
        for sentence in re.split(r"(?<=[.!?]) (?=[A-Z])", " ".join(paragraph.split())):
            first, *rest = re.split(r"(<\w+)", sentence)
            found.append(
                first + "".join(p if i % 2 else f'{p} data-tag="{i}"' for i, p in enumerate(rest))
            )
    return found


def translate(sentences):
    body = {"q": sentences, "source": "en", "target": "de", "format": "html"}
    with serve("google-t5/t5-small") as server, server.request("/translate", body) as response:
        return json.load(response)["translatedText"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", action="store_true")
    is_sample = parser.parse_args().sample
    cases = json.loads(LABELS.read_text("utf-8"))[: SAMPLE_SENTENCES if is_sample else None]
    sentences = [sentences_of(page)[index] for page, index, _ in cases]
    right = counted = 0
    for case, sentence, translation in zip(cases, sentences, translate(sentences), strict=True):
        page, index, labels = case
        source, target = Tagged(sentence), Tagged(translation)
        for number, label in zip(source.distinct(), labels, strict=True):
            expected = source.words(number) if label is True else label
            if expected.lower() not in target.text.lower():
                continue
            counted += 1
            if target.words(number).lower() == expected.lower():
                right += 1
            else:
                print(f"{page}, sentence {index}: {target.words(number)!r}, not {expected!r}")
    print(f"{right} of {counted} tags enclose the right words")
    is_enough = counted >= (SAMPLE_SENTENCES if is_sample else LEAST_COUNTED)
    return 0 if is_enough and right >= LEAST_RIGHT * counted else 1


if __name__ == "__main__":
    sys.exit(main())
