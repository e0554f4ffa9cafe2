"""The playground in Chromium, on tiny models. Expected texts are transformers', and expected
tensors ONNX Runtime's, from the fixtures."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import onnx
from playwright.sync_api import expect

from tests.conformance.browser import await_answer, chromium, playground, run
from tests.conformance.one_word import LONG_SENTENCE, write_translators
from tests.conformance.serving import serve

T5 = Path("tests/fixtures/checkpoints/t5")
ONNX = Path("tests/fixtures/onnx")
CASES = json.loads((T5 / "expected.json").read_text())["cases"]
GREEDY = CASES[0]
WIDE = next(case for case in CASES if "text_input" in case and len(case["sequences"]) > 3)
MARKUP = """<img src=x onerror="document.title='run'"><b>&amp;'"""
KEY = "sesame"
QUICK = {"reduced_motion": "reduce"}


def write_configuration(folder):
    """Serves T5 as it is, with no tokenizer, and with markup for its name and its first token."""
    shutil.copytree(T5, folder / "bare", ignore=shutil.ignore_patterns("tokenizer*"))
    shutil.copytree(T5, folder / "marked")
    tokenizer = json.loads((T5 / "tokenizer.json").read_text())
    tokenizer["model"]["vocab"][GREEDY["sequences"][0]["token_ids"][0]][0] = MARKUP
    (folder / "marked" / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "models" / "<i>broken" / "1").mkdir(parents=True)
    (folder / "models" / "<i>broken" / "1" / "model.onnx").write_text("not a model")
    sources = {
        "t5": T5.resolve(),
        "bare": folder / "bare",
        MARKUP: folder / "marked",
        "classifier": (ONNX / "classifier.onnx").resolve(),
        "identity": (ONNX / "identity.onnx").resolve(),
        "pronounce": Path("config/pronounce").resolve(),
    }
    models = [{"name": name, "source": str(source)} for name, source in sources.items()]
    path = folder / "beamd.json"
    path.write_text(json.dumps({"models": models, "model_repository": "models"}))
    return str(path)


def fill_in(page, case, **more):
    page.fill("#prompt", case["text_input"])
    if page.is_hidden("#more"):
        page.get_by_role("button", name="Steer").click()
    page.fill("#more", json.dumps({"num_return_sequences": 1} | case["parameters"] | more))


def text_of(page, selector):
    return page.locator(selector).text_content()


def run_curl_line(page, **options):
    """The last JSON object that the offered command prints."""
    output = subprocess.check_output(
        ["sh", "-c", text_of(page, "#curl")], stderr=subprocess.DEVNULL, **options
    )
    return json.loads(output.strip().rsplit(b"\n", 1)[-1].removeprefix(b"data: "))


def check_text_tree_and_best(browser, server):
    wanted = WIDE["sequences"]
    with playground(browser, server, "?model=t5") as page:
        fill_in(page, WIDE)
        run(page)
        assert text_of(page, "#text") == wanted[0]["text"]
        assert page.locator(".sequence").all_text_contents() == [each["text"] for each in wanted]
        scores = page.locator("#sequences .score").all_text_contents()
        for shown, each in zip(scores, wanted, strict=True):
            assert abs(float(shown.replace("−", "-")) - each["score"]) < 2e-3

        def ids_in_tree(kind):
            titles = page.locator(f".node.{kind} title").all_text_contents()
            return [int(re.search(r"\ntoken (\d+)", title)[1]) for title in titles]

        assert ids_in_tree("settled") == wanted[0]["token_ids"]
        page.locator("#sequences li").nth(2).hover()
        assert ids_in_tree("traced") == wanted[2]["token_ids"]
        first_column = page.locator(".column").first.locator(".node")
        expect(first_column).to_have_count(WIDE["parameters"]["num_beams"])
        assert run_curl_line(page)["sequences"][1]["text"] == wanted[1]["text"]


def check_text_only_grows(browser, server):
    with playground(browser, server, "?model=t5") as page:
        fill_in(page, GREEDY)
        seen = page.evaluate_handle("""() => {
            const seen = [], settled = document.getElementById("settled");
            const note = () => seen.push(
                [settled.textContent, document.querySelectorAll(".column").length]);
            new MutationObserver(note).observe(settled, {childList: true});
            return seen;
        }""")
        run(page)
        moments = seen.json_value()
        final = GREEDY["sequences"][0]["text"]
        assert all(final.startswith(text) for text, _ in moments) and moments[-1][0] == final
        assert moments == sorted(moments)
        assert moments[0][1] == 1 and moments[-1][1] == 20, moments


def check_markup_stays_text(browser, server):
    with playground(browser, server, "?model=t5", **QUICK) as page:
        expect(page.locator("#prompt")).to_be_visible()
        page.select_option("#model", MARKUP)
        expect(page.locator("#curl")).to_contain_text("%3Cimg")
        assert text_of(page, "#model option:checked") == MARKUP

        def assert_inert():
            assert page.locator("main img, b, i, [onerror]").count() == 0
            assert page.title() == "beamd playground"

        fill_in(page, GREEDY)
        run(page)
        for selector in "#settled", ".sequence", ".column:first-child title":
            assert text_of(page, selector).startswith(MARKUP)
        assert_inert()

        page.fill("#prompt", f"</textarea>{MARKUP} $(false) `false`")
        run(page)
        assert "</textarea><img" in text_of(page, "#curl")
        reply = run_curl_line(page)
        assert (reply["model_name"], reply["sequences"][0]["text"]) == (
            MARKUP,
            text_of(page, "#text"),
        )
        assert_inert()

        page.fill("#more", json.dumps({MARKUP: 1}))
        page.click("#run")
        expect(page.get_by_role("alert")).to_contain_text(MARKUP)
        assert_inert()

        page.select_option("#model", "<i>broken")
        expect(page.locator("#notice")).to_contain_text("<i>broken is unavailable")
        assert_inert()


def check_keyboard(browser, server):
    with playground(browser, server, "?model=t5", **QUICK) as page:
        keys = page.keyboard
        expect(page.locator("#prompt")).to_be_focused()
        keys.press("Control+A")
        keys.type(GREEDY["text_input"])
        for value in "1", "1", "20":
            keys.press("Tab")
            keys.type(value)
        keys.press("Control+Enter")
        await_answer(page)
        assert text_of(page, "#text") == GREEDY["sequences"][0]["text"]

        order = []
        for _ in range(8):
            keys.press("Tab")
            order.append(page.evaluate("document.activeElement.id"))
            assert page.evaluate("getComputedStyle(document.activeElement).outlineStyle") != "none"
        assert order == ["steer-toggle", "run", "tree", "replay", "step", "slow", "", "copy"], order
        page.focus("#step")
        keys.press("Home")
        expect(page.locator(".column:not(.later)")).to_have_count(1)

        fill_in(page, GREEDY, split="sentences", min_new_tokens=200, max_new_tokens=200)
        page.fill("#prompt", "The house is old. " * 2000)
        keys.press("Control+Enter")
        expect(page.locator("#stop")).to_be_visible()
        keys.press("Escape")
        expect(page.locator("#status")).to_have_text("Stopped")

        page.focus("#model")
        keys.type("cl")
        expect(page.locator("#body")).to_be_visible()


def check_phone(browser, server):
    phone = {"viewport": {"width": 320, "height": 640}, "is_mobile": True, "has_touch": True}
    with playground(browser, server, "?model=t5", **phone, **QUICK) as page:
        fill_in(page, GREEDY)
        for model, field in (MARKUP, "#prompt"), ("identity", "#body"):
            page.select_option("#model", model)
            expect(page.locator(field)).to_be_visible()
            page.tap("#run")
            await_answer(page)
            assert page.evaluate("document.documentElement.scrollWidth") <= 320


def luminance(colour):
    """As the Web Content Accessibility Guidelines define it."""
    channels = [int(part) / 255 for part in re.findall(r"\d+", colour)[:3]]
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return sum(c * weight for c, weight in zip(linear, [0.2126, 0.7152, 0.0722], strict=True))


def check_light_and_dark(browser, server):
    pairs = [("#settled", "#answer"), ("#status", "#answer"), ("#run", "#run"), ("#curl", "#curl")]
    nodes = [".node.settled", ".node.live:not(.settled)", ".node:not(.live)"]
    with playground(browser, server, "?model=t5", **QUICK) as page:
        fill_in(page, WIDE)
        run(page)

        def light(selector, style):
            element = page.locator(selector).first
            return luminance(element.evaluate("(e, style) => getComputedStyle(e)[style]", style))

        for scheme in "light", "dark":
            page.emulate_media(color_scheme=scheme)
            assert (light("body", "backgroundColor") < 0.1) == (scheme == "dark")
            found = [(light(a, "color"), light(b, "backgroundColor")) for a, b in pairs]
            found += [(light(f"{n} text", "fill"), light(f"{n} rect", "fill")) for n in nodes]
            for pair in found:
                assert (max(pair) + 0.05) / (min(pair) + 0.05) >= 4.5, (scheme, found)


def check_tensors(browser, server):
    fixture = json.loads((ONNX / "classifier.json").read_text())
    with playground(browser, server, "?model=classifier") as page:
        expect(page.locator("#inputs tr > *")).to_have_text(["features", "FP32", "[any, 4]"])
        run(page)
        request = json.loads(page.input_value("#body"))
        request["inputs"][0] |= {"shape": [2, 4], "data": fixture["features"]}
        page.fill("#body", json.dumps(request))
        run(page)
        shown = json.loads(page.locator("#tensors pre").first.text_content())
        for row, wanted in zip(shown, fixture["logits"], strict=True):
            assert all(abs(a - b) < 1e-4 for a, b in zip(row, wanted, strict=True))
        assert run_curl_line(page)["outputs"][0]["data"] == sum(shown, [])

        large = {"name": "features", "datatype": "FP32", "shape": [9000, 4], "fill": 0.5}
        page.fill("#body", json.dumps({"inputs": [large]}))
        run(page)
        assert len(page.locator("#tensors pre").first.text_content().splitlines()) == 7
        with page.expect_download() as download, tempfile.TemporaryDirectory() as folder:
            page.click("#download")
            download.value.save_as(Path(folder) / download.value.suggested_filename)
            assert run_curl_line(page, cwd=folder)["outputs"][0]["shape"] == [9000, 3]

        page.fill("#body", "{")
        page.click("#run")
        expect(page.get_by_role("alert")).to_contain_text("line 1")

        page.select_option("#model", "identity")
        expect(page.locator("#inputs")).to_contain_text("in_bytes")
        request = json.loads(page.input_value("#body"))
        inputs = {each["datatype"]: each for each in request["inputs"]}
        inputs["UINT64"]["data"], inputs["BYTES"]["data"] = [2**64 - 1], [MARKUP]
        page.fill("#body", json.dumps(request))
        run(page)
        outputs = page.locator("#tensors pre").all_text_contents()
        assert f"[{2**64 - 1}]" in outputs and json.dumps([MARKUP]) in outputs


def check_other_kinds_of_search(browser, server):
    case = next(case for case in CASES if "input_ids" in case)
    with playground(browser, server, "?model=bare", **QUICK) as page:
        fill_in(page, case | {"text_input": str(case["input_ids"])})
        run(page)
        assert text_of(page, "#text").split() == list(map(str, case["sequences"][0]["token_ids"]))

        page.select_option("#model", "t5")
        expect(page.locator("#prompt-label")).to_have_text("Prompt")
        fill_in(page, GREEDY, split="sentences")
        page.fill("#prompt", "\n".join([GREEDY["text_input"]] * 3))
        run(page)
        assert text_of(page, "#text") == "\n".join([GREEDY["sequences"][0]["text"]] * 3)

        fill_in(page, GREEDY)
        page.get_by_label("Stops at").fill(" sto\nunseen\n")
        run(page)
        assert text_of(page, "#text") == GREEDY["sequences"][0]["text"].split(" sto")[0]

        fill_in(page, GREEDY, num_beams=4, num_return_sequences=4)
        page.get_by_label("Stops at").fill("")
        page.get_by_label("Must be one of").fill("the dog\nthe house\na dog\nthe stone")
        page.get_by_label("Must not contain").fill("stone")
        page.get_by_label("Starts with").fill("the")
        run(page)
        assert sorted(page.locator(".sequence").all_text_contents()) == ["the dog", "the house"]

    with playground(browser, server, "?model=pronounce", **QUICK) as page:
        run(page)
        expect(page.locator(".sequence")).to_have_count(4)


def check_cuts_are_told(browser, server):
    ended = next(c for c in CASES if "text_input" in c and c["sequences"][0]["token_ids"][-1] == 1)
    with playground(browser, server, "?model=t5", **QUICK) as page:
        fill_in(page, GREEDY)
        run(page)
        expect(page.locator("#cuts")).to_have_text(re.compile("^The output was cut"))
        expect(page.locator("#cuts")).to_be_in_viewport()

        fill_in(page, ended)
        run(page)
        expect(page.locator("#cuts")).to_be_hidden()

        fill_in(page, GREEDY, truncate=True)
        page.fill("#prompt", "house " * 600)
        run(page)
        expect(page.locator("#cuts")).to_contain_text("The input was too long")


# Like a voice detector, it needs a whole window of audio, its own rate, and a state for each row.
DETECTOR = """<ir_version: 8, opset_import: ["": 17]>
detector (float[N, T] input, float[2, N, 4] state, int64 sr) => (float[N, 1] output)
<int64[3] window = {-1, 512, 1}, int64 rate = {16000}, int64[1] second = {1}>
{
    framed = Reshape(input, window)
    level = ReduceSum<keepdims = 0>(framed, second)
    index = Sub(sr, rate)
    memory = Gather(state, index)
    both = Concat<axis = 1>(level, memory)
    output = ReduceSum(both, second)
}"""
POOLER = """<ir_version: 8, opset_import: ["": 17]>
pooler (float[N, 1, H, W] image) => (float[N, 1, A, B] output)
<int64[4] size = {1, 1, 40, 40}>
{
    kernel = ConstantOfShape<value = float[1] {1}>(size)
    output = Conv<strides = [40, 40]>(image, kernel)
}"""


def write_demanding_models(folder):
    """Models that refuse four results, or a tensor of one element."""
    shutil.copytree("tests/fixtures/pipelines", folder / "unending")
    pipelines = json.loads((folder / "unending" / "expected.json").read_text())["pipelines"]
    (folder / "unending" / "pipeline.json").write_text(json.dumps(pipelines["logits"]))
    shutil.copytree(folder / "unending", folder / "summed")
    # The step after its search makes it refuse text.
    text = pipelines["text"] | {"steps": pipelines["chained"]["steps"][:3], "outputs": ["gist"]}
    (folder / "summed" / "pipeline.json").write_text(json.dumps(text))
    onnx.save(onnx.parser.parse_model(POOLER), folder / "pooler.onnx")
    onnx.save(onnx.parser.parse_model(DETECTOR), folder / "detector.onnx")
    short = {"max_new_tokens": 8}
    document = short | {"split": "sentences", "prefix": "translate English to French: "}
    models = [{"name": "documents", "source": str(T5.resolve()), "parameters": document}]
    for name in "mbart50", "m2m100", "nllb":
        source = str(T5.with_name(name).resolve())
        models.append({"name": name, "source": source, "parameters": short})
    for name in "unending", "summed", "pooler.onnx", "detector.onnx":
        models.append({"name": Path(name).stem, "source": str(folder / name)})
    (folder / "beamd.json").write_text(json.dumps({"models": models}))
    return str(folder / "beamd.json")


def check_own_defaults_work(browser, _):
    with (
        tempfile.TemporaryDirectory() as folder,
        serve(
            "--config", write_demanding_models(Path(folder)), "--max-beams=3", quiet=True
        ) as server,
        playground(browser, server, "?model=documents", **QUICK) as page,
    ):

        def run_defaults(model):
            page.select_option("#model", model)
            expect(page.locator("#curl")).to_contain_text(f"/{model}/")
            run(page)
            if page.is_visible("#download"):
                with page.expect_download() as download:
                    page.click("#download")
                download.value.save_as(Path(folder) / download.value.suggested_filename)
            return run_curl_line(page, cwd=folder)

        assert len(run_defaults("documents")["sequences"]) == 1
        assert page.input_value("#prompt") == "The house is wonderful."
        for model, german in ("mbart50", "de_DE"), ("m2m100", "de"), ("nllb", "deu_Latn"):
            assert len(run_defaults(model)["sequences"]) == 3
            assert page.input_value("#target_lang") == german

        assert run_defaults("detector")["outputs"][0]["data"] == [512 + 4]
        assert set(run_defaults("pooler")["outputs"][0]["data"]) == {40 * 40}
        assert run_defaults("summed")["outputs"]
        run_defaults("unending")
        expect(page.locator("#cuts")).to_contain_text("The output was cut")


def check_translation(browser, plain):
    with playground(browser, plain, "?view=translate") as page:
        expect(page.locator("#prompt")).to_be_visible()
        expect(page.locator("#tabs")).to_be_hidden()

    with (
        tempfile.TemporaryDirectory() as folder,
        serve("--config", write_translators(Path(folder)), quiet=True) as server,
        playground(browser, server) as page,
    ):
        page.get_by_role("button", name="Translate").click()
        expect(page.locator("#from option")).to_have_text(["English", "French"])
        expect(page.locator("#to option")).to_have_text(["German"])
        kept = "<img src=x onerror=\"document.title='run'\">"
        page.get_by_label("Original").fill(f"<p>house</p>{kept}")
        page.get_by_label("Format").select_option("HTML")
        run(page)
        assert page.input_value("#translated") == f"<p>dog</p>{kept}"
        assert run_curl_line(page)["translatedText"] == f"<p>dog</p>{kept}"

        page.select_option("#from", "French")
        page.select_option("#to", "English")
        page.select_option("#format", "Text")
        page.fill("#original", f"house\n\n{LONG_SENTENCE}")
        run(page)
        assert page.input_value("#translated") == f"stone\n\n{LONG_SENTENCE}"
        expect(page.locator("#warnings strong")).to_have_text([re.compile("^Line 3: ")])
        assert text_of(page, "#warnings p") == LONG_SENTENCE

        marked = {"line": 1, "text": MARKUP, "reason": MARKUP}
        reply = {"translatedText": f"</textarea>{MARKUP}", "warnings": [marked]}
        page.route("**/translate", lambda route: route.fulfill(json=reply))
        run(page)
        assert page.input_value("#translated") == reply["translatedText"]
        assert text_of(page, "#warnings li") == f"Line 1: {MARKUP}{MARKUP}"
        assert page.locator("main img, b").count() == 0 and page.title() == "beamd playground"

        page.set_viewport_size({"width": 320, "height": 640})
        assert page.evaluate("document.documentElement.scrollWidth") <= 320
        page.reload()
        expect(page.locator("#original")).to_be_focused()
        page.get_by_role("button", name="Models").click()
        expect(page.locator("#prompt")).to_be_visible()
        expect(page.locator("#original")).to_be_hidden()


def check_api_key(browser, _):
    with (
        serve(str(T5), "--api-key", KEY, quiet=True) as server,
        playground(browser, server, **QUICK) as page,
    ):
        expect(page.get_by_label("API key")).to_be_focused()
        page.keyboard.type("wrong\n")
        expect(page.get_by_role("alert")).to_contain_text("refused")
        page.keyboard.type(KEY + "\n")
        expect(page.locator("#prompt")).to_be_focused()
        fill_in(page, GREEDY)
        run(page)
        wanted = GREEDY["sequences"][0]["text"]
        assert text_of(page, "#text") == wanted
        reply = run_curl_line(page, env=os.environ | {"BEAMD_API_KEY": KEY})
        assert reply["sequences"][0]["text"] == wanted
        assert KEY not in page.content() + page.url + str(page.context.storage_state())


CHECKS = [
    check_text_tree_and_best,
    check_text_only_grows,
    check_markup_stays_text,
    check_keyboard,
    check_phone,
    check_light_and_dark,
    check_tensors,
    check_other_kinds_of_search,
    check_cuts_are_told,
    check_own_defaults_work,
    check_translation,
    check_api_key,
]


def main() -> None:
    """It is quick, so --sample runs all of it too."""
    with (
        tempfile.TemporaryDirectory() as folder,
        serve("--config", write_configuration(Path(folder)), quiet=True) as server,
        chromium() as browser,
    ):
        for check in CHECKS:
            check(browser, server)
            print(f"{check.__name__.removeprefix('check_').replace('_', ' ')}: passed")


if __name__ == "__main__":
    main()
