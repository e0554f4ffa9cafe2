"""The least time in which this machine could transcribe, in fp32."""

import json
import math

from tokenizers import Tokenizer

from bench.peaks import measure_peaks
from tests.conformance.recordings import Recording
from tests.conformance.speech_references import checkpoint, hub_id

WINDOW_SECONDS = 30
WINDOWS_AT_ONCE = 4  # of one recording
ARITHMETIC = """\
A window takes {encoder:.0f} Gop for the encoder and the decoder's keys and values. Each token then
reads {cache:.0f} MB of those. A step, which windows share, reads {weights:.0f} MB of weights and
takes {row:.0f} Mop for each beam. The machine gave {peak:.0f} Gop/s and {bandwidth:.0f} GB/s."""


class Roofline:
    def __init__(self, size: str) -> None:
        config = json.loads((checkpoint(size) / "config.json").read_text())
        width, positions = config["d_model"], config["max_source_positions"]
        layer = width * (4 * width + 2 * config["encoder_ffn_dim"] + 2 * positions)
        convolutions = 3 * width * (2 * config["num_mel_bins"] + width)
        cached = 2 * width * config["decoder_layers"]
        self.encoder = 2 * positions * (config["encoder_layers"] * layer + convolutions)
        self.encoder += 2 * positions * cached * width
        self.cache = 4 * positions * cached

        # The published weights are exact in two bytes, and the output layer is estimated from one.
        weights = config["decoder_layers"] * width * (6 * width + 2 * config["decoder_ffn_dim"])
        self.weights = 2 * weights + width * config["vocab_size"]
        self.row = 2 * (weights + positions * cached)
        briefly = ["--input", "audio=[[0.0]]", "--safeguards=false", "--max-new-tokens=2"]
        self.peaks = measure_peaks(hub_id(size), *briefly)
        self.tokenizer = Tokenizer.from_file(str(checkpoint(size) / "tokenizer.json"))

    def seconds(self, recordings: list[Recording], beams: int) -> float:
        windows = sum(math.ceil(recording.seconds / WINDOW_SECONDS) for recording in recordings)
        tokens = sum(len(self.tokenizer.encode(recording.text)) for recording in recordings)
        steps = tokens / min(windows, WINDOWS_AT_ONCE * len(recordings))
        reading = (tokens * self.cache + steps * self.weights) / self.peaks["bytes"]
        computing = tokens * beams * self.row / self.peaks["fp32"]
        return float(windows * self.encoder / self.peaks["fp32"] + max(reading, computing))

    def arithmetic(self) -> str:
        return ARITHMETIC.format(
            encoder=self.encoder / 1e9,
            cache=self.cache / 1e6,
            weights=self.weights / 1e6,
            row=self.row / 1e6,
            peak=self.peaks["fp32"] / 1e9,
            bandwidth=self.peaks["bytes"] / 1e9,
        )
