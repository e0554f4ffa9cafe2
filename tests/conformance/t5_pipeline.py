"""Exports a T5 checkpoint as a pipeline: an encoder, and a decoder with its key/value cache."""

import json

import torch
import transformers

from tests.conformance import cache


def cache_names(prefix, model):
    return [f"{prefix}_{kind}{i}" for i in range(model.config.num_decoder_layers) for kind in "kv"]


class Encoder(torch.nn.Module):
    """Gives each decoder layer's cross-attention keys and values."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, ids):
        config = self.model.config
        states = self.model.encoder(input_ids=ids, attention_mask=no_mask()).last_hidden_state
        attentions = [block.layer[1].EncDecAttention for block in self.model.decoder.block]
        return tuple(
            project(states).unflatten(2, (config.num_heads, config.d_kv)).transpose(1, 2)
            for attention in attentions
            for project in (attention.k, attention.v)
        )


def no_mask():
    return torch.zeros(1, 1, 1, 1)


class Decoder(torch.nn.Module):
    """One step, on the checkpoint's own layers. Takes the cross cache, then its own."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def attend(self, attention, x, keys, values, bias):
        weights = torch.softmax(self.heads(attention.q(x)) @ keys.transpose(2, 3) + bias, dim=3)
        return attention.o((weights @ values).transpose(1, 2).flatten(2))

    def heads(self, x):
        return x.reshape(-1, self.model.config.num_heads, 1, self.model.config.d_kv)

    def position_bias(self, past):
        attention = self.model.decoder.block[0].layer[0].SelfAttention
        buckets = attention._relative_position_bucket(
            torch.arange(past + 1) - past,
            bidirectional=False,
            num_buckets=attention.relative_attention_num_buckets,
            max_distance=attention.relative_attention_max_distance,
        )
        return attention.relative_attention_bias(buckets).t()[None, :, None, :]

    def forward(self, previous, *caches):
        stack = self.model.decoder
        cross, past = caches[: len(caches) // 2], caches[len(caches) // 2 :]
        bias = self.position_bias(past[0].shape[2])
        x = stack.embed_tokens(previous)
        present = []
        for i, block in enumerate(stack.block):
            own, other, feed_forward = block.layer
            attention, normed = own.SelfAttention, own.layer_norm(x)
            keys = torch.cat([past[2 * i], self.heads(attention.k(normed))], dim=2)
            values = torch.cat([past[2 * i + 1], self.heads(attention.v(normed))], dim=2)
            present += [keys, values]
            x = x + self.attend(attention, normed, keys, values, bias)
            normed = other.layer_norm(x)
            x = x + self.attend(other.EncDecAttention, normed, *cross[2 * i : 2 * i + 2], 0)
            x = feed_forward(x)
        x = stack.final_layer_norm(x) * self.model.config.d_model**-0.5
        return self.model.lm_head(x), *present


def export_network(network, path, inputs, outputs):
    def free_axes(name):
        if name in ("ids", "previous", "logits"):
            return {0: "rows", 1: "length"} if name == "ids" else {0: "rows"}
        return {0: "rows", 2: name.split("_")[0]}

    torch.onnx.export(
        network.eval(),
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        output_names=outputs,
        dynamic_axes={name: free_axes(name) for name in [*inputs, *outputs]},
        opset_version=17,
        dynamo=False,
    )


def export(source, folder):
    model = transformers.T5ForConditionalGeneration.from_pretrained(
        source, attn_implementation="eager"
    )
    config = model.config
    cross, past, present = (cache_names(prefix, model) for prefix in ("cross", "past", "present"))
    export_network(Encoder(model), folder / "encoder.onnx", {"ids": torch.ones(2, 5).long()}, cross)
    step = {"previous": torch.zeros(2, 1).long()}
    step |= {name: torch.zeros(2, config.num_heads, 3, config.d_kv) for name in cross + past}
    export_network(Decoder(model), folder / "decoder.onnx", step, ["logits", *present])
    transformers.AutoTokenizer.from_pretrained(source).backend_tokenizer.save(
        str(folder / "tokenizer.json")
    )

    shared = {name: name for name in cross}
    unroll = {
        "unroll": "decoder.onnx",
        "inputs": shared,
        "token": "previous",
        "state": [{"input": a, "output": b} for a, b in zip(past, present, strict=True)],
        "scores": "logits",
        "scores_are": "logits",
        "parameters": {"decoder_start_token_id": 0, "eos_token_id": 1, "length_penalty": 1},
        "outputs": {"sequences": "sequences"},
    }
    pipeline = {
        "rows_are_independent": True,
        "inputs": [{"name": "ids", "datatype": "INT64", "shape": [-1, -1]}],
        "steps": [{"run": "encoder.onnx", "inputs": {"ids": "ids"}, "outputs": shared}, unroll],
        "outputs": ["sequences"],
        "tokenizer": "tokenizer.json",
    }
    (folder / "pipeline.json").write_text(json.dumps(pipeline, indent=1))


def exported(source):
    """The pipeline's folder. Its pipeline.json is written last, so a folder with one is whole."""
    versions = f"{torch.__version__}-{transformers.__version__}"
    folder = cache.FOLDER / "pipelines" / versions / source.replace("/", "--")
    if not (folder / "pipeline.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        export(source, folder)
    return folder
