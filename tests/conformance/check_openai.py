"""OpenAI's own Python client, unchanged, gets from t5-small what transformers generates."""

import math
from collections import defaultdict
from collections.abc import Callable
from importlib.metadata import version

import openai

from tests.conformance.cache import cached
from tests.conformance.serving import serve

SOURCE = "google-t5/t5-small"
MODEL = "t5-small"
KEY = "sesame"
BEAMS = 4
MAX_TOKENS = 40
PROMPTS = [
    "translate English to German: The old house is wonderful, and its garden is in bloom.",
    "translate English to French: The train leaves early, so we had better hurry.",
]


def ask_transformers():
    from transformers import AutoTokenizer

    from tests.conformance import reference

    model, tokenizer = reference.load_model(SOURCE), AutoTokenizer.from_pretrained(SOURCE)
    answers = []
    for prompt in PROMPTS:
        answer = {"ids": tokenizer(prompt).input_ids}
        for name, width in [("greedy", 1), ("beams", BEAMS)]:
            search = dict(num_beams=width, num_return_sequences=width, max_new_tokens=MAX_TOKENS)
            answer[name] = reference.generate(model, answer["ids"], search)["sequences"]
            for found in answer[name]:
                found["text"] = reference.decode(tokenizer, found["token_ids"])
        answers.append(answer)
    return answers


def texts(sequences):
    return [sequence["text"] for sequence in sequences]


def complete(client, **request):
    return client.completions.create(
        **{"model": MODEL, "prompt": PROMPTS[0], "max_tokens": MAX_TOKENS} | request
    )


def check_models(client, expected):
    assert [model.id for model in client.models.list()] == [MODEL]
    assert client.models.retrieve(MODEL).object == "model"


def check_greedy_search(client, expected):
    best = expected[0]["greedy"][0]
    for prompt in PROMPTS[0], expected[0]["ids"]:
        reply = complete(client, prompt=prompt, temperature=0)
        assert [(c.text, c.finish_reason) for c in reply.choices] == [(best["text"], "stop")]
        assert reply.usage.prompt_tokens == len(expected[0]["ids"])
        assert reply.usage.completion_tokens == len(best["token_ids"])
    assert complete(client, max_tokens=2).choices[0].finish_reason == "length"


def check_beams(client, expected):
    wanted = [text for answer in expected for text in texts(answer["beams"])]
    for extra in {"num_beams": BEAMS}, {"use_beam_search": True}:
        reply = complete(client, prompt=PROMPTS, n=BEAMS, extra_body=extra)
        assert [(c.index, c.text) for c in reply.choices] == list(enumerate(wanted))


def check_streamed_beams(client, expected):
    *chunks, last = complete(
        client,
        prompt=PROMPTS,
        n=2,
        stream=True,
        stream_options={"include_usage": True},
        extra_body={"num_beams": BEAMS},
    )
    pieces, reasons = defaultdict(list), {}
    for (choice,) in (chunk.choices for chunk in chunks):
        pieces[choice.index].append(choice.text)
        reasons[choice.index] = choice.finish_reason
    wanted = [text for answer in expected for text in texts(answer["beams"][:2])]
    assert ["".join(pieces[index]) for index in sorted(pieces)] == wanted
    assert set(reasons.values()) == {"stop"}
    assert len([piece for piece in pieces[0] if piece]) > 1, "the text came all at once"
    assert last.choices == []
    assert last.usage.prompt_tokens == sum(len(answer["ids"]) for answer in expected)


def check_log_probabilities(client, expected):
    best = expected[0]["beams"][0]
    found = complete(client, logprobs=1, extra_body={"num_beams": BEAMS}).choices[0].logprobs
    assert "".join(found.tokens) == best["text"]
    assert math.isclose(sum(found.token_logprobs) / len(found.tokens), best["score"], abs_tol=1e-4)
    for token, offset in zip(found.tokens, found.text_offset, strict=True):
        assert best["text"].startswith(token, offset)


def check_likeliest_tokens(client, expected):
    found = complete(client, logprobs=5, temperature=0).choices[0].logprobs
    assert "".join(found.tokens) == expected[0]["greedy"][0]["text"]
    for token, top in zip(found.tokens, found.top_logprobs, strict=True):
        assert len(top) == 5 and max(top, key=top.get) == token, top


def check_truncation(client, expected):
    request = {"prompt": "a " * 9999, "max_tokens": 1, "extra_body": {"truncate": True}}
    assert complete(client, **request).truncated
    assert list(complete(client, stream=True, **request))[-1].truncated


def check_stop_strings(client, expected):
    whole = expected[0]["greedy"][0]["text"]
    assert ", " in whole
    chunks = complete(client, stop=[", "], stream=True)
    assert "".join(chunk.choices[0].text for chunk in chunks) == whole.split(", ")[0]


def check_sampling(client, expected):
    def draw(seed):
        return [c.text for c in complete(client, temperature=1.5, n=3, seed=seed).choices]

    assert draw(1) == draw(1) != draw(2)
    assert len(set(draw(1))) == 3


def assert_raises(kind, part, call):
    try:
        call()
    except kind as error:
        assert part in error.body["message"], error.body
        assert error.type == "invalid_request_error"
    else:
        raise AssertionError(f"no {kind.__name__}")


def check_errors(client, expected):
    stranger = client.with_options(api_key="wrong")
    assert_raises(openai.AuthenticationError, "key", lambda: complete(stranger))
    assert_raises(openai.NotFoundError, MODEL, lambda: complete(client, model="gpt-4"))
    assert_raises(openai.NotFoundError, MODEL, lambda: client.models.retrieve(SOURCE))
    assert_raises(
        openai.BadRequestError, "limit", lambda: complete(client, prompt="a " * 9999, stream=True)
    )
    assert_raises(
        openai.BadRequestError,
        "no chat template",
        lambda: client.chat.completions.create(model=MODEL, messages=[]),
    )

    # No token is left to choose, which shows only once the stream has begun.
    everything = {"suppress_tokens": list(range(32128))}
    chunks = complete(client, stream=True, extra_body=everything)
    assert_raises(openai.APIError, "every token", lambda: list(chunks))


CHECKS: list[Callable] = [
    check_models,
    check_greedy_search,
    check_beams,
    check_streamed_beams,
    check_log_probabilities,
    check_likeliest_tokens,
    check_truncation,
    check_stop_strings,
    check_sampling,
    check_errors,
]


def main() -> None:
    """It is quick, so --sample runs all of it too."""
    key = ["openai", version("transformers"), SOURCE, PROMPTS, BEAMS, MAX_TOKENS]
    expected = cached(key, ask_transformers)
    with serve(SOURCE, "--api-key", KEY, quiet=True) as server:
        client = openai.OpenAI(base_url=f"http://{server.address}/v1", api_key=KEY)
        for check in CHECKS:
            check(client, expected)
            print(f"{check.__name__.removeprefix('check_').replace('_', ' ')}: passed")
    print(f"with openai {openai.__version__}")


if __name__ == "__main__":
    main()
