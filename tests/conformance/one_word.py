"""Makes the tiny T5 a translator whose answer is known: it can write only one word."""

import json
from pathlib import Path
from typing import Any

T5 = Path("tests/fixtures/checkpoints/t5")
EOS = 1
# One word is too short for this, so it stays untranslated, with a warning.
LONG_SENTENCE = "the old house is near the large garden and the quick dog reads the day"


def one_word_model(name: str, word: str, source: str, target: str) -> dict[str, Any]:
    """An entry of the configuration file."""
    pieces = [
        piece for piece, _ in json.loads((T5 / "tokenizer.json").read_text())["model"]["vocab"]
    ]
    token = pieces.index(f"▁{word}")
    size = json.loads((T5 / "config.json").read_text())["vocab_size"]
    parameters = {
        "begin_suppress_tokens": [EOS],
        "suppress_tokens": [other for other in range(size) if other not in (token, EOS)],
        "no_repeat_ngram_size": 1,
    }
    return {
        "name": name,
        "source": str(T5.resolve()),
        "parameters": parameters,
        "languages": [{"source": source, "target": target}],
    }


def write_translators(folder: Path) -> str:
    """English to German is always "dog", and French to English "stone"."""
    models = [one_word_model("out", "dog", "en", "de"), one_word_model("in", "stone", "fr", "en")]
    path = folder / "translators.json"
    path.write_text(json.dumps({"models": models}))
    return str(path)
