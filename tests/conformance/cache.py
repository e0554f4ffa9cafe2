"""Keeps the outputs of slow references between runs."""

import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

FOLDER = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "beamd"


def cached(key: Any, compute: Callable[[], Any]) -> Any:
    """compute()'s JSON value. The key must hold the reference's version and all its inputs."""
    digest = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()
    path = FOLDER / "references" / f"{digest}.json"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_text(json.dumps(compute()))
        partial.replace(path)
    return json.loads(path.read_text())
