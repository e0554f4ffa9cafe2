"""What transformers generates, in float32 and unbatched, in the shape of beamd's replies."""

import random
import re
import unicodedata
from typing import Any
from unittest import mock

import torch
import transformers

VERSION = f"transformers {transformers.__version__}"
UNKNOWN = "\ufffd"
FILLER_SCORE = -1e8  # transformers pads its n best with scores near -1e9

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def load_model(source: str) -> Any:
    config = transformers.AutoConfig.from_pretrained(source)
    seq2seq = config.is_encoder_decoder
    kind = transformers.AutoModelForSeq2SeqLM if seq2seq else transformers.AutoModelForCausalLM
    return kind.from_pretrained(source, dtype=torch.float32).eval()


def decode(tokenizer: Any, ids: list[int]) -> str:
    """The text without special tokens, except that an unknown one gives U+FFFD."""
    unknown = tokenizer.unk_token_id
    others = (tokenizer.bos_token_id, tokenizer.eos_token_id, tokenizer.pad_token_id)
    if unknown not in ids or unknown in others:
        return tokenizer.decode(ids, skip_special_tokens=True)
    kept = [
        i
        for i in ids
        if i == unknown
        or tokenizer.decode([i], skip_special_tokens=True)
        == tokenizer.decode([i], skip_special_tokens=False)
    ]
    return tokenizer.decode(kept).replace(tokenizer.unk_token, UNKNOWN)


def is_text_of(text: str, marked: str, source: str) -> bool:
    """Whether `text` is `marked`, in which a part of the source may stand for each U+FFFD."""
    found = re.fullmatch("(.+?)".join(map(re.escape, marked.split(UNKNOWN))), text)
    known = source + unicodedata.normalize("NFKC", source) + UNKNOWN
    return found is not None and all(part in known for part in found.groups())


def output_text(model: Any, tokenizer: Any, input_ids: list[int], ids: list[int]) -> str:
    """A decoder-only model's is what its tokens add to a prompt's text. A word stands for the
    prompt, whose own last bytes could be spoiled by the output's first."""
    prompt_has_text = not set(input_ids) <= set(tokenizer.all_special_ids)
    word = "a" if prompt_has_text and not model.config.is_encoder_decoder else ""
    start = tokenizer(word, add_special_tokens=False).input_ids
    return decode(tokenizer, start + ids).removeprefix(word)


class _Recorder:
    """Wraps a method, and keeps what each call returned."""

    def __init__(self, method: Any) -> None:
        self.method = method
        self.results: list[Any] = []

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self.results.append(self.method(*args, **kwargs))
        return self.results[-1]


def _least_gap(scores: torch.Tensor) -> float:
    real = scores[scores > FILLER_SCORE].sort().values
    return float(real.diff().min()) if len(real) > 1 else 1.0


def _greedy_score(output: Any, processors: Any, prompt: int, penalty: float) -> float:
    """The beam search's formula, for which transformers gives nothing with one beam."""
    total = 0.0
    for step, logits in enumerate(output.logits):
        scores = processors(output.sequences[:, : prompt + step], logits.log_softmax(-1))
        total += float(scores[0, output.sequences[0, prompt + step]])
    return total / len(output.logits) ** penalty


@torch.no_grad()
def generate(
    model: Any, input_ids: list[int], parameters: dict[str, Any], given: list[int] | None = None
) -> dict[str, Any]:
    """The sequences, and the margin: the least gap between competing candidates at any step. The
    decoder reads `given` first, and the sequences are what follows that."""
    given = given or []
    seq2seq = model.config.is_encoder_decoder
    ids = torch.tensor([input_ids if seq2seq else input_ids + given])
    if seq2seq and given:
        start = model.generation_config.decoder_start_token_id
        parameters = parameters | {"decoder_input_ids": torch.tensor([[start, *given]])}
    candidates = _Recorder(model._get_top_k_continuations)
    processors = _Recorder(model._get_logits_processor)
    with mock.patch.multiple(
        model, _get_top_k_continuations=candidates, _get_logits_processor=processors
    ):
        output = model.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            return_dict_in_generate=True,
            output_scores=True,
            output_logits=True,
            **parameters,
        )

    prompt = (1 if seq2seq else len(input_ids)) + len(given)
    if candidates.results:
        scores = output.sequences_scores.tolist()
        lengths = (output.beam_indices >= 0).sum(-1).tolist()
        contests = [found[0][0] for found in candidates.results] + [output.sequences_scores]
    else:
        penalty = parameters.get("length_penalty", model.generation_config.length_penalty)
        penalty = 1.0 if penalty is None else penalty
        scores = [_greedy_score(output, processors.results[0], prompt, penalty)]
        lengths = [len(output.logits)]
        contests = [step[0].topk(2).values for step in output.scores]

    sequences = [
        {"token_ids": tokens[prompt : prompt + length], "score": score}
        for tokens, length, score in zip(output.sequences.tolist(), lengths, scores, strict=True)
        if score > FILLER_SCORE
    ]
    return {"sequences": sequences, "margin": min(map(_least_gap, contests))}


def random_parameters(
    rng: random.Random, likely: list[int], eos: int, most_tokens: int, prompt: int
) -> dict[str, Any]:
    """A mix of search settings. Rules name `likely` tokens, so that they change the result."""
    beams = rng.choice([1, 1, 2, 3, 4, 4, 5, 8])
    new_tokens = rng.randint(max(1, most_tokens // 3), most_tokens)
    start = rng.randrange(len(likely))
    choices: dict[str, tuple[float, Any]] = {
        "num_return_sequences": (0.4, rng.randint(1, beams)),
        "length_penalty": (0.5, rng.choice([-0.5, 0.0, 0.6, 1.0, 2.0])),
        "early_stopping": (0.5, rng.choice([True, False, "never"])),
        "min_new_tokens": (0.15, rng.randint(0, new_tokens)),
        "min_length": (0.15, prompt + rng.randint(0, new_tokens - 1)),
        "repetition_penalty": (0.2, rng.choice([0.8, 1.2, 2.0])),
        "no_repeat_ngram_size": (0.25, rng.randint(1, 4)),
        "encoder_no_repeat_ngram_size": (0.07, rng.randint(1, 3)),
        "eos_token_id": (0.15, [eos, *rng.choices(likely, k=rng.randint(1, 2))]),
        "forced_bos_token_id": (0.1, rng.choice(likely)),
        "forced_eos_token_id": (0.15, eos),
        "suppress_tokens": (0.15, rng.choices(likely, k=2)),
        "begin_suppress_tokens": (0.15, likely[:2]),
        "bad_words_ids": (0.2, [likely[start : start + rng.randint(1, 3)], likely[:2], [eos]]),
        "renormalize_logits": (0.1, True),
    }
    parameters = {name: value for name, (odds, value) in choices.items() if rng.random() < odds}
    # A token that is both forced and suppressed leaves nothing to choose.
    if "suppress_tokens" in parameters:
        forced = (eos, parameters.get("forced_bos_token_id"))
        parameters["suppress_tokens"] = [
            t for t in parameters["suppress_tokens"] if t not in forced
        ]
    length = {"max_length": prompt + new_tokens} if rng.random() < 0.2 else {}
    return {"num_beams": beams, "do_sample": False, **parameters} | (
        length or {"max_new_tokens": new_tokens}
    )
