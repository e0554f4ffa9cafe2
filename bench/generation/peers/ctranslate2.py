"""CTranslate2, converted by its own converter. Each token is named by its id."""

import json
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import ctranslate2

from bench.generation.work import Search, Setup, Tokens

COMPUTE_TYPES = {"fp32": "float32", "int8": "int8"}


def _tokenizer_of_ids(config: Any) -> SimpleNamespace:
    names = [str(token) for token in range(config.vocab_size)]
    if config.model_type == "marian":
        names[-1] = "<pad>"  # which the converter removes
    eos = names[config.eos_token_id]
    return SimpleNamespace(
        get_vocab=lambda: {name: token for token, name in enumerate(names)},
        convert_ids_to_tokens=names.__getitem__,
        special_tokens_map={},
        bos_token=eos,
        eos_token=eos,
        pad_token=names[config.pad_token_id or 0],
        unk_token=names[-2],
    )


def convert(checkpoint: Path, precision: str, folder: Path) -> None:
    from transformers import AutoConfig

    tokenizer = _tokenizer_of_ids(AutoConfig.from_pretrained(checkpoint))
    converter = ctranslate2.converters.TransformersConverter(str(checkpoint))
    converter.load_tokenizer = lambda *_, **__: tokenizer
    converter.convert(str(folder), quantization=COMPUTE_TYPES[precision], force=True)


class Peer:
    def __init__(self, setup: Setup) -> None:
        config = json.loads((setup.folder / "config.json").read_text())
        self.translates = "decoder_start_token" in config
        self.model = (ctranslate2.Translator if self.translates else ctranslate2.Generator)(
            str(setup.folder),
            compute_type=COMPUTE_TYPES[setup.precision],
            inter_threads=setup.replicas,
            intra_threads=setup.threads_per_replica,
        )

    def generate(self, batch: list[Tokens], search: Search) -> list[Tokens]:
        names = [list(map(str, tokens)) for tokens in batch]
        options = {
            "beam_size": search.num_beams,
            "length_penalty": search.length_penalty,
            "no_repeat_ngram_size": search.no_repeat_ngram_size,
            "return_end_token": True,
        }
        if not self.translates:
            results = self.model.generate_batch(
                names,
                min_length=search.min_new_tokens,
                max_length=search.max_new_tokens,
                include_prompt_in_result=False,
                **options,
            )
            return [result.sequences_ids[0] for result in results]

        first = search.forced_bos_token_id
        results = self.model.translate_batch(
            names,
            target_prefix=None if first is None else [[str(first)]] * len(batch),
            min_decoding_length=search.min_new_tokens,
            max_decoding_length=search.max_new_tokens,
            **options,
        )
        return [list(map(int, result.hypotheses[0])) for result in results]
