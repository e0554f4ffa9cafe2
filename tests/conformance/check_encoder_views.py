"""Uses the playground's views of encoders in a browser, on the tiny fixtures."""

from playwright.sync_api import expect

from tests.conformance.browser import chromium, playground, run
from tests.conformance.serving import serve

MODELS = ["embedder", "ranker", "classifier", "tagger"]
MARKUP = "<img src=x>"


def check_ranking(browser, server):
    documents = ["the dog", MARKUP, "a fine day"]
    body = {"model": "ranker", "query": "fox", "documents": documents}
    order = [documents[item["index"]] for item in server.post("/v2/rerank", body)["results"]]
    with playground(browser, server, "?model=ranker") as page:
        page.get_by_label("Query", exact=True).fill("fox")
        page.get_by_label("Documents").fill("\n\n".join(documents))
        run(page)
        expect(page.locator(".scored li > :first-child")).to_have_text(order)


def check_similarity_and_cuts(browser, server):
    with playground(browser, server, "?model=embedder") as page:
        page.locator("#subject").fill("the dog")
        page.get_by_label("Texts to compare").fill("a " * 40 + "\nthe dog")
        page.get_by_role("button", name="Run").click()
        expect(page.locator("#error")).to_contain_text("42 tokens")
        page.get_by_label("Cut long texts").check()
        run(page)
        expect(page.locator(".scored li").first).to_have_text("the dog1.000")
        expect(page.locator("#cuts")).to_contain_text("too long")


def check_labels(browser, server):
    body = {"inputs": "the dog", "parameters": {"top_k": None}}
    labels = [item["label"] for item in server.post("/v2/models/classifier/predict", body)]
    with playground(browser, server, "?model=classifier") as page:
        page.locator("#subject").fill(body["inputs"])
        run(page)
        expect(page.locator(".scored li > :first-child")).to_have_text(labels)


def check_entities(browser, server):
    text = f"😀😀 The lazy dog {MARKUP} in Größe"
    entities = server.post("/v2/models/tagger/predict", {"inputs": text})
    assert entities
    with playground(browser, server, "?model=tagger") as page:
        page.locator("#subject").fill(text)
        run(page)
        marked = [text[item["start"] : item["end"]] + item["entity_group"] for item in entities]
        expect(page.locator(".marked mark")).to_have_text(marked)


def main():
    """It is quick, so --sample runs all of it too."""
    sources = [f"tests/fixtures/encoder_jobs/{name}" for name in MODELS]
    with serve(*sources, "--threads=1", quiet=True) as server, chromium() as browser:
        for check in (check_ranking, check_similarity_and_cuts, check_labels, check_entities):
            check(browser, server)
            print(f"{check.__name__.removeprefix('check_').replace('_', ' ')}: passed")


if __name__ == "__main__":
    main()
