"""Sends whisper-tiny one sentence in the files that ffmpeg, sox and Chromium make, through OpenAI's
client and the playground. Without --sample, an hour-long MP3 must also leave memory flat."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import openai
from playwright.sync_api import expect

from tests.conformance.browser import await_answer, chromium, playground, run
from tests.conformance.recordings import Recording, prompt, words_of
from tests.conformance.serving import serve

MODEL = "whisper-tiny"
SENTENCE = prompt("en", "conf-onlyperson")
GREEDY = {"num_beams": 1}
PICTURE = "-f lavfi -i color=size=32x32:rate=5 -shortest"
# A file's name, and the command that makes it from IN. The first few are those of --sample.
FILES = {
    "phone.m4a": "ffmpeg -i IN -ar 44100 OUT",
    "film.mkv": f"ffmpeg -i IN {PICTURE} -c:a ac3 -ar 48000 -ac 6 OUT",
    "variable.mp3": "ffmpeg -i IN -ar 44100 -ac 2 -q:a 5 -write_xing 0 OUT",
    "studio.wav": "sox IN -r 96000 -b 24 -c 6 OUT",
    "8 bits.wav": "sox IN -r 11025 -b 8 OUT",
    "doubles.wav": "sox IN -r 44100 -b 64 -e float OUT",
    "big-endian.wav": "sox IN -B OUT",
    "a-law.wav": "sox IN -r 8000 -e a-law OUT",
    "adpcm.wav": "sox IN -e ima-adpcm OUT",
    "gsm.wav": "sox IN -r 8000 -e gsm-full-rate OUT",
    "right side.wav": "sox IN OUT remix 0 1",
    "piped.wav": "ffmpeg -i IN -seekable 0 OUT",
    "mp3 inside.wav": "ffmpeg -i IN -c:a libmp3lame OUT",
    "mac.aiff": "sox IN -r 44100 OUT",
    "deep.flac": "sox IN -r 192000 -b 24 -c 2 OUT",
    "piped.flac": "ffmpeg -i IN -seekable 0 OUT",
    "with a cover.mp3": "ffmpeg -i IN -f lavfi -i testsrc=rate=1:duration=1 -c:v png OUT",
    "layer 2.mp2": "ffmpeg -i IN OUT",
    "vorbis.ogg": "sox IN -r 44100 -c 2 OUT",
    "voice note.opus": "ffmpeg -i IN -b:a 16k OUT",
    "surround.opus": "ffmpeg -i IN -ac 6 OUT",
    "film.webm": f"ffmpeg -i IN {PICTURE} -c:v libvpx -c:a libopus OUT",
    "vorbis.webm": "ffmpeg -i IN -c:a libvorbis OUT",
    "film.mp4": f"ffmpeg -i IN {PICTURE} OUT",
    "safari.mp4": "ffmpeg -i IN -movflags frag_keyframe+empty_moov -frag_duration 500000 OUT",
    "lossless.mov": "ffmpeg -i IN -c:a alac OUT",
}
SAMPLED_FILES = 4
CUT_FILES = ["phone.m4a", "film.mkv", "studio.wav", "deep.flac", "vorbis.ogg", "safari.mp4"]


def make(command: str, source: Path, name: str) -> Path:
    paths = {"IN": source, "OUT": source.with_name(name)}
    words = [paths.get(word, word) for word in command.split()]
    subprocess.run(words, check=True, capture_output=True)
    return paths["OUT"]


def assert_heard(text: str, what: str) -> None:
    assert words_of(text) == words_of(SENTENCE.text), f"{what}: {text}"


def refusal(client, file) -> str:
    try:
        return f"heard {client.audio.transcriptions.create(model=MODEL, file=file).text!r}"
    except openai.BadRequestError as error:
        return error.message


def check_files(client, source: Path, names: list[str]) -> None:
    for name in names:
        path = make(FILES[name], source, name)
        reply = client.audio.transcriptions.create(
            model=MODEL, file=path, response_format="verbose_json", extra_body=GREEDY
        )
        assert_heard(reply.text, name)
        assert abs(reply.duration - SENTENCE.seconds) < 0.3, (name, reply.duration)
        assert "warnings" not in reply.model_extra, (name, reply.warnings)
        if name in CUT_FILES:
            message = refusal(client, path.read_bytes()[: path.stat().st_size * 4 // 5])
            assert re.search("is (cut short|damaged)", message), (name, message)
    playlist = b"\0\0\0\x08ftyp\n#EXTM3U\n#EXTINF:3,\n" + bytes(source) + b"\n#EXT-X-ENDLIST\n"
    assert "MP4 file is damaged" in refusal(client, playlist)
    print(f"{len(names)} kinds of file: passed")


def check_client(client, source: Path) -> None:
    def transcribe(**options):
        return client.audio.transcriptions.create(model="whisper-1", file=source, **options)

    reply = transcribe(language="en", prompt="A call.", temperature=0, include=["logprobs"])
    assert_heard(reply.text, "json")
    assert "".join(item.token for item in reply.logprobs).strip() == reply.text
    assert_heard(transcribe(response_format="text"), "text")
    for name, start in (("srt", r"1\n00:00:0\d,"), ("vtt", r"WEBVTT\n\n00:00:0\d\.")):
        cue = re.fullmatch(start + r"\d{3} --> \S+\n(.+)", transcribe(response_format=name), re.S)
        assert_heard(cue[1], name)

    reply = transcribe(response_format="verbose_json", timestamp_granularities=["word", "segment"])
    type(reply).model_validate(reply.to_dict())
    assert_heard(" ".join(word.word for word in reply.words), "words")
    assert all(0 <= word.start <= word.end <= reply.duration for word in reply.words)

    *deltas, done = transcribe(stream=True)
    assert done.type == "transcript.text.done" and done.text == "".join(e.delta for e in deltas)
    assert_heard(done.text, "stream")
    french = prompt("fr", "conf-onlyperson").wav
    assert "conference" in client.audio.translations.create(model=MODEL, file=french).text
    print("OpenAI's client: passed")


def check_playground(server, source: Path) -> None:
    microphone = [
        "--use-fake-device-for-media-stream",
        "--use-fake-ui-for-media-stream",
        f"--use-file-for-fake-audio-capture={source}",
    ]
    with chromium(*microphone) as browser, playground(browser, server) as page:
        page.get_by_label("Recording").set_input_files(source)
        page.get_by_label("Spoken language").fill("<b>")
        page.get_by_role("button", name="Run").click()
        expect(page.locator("#error")).to_contain_text("<b>")
        page.get_by_label("Spoken language").fill("en")
        run(page)
        assert_heard(page.locator("#segments span").inner_text(), "the playground")
        command = page.locator("#curl").inner_text().replace("curl", "curl --noproxy '*'", 1)
        printed = subprocess.run(command, shell=True, cwd=source.parent, capture_output=True)
        assert b"transcript.text.done" in printed.stdout, (command, printed)
        page.locator("#segments button").click()
        expect(page.locator("#sound")).to_have_js_property("ended", True)

        page.get_by_role("button", name="Use the microphone").click()
        finish = page.get_by_role("button", name="Finish")
        expect(finish).to_be_visible()
        page.wait_for_timeout(1000 * (SENTENCE.seconds + 0.5))
        finish.click()
        expect(page.locator("#curl")).to_contain_text("microphone.webm")
        expect(page.locator("#segments")).to_contain_text("person")
        await_answer(page)
    print("the playground: passed")


def peak_megabytes(folder: Path, minutes: int) -> float:
    """Above the file's size, when a sentence starts each minute."""
    source = folder / "minute.wav"
    source.write_bytes(Recording("", "", "", SENTENCE.pcm.ljust(60 * 32000, b"\0")).wav)
    minute = make("ffmpeg -y -i IN -ar 44100 -ac 2 -write_xing 0 OUT", source, "minute.mp3")
    file = minute.read_bytes() * minutes
    with serve(f"openai/{MODEL}", quiet=True) as server:
        text = connect(server).audio.transcriptions.create(model=MODEL, file=file).text
        assert words_of(text).count("conference") == minutes, text
        status = Path(f"/proc/{server.pid}/status").read_text()
    return (int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 - len(file)) / 1e6


def connect(server) -> openai.OpenAI:
    return openai.OpenAI(base_url=f"http://{server.address}/v1", api_key="unused")


def main() -> None:
    is_sample = "--sample" in sys.argv
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, 'it\'s; "a" talk.wav')
        source.write_bytes(SENTENCE.wav)
        with serve(f"openai/{MODEL}", quiet=True) as server:
            check_files(
                connect(server), source, list(FILES)[: SAMPLED_FILES if is_sample else None]
            )
            check_client(connect(server), source)
            check_playground(server, source)
        if not is_sample:
            short, long = (peak_megabytes(Path(folder), minutes) for minutes in (10, 60))
            print(f"besides the upload, ten minutes take {short:.0f} MB and an hour {long:.0f} MB")
            assert long < short + 20


if __name__ == "__main__":
    main()
