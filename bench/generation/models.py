"""The models that are timed, and their inputs."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import huggingface_hub
import tokenizers
from huggingface_hub.utils import disable_progress_bars

from bench.generation.work import Input, Job, Search
from tests.conformance import handbook
from tests.conformance.cache import FOLDER

CONVERSIONS = FOLDER / "generation"
FILES = ["config.json", "generation_config.json", "model.safetensors", "tokenizer.json"]
PROMPT_TOKENS = 24


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    search: Search
    text: str = "sentences"  # or "articles" or "prompts"
    hub_id: str | None = None
    architecture: dict[str, Any] = field(default_factory=dict)  # of a model with random weights
    large: bool = False

    @property
    def many_clients(self) -> int:
        return 4 if self.large else 16

    def checkpoint(self) -> Path:
        if self.hub_id:
            return _download(self.hub_id)
        return self.converted("checkpoint", self._make_random_checkpoint)

    def converted(self, form: str, make: Callable[[Path], None]) -> Path:
        """The cached folder of this model in that form, which `make` fills the first time."""
        folder = CONVERSIONS / self.name / form
        if not folder.exists():
            print(f"Making {folder}", flush=True)
            partial = folder.with_suffix(".partial")
            partial.mkdir(parents=True, exist_ok=True)
            make(partial)
            partial.rename(folder)
        return folder

    def _make_random_checkpoint(self, folder: Path) -> None:
        import torch
        import transformers

        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(**self.architecture)
        transformers.AutoModelForSeq2SeqLM.from_config(config).save_pretrained(folder)

    def tokenizer(self) -> tokenizers.Tokenizer:
        """A model with random weights borrows T5's, for ids of realistic lengths."""
        folder = self.checkpoint() if self.hub_id else T5_SMALL.checkpoint()
        return tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))

    def job(self, count: int, clients: int = 1, part: str = "measuring") -> Job:
        return Job(self._inputs(count, part), self.search, clients)

    def _inputs(self, count: int, part: str) -> list[Input]:
        tokenizer = self.tokenizer()
        if self.text == "prompts":
            texts = [text for text in handbook.paragraphs(part=part) if len(text.split()) > 40]
            openings = (tokenizer.encode(text).ids for text in _spread(texts, count))
            return [Input(ids[:PROMPT_TOKENS]) for ids in openings]

        found = (
            handbook.articles(part, 400) if self.text == "articles" else handbook.sentences(part)
        )
        texts = _spread(found, count)
        if not self.hub_id:
            end = self.architecture["eos_token_id"]
            return [Input([*tokenizer.encode(text).ids[:-1], end]) for text in texts]
        if self.text == "sentences":
            texts = [f"translate English to German: {text}" for text in texts]
        return [Input(tokenizer.encode(text).ids, text) for text in texts]


@cache
def _download(hub_id: str) -> Path:
    disable_progress_bars()
    return Path(huggingface_hub.snapshot_download(hub_id, allow_patterns=FILES))


def _spread(texts: list[str], count: int) -> list[str]:
    """Texts at even quantiles of length, so that a small sample has the mix of the whole."""
    ordered = sorted(set(texts), key=lambda text: (len(text), text))
    chosen = [ordered[(2 * i + 1) * len(ordered) // (2 * count)] for i in range(count)]
    random.Random(0).shuffle(chosen)
    return chosen


def _stacks(layers: int, heads: int, inner: int) -> dict[str, int]:
    sizes = {"layers": layers, "attention_heads": heads, "ffn_dim": inner}
    return {f"{side}_{key}": sizes[key] for side in ("encoder", "decoder") for key in sizes}


FIXED_LENGTH = Search().of_length(32)

T5_SMALL = Model("t5-small", Search(), hub_id="google-t5/t5-small")
FLAN_T5_SMALL = Model("flan-t5-small", Search(), hub_id="google/flan-t5-small")
GPT2 = Model("gpt2", FIXED_LENGTH, "prompts", hub_id="openai-community/gpt2")
BART = Model(
    "bart-large-cnn",
    Search(
        max_new_tokens=141,
        min_new_tokens=55,
        length_penalty=2.0,
        no_repeat_ngram_size=3,
        forced_bos_token_id=0,
        forced_eos_token_id=2,
    ),
    "articles",
    hub_id="facebook/bart-large-cnn",
    large=True,
)
OPUS_MT = Model(
    "opus-mt",
    FIXED_LENGTH,
    architecture={
        "model_type": "marian",
        "vocab_size": 58101,
        "d_model": 512,
        **_stacks(layers=6, heads=8, inner=2048),
        "activation_function": "swish",
        "max_position_embeddings": 512,
        "scale_embedding": True,
        "eos_token_id": 0,
        "forced_eos_token_id": None,
    },
)
NLLB = Model(
    "nllb-600m",
    FIXED_LENGTH,
    architecture={
        "model_type": "m2m_100",
        "vocab_size": 256206,
        "d_model": 1024,
        **_stacks(layers=12, heads=16, inner=4096),
        "eos_token_id": 2,
    },
    large=True,
)

SMALL = [T5_SMALL, FLAN_T5_SMALL, OPUS_MT]
ENCODER_DECODERS = [*SMALL, NLLB, BART]
MODELS = {model.name: model for model in [*ENCODER_DECODERS, GPT2]}
