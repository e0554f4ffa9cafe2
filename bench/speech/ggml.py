"""Writes a Whisper checkpoint in whisper.cpp's format, with 16-bit or q8_0 matrices."""

import json
import struct
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

MAGIC = 0x67676D6C
FILE_TYPES = {"fp32": 1, "int8": 2007}
F32, F16, Q8_0 = 0, 1, 8
BLOCK = 32
SIZES = """vocab_size max_source_positions d_model encoder_attention_heads encoder_layers
max_target_positions d_model decoder_attention_heads decoder_layers num_mel_bins"""
RENAMINGS = {  # in this order
    "model.": "",
    "layers.": "blocks.",
    "final_layer_norm": "mlp_ln",
    "_layer_norm": "_ln",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
    "encoder.layer_norm": "encoder.ln_post",
    "decoder.layer_norm": "decoder.ln",
    "embed_positions.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
}


def _integers(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}i", *values)


def _quantized(weight: np.ndarray) -> bytes:
    blocks = weight.reshape(-1, BLOCK)
    scales = np.maximum(np.abs(blocks).max(axis=1, keepdims=True), 1e-12) / 127
    levels = np.rint(blocks / scales).astype(np.int8)
    return np.hstack([scales.astype("<f2").view(np.int8), levels]).tobytes()


def _tensor(name: str, weight: np.ndarray, precision: str) -> bytes:
    for old, new in RENAMINGS.items():
        name = name.replace(old, new)
    if weight.ndim == 1 or "positional" in name:
        weight = weight[:, None] if "conv" in name else weight
        kind, data = F32, weight.astype("<f4").tobytes()
    elif weight.ndim == 2 and precision == "int8":
        kind, data = Q8_0, _quantized(weight)
    else:
        kind, data = F16, weight.astype("<f2").tobytes()
    return _integers(weight.ndim, len(name), kind, *weight.shape[::-1]) + name.encode() + data


def write(checkpoint: Path, precision: str, path: Path) -> None:
    from transformers import WhisperFeatureExtractor
    from transformers.convert_slow_tokenizer import bytes_to_unicode

    config = json.loads((checkpoint / "config.json").read_text())
    filters = WhisperFeatureExtractor.from_pretrained(checkpoint).mel_filters.T
    ids = json.loads((checkpoint / "vocab.json").read_text())
    byte_of = {letter: byte for byte, letter in bytes_to_unicode().items()}
    with path.open("wb") as file:
        file.write(_integers(MAGIC, *(config[key] for key in SIZES.split()), FILE_TYPES[precision]))
        file.write(_integers(*filters.shape) + filters.astype("<f4").tobytes())
        file.write(_integers(len(ids)))
        for piece in sorted(ids, key=ids.get):
            file.write(_integers(len(piece)) + bytes(map(byte_of.__getitem__, piece)))
        for name, weight in load_file(checkpoint / "model.safetensors").items():
            file.write(_tensor(name, weight, precision))
