"""Opens the playground in Debian's Chromium."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from playwright.sync_api import Browser, Page, expect, sync_playwright

from tests.conformance.serving import Server

expect.set_options(timeout=30_000)


@contextmanager
def chromium(*flags: str) -> Iterator[Browser]:
    program = shutil.which("chromium")
    assert program, "install Debian's chromium package"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=flags)


@contextmanager
def playground(browser: Browser, server: Server, query: str = "", **device: Any) -> Iterator[Page]:
    """Fails if the page throws, breaks its security policy or asks another origin for anything."""
    origin = f"http://{server.address}/"
    faults: list[str] = []

    def check_message(text: str) -> None:
        if "Failed to load resource" not in text:
            faults.append(text)

    with browser.new_context(**device) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda message: message.type == "error" and check_message(message.text))
        page.on("request", lambda sent: origin in sent.url or faults.append(sent.url))
        page.goto(origin + query)
        yield page
    assert not faults, faults


def await_answer(page: Page) -> None:
    expect(page.locator("#status")).to_contain_text(re.compile(r"\d m?s$"))


def run(page: Page) -> None:
    page.get_by_role("button", name="Run").click()
    await_answer(page)
