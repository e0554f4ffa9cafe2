"""Whether t5-small's German for real pages, Markdown files and message catalogues can be shipped.

- HTML: the handbook's 50 shortest pages from chapter 6 on, since earlier ones were tuned on. They
  keep their structure, and are as near to the handbook's own German as plain text is.
- Markdown: the 20 shortest files of at least 500 bytes in the Python environment, but for licences.
- gettext: 2,000 messages of up to 120 characters, drawn at random from four Debian packages.

Translations are cached until the binary changes.
"""

import argparse
import difflib
import hashlib
import json
import random
import re
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

from sacrebleu.metrics import CHRF

from tests.conformance import handbook
from tests.conformance.cache import cached
from tests.conformance.serving import BINARY, Server, serve
from tests.conformance.structure import read_html, read_markdown

PAGES, FILES, MESSAGES = 50, 20, 2000
SAMPLE = 1, 1, 10
CLIENTS = 3
LATER_CHAPTER = re.compile(r"<title[^>]*>((Chapter|Appendix)\s([6-9AB]|1\d)\.|([6-9AB]|1\d)\.\d)")
LEAST_MARKDOWN_BYTES = 500
LOCALE = Path("/usr/share/locale/de/LC_MESSAGES")
PACKAGES = ["coreutils", "apt", "dpkg", "git"]
MOST_MESSAGE_CHARACTERS = 120
MESSAGES_IN_A_FILE = 50
MOST_UNTRANSLATED = 0.02
PO_FIELD = re.compile(r'^(msg\S+) ((?:".*"\n?)+)', re.MULTILINE)
DIRECTIVE_OR_ESCAPE = re.compile(r"%[-+#\d.*$]*[hljzt]*(<\w+>|[a-zA-Z])|\\.")


@dataclass
class Translator:
    server: Server
    version: str
    outputs: Path | None

    def translate(self, name, text, form):
        body = {"q": text, "source": "en", "target": "de", "format": form}
        reply = cached([self.version, body], lambda: self.server.post("/translate", body))
        if self.outputs:
            self.outputs.mkdir(parents=True, exist_ok=True)
            (self.outputs / name).write_text(reply["translatedText"], "utf-8")
            (self.outputs / f"{name}.json").write_text(json.dumps(body | reply), "utf-8")
        return reply["translatedText"]

    def translate_all(self, texts, form):
        """Takes and gives texts by name. Several at once keep the batch full."""
        with ThreadPoolExecutor(CLIENTS) as clients:
            found = clients.map(lambda name: self.translate(name, texts[name], form), texts)
            return dict(zip(texts, found, strict=True))


def is_same(name, source, translation):
    """Also false if nothing was translated, which would keep any structure."""
    changes = list(difflib.unified_diff(source.outline(), translation.outline(), n=0, lineterm=""))
    if source.text() == translation.text():
        changes.append("nothing was translated")
    if changes:
        print(name, *changes, sep="\n  ")
    return not changes


def shortest_pages(count):
    pages = {path.name: path.read_text("utf-8") for path in handbook.ROOT.glob("en-US/*.html")}
    later = [(name, page) for name, page in pages.items() if LATER_CHAPTER.search(page)]
    later.sort(key=lambda item: (len(read_html(item[1]).text().split()), item))
    return dict(later[:count])


def paragraphs_of(page):
    found = (element for element in page.descendants() if ("class", "para") in element.attributes)
    return [" ".join(element.own_text().split()) for element in found]


def is_left_in_english(english, german):
    """Some are an older edition's English, so they need not be equal."""
    return difflib.SequenceMatcher(None, english.split(), german.split()).ratio() > 0.6


def check_html(translator, count):
    pages = shortest_pages(count)
    same = 0
    english, references, from_html = {}, [], []
    for name, translation in translator.translate_all(pages, "html").items():
        source, target = read_html(pages[name]), read_html(translation)
        if not is_same(name, source, target):
            continue
        same += 1
        german = read_html((handbook.ROOT / "de-DE" / name).read_text("utf-8"))
        rows = zip(*map(paragraphs_of, (source, german, target)), strict=True)
        if scored := [row for row in rows if row[0] and not is_left_in_english(*row[:2])]:
            originals, theirs, ours = zip(*scored, strict=True)
            english[f"{name}.txt"] = "\n\n".join(originals)
            references += theirs
            from_html += ours
    print(f"{same} of {count} pages keep their structure, attributes, links and code")
    if not references:  # the shortest pages have no German
        return same == count and count < PAGES
    from_text = "\n\n".join(translator.translate_all(english, "text").values()).split("\n\n")
    if len(from_text) != len(references):
        print(f"{len(references)} paragraphs of plain text became {len(from_text)}")
        return False
    html, text = (CHRF().corpus_score(ours, [references]).score for ours in (from_html, from_text))
    print(f"chrF of {len(references)} paragraphs: {html:.2f} as HTML, {text:.2f} as plain text")
    # A few paragraphs cannot show which is better.
    return same == count and (html >= text or count < PAGES)


def shortest_markdown(count):
    paths = Path(sysconfig.get_path("purelib")).rglob("*.md")
    texts = {path.read_text("utf-8") for path in paths if "licen" not in path.name.lower()}
    long_enough = [text for text in texts if len(text.encode()) >= LEAST_MARKDOWN_BYTES]
    return sorted(long_enough, key=lambda text: (len(text), text))[:count]


def check_markdown(translator, count):
    files = {f"{number}.md": text for number, text in enumerate(shortest_markdown(count))}
    same = sum(
        is_same(name, read_markdown(files[name]), read_markdown(translation))
        for name, translation in translator.translate_all(files, "markdown").items()
    )
    print(f"{same} of {count} Markdown files keep their structure, attributes, links and code")
    return same == count


def run(*command, given=b""):
    return subprocess.run(command, input=given, stdout=subprocess.PIPE, check=True).stdout


def entries_of(catalogue):
    """Each message's fields, still escaped, and whether it is fuzzy."""
    for entry in catalogue.split("\n\n"):
        fields = {
            name: "".join(line[1:-1] for line in strings.splitlines())
            for name, strings in PO_FIELD.findall(entry)
        }
        if fields.get("msgid"):
            yield fields, bool(re.search(r"^#,.* fuzzy", entry, re.MULTILINE))


def calls_in_c(count):
    """Compiled catalogues lack format flags, so xgettext must find them again in made-up calls."""
    calls = {}
    for package in PACKAGES:
        catalogue = run("msgconv", "-t", "UTF-8", given=run("msgunfmt", LOCALE / f"{package}.mo"))
        for fields, _ in entries_of(catalogue.decode()):
            text, plural = fields["msgid"], fields.get("msgid_plural")
            if len(text) <= MOST_MESSAGE_CHARACTERS:
                call = f'ngettext("{text}", "{plural}", n);' if plural else f'gettext("{text}");'
                calls[text] = re.sub(r"<(PRI\w+)>", r'" \1 "', call)
    return random.Random(0).sample(sorted(calls.values()), MESSAGES)[:count]


def template(calls):
    options = ["--language=C", "--from-code=UTF-8", "--no-location", "--output=-"]
    made = run("xgettext", *options, "-", given="\n".join(calls).encode()).decode()
    return re.sub(r'"POT-Creation-Date.*\n', "", made)


def check_catalogue(translator, count):
    parts = batched(calls_in_c(count), MESSAGES_IN_A_FILE)
    files = {f"{number}.po": template(calls) for number, calls in enumerate(parts)}
    command = ["msgfmt", "--check-format", "--use-fuzzy", "--output-file=/dev/null", "-"]
    passes, entries = True, []
    for catalogue in translator.translate_all(files, "po").values():
        passes &= subprocess.run(command, input=catalogue.encode(), check=False).returncode == 0
        entries += entries_of(catalogue)
    fuzzy = sum(is_fuzzy for _, is_fuzzy in entries)
    pairs = [
        (fields["msgid"], fields.get("msgstr", fields.get("msgstr[0]"))) for fields, _ in entries
    ]
    empty = [DIRECTIVE_OR_ESCAPE.sub(" ", source) for source, target in pairs if not target]
    wordless = sum(not re.search(r"[A-Za-z]{2}", text) for text in empty)
    copied = sum(source == target for source, target in pairs)
    untranslated = fuzzy + len(empty)
    print(f"msgfmt --check-format {'passes' if passes else 'fails'} on {len(entries)} messages")
    print(
        f"{untranslated / count:.2%} are untranslated: {fuzzy} fuzzy and {len(empty)} empty, "
        f"of which {wordless} have no words. {copied} others are the same as their source."
    )
    # In a sample, one message is over the limit already.
    return passes and len(entries) == count and untranslated < max(MOST_UNTRANSLATED * count, 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", action="store_true")
    parser.add_argument("--pages", type=int, default=PAGES)
    parser.add_argument("--files", type=int, default=FILES)
    parser.add_argument("--messages", type=int, default=MESSAGES)
    parser.add_argument("--outputs", type=Path, help="a folder for the translations, to read them")
    arguments = parser.parse_args()
    counts = SAMPLE if arguments.sample else (arguments.pages, arguments.files, arguments.messages)
    checks = zip((check_html, check_markdown, check_catalogue), counts, strict=True)
    version = hashlib.sha256(Path(BINARY).read_bytes()).hexdigest()
    with serve("google-t5/t5-small") as server:
        translator = Translator(server, version, arguments.outputs)
        results = [check(translator, count) for check, count in checks if count > 0]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
