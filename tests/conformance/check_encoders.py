"""Compares published encoders with sentence-transformers and transformers' pipelines: vectors,
order, labels and offsets in fp32, the same bits under load, and how near int8 stays."""

import argparse
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import numpy as np

from tests.conformance import encoder_texts
from tests.conformance.cache import cached
from tests.conformance.serving import serve

TOLERANCE = 1e-4
LEAST_COSINE = 0.998
LEAST_SAME_LABELS = 0.99
QUERY = "How do I install a package?"
GROUPINGS = ["none", "first", "average", "max"]
FEW = 24  # texts, for all but the main comparison
STRIDE = 64


class Embedding:
    def reference(self, name, texts, long):
        from sentence_transformers import SentenceTransformer

        model = SentenceTransformer(name, device="cpu", model_kwargs={"dtype": "float32"})
        return model.encode(texts).tolist() + model.encode([long]).tolist()

    def ask(self, server, model, texts, **extra):
        reply = server.post("/v1/embeddings", {"model": model, "input": texts, **extra})
        return [item["embedding"] for item in reply["data"]]

    def compare(self, server, model, texts, long, ours, theirs):
        ours = ours + self.ask(server, model, [long], truncate=True)
        worst = np.abs(np.array(ours) - np.array(theirs)).max()
        return worst <= TOLERANCE, f"vectors differ by at most {worst:.1e}"

    def compare_int8(self, exact, rough):
        a, b = (np.array(v) / np.linalg.norm(v, axis=1, keepdims=True) for v in (exact, rough))
        cosines = (a * b).sum(axis=1)
        report = f"mean cosine {cosines.mean():.5f}, least {cosines.min():.4f}"
        return cosines.mean() >= LEAST_COSINE, report


class Ranking:
    def reference(self, name, texts, long):
        import torch
        from sentence_transformers import CrossEncoder

        model = CrossEncoder(name, device="cpu", activation_fn=torch.nn.Identity())
        scores = model.predict([(QUERY, text) for text in texts]).tolist()
        return scores + model.predict([(QUERY, long)]).tolist()

    def rank(self, server, model, texts):
        body = {"model": model, "query": QUERY, "documents": texts, "truncate": True}
        return server.post("/v1/rerank", body | {"function_to_apply": "none"})["results"]

    def ask(self, server, model, texts):
        results = sorted(self.rank(server, model, texts), key=lambda result: result["index"])
        return [result["relevance_score"] for result in results]

    def compare(self, server, model, texts, long, ours, theirs):
        results = self.rank(server, model, [*texts, long])
        expected = np.array([theirs[result["index"]] for result in results])
        worst = np.abs(expected - [result["relevance_score"] for result in results]).max()
        rises = np.diff(expected)
        swapped, ties = (rises >= TOLERANCE).sum(), ((rises > 0) & (rises < TOLERANCE)).sum()
        report = f"logits differ by at most {worst:.1e}; {swapped} out of order, {ties} near-ties"
        return worst <= TOLERANCE and swapped == 0, report

    def compare_int8(self, exact, rough):
        same = np.mean(np.sign(exact) == np.sign(rough))
        worst = np.abs(np.subtract(exact, rough)).max()
        passed = same >= LEAST_SAME_LABELS and np.argmax(exact) == np.argmax(rough)
        return passed, f"{same:.1%} on the same side of 0.5; logits move by at most {worst:.2f}"


def labelling_errors(ours, theirs):
    """The texts whose labels, words or offsets differ, and the largest difference in a score."""
    wrong, worst = 0, 0.0
    for got, expected in zip(ours, theirs, strict=True):
        if without_scores(got) != without_scores(expected):
            print(f"  beamd        {got!r:.400}\n  transformers {expected!r:.400}")
            wrong += 1
            continue
        for a, b in zip(got, expected, strict=True):
            worst = max(worst, abs(a["score"] - b["score"]))
    passed = wrong == 0 and worst <= TOLERANCE
    return passed, f"{wrong} of {len(ours)} results differ, and scores by at most {worst:.1e}"


def without_scores(items):
    return [{k: v for k, v in item.items() if k not in ("score", "truncated")} for item in items]


def predict(server, model, texts, **parameters):
    return server.post(f"/v2/models/{model}/predict", {"inputs": texts, "parameters": parameters})


class Classes:
    def reference(self, name, texts, long):
        import transformers

        pipeline = transformers.pipeline("text-classification", name, dtype="float32")
        return pipeline([*texts, long], top_k=None, truncation=True)

    def ask(self, server, model, texts):
        return predict(server, model, texts, top_k=None, truncation=True)

    def compare(self, server, model, texts, long, ours, theirs):
        return labelling_errors(ours + self.ask(server, model, [long]), theirs)

    def compare_int8(self, exact, rough):
        same = np.mean([a[0]["label"] == b[0]["label"] for a, b in zip(exact, rough, strict=True)])
        return same >= LEAST_SAME_LABELS, f"the same label for {same:.1%} of texts"


class Entities:
    def reference(self, name, texts, long):
        import transformers

        pipeline = transformers.pipeline("token-classification", name, dtype="float32")
        # The pipeline refuses an empty text.
        found = [pipeline(text, aggregation_strategy="simple") if text else [] for text in texts]
        for grouping in GROUPINGS:
            found += [pipeline(text or " ", aggregation_strategy=grouping) for text in texts[:FEW]]
        found.append(pipeline(long, aggregation_strategy="simple", stride=STRIDE))
        return [[item | {"score": float(item["score"])} for item in items] for items in found]

    def ask(self, server, model, texts):
        return predict(server, model, texts)

    def compare(self, server, model, texts, long, ours, theirs):
        for grouping in GROUPINGS:
            ours = ours + predict(server, model, texts[:FEW], aggregation_strategy=grouping)
        return labelling_errors(ours + predict(server, model, [long], stride=STRIDE), theirs)

    def compare_int8(self, exact, rough):
        pairs = zip(exact, rough, strict=True)
        same = np.mean([without_scores(a) == without_scores(b) for a, b in pairs])
        return same >= LEAST_SAME_LABELS, f"the same entities in {same:.1%} of texts"


MODELS = {
    "sentence-transformers/all-MiniLM-L6-v2": Embedding(),
    "cross-encoder/ms-marco-MiniLM-L6-v2": Ranking(),
    "dslim/bert-base-NER": Entities(),
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": Classes(),
    "intfloat/e5-small-v2": Embedding(),
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": Embedding(),
    "sentence-transformers/all-mpnet-base-v2": Embedding(),
    "FacebookAI/roberta-base": Embedding(),
    "FacebookAI/xlm-roberta-base": Embedding(),
}
SAMPLED = 2  # the first models


def reference(name, texts, long):
    key = ["encoders", version("transformers"), version("sentence-transformers"), name, texts, long]
    return cached(key, lambda: MODELS[name].reference(name, texts, long))


def check_company(task, server, model, texts, together):
    """Each text alone, and then from many clients at once."""

    def ask_alone(text):
        return task.ask(server, model, [text])[0]

    alone = list(map(ask_alone, texts[: FEW // 3]))
    with ThreadPoolExecutor(FEW) as pool:
        crowded = list(pool.map(ask_alone, texts[:FEW]))
    return alone == together[: len(alone)] and crowded == together[: len(crowded)]


def check(name, texts, long, threads):
    task, model = MODELS[name], name.split("/")[1]
    theirs = reference(name, texts, long)
    answers, passed = {}, True
    for precision in ("fp32", "int8"):
        with serve(name, "--precision", precision, "--threads", threads, quiet=True) as server:
            ours = answers[precision] = task.ask(server, model, texts)
            if precision == "fp32":
                is_near, report = task.compare(server, model, texts, long, ours, theirs)
            else:
                is_near, report = task.compare_int8(answers["fp32"], ours)
            is_same = check_company(task, server, model, texts, ours)
        verdict = "" if is_near and is_same else "FAILED: "
        bits = "the same bits" if is_same else "other bits"
        print(f"{verdict}{model}, {precision}: {report}; {bits} in company", flush=True)
        passed &= is_near and is_same
    return passed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", action="store_true")
    parser.add_argument("--only", default="", help="a pattern for the names of models to check")
    parser.add_argument("--threads", default="2")
    parser.add_argument("--references", action="store_true", help="only fill their cache")
    arguments = parser.parse_args()
    texts = encoder_texts.texts(60 if arguments.sample else 500)
    long = encoder_texts.long_text(600)
    names = list(MODELS)[: SAMPLED if arguments.sample else None]
    passed = True
    for name in (name for name in names if re.search(arguments.only, name)):
        if arguments.references:
            reference(name, texts, long)
        else:
            passed &= check(name, texts, long, arguments.threads)
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
