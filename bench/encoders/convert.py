"""Converts a checkpoint for each peer, once."""

import json
import shutil
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import snapshot_download

from tests.conformance import handbook
from tests.conformance.cache import FOLDER

FILES = ["config.json", "model.safetensors", "*token*.json", "vocab.*", "merges.txt"]
INPUTS = ["input_ids", "attention_mask", "token_type_ids"]
# From BERT's names to GGUF's.
GGUF_NAMES = {
    "embeddings.word_embeddings": "token_embd",
    "embeddings.position_embeddings": "position_embd",
    "embeddings.token_type_embeddings": "token_types",
    "embeddings.LayerNorm": "token_embd_norm",
    "encoder.layer": "blk",
    "attention.self.query": "attn_q",
    "attention.self.key": "attn_k",
    "attention.self.value": "attn_v",
    "attention.output.dense": "attn_output",
    "attention.output.LayerNorm": "attn_output_norm",
    "intermediate.dense": "ffn_up",
    "output.dense": "ffn_down",
    "output.LayerNorm": "layer_output_norm",
}


class Converted:
    """A model's files. One that `classifies` gives logits, and any other the mean of its states."""

    def __init__(self, name: str, classifies: bool) -> None:
        self.checkpoint = Path(snapshot_download(name, allow_patterns=FILES))
        self.classifies = classifies
        self.folder = FOLDER / "encoders" / name.split("/")[1]
        self.folder.mkdir(parents=True, exist_ok=True)

    def once(self, name: str, make: Callable[[Path], object]) -> Path:
        path = self.folder / name
        if not path.exists():
            print(f"Making {path}", file=sys.stderr)
            partial = self.folder / f"partial-{name}"
            shutil.rmtree(partial, ignore_errors=True)
            make(partial)
            partial.rename(path)
        return path

    def load(self) -> Any:
        from transformers import AutoModel, AutoModelForSequenceClassification

        kind: Any = AutoModelForSequenceClassification if self.classifies else AutoModel
        return kind.from_pretrained(self.checkpoint, dtype="float32", attn_implementation="eager")

    def tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        return AutoTokenizer.from_pretrained(self.checkpoint)

    def tokenizer_file(self) -> Path:
        return self.once(
            "tokenizer.json", lambda path: self.tokenizer().backend_tokenizer.save(str(path))
        )

    def export(self, path: Path) -> None:
        import torch

        inner, classifies = self.load(), self.classifies

        class Pooled(torch.nn.Module):
            def __init__(self) -> None:
                super().__init__()
                self.inner = inner

            def forward(self, ids: Any, mask: Any, types: Any) -> Any:
                # The form of mask that ONNX Runtime's fusion of attention knows.
                added = (1.0 - mask[:, None, None, :].float()) * -10000.0
                typed = {"token_type_ids": types} if inner.config.model_type == "bert" else {}
                output = self.inner(input_ids=ids, attention_mask=added, **typed)[0]
                if classifies:
                    return output
                weights = mask.unsqueeze(-1).float()
                return (output * weights).sum(1) / weights.sum(1)

        ones = torch.ones((2, 8), dtype=torch.int64)
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                Pooled().eval(),
                (ones * 100, ones, ones * 0),
                path,
                input_names=INPUTS,
                dynamic_axes={name: {0: "batch", 1: "tokens"} for name in INPUTS},
                dynamo=False,
                opset_version=17,
            )

    def fuse(self, path: Path) -> None:
        import onnx
        from onnxruntime.transformers.optimizer import optimize_model

        config = json.loads((self.checkpoint / "config.json").read_text())
        heads, width = config["num_attention_heads"], config["hidden_size"]
        model = onnx.load(self.once("plain.onnx", self.export))
        # The fusion of attention needs what transformers once had: scores that are divided, and
        # a count of heads in place of -1.
        root = np.array((width / heads) ** 0.5, np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(root, "root"))
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.array([heads]), "heads"))
        for node in model.graph.node:
            if node.name.endswith("/attention/self/Mul"):
                node.op_type, node.input[1] = "Div", "root"
            if "/attention/self/Concat" in node.name and len(node.input) == 4:
                node.input[2] = "heads"
        fused = optimize_model(model, "bert", heads, width, opt_level=0)
        if config["model_type"] != "mpnet":  # its bias by position has no fusion
            assert fused.get_fused_operator_statistics()["Attention"] > 0
        fused.save_model_to_file(str(path))

    def quantize_dynamically(self, path: Path) -> None:
        """Weights of 7 bits, since full ones saturate on AVX2."""
        import onnx
        from onnxruntime.quantization import quantize_dynamic

        quantize_dynamic(
            self.once("fused.onnx", self.fuse),
            path,
            op_types_to_quantize=["MatMul", "Attention"],
            per_channel=True,
            reduce_range=True,
            extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        )

    def quantize_statically(self, path: Path) -> None:
        """For OpenVINO, whose integer kernels take calibrated scales."""
        import onnx
        from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

        plain = self.once("plain.onnx", self.export)
        graph = onnx.load(plain).graph
        weights = {tensor.name for tensor in graph.initializer}
        names = [port.name for port in graph.input]
        tokenizer = self.tokenizer()
        options = {"return_tensors": "np", "return_token_type_ids": True}
        encoded = (tokenizer(text, **options) for text in handbook.sentences("tuning")[:16])

        class Feeds(CalibrationDataReader):  # type: ignore[misc]
            def get_next(self) -> dict[str, Any] | None:
                feed = next(encoded, None)
                return {name: feed[name] for name in names} if feed else None

        products = [n.name for n in graph.node if n.op_type == "MatMul" and n.input[1] in weights]
        quantize_static(
            plain,
            path,
            Feeds(),
            op_types_to_quantize=["MatMul"],
            nodes_to_quantize=products,
            per_channel=True,
            reduce_range=True,
            activation_type=QuantType.QUInt8,
            extra_options={"OpTypesToExcludeOutputQuantization": ["MatMul"]},
        )

    def convert_for_ctranslate2(self, path: Path) -> None:
        from ctranslate2.converters import TransformersConverter

        TransformersConverter(str(self.checkpoint)).convert(str(path), force=True)

    def write_gguf(self, path: Path, precision: str) -> None:
        """A BERT. It is fed ids, so its vocabulary has only to be of the right size."""
        import gguf

        model = self.load()
        config = model.config
        writer = gguf.GGUFWriter(path, "bert")
        writer.add_context_length(config.max_position_embeddings)
        writer.add_embedding_length(config.hidden_size)
        writer.add_feed_forward_length(config.intermediate_size)
        writer.add_block_count(config.num_hidden_layers)
        writer.add_head_count(config.num_attention_heads)
        writer.add_layer_norm_eps(config.layer_norm_eps)
        writer.add_causal_attention(False)
        writer.add_pooling_type(gguf.PoolingType.MEAN)
        writer.add_token_type_count(config.type_vocab_size)
        writer.add_tokenizer_model("bert")
        writer.add_token_list([f"t{index}" for index in range(config.vocab_size)])
        for name, tensor in model.state_dict().items():
            if name.startswith("pooler"):
                continue
            for old, new in GGUF_NAMES.items():
                name = name.replace(old, new)
            values: np.ndarray = tensor.numpy()
            if precision == "int8" and name.startswith("blk") and values.ndim == 2:
                kind = gguf.GGMLQuantizationType.Q8_0
                writer.add_tensor(name, gguf.quantize(values, kind), raw_dtype=kind)
            else:
                writer.add_tensor(name, values)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()

    def for_peer(self, peer: str, precision: str) -> Path:
        if peer == "CTranslate2":
            return self.once("ctranslate2", self.convert_for_ctranslate2)
        if peer == "llama.cpp":
            return self.once(f"{precision}.gguf", lambda path: self.write_gguf(path, precision))
        files = {
            ("ONNX Runtime", "fp32"): ("fused.onnx", self.fuse),
            ("ONNX Runtime", "int8"): ("dynamic.onnx", self.quantize_dynamically),
            ("OpenVINO", "fp32"): ("plain.onnx", self.export),
            ("OpenVINO", "int8"): ("static.onnx", self.quantize_statically),
        }
        return self.once(*files[peer, precision])
