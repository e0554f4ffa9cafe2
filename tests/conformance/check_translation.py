"""Translates, with t5-small, texts from which plain generation loses or invents content."""

import argparse
import json
import re
import sys

from tests.conformance import handbook
from tests.conformance.serving import serve

MODEL = "t5=google-t5/t5-small"
GLOSSARY = {"user": "Anwender"}
ANIMALS = (
    "dog cat horse cow bird fish mouse sheep goat duck lion bear wolf fox rabbit pig frog snake "
    "tiger monkey"
)
CLAUSES = ", ".join(
    f"the {animal} walked to house {number} in the morning"
    for number, animal in enumerate(ANIMALS.split(), 101)
)

# Each text, and a pattern for the whole of its translation.
CASES = {
    "Open the file.": r"Öffnen Sie die Datei\.",
    "Changes are saved.": r"(Die )?Änderungen .*gespeichert\.",
    "The value must be < 5.": r"Der Wert muss < 5 sein\.",
    "Ms. Dvořák lives in Łódź.": r"Frau Dvořák (lebt|wohnt) in Łódź\.",
    "Take 5 µg.": r"Nehmen Sie 5 µg( ein)?\.",
    "It costs ¥500.": r"Es kostet ¥500\.",
    "Add ½ cup.": r"(\D* )?½ Tasse\D*",
    "It is 10³.": r"Es (ist|sind) 10³\.",
    "See you tomorrow! 😊": r".*[Mm]orgen.*! 😊",
    "Hello {name}, you have {count} new messages.": r"Hallo \{name\}, [\w ]+ \{count\} neue \w+\.",
    "Length: %s": r"Länge: %s",
    "Could not copy %s to %d places": r"[^%]*%s[^%]*%d[^%]*kopier\w+",
    "Close it with </s> and then save the file.": r"Schließen .* </s> .*speichern.*Datei.*",
    "PLEASE DO NOT OPEN THIS DOOR.": r"BITTE ÖFFNEN SIE DIESE TÜR NICHT\.",
    "The weather is nice.": r"Das Wetter ist \w+\.",
    "The user opens the file.": r"Der Anwender öffnet die Datei\.",
    "ha " * 20: r"(?i)(ha ?){16,24}",
    f"{CLAUSES.capitalize()}.": "".join(rf"\D*Haus\D*{n}" for n in range(101, 121)) + r"\D*",
}
UNCHANGED = [
    *("", " ", "\u00a0", "\u3000", "\u200b", "\ufeff"),
    *("https://example.org/?lang=en", r"C:\Users\me"),
]

# German is longer than English, so a paragraph that comes out shorter has lost something.
LEAST_LENGTH_RATIO = 0.95
PARAGRAPHS = 20


def translate(server, texts):
    body = {"q": texts, "source": "en", "target": "de", "glossary": GLOSSARY}
    with server.request("/translate", body) as response:
        reply = json.load(response)
    assert response.status == 200, reply
    return reply["translatedText"]


def check_cases(server):
    patterns = CASES | {text: re.escape(text) for text in UNCHANGED}
    results = dict(zip(patterns, translate(server, list(patterns)), strict=True))
    wrong = [text for text in patterns if not re.fullmatch(patterns[text], results[text])]
    for text in wrong:
        print(f"{text!r} became {results[text]!r}")
    print(f"{len(patterns) - len(wrong)} of {len(patterns)} texts are right")
    return not wrong


def check_paragraphs(server):
    texts = [text for text in handbook.paragraphs() if 500 <= len(text) <= 900][:PARAGRAPHS]
    results = translate(server, texts)
    least = min(len(result) / len(text) for text, result in zip(texts, results, strict=True))
    print(f"of {len(texts)} long paragraphs, the shortest translation is {least:.0%} of its source")
    return least >= LEAST_LENGTH_RATIO


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", action="store_true")
    is_sample = parser.parse_args().sample
    with serve(MODEL) as server:
        passed = [check_cases(server), is_sample or check_paragraphs(server)]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
