"""Runs the manual's examples as they are written, and checks its links.

A page's blocks run in order, in a folder of their own. `beamd serve` and `make run` start the
page's server on a free loopback port, which then stands for localhost:8000. A block is one of:

    sh                    commands that must succeed
    console               commands after `$ `, each with its output
    python                code, whose names the page's later blocks share
    promql                a query on each line
    LANGUAGE file=NAME    a file for the commands of the next block
    LANGUAGE from=PATH    an excerpt of that file
    LANGUAGE by="make X"  something that this other check covers
    text output           what the block before printed
    text log              a line of the server's log
    text diagram          not an example

A command's further lines are indented. In output, `...` stands for any text, a line may be wrapped,
and decimals must agree to 0.001. Any other `make` command is a check itself, and must only exist.
"""

import argparse
import io
import json
import math
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, redirect_stdout, suppress
from pathlib import Path

import onnx

from tests.conformance import manual
from tests.conformance.check_metrics import promtool
from tests.conformance.serving import BINARY, LOAD_SECONDS, serve

ROOT = Path.cwd()
BEAMD = Path(BINARY).resolve()
ADDRESS = "localhost:8000"
COMMAND = r"(.+(?:\n +.*)*)\n"
DECIMAL = r"(-?\d+\.\d+(?:e[-+]?\d+)?)"
CLOCK = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z|(?<=seconds=)[\d.]+")
UNSUPPORTED = """<ir_version: 10, opset_import: ["": 17]>
    photo (uint8[n] x) => (uint8[h, w, 3] y) { y = ImageDecoder(x) }"""


class Wrong(Exception):
    pass


def furnish(folder: Path) -> None:
    """The checkout's folders, and the files that the examples take to be the reader's own."""
    for name in ("config", "tests"):
        (folder / name).symlink_to(ROOT / name)
    for name in ("model.onnx", "models/classifier/1/model.onnx", "retrained/model.onnx"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy("tests/fixtures/onnx/classifier.onnx", folder / name)
    for name in ("encoder.onnx", "letters.json", "phonemes.json"):
        shutil.copy(Path("config/pronounce", name), folder)
    onnx.save(onnx.parser.parse_model(UNSUPPORTED), folder / "photo.onnx")
    (folder / "models/classifier/labels.txt").write_text("cat\ndog\nbird\n")
    (folder / "english.txt").write_text("Good morning.\nThe house is wonderful.\n")
    (folder / ".curlrc").write_text('silent\nfail-with-body\nnoproxy = "*"\n')
    speech = "/usr/share/asterisk/sounds/en/conf-onlyperson.g722"
    subprocess.run(["ffmpeg", "-v", "error", "-i", speech, folder / "talk.mp3"], check=True)
    certify = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=localhost"
    files = ["-keyout", "privkey.pem", "-out", "fullchain.pem"]
    subprocess.run(certify.split() + files, cwd=folder, capture_output=True, check=True)


def compare(shown: str, printed: str) -> None:
    parts = re.split(rf"(\.\.\.|\n\s*)|{DECIMAL}", shown.strip())
    texts, gaps, decimals = parts[::3], parts[1::3], parts[2::3]
    pattern = re.escape(texts[0])
    for gap, text in zip(gaps, texts[1:], strict=True):
        pattern += {None: DECIMAL, "...": ".*?"}.get(gap, r"\s*") + re.escape(text)
    match = re.fullmatch(pattern, printed.strip(), re.DOTALL)
    if not match or not all(
        math.isclose(float(a), float(b), abs_tol=0.001)
        for a, b in zip(filter(None, decimals), match.groups(), strict=True)
    ):
        raise Wrong(f"the page shows\n{shown}\nbut there is\n{printed[:2000]}")


def check_queries(text: str) -> None:
    queries = [line for line in text.splitlines() if not line.startswith("#")]
    rules = [{"record": f"query{n}", "expr": query} for n, query in enumerate(queries)]
    with tempfile.NamedTemporaryFile("w") as file:
        print(json.dumps({"groups": [{"name": "manual", "rules": rules}]}), file=file, flush=True)
        verdict = subprocess.run([promtool(), "check", "rules", file.name], capture_output=True)
    if verdict.returncode:
        raise Wrong(verdict.stderr.decode())
    with serve("config/pronounce", quiet=True) as server, server.request("/metrics") as response:
        metrics = set(re.findall(r"^\w+", response.read().decode(), re.MULTILINE))
    if unknown := set(re.findall(r"beamd_\w+", text)) - metrics:
        raise Wrong(f"the server has no {unknown}")


class Reader:
    """Follows one page."""

    def __init__(self, folder: Path):
        self.folder, self.log = folder, folder / "server.log"
        self.server = self.port = None
        self.names, self.printed = {}, ""
        self.environment = os.environ | {
            "PATH": f"{BEAMD.parent}:{os.environ['PATH']}",
            "BEAMD_PORT": "0",
            "CURL_HOME": str(folder),
        }

    def localize(self, text: str) -> str:
        if ADDRESS in text and not self.server:
            raise Wrong("the page has started no server")
        return text.replace(ADDRESS, f"localhost:{self.port}").replace("0.0.0.0", "127.0.0.1")

    def is_ready(self) -> bool:
        listening = re.search(r"listening on \S+:(\d+)\n", self.log.read_text())
        if not listening:
            return False
        self.port = listening[1]
        health = subprocess.run([BEAMD, "health", "--port", self.port], capture_output=True)
        return health.returncode == 0

    def start_server(self, command: str) -> None:
        self.stop_server()
        with self.log.open("w") as log:
            self.server = subprocess.Popen(
                ["bash", "-c", f"exec {self.localize(command)}"],
                cwd=ROOT if command.startswith("make") else self.folder,
                env=self.environment,
                stdout=log,
                stderr=log,
                process_group=0,
            )
        deadline = time.monotonic() + LOAD_SECONDS
        while not self.is_ready():
            if self.server.poll() is not None or time.monotonic() > deadline:
                raise Wrong(f"`{command}` does not serve:\n{self.log.read_text()}")
            time.sleep(0.05)

    def stop_server(self) -> None:
        if self.server:
            with suppress(ProcessLookupError):
                os.killpg(self.server.pid, signal.SIGTERM)
            self.server.wait()
        self.server = None

    def run(self, command: str, shown: str = "") -> None:
        if command.startswith(("beamd serve", "make run")):
            self.start_server(command)
            self.printed = self.log.read_text().replace(f":{self.port}", ":8000")
        elif command.startswith("make"):
            if not manual.is_make_command(command):
                raise Wrong(f"`{command}` is not in the Makefile")
        else:
            done = subprocess.run(
                ["bash", "-o", "pipefail", "-c", self.localize(command)],
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=LOAD_SECONDS,
            )
            self.printed = done.stdout + (done.stderr if done.returncode else "")
            if done.returncode and not shown:
                raise Wrong(f"`{command}` exits with {done.returncode}:\n{self.printed}")
        if shown:
            compare(shown, self.printed)

    def follow(self, block: manual.Block, following: manual.Block | None) -> None:
        match block.language, block.marks:
            case _, {"by": command} if manual.is_make_command(command):
                pass
            case _, {"file": name} if following and following.language in ("sh", "console"):
                (self.folder / name).write_text(block.text)
            case _, {"from": path}:
                compare(f"...{block.text}...", Path(path).read_text())
            case "text", {"output": _}:
                compare(block.text, self.printed)
            case "text", {"log": _}:
                self.stop_server()
                compare(f"...{CLOCK.sub('', block.text)}...", CLOCK.sub("", self.log.read_text()))
            case "text", {"diagram": _}:
                pass
            case "sh", marks if not marks:
                for command in re.findall(COMMAND, block.text):
                    self.run(command)
            case "console", marks if not marks and block.text.startswith("$ "):
                for entry in re.split(r"^\$ ", block.text, flags=re.MULTILINE)[1:]:
                    self.run(*re.fullmatch(COMMAND + r"([\s\S]*)", entry).groups())
            case "python", marks if not marks:
                with chdir(self.folder), redirect_stdout(io.StringIO()) as output:
                    exec(self.localize(block.text), self.names)
                self.printed = output.getvalue()
            case "promql", marks if not marks:
                check_queries(block.text)
            case _:
                raise Wrong("nothing covers this block; see the top of check_docs.py")


def failed_examples(page: Path) -> list[str]:
    """The first, since later ones may depend on it."""
    blocks = manual.blocks(page)
    if not blocks:
        return []
    with tempfile.TemporaryDirectory() as folder:
        furnish(Path(folder))
        reader = Reader(Path(folder))
        try:
            for block, following in zip(blocks, [*blocks[1:], None], strict=True):
                reader.follow(block, following)
        except Wrong as error:
            return [f"{page}:{block.line}: {error}"]
        finally:
            reader.stop_server()
    print(f"{page}: {len(blocks)} blocks", flush=True)
    return []


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--sample", action="store_true", help="it is quick, so this runs it all")
    parser.add_argument("pages", nargs="*", type=Path, default=manual.PAGES + manual.RESULTS)
    faults = manual.omissions()
    for page in parser.parse_args().pages:
        faults += manual.broken_references(page) + failed_examples(page)
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
