"""Compares transcripts with those of transformers and of faster-whisper.

Without safeguards, clips in five languages must give transformers' tokens, alone and under load.
With them, long recordings and short ones must have no more errors than faster-whisper's best
setting, and sounds that are not speech must give no text.
"""

import argparse
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.conformance import recordings
from tests.conformance.recordings import word_errors, words_of
from tests.conformance.serving import serve
from tests.conformance.speech_references import by_faster_whisper, by_transformers, hub_id

WORD_SECONDS = 0.0401
LEAST_CLOSE_WORDS = 0.95
MOST_INT8_LOSS = 0.003
UNDER_LOAD = 8
SHORT_CLIPS = 200
LONG_SECONDS = {"en": 600, "es": 300, "fr": 300, "it": 300, "ru": 300}
PEER_SETTINGS = {
    "batched": {"batched": True},
    "voice": {"vad_filter": True},
    "voice-alone": {"vad_filter": True, "condition_on_previous_text": False},
    "default": {},
}


def parameters_for(index, clip):
    """Beams and timestamps take turns. Some clips also have another task, or no language given."""
    parameters = {
        "num_beams": [1, 5][index % 2],
        "return_timestamps": "word" if index % 4 >= 2 or clip.seconds > 30 else False,
        "task": "translate" if index % 11 == 7 else "transcribe",
    }
    if index % 3 != 1:
        parameters["language"] = clip.language
    if index % 7 == 5:
        parameters["prompt"] = "Asterisk, PIN, voicemail."
    return parameters


def unguarded(server, clip, parameters):
    fields = parameters | {"safeguards": False, "response_format": "verbose_json"}
    if fields["return_timestamps"] == "word":
        del fields["return_timestamps"]
        fields["timestamp_granularities[]"] = ["word", "segment"]
    return server.transcribe(clip.wav, fields)


def count_close_words(expected, found):
    """Each of ours must start and end with some of transformers', which also ends a word at a
    hyphen or a full stop. Words are found by the number of characters before them."""
    starts, ends, place = {}, {}, 0
    for text, start, end in expected:
        starts[place] = start
        place += len("".join(text.split()))
        ends[place] = end
    close = place = 0
    for word in found:
        early = abs(word["start"] - starts.get(place, -1))
        place += len("".join(word["word"].split()))
        close += max(early, abs(word["end"] - ends.get(place, -1))) <= WORD_SECONDS
    return close


def is_like(reply, expected):
    segments = reply["segments"]
    times = [[round(segment[edge], 2) for edge in ("start", "end")] for segment in segments]
    expected_times = [[round(time, 2) for time in pair] for pair in expected["segments"]]
    return (
        [token for segment in segments for token in segment["tokens"]] == expected["tokens"]
        and reply["text"] == expected["text"].lstrip()
        and expected_times in ([], times)
    )


def check_clips(server, size, count, under_load):
    clips = recordings.clips(count)
    cases = [(clip, parameters_for(index, clip)) for index, clip in enumerate(clips)]
    replies = [unguarded(server, *case) for case in cases]
    same = close = words = 0
    for (clip, parameters), reply in zip(cases, replies, strict=True):
        expected = by_transformers(size, clip, parameters)
        if not is_like(reply, expected):
            print(f"{clip.name} with {parameters}:\n  {reply['segments']}\n  is not {expected}")
            continue
        same += 1
        words += len(reply.get("words") or [])
        close += count_close_words(expected["words"], reply.get("words") or [])
    with ThreadPoolExecutor(UNDER_LOAD) as clients:
        loaded = list(clients.map(lambda case: unguarded(server, *case), cases[:under_load]))
    steady = sum(reply == alone for reply, alone in zip(loaded, replies, strict=False))
    print(
        f"{size}: {same} of {count} clips have transformers' tokens, {close} of {words} words are "
        f"within 40 ms, and {steady} of {len(loaded)} replies are the same under load"
    )
    return same == count and close >= LEAST_CLOSE_WORDS * words > 0 and steady == len(loaded)


def check_without_speech(server, name, step=1):
    sounds = recordings.without_speech()[::step]
    texts = {sound.name: server.transcribe(sound.wav, {})["text"] for sound in sounds}
    written = {sound: text for sound, text in texts.items() if text}
    print(f"{name}: {len(written)} of {len(sounds)} clips without speech have text {written or ''}")
    return not written


def error_rate(name, spoken, transcribe):
    errors, words = Counter(), Counter()
    for recording in spoken:
        errors[recording.language] += word_errors(recording.text, transcribe(recording))
        words[recording.language] += len(words_of(recording.text))
    rate = errors.total() / words.total()
    each = ", ".join(f"{language} {errors[language] / words[language]:.1%}" for language in words)
    print(f"{name}: {rate:.2%} of {words.total()} words wrong ({each})", flush=True)
    return rate


def start(size, precision, threads):
    more = ["--threads", threads] if threads else []
    return serve(f"model={hub_id(size)}", "--precision", precision, *more, quiet=True)


def check_errors(size, spoken, peer_settings, threads):
    minutes = sum(recording.seconds for recording in spoken) / 60
    print(f"{size}: {len(spoken)} recordings, of {minutes:.1f} minutes in all")

    def by_peer(name):
        settings = PEER_SETTINGS[name]
        label = f"{size}, faster-whisper, {name}"
        return error_rate(label, spoken, lambda r: by_faster_whisper(size, r, settings))

    def by_beamd(precision):
        with start(size, precision, threads) as server:

            def transcribe(recording):
                return server.transcribe(recording.wav, {"language": recording.language})["text"]

            return error_rate(f"{size}, {precision}", spoken, transcribe)

    fp32, int8 = by_beamd("fp32"), by_beamd("int8")
    return fp32 <= min(map(by_peer, peer_settings)) and int8 <= fp32 + MOST_INT8_LOSS


def check_tokens(size, arguments):
    with start(size, "fp32", arguments.threads) as server:
        return check_clips(server, size, arguments.clips, UNDER_LOAD)


def check_long(size, arguments):
    spoken = [recordings.long_recording(*pair) for pair in LONG_SECONDS.items()]
    return check_errors(size, spoken, arguments.peer_settings, arguments.threads)


def check_short(size, arguments):
    return check_errors(size, recordings.sentences(SHORT_CLIPS), ["default"], arguments.threads)


def check_noise(size, arguments):
    passed = []
    for precision in ("fp32", "int8"):
        with start(size, precision, arguments.threads) as server:
            passed.append(check_without_speech(server, f"{size}, {precision}"))
    return all(passed)


PARTS = {"tokens": check_tokens, "long": check_long, "short": check_short, "noise": check_noise}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", action="store_true")
    parser.add_argument("--sizes", nargs="+", default=["tiny", "base", "small"])
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--clips", type=int, default=100, help="whose tokens count; at least 3")
    parser.add_argument("--peer-settings", nargs="+", choices=PEER_SETTINGS, default=PEER_SETTINGS)
    parser.add_argument("--threads")
    arguments = parser.parse_args()
    if arguments.sample:
        with start("tiny", "fp32", arguments.threads) as server:
            passed = [check_clips(server, "tiny", 4, 2), check_without_speech(server, "tiny", 4)]
    else:
        passed = [
            PARTS[part](size, arguments) for size in arguments.sizes for part in arguments.parts
        ]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
