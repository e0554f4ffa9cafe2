"""Schemathesis sends valid and invalid requests that it makes from the served OpenAPI document.

No reply may be a 5xx, and each must be one that the document describes.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.conformance.serving import Server, serve

KEY = "sesame"
SOURCES = [
    "tests/fixtures/checkpoints/t5",
    "tests/fixtures/onnx/classifier.onnx",
    "config/pronounce",
    *(f"tests/fixtures/encoder_jobs/{name}" for name in ("embedder", "ranker", "tagger")),
]
TRANSLATOR = "tests/fixtures/checkpoints/nllb"
RUNS = [
    (None, "."),
    ("t5", "^/v2/models/{model}(/generate.*|/infer|/config|/ready|)$|^/v1|/load$"),
    ("classifier", "^/v2/models/.*(/infer.*|/config|}$)"),
    ("pronounce", "^/v2/models/{model}/(generate|infer_stream)$|^/v1/completions"),
    ("embedder", "^/v2/models/{model}(/predict|/infer|)$|^/v1/embeddings"),
    ("ranker", "^/v2/models/{model}/predict$|/rerank$"),
    ("tagger", "^/v2/models/{model}/predict$"),
]
CHECKS = "not_a_server_error,content_type_conformance,response_schema_conformance"


def run(server: Server, model: str | None, paths: str, phases: str, examples: int) -> None:
    """Tests the paths that match. Without a model, names and versions are made up too."""
    command = [sys.executable, "-m", "schemathesis.cli", "run"]
    command += [f"http://{server.address}/openapi.json", f"--url=http://{server.address}"]
    command += [f"--header=Authorization: Bearer {KEY}", f"--include-path-regex={paths}"]
    command += [f"--checks={CHECKS}", f"--phases={phases}", f"--max-examples={examples}"]
    command += ["--seed=1", "--suppress-health-check=all", "--warnings=off", "--max-redirects=0"]
    with tempfile.TemporaryDirectory() as folder:
        if model:
            (Path(folder) / "schemathesis.toml").write_text(
                f'[parameters]\n"path.model" = "{model}"\n"path.version" = "1"\n'
                f'"body.model" = "{model}"\n'
            )
        result = subprocess.run(
            command, cwd=folder, env=os.environ | {"no_proxy": "*"}, capture_output=True, text=True
        )
    if result.returncode != 0:
        sys.exit(result.stdout + result.stderr)
    cases = next(line for line in result.stdout.splitlines() if " generated" in line)
    print(f"{model or 'any name'}, {paths}: {cases.strip()}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", action="store_true")
    sample = parser.parse_args().sample
    phases = "examples,fuzzing" if sample else "examples,coverage,fuzzing"
    with serve(*SOURCES, "--model-control=on", f"--api-key={KEY}", quiet=True) as server:
        for model, paths in RUNS[:2] if sample else RUNS:
            run(server, model, paths, phases, 20 if sample else 200)
    if not sample:
        # Without a key, as DeepL's routes take it under another scheme than the document's own.
        with serve(TRANSLATOR, quiet=True) as server:
            run(server, "nllb", "/(translate|languages)$", phases, 200)


if __name__ == "__main__":
    main()
