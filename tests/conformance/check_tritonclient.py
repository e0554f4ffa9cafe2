"""Talks to beamd through Triton's own Python client, in each of its modes."""

import json
import shutil
import tempfile
from collections.abc import Callable
from itertools import product
from pathlib import Path

import ml_dtypes
import numpy as np
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.conformance.serving import serve

MODELS = Path("tests/fixtures/onnx")
CHECKPOINT = Path("tests/fixtures/checkpoints/t5")
LABELS = ["cat", "dog", "red fox"]
Client = triton.InferenceServerClient


def key() -> dict[str, str]:
    """A new dictionary each time, as the client adds its own headers to it."""
    return {"Authorization": "Bearer sesame"}


def tensor(name: str, array: np.ndarray, binary: bool = True) -> triton.InferInput:
    given = triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
    return given.set_data_from_numpy(array, binary_data=binary)


def random_arrays(shape: tuple[int, ...], binary: bool) -> dict[str, np.ndarray]:
    """Any bit pattern of each type, except what the client cannot put into JSON."""
    random = np.random.default_rng(len(shape))
    arrays = {"bool": np.array(random.random(shape) < 0.5)}
    for name in ["uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64"]:
        arrays[name] = random.integers(np.iinfo(name).min, np.iinfo(name).max, shape, name, True)
    for bits in (16, 32, 64):
        floats = arrays[f"uint{bits}"].view(f"float{bits}")
        arrays[f"fp{bits}"] = np.where(np.isnan(floats), np.nan, floats).astype(floats.dtype)
    arrays["bf16"] = random.standard_normal(shape).astype(ml_dtypes.bfloat16)
    words = [b"", "Grüße 😀".encode(), b'"\\\n\0]', b"\xff\0" if binary else b"plain"]
    picks = [words[i % len(words)] for i in range(arrays["bool"].size)]
    arrays["bytes"] = np.array(picks, object).reshape(shape)
    return arrays


def check_datatypes(client: Client) -> None:
    shapes = [(), (0, 3), (2, 3, 4), (20000,)]
    for shape, binary, coding in product(shapes, [True, False], [None, "gzip", "deflate"]):
        arrays = random_arrays(shape, binary)
        # The client sends BF16 only as binary.
        result = client.infer(
            "identity",
            [tensor(f"in_{name}", a, binary or name == "bf16") for name, a in arrays.items()],
            outputs=[triton.InferRequestedOutput(f"out_{name}", binary) for name in arrays],
            request_compression_algorithm=coding,
            response_compression_algorithm=coding,
            headers=key(),
        )
        for name, array in arrays.items():
            got = result.as_numpy(f"out_{name}")
            case = f"{name} {shape} binary={binary} coding={coding}"
            assert got.shape == shape and got.dtype == array.dtype, case
            if name == "bytes":
                texts = [text if binary else text.encode() for text in got.flat]
                assert texts == list(array.flat), case
            else:
                assert got.tobytes() == array.tobytes(), case


def check_defaults_and_concurrency(client: Client) -> None:
    expected = json.loads((MODELS / "classifier.json").read_text())
    rows = np.array(expected["features"], np.float32)
    pending = [
        client.async_infer(
            "classifier", [tensor("features", rows[[i % 2]])], request_id=str(i), headers=key()
        )
        for i in range(64)
    ]
    for i, request in enumerate(pending):
        result = request.get_result()
        assert result.get_response()["id"] == str(i)
        for name in ("logits", "probabilities"):
            np.testing.assert_allclose(result.as_numpy(name), [expected[name][i % 2]], atol=1e-5)


def check_classification(client: Client) -> None:
    expected = json.loads((MODELS / "classifier.json").read_text())
    features = tensor("features", np.array(expected["features"], np.float32))
    top = triton.InferRequestedOutput("logits", class_count=2)
    classes = client.infer("classifier", [features], outputs=[top], headers=key()).as_numpy(
        "logits"
    )
    assert classes.shape == (2, 2)
    for row, logits in zip(classes, expected["logits"], strict=True):
        for text, best in zip(row, np.argsort(logits)[::-1], strict=False):
            value, index, label = text.decode().split(":")
            assert (int(index), label) == (best, LABELS[best])
            assert abs(float(value) - logits[best]) < 1e-4


def check_metadata(client: Client) -> None:
    assert client.is_server_live() and client.is_server_ready()
    assert "binary_tensor_data" in client.get_server_metadata(key())["extensions"]
    assert client.is_model_ready("classifier", "3", key())
    assert not client.is_model_ready("classifier", "2", key())
    assert not client.is_model_ready("broken", headers=key())
    metadata = client.get_model_metadata("classifier", headers=key())
    assert metadata["versions"] == ["1", "3"]
    assert metadata["inputs"] == [{"name": "features", "datatype": "FP32", "shape": [-1, 4]}]
    config = client.get_model_config("classifier", headers=key())
    assert config["max_batch_size"] == 16 and config["input"][0]["dims"] == [4]
    index = {
        (m["name"], m["version"]): m["state"] for m in client.get_model_repository_index(key())
    }
    assert index["classifier", "3"] == "READY" and index["broken", "1"] == "UNAVAILABLE"


def check_generation(client: Client) -> None:
    cases = json.loads((CHECKPOINT / "expected.json").read_text())["cases"]
    case = next(c for c in cases if "text_input" in c and c["parameters"]["num_beams"] > 1)
    texts = tensor("text_input", np.array([case["text_input"]], object))
    result = client.infer("t5", [texts], parameters=case["parameters"], headers=key())
    assert result.as_numpy("sequences")[0, 0].tolist() == case["sequences"][0]["token_ids"]
    assert result.as_numpy("text_output")[0, 0].decode() == case["sequences"][0]["text"]


def check_cuts(client: Client) -> None:
    texts = tensor("text_input", np.array(["house " * 600], object))
    parameters = {"truncate": True, "min_new_tokens": 2, "max_new_tokens": 2}
    for binary in True, False:
        outputs = [triton.InferRequestedOutput("text_output", binary)]
        result = client.infer("t5", [texts], outputs=outputs, parameters=parameters, headers=key())
        assert result.get_response()["parameters"] == {"truncated": True, "finish_reason": "length"}


def check_scheduling_parameters(client: Client) -> None:
    features = [tensor("features", np.zeros((1, 4), np.float32))]
    client.infer("classifier", features, priority=1, timeout=60_000_000, headers=key())
    for name, status in ("timeout", "504"), ("sequence_id", "400"):
        try:
            client.infer("classifier", features, headers=key(), **{name: 1})
        except InferenceServerException as error:
            assert error.status() == status and f"'{name}'" in error.message(), error
        else:
            raise AssertionError(f"{name} had no effect")


def check_errors(client: Client) -> None:
    wrong = tensor("features", np.zeros((1, 5), np.float32))
    for headers, status, part in [(key(), "400", "'features'"), (None, "401", "key")]:
        try:
            client.infer("classifier", [wrong], headers=headers)
        except InferenceServerException as error:
            assert error.status() == status and part in error.message(), error
        else:
            raise AssertionError("a bad request succeeded")


def check_unloading_and_loading(client: Client) -> None:
    client.unload_model("identity", headers=key())
    assert not client.is_model_ready("identity", headers=key())
    client.load_model("identity", headers=key())
    assert client.is_model_ready("identity", headers=key())
    for name, config in [("broken", None), ("identity", "{}"), ("google-t5/t5-small", None)]:
        try:
            client.load_model(name, headers=key(), config=config)
        except InferenceServerException as error:
            assert error.status() in ("400", "404"), error
        else:
            raise AssertionError(f"{name} loaded")
    check_datatypes(client)


def write_configuration(folder: Path) -> Path:
    for place, source in [
        ("classifier/1", "classifier.onnx"),
        ("classifier/3", "classifier.onnx"),
        ("identity/1", "identity.onnx"),
        ("broken/1", "classifier.json"),
    ]:
        (folder / "models" / place).mkdir(parents=True)
        shutil.copy(MODELS / source, folder / "models" / place / "model.onnx")
    models = [{"name": "classifier", "max_batch_size": 16, "labels": LABELS}]
    path = folder / "beamd.json"
    path.write_text(
        json.dumps({"model_repository": "models", "model_control": "on", "models": models})
    )
    return path


CHECKS: list[Callable[[Client], None]] = [
    check_metadata,
    check_datatypes,
    check_defaults_and_concurrency,
    check_classification,
    check_generation,
    check_cuts,
    check_scheduling_parameters,
    check_errors,
    check_unloading_and_loading,
]


def main() -> None:
    """It is quick, so --sample runs all of it too."""
    with tempfile.TemporaryDirectory() as folder:
        configuration = str(write_configuration(Path(folder)))
        with (
            serve("--config", configuration, "--api-key", "sesame", str(CHECKPOINT)) as server,
            Client(server.address, concurrency=8) as client,
        ):
            for check in CHECKS:
                check(client)
                print(f"{check.__name__.removeprefix('check_').replace('_', ' ')}: passed")


if __name__ == "__main__":
    main()
