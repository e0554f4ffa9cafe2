"""Operators to time, by group. At scale 1 the sizes are those that models usually have, and the
work grows in proportion to the scale."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from tests.fixtures.operator_cases import Case, ints

RANDOM = np.random.default_rng(0)


@dataclass
class Use:
    """A node whose first `fed` inputs are given when it runs. The others are constants."""

    title: str
    case: Case
    fed: int

    def feeds(self) -> dict[str, np.ndarray]:
        return dict(list(self.case.feeds().items())[: self.fed])

    def model(self) -> onnx.ModelProto:
        model = self.case.model()
        del model.graph.input[self.fed :]
        for name, value in list(self.case.feeds().items())[self.fed :]:
            model.graph.initializer.append(numpy_helper.from_array(value, name))
        return model


def use(title: str, *inputs: Any, fed: int = 1, outputs: int = 1, **attributes: Any) -> Use:
    """The title starts with the operator."""
    op = title.split()[0]
    opset = 23 if op in ("Attention", "RMSNormalization", "RotaryEmbedding") else 21
    return Use(title, Case(op, inputs, attributes, outputs, opset), fed)


def real(*shape: int) -> np.ndarray:
    return RANDOM.random(shape, np.float32) * np.float32(1.8) - np.float32(0.9)


def whole(limit: int, *shape: int, dtype: str = "i8") -> np.ndarray:
    return RANDOM.integers(0, limit, shape).astype(dtype)


def number(value: float, dtype: str = "f4") -> np.ndarray:
    return np.array(value, dtype)


def functions(n: int) -> Iterator[Use]:
    x = real(n, 128, 768)
    names = (
        "Abs Acos Asin Asinh Atan Atanh Ceil Cos Cosh Elu Erf Exp Gelu HardSigmoid IsInf IsNaN "
        "LeakyRelu Mish Neg Reciprocal Relu Round Shrink Sigmoid Sign Sin Sinh Softplus Tan Tanh"
    )
    for op in names.split():
        yield use(op, x)
    for op in ["Acosh", "Log", "Sqrt"]:
        yield use(op, x + 2)
    yield use("Clip", x, number(0), number(0.5))
    yield use("Abs of INT64", whole(99, n, 128, 768))
    yield use("Not", x > 0)


def arithmetic(n: int) -> Iterator[Use]:
    x, y = real(n, 128, 768), real(n, 128, 768)
    i = whole(99, n, 128, 768)
    j: np.ndarray = whole(99, n, 128, 768) + 1
    for op in ["Add", "Div", "Max", "Less"]:
        yield use(op, x, y, fed=2)
    for op in ["Add", "Mul", "Div", "Mod", "Equal", "Min"]:
        yield use(f"{op} of INT64", i, j, fed=2)
    yield use("Add of INT32", i.astype("i4"), j.astype("i4"), fed=2)
    yield use("Mul by a row", x, real(768))
    yield use("Sub of a column", x, real(n, 128, 1), fed=2)
    yield use("Mul of short rows", real(n * 25000, 4), real(4))
    yield use("Greater than a number", x, number(0))
    yield use("Pow by 2", x, number(2))
    yield use("Pow by 1.5", x + 1, number(1.5))
    yield use("And", x > 0, y > 0, fed=2)
    yield use("Where", x > 0, x, y, fed=3)
    yield use("Sum", x, y, x + y, fed=3)
    for source, to in [("f4", "f2"), ("f4", "i4"), ("f4", "i8"), ("i8", "f4"), ("u1", "f4")]:
        code = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(to))
        yield use(f"Cast {np.dtype(source)} to {np.dtype(to)}", i.astype(source), to=code)


def reductions(n: int) -> Iterator[Use]:
    x, i = real(n * 4, 128, 384), whole(99, n * 4, 128, 384)
    for place, axis in [("last", 2), ("middle", 1)]:
        for op in ["ReduceSum", "ReduceMean", "ReduceMax", "ReduceL2", "ReduceLogSumExp"]:
            yield use(f"{op} on the {place} axis", x, ints([axis]))
        yield use(f"ReduceSum of INT64 on the {place} axis", i, ints([axis]))
        yield use(f"ReduceMax of INT32 on the {place} axis", i.astype("i4"), ints([axis]))
        yield use(f"ArgMax on the {place} axis", x, axis=axis)
        yield use(f"CumSum on the {place} axis", x, ints(axis))
    yield use("ReduceSum of all", x)
    yield use("ReduceSum on the first axis", real(n * 512, 384), ints([0]))
    yield use("ReduceSum of short rows", real(n * 25000, 4), ints([1]))
    yield use("CumSum of INT64", i, ints(2))


def sorting(n: int) -> Iterator[Use]:
    yield use("TopK 5 of 1000", real(n * 32, 1000), ints([5]), outputs=2)
    yield use("TopK 300 of many", real(1, n * 24000), ints([300]), outputs=2)
    yield use("TopK of all", real(n * 8, 1000), ints([1000]), outputs=2)
    yield use("Unique", whole(1000, n * 10000), outputs=4)
    yield use("NonZero", real(n * 128, 768) > 0.5)
    corners = RANDOM.random((1, n * 1000, 2), np.float32) * 600
    boxes = np.concatenate([corners, corners + 60], axis=2)
    scores = real(1, 20, n * 1000)
    yield use("NonMaxSuppression", boxes, scores, ints([100]), number(0.5), number(0.1), fed=2)


def movement(n: int) -> Iterator[Use]:
    x, image = real(n, 128, 768), real(n, 64, 56, 56)
    yield use("Transpose of matrices", x, perm=[0, 2, 1])
    yield use("Transpose of heads", x.reshape(n, 128, 12, 64), perm=[0, 2, 1, 3])
    yield use("Transpose of pixels", whole(255, n, 224, 224, 3, dtype="u1"), perm=[0, 3, 1, 2])
    yield use("Concat", x, x + 1, fed=2, axis=2)
    yield use("Concat of columns", real(n * 25000, 2), real(n * 25000, 2), fed=2, axis=1)
    yield use("Split", x, outputs=3, axis=2, num_outputs=3)
    yield use("Slice", x, ints([64]), ints([512]), ints([2]))
    yield use("Slice by steps", x, ints([0]), ints([768]), ints([2]), ints([2]))
    yield use("Expand", real(n, 1, 768), ints([n, 128, 768]))
    yield use("Tile", real(n, 32, 192), ints([1, 4, 4]))
    for mode in ["constant", "reflect"]:
        yield use(f"Pad {mode}", image, ints([0, 0, 1, 1] * 2), mode=mode)
    yield use("DepthToSpace", image, blocksize=2, mode="CRD")
    yield use("Trilu", real(n, 256, 256))
    yield use("Range", ints(0), ints(n * 50000), ints(1))
    yield use("ConstantOfShape", ints([n, 128, 768]))
    yield use("OneHot", whole(100, n * 1000), ints(100), np.array([0, 1], "f4"))


def indexing(n: int) -> Iterator[Use]:
    x, places = real(n, 128, 768), whole(128, n, 128, 768)
    rows = RANDOM.permutation(n * 1000)[: n * 128, None]
    yield use("Gather of rows", real(8000, 384), whole(8000, n * 128), fed=2)
    yield use("Gather of columns", x, whole(768, 512), fed=2, axis=2)
    for place, axis in [("last", 2), ("middle", 1)]:
        yield use(f"GatherElements on the {place} axis", x, places, fed=2, axis=axis)
    yield use("GatherND", real(128, 768), whole(128, n * 20000, 2), fed=2)
    yield use("ScatterElements", x, places, x + 1, fed=3, axis=2)
    yield use("ScatterND", real(n * 1000, 256), rows, real(n * 128, 256), fed=3)
    yield use("Compress", x, real(128) > 0, fed=2, axis=1)


def products(n: int) -> Iterator[Use]:
    x, heads = real(n * 128, 384), real(n, 12, 128, 64)
    yield use("MatMul by weights", x, real(384, 1536))
    yield use("MatMul of heads", heads, real(n, 12, 64, 128), fed=2)
    yield use("MatMul by a vector", real(n * 1000, 384), real(384), fed=2)
    yield use("MatMul of small matrices", real(n * 2000, 4, 4), real(n * 2000, 4, 4), fed=2)
    yield use("Gemm", x, real(512, 384), real(512), transB=1, alpha=0.5)
    yield use("Einsum of heads", heads, heads + 1, fed=2, equation="bhqd,bhkd->bhqk")
    yield use("Einsum of rows", x, x + 1, fed=2, equation="bd,bd->b")
    yield use("Einsum of one", heads, equation="bhqd->bqhd")
    yield use("Einsum of three", x, real(384, 64), real(64, 32), fed=3, equation="bd,dk,kq->bq")
    yield use("Attention", heads, heads + 1, heads - 1, fed=3, is_causal=1)


def convolution(n: int) -> Iterator[Use]:
    image, same = real(n, 128, 28, 28), [1, 1, 1, 1]
    yield use("Conv 3x3", image, real(128, 128, 3, 3), pads=same)
    yield use("Conv 1x1", image, real(512, 128, 1, 1))
    yield use("Conv of colours", real(n, 3, 224, 224), real(32, 3, 3, 3), pads=same, strides=[2, 2])
    yield use("Conv depthwise", image, real(128, 1, 3, 3), pads=same, group=128)
    yield use("Conv in groups", image, real(128, 4, 3, 3), pads=same, group=32)
    yield use("Conv of sound", real(1, 64, n * 4000), real(64, 64, 7), dilations=[3], pads=[9, 9])
    yield use("Conv to one channel", real(1, 32, n * 16000), real(1, 32, 7), pads=[3, 3])
    yield use("Conv 3x3x3", real(n, 16, 8, 28, 28), real(32, 16, 3, 3, 3))
    yield use("ConvTranspose", image, real(128, 64, 4, 4), pads=same, strides=[2, 2])
    yield use("ConvTranspose of sound", real(1, 64, n * 2000), real(64, 32, 8), strides=[4])


def images(n: int) -> Iterator[Use]:
    image = real(n, 64, 56, 56)
    for op in ["MaxPool", "AveragePool", "LpPool"]:
        yield use(op, image, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1])
    for op in ["GlobalAveragePool", "GlobalMaxPool"]:
        yield use(op, image)
    for mode in ["nearest", "linear", "cubic"]:
        yield use(f"Resize {mode}", image, None, np.array([1, 1, 2, 2], "f4"), mode=mode)
    yield use("GridSample", image, real(n, 56, 56, 2), fed=2)
    corners = np.sort(abs(real(n * 20, 2, 2)) * 56, axis=1).reshape(-1, 4)
    bins = {"output_height": 7, "output_width": 7, "sampling_ratio": 2}
    yield use("RoiAlign", image[:1], corners, ints([0] * n * 20), fed=3, outputs=1, **bins)


def normalisation(n: int) -> Iterator[Use]:
    x, image = real(n, 128, 768), real(n, 64, 56, 56)
    each: np.ndarray = real(64) + 1
    yield use("LayerNormalization", x, real(768), real(768))
    yield use("RMSNormalization", x, real(768))
    yield use("BatchNormalization", image, each, each, each, each)
    yield use("InstanceNormalization", image, each, each)
    yield use("GroupNormalization", image, each, each, num_groups=8)
    yield use("LpNormalization", x)
    yield use("LRN", image, size=5)
    yield use("Softmax", x)
    yield use("Softmax of short rows", real(n * 25000, 4))
    yield use("Softmax of channels", image, axis=1)
    yield use("LogSoftmax", x)
    tables = real(128, 32), real(128, 32)
    yield use("RotaryEmbedding", real(n, 12, 128, 64), *tables, whole(128, n, 128))


def recurrence(n: int) -> Iterator[Use]:
    for op, gates in [("RNN", 1), ("GRU", 3), ("LSTM", 4)]:
        weights = real(1, gates * 256, 128), real(1, gates * 256, 256) / 16
        yield use(op, real(n * 50, 1, 128), *weights, hidden_size=256)
        yield use(f"{op} of a batch", real(20, n * 8, 128), *weights, hidden_size=256)


def quantisation(n: int) -> Iterator[Use]:
    x, steps = real(n, 128, 768), whole(255, n, 128, 768, dtype="u1")
    scaling = number(0.01), number(128, "u1")
    weights = whole(60, 768, 256, dtype="i1"), number(0.01), number(0, "i1")
    yield use("QuantizeLinear", x, *scaling)
    yield use("DequantizeLinear", steps, *scaling)
    yield use("DynamicQuantizeLinear", x, outputs=3)
    yield use("QLinearMatMul", steps, *scaling, *weights, *scaling)
    yield use("MatMulInteger", steps, weights[0], scaling[1], weights[2])
    image, filters = whole(255, n, 64, 28, 28, dtype="u1"), whole(60, 64, 64, 3, 3, dtype="i1")
    yield use("QLinearConv", image, *scaling, filters, *weights[1:], *scaling)
    yield use("ConvInteger", image, filters.astype("u1"), scaling[1])


GROUPS: dict[str, Callable[[int], Iterator[Use]]] = {
    group.__name__: group
    for group in [
        functions,
        arithmetic,
        reductions,
        sorting,
        movement,
        indexing,
        products,
        convolution,
        images,
        normalisation,
        recurrence,
        quantisation,
    ]
}
