"""SmolLM2 replies to seeded conversations as transformers does, greedy and with beams."""

import functools
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

from tests.conformance import handbook
from tests.conformance.cache import cached
from tests.conformance.serving import serve

SOURCE = "HuggingFaceTB/SmolLM2-135M-Instruct"
WIDTHS = [1, 3]
MAX_TOKENS = 20
NEAR_TIE = 1e-4
SCORE_TOLERANCE = 1e-3
SYSTEM_PROMPTS = ["You answer in one short sentence.", "Tu es un assistant. Réponds brièvement."]
QUESTIONS = ["Explain: {}", "{} Is that true?", "Say it in French:\n\n{}", "Give a title to “{}”"]


def conversation(rng, sentences):
    messages = [{"role": "system", "content": rng.choice(SYSTEM_PROMPTS)}] * rng.randint(0, 1)
    for _ in range(rng.randint(1, 3)):
        question = rng.choice(QUESTIONS).format(rng.choice(sentences))
        messages.append({"role": "user", "content": question})
        messages.append({"role": "assistant", "content": rng.choice(sentences)})
    return messages[:-1]


@functools.cache
def load():
    from transformers import AutoTokenizer

    from tests.conformance import reference

    return reference, reference.load_model(SOURCE), AutoTokenizer.from_pretrained(SOURCE)


def ask_transformers(messages, search):
    reference, model, tokenizer = load()
    ids = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    found = reference.generate(model, ids, search)
    best = found["sequences"][0]
    text = reference.decode(tokenizer, best["token_ids"])
    return best | {"text": text, "prompt_tokens": len(ids), "margin": found["margin"]}


def main():
    sentences = [text for text in handbook.sentences("measuring") if len(text.split()) <= 12]
    cases = [
        (conversation(random.Random(seed), sentences), {"num_beams": width})
        for seed in range(2 if "--sample" in sys.argv else 50)
        for width in WIDTHS
    ]
    expected = []
    for messages, search in cases:
        search["max_new_tokens"] = MAX_TOKENS
        key = ["chat", version("transformers"), SOURCE, messages, search]
        expected.append(cached(key, functools.partial(ask_transformers, messages, search)))

    bodies = [{"model": "m", "messages": m, "logprobs": True, **search} for m, search in cases]
    with serve(f"m={SOURCE}", quiet=True) as server, ThreadPoolExecutor(8) as clients:
        replies = list(clients.map(functools.partial(server.post, "/v1/chat/completions"), bodies))

    near_ties, worst = 0, 0.0
    for body, reply, wanted in zip(bodies, replies, expected, strict=True):
        (choice,) = reply["choices"]
        assert reply["usage"]["prompt_tokens"] == wanted["prompt_tokens"], body
        if choice["message"]["content"] != wanted["text"]:
            assert wanted["margin"] < NEAR_TIE, (body, choice["message"], wanted)
            near_ties += 1
            continue
        scores = [token["logprob"] for token in choice["logprobs"]["content"]]
        assert len(scores) == len(wanted["token_ids"]), body
        worst = max(worst, abs(sum(scores) / len(scores) - wanted["score"]))
    print(f"{len(cases)} replies, {near_ties} near-ties, scores within {worst:.1e}")
    assert near_ties <= len(cases) // 100 and worst <= SCORE_TOLERANCE


if __name__ == "__main__":
    main()
