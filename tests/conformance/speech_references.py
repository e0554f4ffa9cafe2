"""What transformers and faster-whisper make of recordings. Each result is computed once."""

from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tests.conformance.cache import FOLDER, cached
from tests.conformance.recordings import RATE, Recording

WINDOW_SAMPLES = 30 * RATE


def hub_id(size: str) -> str:
    return f"openai/whisper-{size}"


@cache
def checkpoint(size: str) -> Path:
    from huggingface_hub import snapshot_download

    wanted = ["*.json", "*.txt", "model.safetensors"]
    return Path(snapshot_download(hub_id(size), allow_patterns=wanted))


@cache
def _load_transformers(folder: Path) -> tuple[Any, Any]:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model = transformers.WhisperForConditionalGeneration.from_pretrained(folder, dtype="float32")
    return model.eval(), transformers.WhisperProcessor.from_pretrained(folder)


def _timed_words(tokenizer: Any, segment: dict[str, Any], first_special: int) -> list[Any]:
    """As the pipeline gives them: a token lasts from the time of the one before it to its own."""
    from transformers.models.whisper.tokenization_whisper import _combine_tokens_into_words

    tokens, times = segment["tokens"].tolist(), segment["token_timestamps"].tolist()
    places = [at for at, token in enumerate(tokens) if token < first_special]
    words, _, groups = _combine_tokens_into_words(tokenizer, [tokens[at] for at in places])
    return [
        [word, times[places[group[0]] - 1], times[places[group[-1]]]]
        for word, group in zip(words, groups, strict=True)
    ]


def generate(folder: Path, recording: Recording, parameters: dict[str, Any]) -> dict[str, Any]:
    model, processor = _load_transformers(folder)
    is_long = len(recording.samples) > WINDOW_SAMPLES
    whole = {"truncation": False, "padding": "longest"} if is_long else {}
    inputs = processor.feature_extractor(
        recording.samples,
        sampling_rate=RATE,
        return_tensors="pt",
        return_attention_mask=True,
        **whole,
    )
    arguments = dict(parameters)
    if "prompt" in arguments:
        arguments["prompt_ids"] = processor.get_prompt_ids(arguments.pop("prompt"), "pt")
    times_words = arguments["return_timestamps"] == "word"
    arguments["return_timestamps"] = bool(arguments["return_timestamps"])
    output = model.generate(
        **inputs, **arguments, return_segments=True, return_token_timestamps=times_words
    )
    tokens = output["sequences"][0].tolist()
    end = model.generation_config.eos_token_id
    timed = output["segments"][0] if times_words else []
    return {
        "tokens": tokens,
        "text": processor.decode(tokens, skip_special_tokens=True),
        "segments": [[float(found["start"]), float(found["end"])] for found in timed],
        "words": [word for part in timed for word in _timed_words(processor.tokenizer, part, end)],
    }


def by_transformers(size: str, recording: Recording, parameters: dict[str, Any]) -> dict[str, Any]:
    key = ["transformers", version("transformers"), hub_id(size), recording.digest, parameters]
    return cached(key, lambda: generate(checkpoint(size), recording, parameters))


def converted_for_faster_whisper(size: str) -> Path:
    folder = FOLDER / "speech" / f"ctranslate2-{version('ctranslate2')}-{size}"
    if not (folder / "tokenizer.json").exists():
        from ctranslate2.converters import TransformersConverter

        files = ["preprocessor_config.json", "tokenizer.json"]
        converter = TransformersConverter(str(checkpoint(size)), copy_files=files)
        converter.convert(str(folder), force=True)
    return folder


@cache
def _load_faster_whisper(size: str) -> Any:
    import ctranslate2
    from faster_whisper import WhisperModel

    ctranslate2.set_random_seed(0)
    folder = str(converted_for_faster_whisper(size))
    return WhisperModel(folder, compute_type="float32", cpu_threads=1)


def by_faster_whisper(size: str, recording: Recording, settings: dict[str, Any]) -> str:
    """In fp32, with five beams and its retries, under `settings` for the rest."""

    def transcribe() -> str:
        from faster_whisper import BatchedInferencePipeline

        model = _load_faster_whisper(size)
        arguments = dict(settings)
        if arguments.pop("batched", False):
            model = BatchedInferencePipeline(model)
        segments, _ = model.transcribe(recording.samples, recording.language or None, **arguments)
        return "".join(segment.text for segment in segments)

    key = ["faster-whisper", version("faster-whisper"), hub_id(size), recording.digest, settings]
    return cached(key, transcribe)
