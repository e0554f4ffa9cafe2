"""Compares beamd's tokenizers with AutoTokenizer: ids, decoded text and streamed text, on published
tokenizers and on trained ones of each kind. Also checks that time grows in line with the input."""

import argparse
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import transformers
from huggingface_hub import hf_hub_download, snapshot_download

from tests.conformance import handbook
from tests.fixtures.tokenizer_texts import AWKWARD, jumbles, located, random_ids
from tests.fixtures.tokenizer_training import ENCODERS, KINDS, VARIANTS, Recipe, configure

BUILD = Path(os.environ.get("BEAMD_TEST_BINARY", "build/beamd")).parent
PUBLISHED = [
    "google-t5/t5-small",
    "google/flan-t5-small",
    "openai-community/gpt2",
    "facebook/bart-large-cnn",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "dslim/bert-base-NER",
]
# These are left out of a sample.
MORE_PUBLISHED = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/all-mpnet-base-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
]
FILES = ["config.json", "tokenizer*.json", "special_tokens_map.json", "vocab.*", "merges.txt"]
LONG_UNITS = ["a", "ab", "你好", " ", " \n", "7", "a\u0307\u0323", "\u0307\u0323", "<", "😀"]
# Linear time gives 16 for 16 times the input, and quadratic time 256.
WORST_GROWTH = 100


@dataclass
class Subject:
    name: str
    folder: Path
    model_type: str
    language: str | None = None

    def ask(self, lines):
        command = [BUILD / "tests/conformance/tokenize", self.folder, self.model_type]
        done = subprocess.run(
            command + ([self.language] if self.language else []),
            input="".join(line + "\n" for line in lines),
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        )
        return done.stdout.splitlines()

    def encode(self, texts, verb="encode"):
        answers = self.ask(f"{verb} {text.encode().hex()}" for text in texts)
        return [[int(number) for number in answer.split()] for answer in answers]

    def decode(self, sequences):
        """Each sequence's text, whole and streamed. A piece that is not whole UTF-8 raises."""
        answers = self.ask("decode " + " ".join(map(str, ids)) for ids in sequences)
        parts = ([bytes.fromhex(part).decode() for part in line.split(",")] for line in answers)
        return [(whole, "".join(pieces)) for whole, *pieces in parts]


def handbook_lines(per_language, part):
    chooser = random.Random(1)
    english = set(handbook.paragraphs("en-US", part))
    lines = []
    for language in handbook.languages():
        own = sorted(set(handbook.paragraphs(language, part)) - english) or sorted(english)
        lines += chooser.sample(own, min(per_language, len(own)))
    return lines


def differences(what, inputs, ours, theirs):
    wrong = [case for case in zip(inputs, ours, theirs, strict=True) if case[1] != case[2]]
    for given, got, expected in sorted(wrong, key=lambda case: len(case[0]))[:2]:
        print(f"  {what} {given!r:.300}")
        print(f"    beamd        {got!r:.300}\n    transformers {expected!r:.300}")
    return len(wrong)


def compare(subject, texts):
    options = {"src_lang": subject.language} if subject.language else {}
    reference = transformers.AutoTokenizer.from_pretrained(subject.folder, **options)
    ids = reference(texts)["input_ids"]
    wrong = differences("encode", texts, subject.encode(texts), ids)
    size = len(reference)
    if subject.model_type == "marian":
        untagged = [text for text in texts if ">>" not in text]
        ids = reference(text_target=untagged, add_special_tokens=False)["input_ids"]
        wrong += differences("target", untagged, subject.encode(untagged, "target"), ids)
        size = len(reference.decoder)
    if subject.model_type in ENCODERS:
        cases = located(reference, texts)
        plain = [case["text"] for case in cases]
        expected = [case["ids"] + case["ranges"] for case in cases]
        wrong += differences("locate", plain, subject.encode(plain, "locate"), expected)

    sequences = ids + random_ids(size, len(texts) // 2, seed=2)
    decoded = [reference.decode(sequence, skip_special_tokens=True) for sequence in sequences]
    wrong += differences("decode", sequences, subject.decode(sequences), [(t, t) for t in decoded])
    print(f"{subject.name}: {wrong} differences in {len(texts)} texts, {len(sequences)} sequences")
    return wrong == 0


def check_growth(subject):
    """Encodes single words, and runs of white space, of 64 KB and of 1 MB."""
    lines = ["time"]
    for unit in LONG_UNITS:
        for size in (1 << 16, 1 << 20):
            lines += [f"encode {unit.encode().hex() * (size // len(unit.encode()))}", "time"]
    load, *seconds = (float(answer) for answer in subject.ask(lines)[0::2])
    # The floor keeps a pause of the machine from counting as growth.
    growth = max(b / max(a, 0.01) for a, b in zip(seconds[0::2], seconds[1::2], strict=True))
    print(f"  loads in {load * 1000:.0f} ms; the slowest 1 MB word takes {max(seconds):.2f} s")
    return growth < WORST_GROWTH


def subjects(scratch, only, sample):
    published = PUBLISHED if sample else PUBLISHED + MORE_PUBLISHED
    for name in (name for name in published if re.search(only, name)):
        folder = Path(snapshot_download(name, allow_patterns=FILES))
        yield Subject(name, folder, json.loads((folder / "config.json").read_text())["model_type"])

    # XLM-R's SentencePiece model is also mBART's, and stands for the large multilingual ones.
    if not sample and re.search(only, "mbart50-large"):
        folder = scratch / "mbart50-large"
        folder.mkdir()
        shutil.copy(
            hf_hub_download("FacebookAI/xlm-roberta-base", "sentencepiece.bpe.model"), folder
        )
        configure(folder, "MBart50Tokenizer")
        yield Subject(folder.name, folder, "mbart", "de_DE")

    recipe = Recipe(handbook_lines(8 if sample else 40, "tuning"), 2000 if sample else 4000)
    for name, kind in (KINDS if sample else KINDS | VARIANTS).items():
        if re.search(only, name):
            folder = scratch / name
            folder.mkdir()
            kind.make(folder, recipe)
            (folder / "config.json").write_text(json.dumps({"model_type": kind.model_type}))
            yield Subject(name, folder, kind.model_type, kind.language)
            shutil.rmtree(folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", action="store_true")
    parser.add_argument("--only", default="", help="a pattern for the names of tokenizers to check")
    arguments = parser.parse_args()
    transformers.logging.set_verbosity_error()

    texts = handbook_lines(10 if arguments.sample else 120, "measuring") + AWKWARD + ["a\0b"]
    texts += jumbles(300 if arguments.sample else 2000, seed=1)
    if not arguments.sample:
        texts.append("".join("".join(texts).split()).encode()[: 1 << 20].decode(errors="ignore"))
    passed = True
    with tempfile.TemporaryDirectory() as scratch:
        for subject in subjects(Path(scratch), arguments.only, arguments.sample):
            passed &= compare(subject, texts)
            if not arguments.sample:
                passed &= check_growth(subject)
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
