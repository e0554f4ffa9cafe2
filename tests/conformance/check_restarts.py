"""Restarts two replicas in turn, under load, behind the HAProxy configuration in the manual."""

import argparse
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPException
from pathlib import Path

from tests.conformance.manual import blocks
from tests.conformance.serving import Server, serve

REPLICA = ("--threads=1", "--drain-delay=2", "google-t5/t5-small", "config/pronounce")
TEXT = "translate English to German: The house is wonderful, and the garden is in bloom."
# Slow requests are under way at each stop, and quick ones probe each moment of it.
REQUESTS = [
    (f"/v2/models/{model}/{route}", json.dumps({"text_input": text, "num_beams": 4}))
    for model, text in (("t5-small", TEXT), ("pronounce", "house"))
    for route in ("generate", "generate_stream")
]


@contextmanager
def proxy(replicas):
    (config,) = (b.text for b in blocks(Path("docs/deployment.md")) if b.language == "haproxy")
    with socket.create_server(("127.0.0.1", 0)) as front, tempfile.NamedTemporaryFile("w") as file:
        config = config.replace(":8080", f"fd@{front.fileno()}")
        for number, replica in enumerate(replicas, 1):
            config = config.replace(f"10.0.0.{number}:8000", replica.address)
        assert "10.0.0." not in config
        print(config, file=file, flush=True)
        with subprocess.Popen(["haproxy", "-q", "-f", file.name], pass_fds=[front.fileno()]) as run:
            try:
                yield Server(front.getsockname()[1], run.pid)
            finally:
                run.terminate()


def outcome(connection, request):
    """The status and the whole reply, or how the exchange broke. Nothing is tried again."""
    try:
        connection.request("POST", *request)
        response = connection.getresponse()
        return response.status, response.read()
    except (OSError, HTTPException) as error:
        connection.close()
        return type(error).__name__, b""


def losses(front, expected, disturb):
    """Counts the requests that go wrong, by how, while `disturb` runs."""
    results, done = [], threading.Event()

    def client(request, keeps_alive):
        connection = front.connect()
        while not done.wait(0.005):
            status, reply = outcome(connection, request)
            results.append((request[0], status, reply == expected[request]))
            if not keeps_alive:
                connection.close()

    clients = [threading.Thread(target=client, args=(r, k)) for r in REQUESTS for k in (0, 1)]
    for thread in clients:
        thread.start()
    try:
        time.sleep(0.5)
        disturb()
    finally:
        done.set()
        for thread in clients:
            thread.join()
    for path, count in Counter(path for path, _, _ in results).items():
        print(f"  {count} of {path}")
    return Counter((path, status) for path, status, is_right in results if not is_right)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", action="store_true")
    restarts = 2 if parser.parse_args().sample else 8

    with ExitStack() as first, ExitStack() as second:
        lives = (first, second)
        replicas = [life.enter_context(serve(*REPLICA, quiet=True)) for life in lives]
        answers = {request: outcome(replicas[0].connect(), request) for request in REQUESTS}
        assert all(status == 200 for status, _ in answers.values()), answers
        expected = {request: reply for request, (_, reply) in answers.items()}

        def restart_in_turn():
            for index in [0, 1] * (restarts // 2):
                lives[index].close()
                again = serve(*REPLICA, f"--port={replicas[index].port}", quiet=True)
                replicas[index] = lives[index].enter_context(again)
                time.sleep(1)

        def kill_both():
            for replica, life in zip(replicas, lives, strict=True):
                os.kill(replica.pid, signal.SIGKILL)
                with suppress(RuntimeError):
                    life.close()

        with proxy(replicas) as front:
            lost = losses(front, expected, restart_in_turn)
            print(f"{restarts} restarts lost {lost.total()} requests", dict(lost) or "")
            control = losses(front, expected, kill_both)
            print(f"as a control, SIGKILL lost {control.total()}")
    sys.exit(1 if lost or not control else 0)


if __name__ == "__main__":
    main()
