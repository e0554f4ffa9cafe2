"""Starts a beamd server on a free loopback port, and talks to it."""

import http.client
import json
import os
import subprocess
import time
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

BINARY = os.environ.get("BEAMD_TEST_BINARY", "build/beamd")
LOAD_SECONDS = 600


@dataclass
class Server:
    port: int
    pid: int

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.port}"

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=LOAD_SECONDS)

    @contextmanager
    def request(self, path: str, body: Any = None) -> Iterator[http.client.HTTPResponse]:
        """A GET, or a POST of `body` as JSON."""
        connection = self.connect()
        try:
            if body is None:
                connection.request("GET", path)
            else:
                connection.request("POST", path, json.dumps(body).encode())
            yield connection.getresponse()
        finally:
            connection.close()

    def is_ready(self) -> bool:
        with self.request("/v2/health/ready") as response:
            return response.status == 200

    def post(self, path: str, body: dict[str, Any]) -> dict[str, Any]:
        with self.request(path, body) as response:
            reply = json.load(response)
        if response.status != 200:
            raise RuntimeError(f"{response.status}: {reply}")
        return reply

    def generate(self, model: str, body: dict[str, Any]) -> dict[str, Any]:
        return self.post(f"/v2/models/{model}/generate", body)

    def transcribe(self, audio: bytes, fields: dict[str, Any]) -> dict[str, Any]:
        """For a model named "model". A list is sent as a repeated field."""
        boundary = f"--{uuid.uuid4().hex}"
        parts = [("model", b"model"), ('file"; filename="audio', audio)]
        for name, given in fields.items():
            for value in given if isinstance(given, list) else [given]:
                parts.append(
                    (name, (value if isinstance(value, str) else json.dumps(value)).encode())
                )
        head = boundary + '\r\nContent-Disposition: form-data; name="{}"\r\n\r\n'
        body = b"".join(head.format(name).encode() + value + b"\r\n" for name, value in parts)
        headers = {"Content-Type": f"multipart/form-data; boundary={boundary[2:]}"}
        path = "translations" if fields.get("task") == "translate" else "transcriptions"
        with closing(self.connect()) as connection:
            connection.request(
                "POST", f"/v1/audio/{path}", body + f"{boundary}--".encode(), headers
            )
            response = connection.getresponse()
            reply = json.load(response)
        if response.status != 200:
            raise RuntimeError(f"{response.status}: {reply}")
        return reply

    def stream(self, model: str, body: dict[str, Any]) -> Iterator[dict[str, Any]]:
        with self.request(f"/v2/models/{model}/generate_stream", body) as response:
            if response.status != 200:
                raise RuntimeError(f"{response.status}: {response.read()!r}")
            for line in response:
                if line.startswith(b"data: "):
                    yield json.loads(line.removeprefix(b"data: ").decode())


@contextmanager
def serve(*arguments: str, quiet: bool = False) -> Iterator[Server]:
    """Runs `beamd serve` with these arguments, from when it is ready."""
    command = [BINARY, "serve", "--port", "0", *arguments]
    log = subprocess.DEVNULL if quiet else None
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as process:
        try:
            assert process.stdout
            server = Server(int(process.stdout.readline().rsplit(":", 1)[1]), process.pid)
            deadline = time.monotonic() + LOAD_SECONDS
            while not server.is_ready():
                if time.monotonic() > deadline:
                    raise TimeoutError(f"{command} did not become ready")
                time.sleep(0.005)
            yield server
        finally:
            process.terminate()
    if process.returncode != 0:
        raise RuntimeError(f"{command} exited with {process.returncode}")
