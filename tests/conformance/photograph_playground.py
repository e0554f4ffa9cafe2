"""Makes docs/playground.png: t5-small partway through a translation."""

from tests.conformance.browser import chromium, playground, run
from tests.conformance.serving import serve

PICTURE = "docs/playground.png"
PROMPT = "translate English to German: The old house is wonderful, and its garden is in bloom."
STEP = 10
WIDTH = 1040


def main() -> None:
    with (
        serve("google-t5/t5-small", quiet=True) as server,
        chromium() as browser,
        playground(browser, server, viewport={"width": WIDTH, "height": 900}) as page,
    ):
        page.fill("#prompt", PROMPT)
        run(page)
        page.fill("#step", str(STEP))
        page.locator("#step").blur()
        page.mouse.move(0, 0)
        height = page.locator("#command").bounding_box()["y"]
        clip = {"x": 0, "y": 0, "width": WIDTH, "height": height}
        page.screenshot(path=PICTURE, clip=clip, animations="disabled")


if __name__ == "__main__":
    main()
