"""Checks outputs under seeded schemas and patterns with Python's jsonschema and re."""

import argparse
import json
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import jsonschema

from tests.conformance import grammars
from tests.conformance.serving import serve

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SEARCHES = [
    {},
    {"num_beams": 3},
    {"do_sample": True, "top_k": 0, "temperature": 1.5},
    {"do_sample": True, "top_p": 0.9},
]
MOST_TOKENS = 96
LEAST_FINISHED = 0.7


def fits(constraint, text):
    if "regex" in constraint:
        return re.fullmatch(constraint["regex"], text) is not None
    return jsonschema.Draft202012Validator(constraint["json_schema"]).is_valid(json.loads(text))


def outcome(server, seed):
    if seed % 3 == 0:
        constraint, prompt = {"regex": grammars.pattern(seed)}, "A short answer:\n"
    else:
        constraint, prompt = {"json_schema": grammars.schema(seed)}, "A person, as JSON:\n"
    search = SEARCHES[seed % len(SEARCHES)] | {"seed": seed, "max_new_tokens": MOST_TOKENS}
    body = {"text_input": prompt, "parameters": constraint | search | {"details": True}}
    try:
        best = server.generate("model", body)["sequences"][0]
    except RuntimeError as error:
        print(f"refused {body}: {error}")
        return "refused"
    if best["finish_reason"] == "length":
        return "cut"
    if fits(constraint, best["text"]):
        return "valid"
    print(f"invalid {body}: {best['text']!r}")
    return "invalid"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", action="store_true")
    count = 24 if parser.parse_args().sample else 500
    with serve("--precision", "int8", f"model={MODEL}") as server, ThreadPoolExecutor(16) as pool:
        outcomes = Counter(pool.map(lambda seed: outcome(server, seed), range(count)))
    print(f"{count} schemas and patterns: {dict(outcomes)}")
    assert outcomes["invalid"] == outcomes["refused"] == 0
    assert outcomes["valid"] >= LEAST_FINISHED * count


if __name__ == "__main__":
    main()
