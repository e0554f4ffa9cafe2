"""The benchmark's pieces, and their results on disk."""

import hashlib
import json
import re
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import median
from typing import Any

from bench.generation.machine import MACHINE
from bench.generation.models import T5_SMALL, Model
from tests.conformance.serving import BINARY

Result = dict[str, dict[str, Any]]  # by engine


@dataclass(frozen=True)
class Piece:
    """What is measured in one go, with the engines taking turns."""

    section: str
    model: Model
    precision: str
    clients: int = 1

    @property
    def name(self) -> str:
        return f"{self.section}.{self.model.name}.{self.precision}.{self.clients}"

    @property
    def engines(self) -> list[str]:
        if self.section in ("scaling", "streaming"):
            return ["beamd"]
        if self.section in ("loading", "quality"):
            return ["beamd", "ctranslate2"]
        engines = ["beamd", "ctranslate2", "onnxruntime", "openvino"]
        quick_enough = self.clients == 1 or self.model is T5_SMALL
        if (self.section, self.precision) == ("beams", "fp32") and quick_enough:
            engines.append("transformers")
        return engines


@cache
def _build() -> str:
    binary = Path(BINARY)
    return hashlib.sha256(binary.read_bytes()).hexdigest() if binary.exists() else ""


class Results:
    def __init__(self, folder: Path) -> None:
        self.folder = folder / re.sub(r"\W+", "-", MACHINE)

    def read(self, piece: Piece) -> Result:
        path = self.folder / f"{piece.name}.json"
        return json.loads(path.read_text()) if path.exists() else {}

    def write(self, piece: Piece, result: Result) -> None:
        stamp = {"build": _build(), "when": time.time()}
        stamped = {engine: found | stamp for engine, found in result.items()}
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / f"{piece.name}.json").write_text(json.dumps(self.read(piece) | stamped))

    def has(self, piece: Piece, engines: list[str]) -> bool:
        """Whether these were measured beside the present build of beamd."""
        result = self.read(piece)
        return all(result.get(engine, {}).get("build") == _build() for engine in engines)


def request_seconds(found: dict[str, Any]) -> float:
    """The median turn's time for each request."""
    return median(found["seconds"]) / len(found["outputs"])


def fastest_peer(result: Result) -> str:
    peers = (engine for engine in result if engine != "beamd")
    return min(peers, key=lambda peer: request_seconds(result[peer]))
