"""Speech with its transcripts, and sounds that are not speech, from Debian's packages.

The speech is Asterisk's prompts in five languages (CC-BY-SA-3.0; Italian and Russian CC-BY-3.0),
and the music is its music on hold. A third of each is for tuning, and the rest for measuring.
"""

import gzip
import hashlib
import io
import random
import re
import unicodedata
import wave
import zlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import av
import numpy as np

RATE = 16000
LANGUAGES = ["en", "es", "fr", "it", "ru"]
SOUNDS = Path("/usr/share/asterisk/sounds")
MUSIC = Path("/usr/share/asterisk/moh")
LEAST_WORDS = 4


@dataclass(frozen=True)
class Recording:
    name: str
    language: str
    text: str
    pcm: bytes  # 16 bits, mono, at RATE

    @property
    def samples(self) -> np.ndarray:
        return np.frombuffer(self.pcm, "<i2").astype(np.float32) / 32768

    @property
    def seconds(self) -> float:
        return len(self.pcm) / 2 / RATE

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.pcm).hexdigest()

    @property
    def wav(self) -> bytes:
        file = io.BytesIO()
        with wave.open(file, "wb") as writer:
            writer.setparams((1, 2, RATE, 0, "NONE", ""))
            writer.writeframes(self.pcm)
        return file.getvalue()


def to_pcm(samples: np.ndarray) -> bytes:
    return np.rint(samples * 32768).clip(-32768, 32767).astype("<i2").tobytes()


def decode_g722(coded: bytes) -> np.ndarray:
    with av.open(io.BytesIO(coded), "r", format="g722") as file:
        frames = [frame.to_ndarray()[0] for frame in file.decode(audio=0)]
    return np.concatenate(frames).astype(np.float32) / 32768


@cache
def transcripts(language: str) -> dict[str, str]:
    """Those that are words alone: others describe a tone, or have a note or a number."""
    path = f"/usr/share/doc/asterisk-core-sounds-{language}/core-sounds-{language}.txt.gz"
    lines = gzip.decompress(Path(path).read_bytes()).decode("utf-8-sig").splitlines()
    pairs = (map(str.strip, line.split(":", 1)) for line in lines if re.match(r"[\w/-]+:", line))
    return {
        name: text
        for name, text in pairs
        if text
        and (name == "demo-instruct" or not re.search(r"[][()<>*#\d]", text))
        and (SOUNDS / language / f"{name}.g722").exists()
    }


def prompt(language: str, name: str) -> Recording:
    samples = decode_g722((SOUNDS / language / f"{name}.g722").read_bytes())
    text = transcripts(language).get(name, "")
    return Recording(f"{language}/{name}", language, text, to_pcm(samples))


def sentence_names(language: str, tuning: bool) -> list[str]:
    """In a fixed, shuffled order. No two have the same words."""
    by_words = {
        tuple(words_of(text)): name
        for name, text in sorted(transcripts(language).items())
        if len(text.split()) >= LEAST_WORDS
        and name != "demo-instruct"
        and (zlib.crc32(name.encode()) % 3 == 0) == tuning
    }
    names = sorted(by_words.values())
    random.Random(language).shuffle(names)
    return names


def clips(count: int) -> list[Recording]:
    """The languages take turns. Every 21st is over a minute long, and the rest are sentences."""
    names = {language: iter(sentence_names(language, False)) for language in LANGUAGES}
    languages = (LANGUAGES[i % len(LANGUAGES)] for i in range(count))
    return [
        prompt(language, "demo-instruct" if i % 21 == 15 and i < 105 else next(names[language]))
        for i, language in enumerate(languages)
    ]


def sentences(count: int) -> list[Recording]:
    """As many in each language."""
    return [
        prompt(language, name)
        for language in LANGUAGES
        for name in sentence_names(language, False)[: count // len(LANGUAGES)]
    ]


def coloured_noise(rng: np.random.Generator, count: int, slope: float, level: float) -> np.ndarray:
    """Its power falls as frequency to the `slope`, and `level` is in dB of full scale."""
    size = 1 << (count - 1).bit_length()
    spectrum = np.fft.rfft(rng.standard_normal(size))
    spectrum /= np.maximum(np.fft.rfftfreq(size, 1 / RATE), 20) ** (slope / 2)
    noise = np.fft.irfft(spectrum)[:count]
    return noise / noise.std() * 10 ** (level / 20)


def music(rng: np.random.Generator, piece: int, seconds: float, tuning: bool) -> np.ndarray:
    pieces = sorted(MUSIC.glob("*.g722"))
    coded = pieces[piece % len(pieces)].read_bytes()
    part = coded[: len(coded) // 3] if tuning else coded[len(coded) // 3 :]
    size = min(int(seconds * RATE / 2), len(part))
    start = rng.integers(len(part) - size + 1)
    return decode_g722(part[start : start + size])


def long_recording(language: str, seconds: float, tuning: bool = False) -> Recording:
    """Sentences over faint noise. Most pauses are short, some are long, and a few have music."""
    rng = np.random.default_rng([LANGUAGES.index(language), tuning])
    parts: list[np.ndarray] = []
    texts = []
    for name in sentence_names(language, tuning):
        if sum(map(len, parts)) >= seconds * RATE:
            break
        sentence = prompt(language, name)
        kind = rng.choice(["short", "long", "music"], p=[0.92, 0.06, 0.02])
        length = rng.uniform(0.1, 1.5) if kind == "short" else rng.uniform(3, 35)
        silence = np.zeros(int(length * RATE))
        pause = music(rng, len(parts), length, tuning) if kind == "music" else silence
        parts += [sentence.samples * rng.uniform(0.4, 1), pause]
        texts.append(sentence.text)
    samples = np.concatenate(parts)
    samples += np.resize(coloured_noise(rng, 60 * RATE, 1, -55), len(samples))
    return Recording(f"{language}/long", language, " ".join(texts), to_pcm(samples))


def without_speech(tuning: bool = False) -> list[Recording]:
    rng = np.random.default_rng([99, tuning])

    def times() -> np.ndarray:
        return np.arange(int(rng.uniform(4, 28) * RATE)) / RATE

    def tone(at: np.ndarray, hertz: float) -> np.ndarray:
        return np.sin(2 * np.pi * hertz * at)

    def noise(at: np.ndarray, slope: float, level: float) -> np.ndarray:
        return coloured_noise(rng, len(at), slope, level)

    sounds = {
        "silence": lambda at: 0 * at,
        "hiss": lambda at: noise(at, 0, -70),
        "white noise": lambda at: noise(at, 0, -20),
        "pink noise": lambda at: noise(at, 1, -30),
        "rumble": lambda at: noise(at, 2, -20),
        "hum": lambda at: 0.1 * tone(at, 50) + 0.03 * tone(at, 150) + noise(at, 1, -60),
        "surf": lambda at: noise(at, 1, -25) * (1.1 + tone(at, rng.uniform(0.2, 0.5))),
        "knocks": lambda at: noise(at, 1.5, -15) * np.exp(-40 * (at % rng.uniform(0.4, 1.2))),
        "busy tone": lambda at: 0.1 * (tone(at, 480) + tone(at, 620)) * (at % 1 < 0.5),
        "siren": lambda at: (
            0.2 * np.sin(2 * np.pi * 900 * at + 400 * tone(at, rng.uniform(0.3, 1)))
        ),
    }
    made = {name: make(times()) for name, make in sounds.items()}
    made |= {f"music {i + 1}": music(rng, i, rng.uniform(5, 30), tuning) for i in range(10)}
    return [Recording(name, "", "", to_pcm(samples)) for name, samples in made.items()]


def words_of(text: str) -> list[str]:
    """Without case, punctuation or accents, which the transcripts often lack."""
    letters = unicodedata.normalize("NFD", text.lower())
    return re.findall(r"\w+", "".join(c for c in letters if not unicodedata.combining(c)))


def word_errors(expected: str, found: str) -> int:
    """The fewest words to substitute, insert and delete."""
    words = np.array(words_of(found), dtype=str)
    steps = np.arange(len(words) + 1)
    row = steps
    for word in words_of(expected):
        row = np.concatenate([[row[0] + 1], np.minimum(row[1:] + 1, row[:-1] + (words != word))])
        row = np.minimum.accumulate(row - steps) + steps
    return int(row[-1])
