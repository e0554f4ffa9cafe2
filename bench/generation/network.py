"""Reads a checkpoint into one description, from which it is exported and its work is counted."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tests.conformance.reference import load_model

LONGEST = 1024


@dataclass
class Affine:
    """A norm, or a linear layer whose weight is [outputs, inputs]."""

    weight: np.ndarray
    bias: np.ndarray | None


@dataclass
class Block:
    """Attention or feed-forward, with the projections that share an input joined."""

    norm: Affine
    up: Affine
    down: Affine
    memory: Affine | None = None  # cross-attention's keys and values


@dataclass
class Layer:
    attention: Block
    cross: Block | None
    feed_forward: Block


@dataclass
class Stack:
    layers: list[Layer]
    positions: np.ndarray  # [position, width], or if relative [head, LONGEST + key - query]
    embedding_norm: Affine | None = None
    final_norm: Affine | None = None


@dataclass
class Network:
    encoder: Stack | None
    decoder: Stack
    embedding: np.ndarray
    head: Affine
    heads: int
    activation: str
    eos: int
    start: int | None
    post_norm: bool = False
    t5: bool = False  # RMS norm, relative positions and unscaled attention
    gated: bool = False

    @property
    def head_size(self) -> int:
        return self.decoder.layers[0].attention.down.weight.shape[1] // self.heads


def _joined(*modules: Any) -> Affine:
    weight = np.concatenate([module.weight.numpy() for module in modules])
    if getattr(modules[0], "bias", None) is None:
        return Affine(weight, None)
    return Affine(weight, np.concatenate([module.bias.numpy() for module in modules]))


def _optional(module: Any, name: str) -> Affine | None:
    return _joined(getattr(module, name)) if hasattr(module, name) else None


def _attention(norm: Any, query: Any, key: Any, value: Any, out: Any, cross: bool) -> Block:
    if cross:
        return Block(_joined(norm), _joined(query), _joined(out), _joined(key, value))
    return Block(_joined(norm), _joined(query, key, value), _joined(out))


def _t5_stack(stack: Any) -> Stack:
    def attention(part: Any, cross: bool) -> Block:
        module = part.EncDecAttention if cross else part.SelfAttention
        return _attention(part.layer_norm, module.q, module.k, module.v, module.o, cross)

    def layer(parts: Any) -> Layer:
        dense = parts[-1].DenseReluDense
        up = _joined(dense.wi) if hasattr(dense, "wi") else _joined(dense.wi_0, dense.wi_1)
        return Layer(
            attention(parts[0], cross=False),
            attention(parts[1], cross=True) if stack.is_decoder else None,
            Block(_joined(parts[-1].layer_norm), up, _joined(dense.wo)),
        )

    first = stack.block[0].layer[0].SelfAttention
    buckets = first._relative_position_bucket(torch.arange(-LONGEST, LONGEST), not stack.is_decoder)
    return Stack(
        [layer(block.layer) for block in stack.block],
        first.relative_attention_bias(buckets).numpy().T.copy(),
        final_norm=_joined(stack.final_layer_norm),
    )


def _t5(model: Any) -> Network:
    config = model.config
    head = _joined(model.lm_head)
    if config.scale_decoder_outputs:
        decoder_norm = model.decoder.final_layer_norm
        decoder_norm.weight *= config.d_model**-0.5
    return Network(
        _t5_stack(model.encoder),
        _t5_stack(model.decoder),
        model.shared.weight.numpy(),
        head,
        config.num_heads,
        config.dense_act_fn,
        config.eos_token_id,
        config.decoder_start_token_id,
        t5=True,
        gated=config.is_gated_act,
    )


def _bart_stack(stack: Any) -> Stack:
    def attention(layer: Any, name: str) -> Block:
        module, norm = getattr(layer, name), getattr(layer, f"{name}_layer_norm")
        projections = module.q_proj, module.k_proj, module.v_proj, module.out_proj
        return _attention(norm, *projections, cross=name == "encoder_attn")

    layers = [
        Layer(
            attention(layer, "self_attn"),
            attention(layer, "encoder_attn") if hasattr(layer, "encoder_attn") else None,
            Block(_joined(layer.final_layer_norm), _joined(layer.fc1), _joined(layer.fc2)),
        )
        for layer in stack.layers
    ]
    table = stack.embed_positions
    positions = table.weights if hasattr(table, "weights") else table.weight
    return Stack(
        layers,
        positions[getattr(table, "offset", 0) :].numpy(),
        _optional(stack, "layernorm_embedding"),
        _optional(stack, "layer_norm"),
    )


def _bart(model: Any) -> Network:
    config = model.config
    head = _joined(model.lm_head)
    if hasattr(model, "final_logits_bias") and model.final_logits_bias.any():
        head.bias = model.final_logits_bias[0].numpy()
    return Network(
        _bart_stack(model.model.encoder),
        _bart_stack(model.model.decoder),
        head.weight * (config.d_model**0.5 if config.scale_embedding else 1),
        head,
        config.decoder_attention_heads,
        config.activation_function,
        config.eos_token_id,
        config.decoder_start_token_id,
        post_norm=config.model_type != "m2m_100",
    )


def _gpt2(model: Any) -> Network:
    def block(norm: Any, *linears: Any) -> Block:
        up, down = (Affine(linear.weight.numpy().T, linear.bias.numpy()) for linear in linears)
        return Block(_joined(norm), up, down)

    body, config = model.transformer, model.config
    layers = [
        Layer(
            block(layer.ln_1, layer.attn.c_attn, layer.attn.c_proj),
            None,
            block(layer.ln_2, layer.mlp.c_fc, layer.mlp.c_proj),
        )
        for layer in body.h
    ]
    return Network(
        None,
        Stack(layers, body.wpe.weight.numpy(), final_norm=_joined(body.ln_f)),
        body.wte.weight.numpy(),
        _joined(model.lm_head),
        config.n_head,
        config.activation_function,
        config.eos_token_id,
        None,
    )


def read_network(checkpoint: Path) -> Network:
    model = load_model(str(checkpoint)).requires_grad_(False)
    return {"t5": _t5, "gpt2": _gpt2}.get(model.config.model_type, _bart)(model)
