"""LibreTranslate's and DeepL's Python clients, unchanged, on tiny models with known answers."""

import tempfile
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from urllib.error import HTTPError

import deepl
import requests
from libretranslatepy import LibreTranslateAPI

from tests.conformance.one_word import LONG_SENTENCE, write_translators
from tests.conformance.serving import serve

KEY = "se/same+"


@contextmanager
def raises(kind, part):
    try:
        yield
    except kind as error:
        assert part in str(error), error
    else:
        raise AssertionError(f"no {kind.__name__} with '{part}'")


def check_libretranslatepy(url):
    client = LibreTranslateAPI(url, KEY)
    assert client.translate("house\n\nhouse", "en", "de") == "dog\n\ndog"
    assert client.translate("house", "auto", "en") == "stone"
    assert client.translate("house", "fr", "de") == "dog"
    targets = {language["name"]: language["targets"] for language in client.languages()}
    assert targets == {"English": ["de"], "French": ["de", "en"], "German": []}
    with raises(HTTPError, "400"):
        client.translate("house", "en", "es")
    with raises(HTTPError, "403"):
        LibreTranslateAPI(url, "wrong").translate("house", "en", "de")


def check_each_encoding(url):
    fields = {"q": "<p>house</p>", "source": "auto", "target": "en", "format": "html"}
    fields |= {"alternatives": 3, "api_key": KEY}
    parts = {name: (None, str(value)) for name, value in fields.items()}
    for body in {"json": fields}, {"data": fields}, {"files": parts}:
        assert requests.post(f"{url}/translate", **body).json() == {
            "translatedText": "<p>stone</p>",
            "detectedLanguage": {"confidence": 0, "language": "fr"},
            "alternatives": [],
        }
    several = fields | {"q": ["house", LONG_SENTENCE], "format": "text"}
    reply = requests.post(f"{url}/translate", json=several).json()
    assert reply["translatedText"] == ["stone", LONG_SENTENCE]
    assert [(each["index"], each["text"]) for each in reply["warnings"]] == [(1, LONG_SENTENCE)]


def check_deepl(url):
    client = deepl.DeepLClient(KEY, server_url=url)
    result = client.translate_text("house", target_lang="EN-GB")
    assert (result.text, result.detected_source_lang, result.billed_characters) == (
        "stone",
        "FR",
        5,
    )
    results = client.translate_text(
        ["<p>house</p>", '<p translate="no">house</p>'],
        source_lang="EN",
        target_lang="DE",
        tag_handling="html",
        formality=deepl.Formality.PREFER_LESS,
        split_sentences=deepl.SplitSentences.NO_NEWLINES,
        preserve_formatting=True,
    )
    assert [each.text for each in results] == ["<p>dog</p>", '<p translate="no">house</p>']
    terms = {"glossary": {"house": "Haus"}}
    assert (
        client.translate_text("house", target_lang="EN-US", extra_body_parameters=terms).text
        == "Haus"
    )

    sources, targets = client.get_source_languages(), client.get_target_languages()
    assert [language.code for language in sources] == ["EN", "FR"]
    texts = [
        client.translate_text("house", source_lang="FR", target_lang=to).text for to in targets
    ]
    assert texts == ["dog", "stone"]


def check_deepl_errors(url):
    client = deepl.DeepLClient(KEY, server_url=url)
    lacking = {
        "formality": "less",
        "context": "a",
        "tag_handling": "xml",
        "custom_instructions": ["a"],
    }
    for name, value in lacking.items():
        with raises(deepl.DeepLException, f"'{name}'"):
            client.translate_text("house", target_lang="EN-US", **{name: value})
    with raises(deepl.DeepLException, "the targets are de, en"):
        client.translate_text("house", target_lang="JA")
    with raises(deepl.AuthorizationException, "API key"):
        deepl.DeepLClient("wrong", server_url=url).translate_text("house", target_lang="DE")


def main() -> None:
    """It is quick, so --sample runs all of it too."""
    with (
        tempfile.TemporaryDirectory() as folder,
        serve("--config", write_translators(Path(folder)), "--api-key", KEY, quiet=True) as server,
    ):
        for check in check_libretranslatepy, check_each_encoding, check_deepl, check_deepl_errors:
            check(f"http://{server.address}")
            print(f"{check.__name__.removeprefix('check_').replace('_', ' ')}: passed")
    print(f"with deepl {version('deepl')} and libretranslatepy {version('libretranslatepy')}")


if __name__ == "__main__":
    main()
