"""Batched beam search in numpy over the exported graphs, with transformers' results."""

import json
from abc import ABC, abstractmethod
from pathlib import Path

import numpy as np

from bench.generation.work import Search, Tokens

Feed = dict[str, np.ndarray]
MASKED = np.float32(-1e9)
CHUNK = 128
LEAST_PROBABILITY = np.float32(1e-37)


class ExportedModel(ABC):
    """A runtime supplies the two graphs, and keeps the cache of each thread's search."""

    def __init__(self, folder: Path) -> None:
        self.facts = json.loads((folder / "network.json").read_text())
        self.tables = {
            path.stem: np.asarray(np.load(path, mmap_mode="r")) for path in folder.glob("*.npy")
        }

    @abstractmethod
    def encode(self, feed: Feed) -> Feed: ...

    @abstractmethod
    def clear_cache(self, rows: int) -> None: ...

    @abstractmethod
    def decode(self, feed: Feed) -> np.ndarray: ...

    def _embed(self, stack: str, ids: np.ndarray, first: int) -> Feed:
        embedded = self.tables["embedding"][ids]
        table = self.tables[f"{stack}_positions"]
        end = first + ids.shape[1]
        distances = np.arange(end) - np.arange(first, end)[:, None]
        if self.facts["relative"]:
            bias = table.take(table.shape[1] // 2 + distances, axis=1)[None]
        else:
            embedded += table[first:end]
            bias = np.zeros((1, 1, *distances.shape), np.float32)
        if stack == "decoder":
            bias += (distances > 0) * MASKED
        return {"embedded": embedded, "bias": bias}

    def _memory(self, batch: list[Tokens]) -> Feed:
        longest = max(map(len, batch))
        ids = np.array([tokens + [0] * (longest - len(tokens)) for tokens in batch])
        padding = np.arange(longest) >= np.array([[len(tokens)] for tokens in batch])
        mask = padding[:, None, None] * MASKED
        feed = self._embed("encoder", ids, 0)
        feed["bias"] = feed["bias"] + mask
        return self.encode(feed) | {"memory_bias": mask}

    def _cross_feed(self, memory: Feed, beams: int) -> Feed:
        if not memory:
            return {}
        shape = np.array([-1, beams, self.facts["heads"], self.facts["head_size"]])
        bias = memory["memory_bias"].repeat(beams, axis=2)
        return memory | {"beams_shape": shape, "memory_bias": bias}

    def generate(self, batch: list[Tokens], search: Search) -> list[Tokens]:
        """The prompts of a decoder-only model must be of one length."""
        start = self.facts["start"]
        memory = {} if start is None else self._memory(batch)
        beams = Beams(batch if start is None else [[start]] * len(batch), search, self.facts["eos"])
        self.clear_cache(len(batch))
        cached = 0
        while len(beams.requests):
            feed = self._embed("decoder", beams.history[:, cached:], cached)
            feed |= self._cross_feed(memory, beams.sums.shape[1])
            cached = beams.history.shape[1]
            going_on = beams.advance(self.decode(feed | {"parents": beams.parents}))
            if not going_on.all():
                memory = {name: value[going_on] for name, value in memory.items()}
        return [max(finished)[1] for finished in beams.finished]


class Beams:
    def __init__(self, prompts: list[Tokens], search: Search, eos: int) -> None:
        self.search = search
        self.eos = eos
        self.prompt_length = len(prompts[0])
        self.history = np.array(prompts)  # [row, position]
        self.parents: np.ndarray = np.arange(len(prompts), dtype=np.int32)  # rows a step ago
        self.requests = np.arange(len(prompts))  # those still searching
        self.sums: np.ndarray = np.zeros((len(prompts), 1), np.float32)  # [request, beam]
        self.finished: list[list[tuple[float, Tokens]]] = [[] for _ in prompts]

    def _apply_rules(self, probabilities: np.ndarray, step: int) -> None:
        search, history = self.search, self.history
        size = search.no_repeat_ngram_size
        if 0 < size <= history.shape[1]:
            grams = np.lib.stride_tricks.sliding_window_view(history, size, axis=1)
            tail = history[:, None, history.shape[1] - size + 1 :]
            rows, places = (grams[:, :, :-1] == tail).all(axis=2).nonzero()
            probabilities[rows, grams[rows, places, -1]] = 0
        if step <= search.min_new_tokens:
            probabilities[:, self.eos] = 0
        forced = {1: search.forced_bos_token_id, search.max_new_tokens: search.forced_eos_token_id}
        if forced.get(step) is not None:
            probabilities[:] = 0
            probabilities[:, forced[step]] = 1

    def _candidates(self, probabilities: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
        """Each request's best sums, rows and tokens, in one pass over the vocabulary: the best
        tokens lie in the chunks that have the best maxima."""
        requests, beams = self.sums.shape
        sums, vocabulary = self.sums.reshape(-1, 1), probabilities.shape[1]
        request = np.arange(requests)[:, None]

        def best_of(scores: np.ndarray) -> np.ndarray:
            flat = scores.reshape(requests, -1)
            best = flat.argpartition(-count, axis=1)[:, -count:]
            return best[request, (-flat[request, best]).argsort(axis=1)]

        starts = np.arange(0, vocabulary, CHUNK)
        maxima = np.maximum.reduceat(probabilities, starts, axis=1)
        beam, chunk = np.divmod(best_of(np.log(maxima + LEAST_PROBABILITY) + sums), len(starts))
        rows = request * beams + beam
        tokens = starts[chunk][..., None] + np.arange(CHUNK)
        found = probabilities[rows[..., None], tokens % vocabulary] * (tokens < vocabulary)
        scores = np.log(found + LEAST_PROBABILITY) + sums[rows]
        which, offset = np.divmod(best_of(scores), CHUNK)
        return scores[request, which, offset], rows[request, which], tokens[request, which, offset]

    def advance(self, probabilities: np.ndarray) -> np.ndarray:
        """Takes one step, and tells which of the requests go on."""
        width = self.search.num_beams
        step = self.history.shape[1] - self.prompt_length + 1
        self._apply_rules(probabilities, step)
        sums, rows, tokens = self._candidates(probabilities, 2 * width)

        ended = (tokens == self.eos) | (step == self.search.max_new_tokens)
        for request, rank in zip(*ended[:, :width].nonzero(), strict=True):
            output = self.history[rows[request, rank], self.prompt_length :].tolist()
            score = sums[request, rank] / step**self.search.length_penalty
            self.finished[self.requests[request]].append(
                (score, [*output, int(tokens[request, rank])])
            )

        going_on = np.array([len(self.finished[request]) < width for request in self.requests])
        kept = going_on.nonzero()[0][:, None], ended[going_on].argsort(stable=True)[:, :width]
        self.requests = self.requests[going_on]
        self.sums = sums[kept]
        self.parents = rows[kept].ravel().astype(np.int32)
        self.history = np.column_stack([self.history[self.parents], tokens[kept].ravel()])
        return going_on
