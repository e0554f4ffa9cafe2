"""Drives the routes of encoders with OpenAI's, Cohere's, LangChain's and huggingface_hub's clients.
The models are the tiny fixtures, and the expected replies those of the references."""

import json
from pathlib import Path

import cohere
import numpy as np
import openai
from huggingface_hub import InferenceClient
from langchain_openai import OpenAIEmbeddings

from tests.conformance.serving import serve

FOLDER = Path("tests/fixtures/encoder_jobs")
CASES = json.loads((FOLDER / "cases.json").read_text())["cases"]
KEY = "sesame"


def find_case(path, **parameters):
    """The first one with these parameters."""
    return next(
        (case["body"], case["reply"])
        for case in CASES
        if case["path"] == path
        and parameters.items() <= case["body"].get("parameters", case["body"]).items()
    )


def assert_near(got, expected):
    np.testing.assert_allclose(got, expected, atol=1e-4)


def vectors_of(reply):
    return [item["embedding"] for item in reply["data"]]


def check_openai(url):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key=KEY)
    for extra in ({}, {"encoding_format": "float"}, {"dimensions": 3}):
        body, reply = find_case("/v1/embeddings", **{k: 3 for k in extra if k == "dimensions"})
        answer = client.embeddings.create(model="embedder", input=body["input"], **extra)
        assert_near([item.embedding for item in answer.data], vectors_of(reply))
    message = ""
    try:
        client.embeddings.create(model="embedder", input=[[9906, 1917]])
    except openai.BadRequestError as error:
        message = error.message
    assert "check_embedding_ctx_length=False" in message


def check_langchain(url):
    body, reply = find_case("/v1/embeddings")
    embeddings = OpenAIEmbeddings(
        model="embedder", base_url=f"{url}/v1", api_key=KEY, check_embedding_ctx_length=False
    )
    assert_near(embeddings.embed_documents(body["input"]), vectors_of(reply))
    assert_near(embeddings.embed_query(body["input"][0]), vectors_of(reply)[0])


def check_cohere(url):
    body, reply = find_case("/v2/rerank", top_n=2)
    expected = [(result["index"], result["relevance_score"]) for result in reply["results"]]
    for kind in (cohere.ClientV2, cohere.Client):
        results = kind(api_key=KEY, base_url=url).rerank(**body).results
        assert_near([(result.index, result.relevance_score) for result in results], expected)


def check_huggingface_hub(url):
    def client(model):
        return InferenceClient(model=f"{url}/v2/models/{model}/predict", api_key=KEY)

    body, reply = find_case("/v1/embeddings", prompt_name="query")
    vectors = client("embedder").feature_extraction(body["input"], prompt_name="query")
    assert_near(vectors, vectors_of(reply))
    body, reply = next(
        (case["body"], case["reply"]) for case in CASES if "source_sentence" in str(case["body"])
    )
    assert_near(client("embedder").sentence_similarity(*body["inputs"].values()), reply)

    body, reply = find_case("/v2/models/classifier/predict", top_k=None)
    labels = client("classifier").text_classification(body["inputs"])
    assert [item.label for item in labels] == [item["label"] for item in reply]
    assert_near([item.score for item in labels], [item["score"] for item in reply])
    assert len(client("classifier").text_classification(body["inputs"], top_k=2)) == 2

    body, reply = find_case("/v2/models/tagger/predict", aggregation_strategy="first", stride=5)
    entities = client("tagger").token_classification(body["inputs"], **body["parameters"])
    places = [(item["entity_group"], item["start"], item["end"]) for item in reply]
    assert places
    assert [(item.entity_group, item.start, item.end) for item in entities] == places


def main():
    """It is quick, so --sample runs all of it too."""
    models = [str(FOLDER / name) for name in ("embedder", "ranker", "classifier", "tagger")]
    with serve(*models, f"--api-key={KEY}", "--threads=1", quiet=True) as server:
        for check in (check_openai, check_langchain, check_cohere, check_huggingface_hub):
            check(f"http://{server.address}")
            print(f"{check.__name__.removeprefix('check_')}: passed")


if __name__ == "__main__":
    main()
