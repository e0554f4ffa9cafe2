"""Writes a network as ONNX with a key/value cache, for ONNX Runtime and OpenVINO.

Cross-attention's keys and values are computed once, by the encoder, and shared by a request's
beams. The caller looks up embeddings and positions in tables that are saved beside the graphs.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from bench.generation.network import Affine, Block, Network, Stack

HEADS_FIRST = [0, 2, 1, 3]


class Builder:
    def __init__(self, network: Network) -> None:
        self.network = network
        opsets = [helper.make_opsetid("", 23)]
        empty = helper.make_graph([], "network", [], [])
        self.model = helper.make_model(empty, opset_imports=opsets, ir_version=11)
        self.graph = self.model.graph

    def input(self, name: str, shape: list[Any], kind: int = TensorProto.FLOAT) -> str:
        self.graph.input.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def heads_input(self, name: str) -> str:
        return self.input(name, [None, self.network.heads, None, self.network.head_size])

    def output(self, name: str) -> str:
        self.graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))
        return name

    def constant(self, value: Any) -> str:
        name = f"constant{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def node(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        name = f"{operator}{len(self.graph.node)}"
        outputs = [self.output(output) if output else name]
        self.graph.node.append(helper.make_node(operator, inputs, outputs, name, **attributes))
        return outputs[0]

    def split(self, x: str, count: int) -> list[str]:
        parts = [f"{x}.{i}" for i in range(count)]
        self.graph.node.append(helper.make_node("Split", [x], parts, axis=-1, num_outputs=count))
        return parts

    def linear(self, x: str, affine: Affine) -> str:
        product = self.node("MatMul", x, self.constant(affine.weight.T))
        if affine.bias is None:
            return product
        return self.node("Add", product, self.constant(affine.bias))

    def norm(self, x: str, affine: Affine | None) -> str:
        if affine is None:
            return x
        scale = self.constant(affine.weight)
        if self.network.t5:
            return self.node("RMSNormalization", x, scale, epsilon=1e-6)
        return self.node("LayerNormalization", x, scale, self.constant(affine.bias), epsilon=1e-5)

    def enter(self, x: str, block: Block) -> str:
        return self.linear(x if self.network.post_norm else self.norm(x, block.norm), block.up)

    def leave(self, x: str, inner: str, block: Block) -> str:
        total = self.node("Add", x, self.linear(inner, block.down))
        return self.norm(total, block.norm) if self.network.post_norm else total

    def to_heads(self, x: str, output: str = "") -> str:
        shape = self.constant([0, 0, self.network.heads, self.network.head_size])
        return self.node(
            "Transpose", self.node("Reshape", x, shape), output=output, perm=HEADS_FIRST
        )

    def attend(self, query: str, key: str, value: str, bias: str, lengths: list[int]) -> str:
        """The result has the shape `lengths` + [width]."""
        scale: dict[str, Any] = {"scale": 1.0} if self.network.t5 else {}
        mixed = self.node("Attention", query, key, value, bias, **scale)
        shape = self.constant([*lengths, self.network.heads * self.network.head_size])
        return self.node("Reshape", self.node("Transpose", mixed, perm=HEADS_FIRST), shape)

    def cached(self, new: str, name: str) -> str:
        past = self.node("Gather", self.heads_input(f"past_{name}"), "parents")
        return self.node("Concat", past, new, output=f"present_{name}", axis=2)

    def self_attention(self, x: str, block: Block, layer: int | None) -> str:
        """`layer` names the cache, if there is one."""
        query, key, value = map(self.to_heads, self.split(self.enter(x, block), 3))
        if layer is not None:
            key, value = self.cached(key, f"key{layer}"), self.cached(value, f"value{layer}")
        return self.leave(x, self.attend(query, key, value, "bias", [0, 0]), block)

    def cross_attention(self, x: str, block: Block, layer: int) -> str:
        """A request's beams are the queries of one attention."""
        by_request = self.node("Reshape", self.enter(x, block), "beams_shape")
        query = self.node("Transpose", by_request, perm=HEADS_FIRST)
        key, value = (self.heads_input(f"memory_{kind}{layer}") for kind in ("key", "value"))
        return self.leave(x, self.attend(query, key, value, "memory_bias", [-1, 1]), block)

    def activate(self, x: str) -> str:
        match self.network.activation:
            case "relu":
                return self.node("Relu", x)
            case "swish":
                return self.node("Mul", x, self.node("Sigmoid", x))
            case name:
                return self.node("Gelu", x, approximate={"gelu": "none", "gelu_new": "tanh"}[name])

    def feed_forward(self, x: str, block: Block) -> str:
        inner = self.enter(x, block)
        if not self.network.gated:
            return self.leave(x, self.activate(inner), block)
        gate, inner = self.split(inner, 2)
        return self.leave(x, self.node("Mul", self.activate(gate), inner), block)

    def stack(self, stack: Stack) -> str:
        decoding = stack is self.network.decoder
        self.input("bias", [None] * 4)
        x = self.input("embedded", [None, None, self.network.embedding.shape[1]])
        x = self.norm(x, stack.embedding_norm)
        for index, layer in enumerate(stack.layers):
            x = self.self_attention(x, layer.attention, index if decoding else None)
            if layer.cross:
                x = self.cross_attention(x, layer.cross, index)
            x = self.feed_forward(x, layer.feed_forward)
        return self.norm(x, stack.final_norm)

    def save(self, path: Path) -> None:
        onnx.save(self.model, path, save_as_external_data=True, location=f"{path.name}.data")


def _write_encoder(network: Network, encoder: Stack, path: Path) -> None:
    builder = Builder(network)
    encoded = builder.stack(encoder)
    for index, layer in enumerate(network.decoder.layers):
        assert layer.cross and layer.cross.memory
        key, value = builder.split(builder.linear(encoded, layer.cross.memory), 2)
        builder.to_heads(key, output=f"memory_key{index}")
        builder.to_heads(value, output=f"memory_value{index}")
    builder.save(path)


def _write_decoder(network: Network, path: Path) -> None:
    builder = Builder(network)
    builder.input("parents", [None], TensorProto.INT32)
    if network.encoder:
        builder.input("memory_bias", [None, 1, None, None])
        builder.input("beams_shape", [4], TensorProto.INT64)
    last = builder.node("Gather", builder.stack(network.decoder), builder.constant(-1), axis=1)
    builder.node("Softmax", builder.linear(last, network.head), output="probabilities")
    builder.save(path)


def export(network: Network, folder: Path) -> None:
    if network.encoder:
        _write_encoder(network, network.encoder, folder / "encoder.onnx")
        np.save(folder / "encoder_positions.npy", network.encoder.positions)
    _write_decoder(network, folder / "decoder.onnx")
    np.save(folder / "decoder_positions.npy", network.decoder.positions)
    np.save(folder / "embedding.npy", network.embedding)
    facts = {
        "heads": network.heads,
        "head_size": network.head_size,
        "relative": network.t5,
        "start": network.start,
        "eos": network.eos,
    }
    (folder / "network.json").write_text(json.dumps(facts))
