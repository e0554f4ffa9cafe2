"""A batched numpy beam search over the bundled model's networks, run by ONNX Runtime."""

import json
from pathlib import Path

import numpy as np
import onnxruntime

from config.pronounce.words import END, LETTERS, START

FOLDER = Path("config/pronounce")
MOST_STEPS = json.loads((FOLDER / "pipeline.json").read_text())["steps"][1]["parameters"][
    "max_new_tokens"
]


def spell(words: list[str]) -> np.ndarray:
    letters = np.zeros((len(words), max(map(len, words))), np.int64)
    for row, word in enumerate(words):
        letters[row, : len(word)] = [LETTERS.index(letter) for letter in word]
    return letters


class NumpySearch:
    """Finds each word's best pronunciation, with no Python loop over words or beams in a step.

    The first step has one row a word, and a word leaves the batch once no beam can beat its best.
    """

    def __init__(self, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self.encoder = onnxruntime.InferenceSession(FOLDER / "encoder.onnx", options)
        self.decoder = onnxruntime.InferenceSession(FOLDER / "decoder.onnx", options)

    def __call__(self, letters: np.ndarray, width: int) -> tuple[list[list[int]], np.ndarray]:
        memory, mask, state = self.encoder.run(None, {"letters": letters})
        count = len(letters)
        best_tokens = np.zeros((count, MOST_STEPS), np.int64)
        best_lengths = np.zeros(count, np.int64)
        best_sums = np.full(count, -np.inf, np.float32)

        words = np.arange(count)  # those that are still searching
        sums = np.zeros((count, 1), np.float32)
        history = np.full((count, 1), START)
        fed = {"memory": memory, "mask": mask}
        for step in range(1, MOST_STEPS + 1):
            logits, state = self.decoder.run(
                ["logits", "next_state"], {"previous": history[:, -1:], "state": state, **fed}
            )
            logits -= logits.max(axis=2, keepdims=True)
            logits -= np.log(np.exp(logits).sum(axis=2, keepdims=True))
            beams, vocabulary = sums.shape[1], logits.shape[2]
            totals = logits.reshape(len(words), beams, vocabulary) + sums[:, :, None]
            ends = totals[:, :, END].copy()
            totals[:, :, END] = -np.inf
            totals = totals.reshape(len(words), -1)
            chosen = np.argpartition(totals, -width, axis=1)[:, -width:]
            sums = np.take_along_axis(totals, chosen, axis=1)

            # The best ending counts if it is among the step's `width` best candidates.
            end_beam, end_sum = ends.argmax(axis=1), ends.max(axis=1)
            wins = np.flatnonzero((end_sum > sums.min(axis=1)) & (end_sum > best_sums[words]))
            best_tokens[words[wins], : step - 1] = history[wins * beams + end_beam[wins], 1:]
            best_tokens[words[wins], step - 1] = END
            best_lengths[words[wins]] = step
            best_sums[words[wins]] = end_sum[wins]

            going = np.flatnonzero(sums.max(axis=1) > best_sums[words])
            if len(going) == 0:
                break
            parents = (going[:, None] * beams + chosen[going] // vocabulary).ravel()
            tokens = (chosen[going] % vocabulary).reshape(-1, 1)
            history = np.concatenate([history[parents], tokens], axis=1)
            state, sums = state[:, parents], sums[going]
            if len(going) < len(words) or beams < width:
                words = words[going]
                rows = np.repeat(words, width)
                fed = {"memory": memory[rows], "mask": mask[rows]}
        else:  # what is still going at the limit ends there
            best_tokens[words] = history[np.arange(len(words)) * width + sums.argmax(axis=1), 1:]
            best_lengths[words], best_sums[words] = MOST_STEPS, sums.max(axis=1)
        found = [row[:n] for row, n in zip(best_tokens.tolist(), best_lengths, strict=True)]
        return found, best_sums
