"""Checks docker/kserve.yaml against the schema in KServe's SDK, and starts beamd as it says."""

import argparse
import ast
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from tests.conformance.cache import FOLDER
from tests.conformance.serving import serve

PACKAGES = ["kserve==0.21.0", "kubernetes==31.0.0"]
SDK = FOLDER / "-".join(PACKAGES)
SCALARS = {"str": str, "int": int, "bool": bool, "object": object}


def install_sdk() -> None:
    """Its classes are only read, so it needs none of its many dependencies."""
    if not SDK.exists():
        options = ["--quiet", "--no-deps", "--no-compile", "--target", str(SDK)]
        subprocess.run([sys.executable, "-m", "pip", "install", *options, *PACKAGES], check=True)


def read_class(name: str) -> tuple[dict[str, str], set[str]]:
    """The type of each key, and the keys that are required."""
    stem = re.sub(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()
    folder = "kserve" if name.startswith("V1alpha1") else "kubernetes/client"
    source = (SDK / folder / "models" / f"{stem}.py").read_text()
    types, keys = map(ast.literal_eval, re.findall(r"(?:_types|_map) = (\{.*?\})", source, re.S))
    required = re.findall(r"`(\w+)`, must not be `None`", source)
    return {keys[field]: kind for field, kind in types.items()}, {keys[field] for field in required}


def faults(value: Any, kind: str, path: str) -> Iterator[str]:
    expected = SCALARS.get(kind, list if kind.startswith("list[") else dict)
    if not isinstance(value, expected):
        yield f"{path} is no {kind}"
    elif kind.startswith("list["):
        for i, item in enumerate(value):
            yield from faults(item, kind[len("list[") : -1], f"{path}[{i}]")
    elif kind.startswith("dict(str, "):
        for key, item in value.items():
            yield from faults(item, kind[len("dict(str, ") : -1], f"{path}.{key}")
    elif kind not in SCALARS:
        types, required = read_class(kind)
        yield from (f"{path} lacks {key}" for key in required - value.keys())
        yield from (f"{path} cannot have {key}" for key in value.keys() - types.keys())
        for key in value.keys() & types.keys():
            yield from faults(value[key], types[key], f"{path}.{key}")


def check_start(spec: dict[str, Any]) -> None:
    container = spec["containers"][0]
    probe = container["readinessProbe"]["httpGet"]
    command, repository, port = container["args"]
    assert (command, port) == ("serve", f"--port={probe['port']}")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sum/1").mkdir(parents=True)
        shutil.copy("tests/fixtures/onnx/cases/table_sum.onnx", f"{folder}/sum/1/model.onnx")
        with serve(repository.replace("/mnt/models", folder), quiet=True) as server:
            for path in [probe["path"], spec["annotations"]["prometheus.kserve.io/path"]]:
                with server.request(path) as response:
                    assert response.status == 200, path
            row = {"name": "x", "datatype": "FP32", "shape": [1, 3], "data": [3, 2, 1]}
            reply = server.post("/v2/models/sum/infer", {"inputs": [row]})
            assert reply["outputs"][0]["data"] == [123]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", action="store_true", help="no effect: all of it is quick")
    parser.parse_args()
    install_sdk()
    text = Path("docker/kserve.yaml").read_text()
    runtime, misspelt = map(yaml.safe_load, [text, text.replace("httpGet", "httpget")])
    assert any(faults(misspelt, "V1alpha1ServingRuntime", "")), "a misspelt key passes"
    found = list(faults(runtime, "V1alpha1ServingRuntime", "runtime"))
    check_start(runtime["spec"])
    print("\n".join(found) or "the runtime fits KServe's schema, and serves")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
