"""The published chat templates that TRL carries give transformers' text and ids, on seeded
conversations."""

import json
import random
import subprocess
import sys
import tempfile
from datetime import date
from functools import partial
from importlib.metadata import distribution, version
from pathlib import Path

from tests.conformance.cache import cached
from tests.conformance.serving import BINARY

DRIVER = Path(BINARY).parent / "tests/conformance/render_chat"
TOKENIZERS = ["llama", "qwen2"]
TEXTS = [
    "What is the capital of France?",
    "  Spaces around, and a line after \n",
    'Où est "la gare" ? 你好 👍🏽',
    "{{ messages }} {% raw %} <b>&amp; \\n",
    "<think>\nLet me see.\n</think>\n\nIt is four.",
    "Be brief. /no_think",
    "one\r\n\r\ntwo\tthree",
    "",
]
VARIABLES = [{}, {}, {"enable_thinking": False}, {"enable_thinking": True}]
VARIABLES += [{"reasoning_effort": "low"}]


def templates():
    """Those that TRL changed for training are left out."""
    folder = Path(distribution("trl").locate_file("trl/chat_templates"))
    paths = sorted(path for path in folder.glob("*.jinja") if "training" not in path.name)
    return {path.stem: path.read_text() for path in paths}


def conversation(rng):
    roles = ["system"] * rng.randint(0, 1) + ["user", "assistant"] * rng.randint(0, 3) + ["user"]
    if rng.random() < 0.15:
        roles.insert(rng.randint(0, len(roles)), rng.choice(["system", "user", "assistant"]))
    messages = [{"role": role, "content": rng.choice(TEXTS)} for role in roles]
    return {"messages": messages, "variables": rng.choice(VARIABLES)}


def ask_transformers(folder, sources, cases):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder)

    def render(name, case):
        try:
            text = tokenizer.apply_chat_template(
                case["messages"],
                chat_template=sources[name],
                add_generation_prompt=True,
                tokenize=False,
                **case["variables"],
            )
        except Exception as error:
            return {"error": str(error)}
        return {"text": text, "ids": tokenizer(text, add_special_tokens=False).input_ids}

    return [render(name, case) for name, case in cases]


def ask_beamd(folder, model_type, sources, cases):
    with tempfile.TemporaryDirectory() as scratch:
        for name, source in sources.items():
            Path(scratch, name).mkdir()
            Path(scratch, name, "chat_template.jinja").write_text(source)
        lines = "".join(json.dumps(c | {"folder": f"{scratch}/{n}"}) + "\n" for n, c in cases)
        done = subprocess.run(
            [DRIVER, folder, model_type], input=lines.encode(), stdout=subprocess.PIPE, check=True
        )
    return [json.loads(line) for line in done.stdout.splitlines()]


def main():
    sources = templates()
    assert len(sources) > 100
    count = 2 if "--sample" in sys.argv else 10
    wrong, refusals = {}, 0
    for model_type in TOKENIZERS:
        folder, rng = f"tests/fixtures/checkpoints/{model_type}", random.Random(model_type)
        cases = [(name, conversation(rng)) for name in sources for _ in range(count)]
        got = ask_beamd(folder, model_type, sources, cases)
        # Some templates write the date, so their cached texts last a day.
        key = ["templates", version("transformers"), folder, sources, cases, str(date.today())]
        expected = cached(key, partial(ask_transformers, folder, sources, cases))
        for (name, case), ours, theirs in zip(cases, got, expected, strict=True):
            if "error" in ours and "error" in theirs:
                refusals += 1
            elif ours != theirs:
                wrong.setdefault(name, (case, ours, theirs))
    for name, (case, *answers) in wrong.items():
        print(name, case, *(repr(a.get("text", a.get("error"))) for a in answers), sep="\n  ")
    total = len(sources) * count * len(TOKENIZERS)
    print(f"{len(sources)} templates, {total} conversations, {refusals} refused by both")
    assert not wrong, f"{len(wrong)} templates differ"


if __name__ == "__main__":
    main()
