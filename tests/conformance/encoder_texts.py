"""Texts for encoders: mostly short, in many scripts, and the same each time."""

import random

from tests.conformance import handbook
from tests.fixtures.tokenizer_texts import AWKWARD

SHORT_BYTES = 56
# Names in the places where offsets go wrong.
NAMES = [
    "Angela Merkel met Emmanuel Macron at the Élysée in Paris.",
    "😀 José Mourinho left São Paulo for Zürich with Nestlé.",
    "Jose\u0301 Marti\u0301nez works for Citroe\u0308n in Orle\u0301ans.",
    "北京 is far from New York, said Li Wei of Huawei.",
    "\ufeffThe U.S. Army\tand\r\nO'Brien's  AT&T moved to İstanbul.",
    "Wolf\u00adgang Amadeus Mo\u200bzart was born in Salzburg.",
]


def texts(count: int) -> list[str]:
    """A smaller count gives the start of a larger one's texts."""
    chooser = random.Random(1)
    english = sorted({s for s in handbook.sentences("measuring") if len(s.split()) <= 14})
    known = set(handbook.paragraphs(part="measuring"))
    translated = []
    for language in handbook.languages():
        own = sorted(set(handbook.paragraphs(language, "measuring")) - known)
        for text in chooser.sample(own, min(16, len(own))):
            translated.append(text.encode()[:SHORT_BYTES].decode(errors="ignore"))
    # transformers reads special tokens in a text, where beamd reads their characters.
    rest = [text for text in AWKWARD if "<" not in text] + translated[:380]
    rest += chooser.sample(english, 500 - len(rest) - len(NAMES))
    chooser.shuffle(rest)
    return (NAMES + rest)[:count]


def long_text(words: int) -> str:
    """English, with people and places all through it."""
    parts = zip(handbook.sentences("measuring"), NAMES[:2] * words, strict=False)
    return " ".join(" ".join(f"{sentence} {name}" for sentence, name in parts).split()[:words])
