"""OpenAI's client, LangChain, LiteLLM and lm-eval, unchanged, on SmolLM2."""

import functools
import os
import sys
from importlib.metadata import version
from typing import Literal

import openai
from pydantic import BaseModel, Field

from tests.conformance.cache import cached
from tests.conformance.check_chat import SOURCE, ask_transformers, load
from tests.conformance.serving import serve

MODEL = "SmolLM2-135M-Instruct"
KEY = "sesame"
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
RECORD = [{"role": "user", "content": "Ada is 36 and lives in London. Describe her in JSON."}]
CONTINUATIONS = [
    ("The capital of France is", " Paris"),
    ("The capital of France is", " a small town near Berlin"),
    ("Question: What do bees make?\nAnswer:", " Honey, and wax."),
    ("Où est la gare ? ", "Elle n'est pas très loin. 你好 👍"),
    ("", "Once upon a time"),
    ("Each package has a maintainer. " * 50, "Debian is a distribution."),
]


class City(BaseModel):
    name: str = Field(max_length=20)
    country: Literal["England", "France"]


class Person(BaseModel):
    name: str = Field(max_length=20)
    age: int = Field(ge=0, le=150)
    city: City
    is_married: bool | None


def answer():
    search = {"max_new_tokens": 20}
    key = ["chat", version("transformers"), SOURCE, QUESTION, search]
    return cached(key, functools.partial(ask_transformers, QUESTION, search))["text"]


def check_openai(url):
    chat = openai.OpenAI(base_url=url, api_key=KEY).chat.completions
    (choice,) = chat.create(model=MODEL, messages=QUESTION, logprobs=True, top_logprobs=2).choices
    assert (choice.message.content, choice.finish_reason) == (answer(), "stop")
    assert all(token.top_logprobs[0].logprob == token.logprob for token in choice.logprobs.content)
    with chat.stream(model=MODEL, messages=QUESTION) as stream:
        assert stream.get_final_completion().choices[0].message.content == answer()

    for search in {}, {"num_beams": 3}:
        reply = chat.parse(model=MODEL, messages=RECORD, response_format=Person, extra_body=search)
        person = reply.choices[0].message.parsed
        assert (person.name, person.age) == ("Ada", 36), person
    try:
        chat.parse(model=MODEL, messages=RECORD, response_format=Person, max_completion_tokens=4)
    except openai.LengthFinishReasonError:
        return
    raise AssertionError("JSON that was cut passed for whole")


def check_langchain(url):
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model=MODEL, base_url=url, api_key=KEY)
    assert model.invoke(QUESTION).content == answer()
    assert "".join(chunk.content for chunk in model.stream(QUESTION)) == answer()
    assert model.with_structured_output(Person).invoke(RECORD).name == "Ada"


def check_litellm(url):
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # or it downloads a list of prices
    from litellm import completion

    ask = functools.partial(completion, model=f"openai/{MODEL}", api_base=url, api_key=KEY)
    assert ask(messages=QUESTION).choices[0].message.content == answer()
    chunks = ask(messages=QUESTION, stream=True)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == answer()
    text = ask(messages=RECORD, response_format=Person).choices[0].message.content
    assert Person.model_validate_json(text).name == "Ada"


def log_likelihoods(model):
    from lm_eval.api.instance import Instance

    requests = [Instance("loglikelihood", {}, pair, 0) for pair in CONTINUATIONS]
    return model.loglikelihood(requests, disable_tqdm=True)


def check_lm_eval(url):
    from lm_eval.models.huggingface import HFLM
    from lm_eval.models.openai_completions import LocalCompletionsAPI

    os.environ["OPENAI_API_KEY"] = KEY
    expected = cached(
        ["lm-eval", version("transformers"), version("lm-eval"), SOURCE, CONTINUATIONS],
        lambda: log_likelihoods(HFLM(load()[1], tokenizer=load()[2])),
    )
    client = LocalCompletionsAPI(
        f"{url}/completions", "huggingface", model=MODEL, tokenizer=SOURCE, batch_size=3
    )
    pairs = list(zip(log_likelihoods(client), expected, strict=True))
    worst = max(abs(ours[0] - theirs[0]) for ours, theirs in pairs)
    print(f"log-likelihoods within {worst:.1e}")
    assert worst < 1e-3 and all(ours[1] == theirs[1] for ours, theirs in pairs), pairs


def main():
    checks = [check_openai, check_langchain, check_litellm, check_lm_eval]
    with serve(SOURCE, "--api-key", KEY, quiet=True) as server:
        for check in checks[:1] if "--sample" in sys.argv else checks:
            check(f"http://{server.address}/v1")
            print(f"{check.__name__.removeprefix('check_')}: passed", flush=True)


if __name__ == "__main__":
    main()
