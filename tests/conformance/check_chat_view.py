"""Holds a conversation in the playground, on a tiny fixture."""

from playwright.sync_api import expect

from tests.conformance.browser import await_answer, chromium, playground, run
from tests.conformance.serving import serve

MARKUP = "<img src=x>"


def check_conversation(page, server):
    messages = [{"role": "system", "content": "the old house"}]
    page.get_by_label("System prompt").fill(messages[0]["content"])
    page.get_by_label("Search width").fill("2")
    for text in MARKUP, "the garden":
        messages.append({"role": "user", "content": text})
        body = {"model": "qwen2", "messages": messages, "num_beams": 2, "truncate": True}
        messages.append(server.post("/v1/chat/completions", body)["choices"][0]["message"])
        page.get_by_label("Message").fill(text)
        page.get_by_label("Message").press("Enter")
        expect(page.locator("#conversation p")).to_have_count(len(messages) - 1)
        await_answer(page)
    assert page.locator("#conversation p").all_text_contents() == [
        message["content"] for message in messages[1:]
    ]
    page.get_by_role("button", name="New chat").click()
    expect(page.locator("#conversation p")).to_have_count(0)


def check_refusal(page, server):
    page.get_by_label("Message").fill("a " * 2000)
    page.get_by_label("Message").press("Enter")
    expect(page.locator("#error")).to_contain_text("the limit is")
    expect(page.get_by_label("Message")).to_have_value("a " * 2000)


def check_plain_prompt(page, server):
    page.get_by_label("Chat", exact=True).uncheck()
    page.get_by_label("Prompt", exact=True).fill("the house")
    page.get_by_label("Max tokens").fill("2")
    run(page)
    expect(page.locator("#tree")).to_be_visible()


def main():
    """It is quick, so --sample runs all of it too."""
    with (
        serve("tests/fixtures/checkpoints/qwen2", "--threads=1", quiet=True) as server,
        chromium() as browser,
        playground(browser, server) as page,
    ):
        for check in check_conversation, check_refusal, check_plain_prompt:
            check(page, server)
            print(f"{check.__name__.removeprefix('check_').replace('_', ' ')}: passed")


if __name__ == "__main__":
    main()
