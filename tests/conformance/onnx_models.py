"""Real ONNX models, downloaded or exported once, and inputs for them."""

import os
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download

from tests.conformance.cache import FOLDER

Feed = dict[str, np.ndarray]
Size = tuple[int, int]  # the batch, and the tokens, steps or samples, or the side of an image

FEATURES = 64  # of each step that the recurrent networks read
BACKBONE_NAMES: dict[str, str | Callable[[re.Match[str]], str]] = {  # from timm's to transformers'
    r"model\.conv1": "model.embedder.embedder.convolution",
    r"model\.bn1": "model.embedder.embedder.normalization",
    r"layer(\d)": lambda match: f"encoder.stages.{int(match[1]) - 1}.layers",
    r"conv(\d)": lambda match: f"layer.{int(match[1]) - 1}.convolution",
    r"bn(\d)": lambda match: f"layer.{int(match[1]) - 1}.normalization",
    r"downsample\.0": "shortcut.convolution",
    r"downsample\.1": "shortcut.normalization",
}


def tokens(size: Size, types: bool = False) -> Feed:
    """Each row after the first is padded, to a length of its own."""
    rng = np.random.default_rng(size)
    lengths = rng.integers(1, size[1] + 1, (size[0], 1))
    lengths[0] = size[1]
    mask = (np.arange(size[1]) < lengths).astype(np.int64)
    feed = {"input_ids": rng.integers(1000, 30000, size) * mask, "attention_mask": mask}
    return feed | ({"token_type_ids": np.zeros_like(mask)} if types else {})


def noise(name: str, *shape: int) -> Feed:
    return {name: np.random.default_rng(shape).standard_normal(shape, np.float32)}


def images(size: Size) -> Feed:
    return noise("pixel_values", size[0], 3, size[1], size[1])


def audio(size: Size) -> Feed:
    return noise("input_values", *size)


def steps(size: Size) -> Feed:
    return noise("steps", *size, FEATURES)


def phonemes(size: Size) -> Feed:
    """Piper's scales are of the sound's noise, its length, and the noise in that."""
    return {
        "input": np.random.default_rng(size).integers(1, 130, size),
        "input_lengths": np.full(size[0], size[1]),
        "scales": np.array([0, 1, 0], np.float32),
    }


def kokoro_phonemes(size: Size, speed: float) -> Feed:
    """Its voices are not needed: this is no speaker's."""
    return {
        "input_ids": np.pad(np.random.default_rng(size).integers(43, 69, size), [(0, 0), (1, 1)]),
        "style": np.zeros((1, 256), np.float32),
        "speed": np.array([speed], np.float32),
    }


def pretrained(task: str, repository: str) -> Any:
    import transformers

    return getattr(transformers, f"AutoModel{task}").from_pretrained(repository)


def mobilenet() -> Any:
    """MobileNetV2 with random weights, and the batch statistics that suit them."""
    import torch
    import transformers

    config = transformers.MobileNetV2Config(num_labels=1000)
    network = transformers.MobileNetV2ForImageClassification(config).train()
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
            torch.nn.init.normal_(module.bias, 1.0, 0.5)
    with torch.no_grad():
        network(torch.from_numpy(images((4, 224))["pixel_values"]))
    return network


def detr() -> Any:
    """With transformers' own ResNet for a backbone, which spares installing timm."""
    import transformers
    from safetensors.torch import load_file

    repository = "facebook/detr-resnet-50"
    weights = load_file(hf_hub_download(repository, "model.safetensors"))
    for pattern, replacement in BACKBONE_NAMES.items():
        weights = {re.sub(pattern, replacement, name): value for name, value in weights.items()}
    backbone = transformers.ResNetConfig(out_features=["stage4"])
    config = transformers.DetrConfig(backbone_config=backbone, num_labels=91)
    network, report = transformers.DetrForObjectDetection.from_pretrained(
        None, config=config, state_dict=weights, output_loading_info=True
    )
    assert not report["missing_keys"], report
    return network


def recurrent(kind: str) -> Any:
    """Two layers that read both ways, with random weights."""
    import torch

    return getattr(torch.nn, kind)(FEATURES, 256, 2, batch_first=True, bidirectional=True)


@dataclass
class Network:
    build: Callable[[], Any]
    feed: Callable[[Size], Feed]
    free_axes: tuple[int, ...]
    sizes: tuple[Size, ...]  # to check it at; the first is traced
    exporters: tuple[str, ...] = ("torchscript", "dynamo")


IMAGE_SIZES = ((2, 224), (1, 224), (3, 224))
TEXT_SIZES = ((2, 24), (1, 1), (1, 16), (1, 128), (7, 53), (2, 512))
STEP_SIZES = ((2, 24), (1, 1), (1, 100), (13, 37))
FIXED_STEP_SIZES = ((2, 24), (1, 24), (13, 24))

NETWORKS = {
    "resnet50": Network(
        partial(pretrained, "ForImageClassification", "microsoft/resnet-50"),
        images,
        (0, 2, 3),
        (*IMAGE_SIZES, (1, 97)),
    ),
    "vit": Network(
        partial(pretrained, "ForImageClassification", "google/vit-base-patch16-224"),
        images,
        (0,),
        IMAGE_SIZES,
    ),
    "distilbert": Network(
        partial(
            pretrained,
            "ForSequenceClassification",
            "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        ),
        tokens,
        (0, 1),
        TEXT_SIZES,
    ),
    "wav2vec2": Network(
        partial(pretrained, "ForCTC", "facebook/wav2vec2-base-960h"),
        audio,
        (0, 1),
        ((2, 8000), (1, 400), (1, 48000), (3, 12345)),
    ),
    "roberta": Network(
        partial(pretrained, "ForMaskedLM", "FacebookAI/roberta-base"), tokens, (0, 1), TEXT_SIZES
    ),
    "dinov2": Network(partial(pretrained, "", "facebook/dinov2-small"), images, (0,), IMAGE_SIZES),
    "detr": Network(detr, images, (0, 2, 3), ((2, 224), (1, 480), (3, 161))),
    "mobilenet": Network(mobilenet, images, (0,), IMAGE_SIZES),
    # torch.export fixes a recurrent network's number of steps.
    "lstm": Network(partial(recurrent, "LSTM"), steps, (0, 1), STEP_SIZES, ("torchscript",)),
    "gru": Network(partial(recurrent, "GRU"), steps, (0, 1), STEP_SIZES, ("torchscript",)),
    "lstm24": Network(partial(recurrent, "LSTM"), steps, (0,), FIXED_STEP_SIZES, ("dynamo",)),
    "gru24": Network(partial(recurrent, "GRU"), steps, (0,), FIXED_STEP_SIZES, ("dynamo",)),
}


def export(network: Network, exporter: str, path: Path) -> None:
    import torch

    class FirstOutput(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.inner = network.build()

        def forward(self, *inputs: Any) -> Any:
            return self.inner(*inputs)[0]

    torch.manual_seed(0)
    feed = network.feed(network.sizes[0])
    options: dict[str, Any]
    if exporter == "dynamo":
        free = dict.fromkeys(network.free_axes, torch.export.Dim.DYNAMIC)
        options = {"dynamic_shapes": (tuple(free for _ in feed),), "external_data": False}
    else:
        named = {axis: f"axis{axis}" for axis in network.free_axes}
        options = {"dynamic_axes": dict.fromkeys(feed, named), "dynamo": False, "opset_version": 17}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            FirstOutput().eval(),
            tuple(torch.from_numpy(value) for value in feed.values()),
            path,
            input_names=list(feed),
            output_names=["output"],
            verbose=False,
            **options,
        )


def quantize(name: str, path: Path) -> None:
    """To the QDQ form, with a scale for each channel of the weights."""
    from onnxruntime import quantization

    class Calibration(quantization.CalibrationDataReader):
        feeds = map(NETWORKS[name].feed, NETWORKS[name].sizes)

        def get_next(self) -> Feed | None:
            return next(self.feeds, None)

    quantization.quantize_static(
        MODELS[f"{name}-torchscript"].path(),
        path,
        Calibration(),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
    )


def made_once(name: str, make: Callable[[Path], None]) -> Path:
    versions = "-".join(version(package) for package in ("torch", "transformers"))
    path = FOLDER / "exports" / versions / f"{name}.onnx"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(f".{os.getpid()}")
        make(unfinished)
        unfinished.replace(path)
    return path


@dataclass
class Model:
    path: Callable[[], Path]
    feed: Callable[[Size], Feed]
    sizes: tuple[Size, ...]
    original: str = ""  # the model that it is quantised from
    tolerance: float = 1e-4  # as a share of the output's largest value


def minilm(file: str, original: str = "") -> Model:
    def download() -> Path:
        return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}.onnx"))

    return Model(download, partial(tokens, types=True), TEXT_SIZES, original)


def piper() -> Path:
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    return Path(hf_hub_download("rhasspy/piper-voices", voice))


def fix_kokoro(file: str, path: Path) -> None:
    """Its vocoder reads the phases of a hum's spectrum, which in most bins are those of rounding
    errors, so ONNX Runtime's own answer changes by half with its settings. Here it reads imaginary
    parts instead, and the hum's pitch is low and constant, since its phase is a sum in FP32
    that reaches thousands of radians."""
    model = onnx.load(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", f"onnx/{file}.onnx"))
    within = "/decoder/decoder/generator/"
    nodes = {node.output[0].removeprefix(within): node for node in model.graph.node}
    nodes["Concat_3_output_0"].input[1] = nodes["Gather_5_output_0"].output[0]
    pitch = nodes["f0_upsamp/Resize_output_0"]
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(12, "f4"), "hertz"))
    model.graph.node.append(
        onnx.helper.make_node("Clip", [pitch.input[0], "hertz", "hertz"], ["hum"])
    )
    pitch.input[0] = "hum"
    path.write_bytes(model.SerializeToString())


def kokoro(name: str, file: str, speed: float, original: str = "") -> Model:
    path = partial(made_once, name, partial(fix_kokoro, file))
    return Model(path, partial(kokoro_phonemes, speed=speed), ((1, 3), (1, 12)), original)


def to_four_bits(path: Path) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(onnx.load(MODELS["minilm"].path()), block_size=32)
    quantizer.process()
    quantizer.model.save_model_to_file(str(path))


def fuse_layers(path: Path) -> None:
    from onnxruntime.transformers.optimizer import optimize_model

    fused = optimize_model(str(MODELS["minilm"].path()), num_heads=12, hidden_size=384, opt_level=0)
    assert fused.get_fused_operator_statistics()["Attention"] == 6
    fused.save_model_to_file(str(path))


def quantize_fused(path: Path) -> None:
    from onnxruntime import quantization

    options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantization.quantize_dynamic(MODELS["minilm-fused"].path(), path, extra_options=options)


def remade_minilm(name: str, make: Callable[[Path], None], original: str = "") -> Model:
    return Model(partial(made_once, name, make), partial(tokens, types=True), TEXT_SIZES, original)


MODELS = {
    # A change in the last bit of its embeddings moves ONNX Runtime's own answer by 6e-5.
    "piper": Model(piper, phonemes, ((1, 3), (1, 40), (1, 150)), tolerance=5e-4),
    "minilm": minilm("model"),
    "minilm-int8": minilm("model_quantized", original="minilm"),
    "minilm-4bit": remade_minilm("minilm-4bit", to_four_bits),
    "minilm-fused": remade_minilm("minilm-fused", fuse_layers),
    "minilm-fused-int8": remade_minilm("minilm-fused-int8", quantize_fused, original="minilm"),
    "kokoro": kokoro("kokoro", "model", speed=2),
    # So fast that each phoneme has one frame, since quantising changes their lengths.
    "kokoro-int8": kokoro("kokoro-int8", "model_quantized", speed=100, original="kokoro"),
    **{
        f"{name}-{exporter}": Model(
            partial(made_once, f"{name}-{exporter}", partial(export, network, exporter)),
            network.feed,
            network.sizes,
        )
        for name, network in NETWORKS.items()
        for exporter in network.exporters
    },
    "resnet50-qdq": Model(
        partial(made_once, "resnet50-qdq", partial(quantize, "resnet50")),
        images,
        IMAGE_SIZES,
        original="resnet50-torchscript",
    ),
}
