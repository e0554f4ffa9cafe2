"""Clients that cost little beside the server: wrk for many small requests, a socket for large."""

import json
import re
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from tritonclient.utils import np_to_triton_dtype


@dataclass
class Request:
    path: str
    body: bytes
    headers: dict[str, str] = field(default_factory=dict)
    method: str = "POST"

    def encode(self) -> bytes:
        headers = {"Host": "bench", "Content-Length": len(self.body), **self.headers}
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return f"{self.method} {self.path} HTTP/1.1\r\n{lines}\r\n".encode() + self.body


def describe(array: np.ndarray) -> dict[str, Any]:
    return {"name": "x", "datatype": np_to_triton_dtype(array.dtype), "shape": array.shape}


def json_request(model: str, array: np.ndarray, data: str) -> Request:
    body = f'{{"inputs":[{json.dumps(describe(array))[:-1]},"data":{data}}}]}}'
    return Request(f"/v2/models/{model}/infer", body.encode(), {"Content-Type": "application/json"})


def binary_request(model: str, array: np.ndarray, binary_reply: bool) -> Request:
    given = describe(array) | {"parameters": {"binary_data_size": array.nbytes}}
    head = json.dumps({"inputs": [given], "parameters": {"binary_data_output": binary_reply}})
    headers = {"Inference-Header-Content-Length": str(len(head))}
    return Request(f"/v2/models/{model}/infer", head.encode() + array.tobytes(), headers)


def time_request(port: int, request: Request, repeats: int) -> tuple[list[float], bytes]:
    """The seconds from the first byte sent to the last received, and the last reply's body."""
    encoded = request.encode()
    seconds, body = [], bytearray()
    with socket.create_connection(("127.0.0.1", port)) as client, client.makefile("rb") as reader:
        for _ in range(repeats):
            start = time.perf_counter()
            client.sendall(encoded)
            head = b"".join(iter(lambda: reader.readline() or b"\r\n", b"\r\n")).lower()
            size = int(head.split(b"\ncontent-length:")[1].split()[0])
            body = body if len(body) == size else bytearray(size)
            reader.readinto(body)
            seconds.append(time.perf_counter() - start)
            if not head.startswith(b"http/1.1 200"):
                raise RuntimeError(body.decode())
    return seconds, bytes(body)


def run_wrk(port: int, request: Request, clients: int, seconds: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        raw, script = Path(folder, "request"), Path(folder, "post.lua")
        raw.write_bytes(request.encode())
        # Without a request() function, wrk asks for the request once and runs no Lua after that.
        script.write_text(
            f'local raw = io.open("{raw}", "rb"):read("*a")\n'
            "wrk.format = function() return raw end\n"
        )
        command = ["wrk", "-t1", f"-c{clients}", f"-d{seconds}s", "-s", str(script)]
        return subprocess.check_output([*command, f"http://127.0.0.1:{port}"], text=True)


def requests_a_second(port: int, request: Request, clients: int, seconds: int) -> float:
    report = run_wrk(port, request, clients, seconds)
    rate = re.search(r"Requests/sec:\s+([\d.]+)", report)
    if not rate or "Non-2xx" in report or "Socket errors" in report:
        raise RuntimeError(report)
    return float(rate[1])
