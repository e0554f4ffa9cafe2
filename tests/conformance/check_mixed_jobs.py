"""Has one server, short of memory, do every kind of job at once while its models are reloaded.
Each answer must be the one that it gets alone or a 429, probes must answer, every job must get
through while the others press on, and memory must stay flat."""

import argparse
import io
import itertools
import json
import math
import random
import re
import struct
import sys
import time
import wave
from collections.abc import Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection
from threading import Event

from urllib3 import encode_multipart_formdata

from tests.conformance.check_soak import WORDS, Case, check_idle, gauge, post, report_growth
from tests.conformance.serving import Server, serve

MODELS = {
    "nllb": "checkpoints/nllb",
    "whisper": "whisper",
    "embedder": "encoder_jobs/embedder",
    "ranker": "encoder_jobs/ranker",
    "tagger": "encoder_jobs/tagger",
    "qwen2": "checkpoints/qwen2",
    "people": "onnx/cases/table_people.onnx",
}
LIMITS = ["--threads=2", "--memory-budget=8MiB", "--max-bytes-in-flight=12MiB", "--max-queue=2"]
CLIENTS = 4  # of each job
VARIANTS = 6
PATIENCE_SECONDS = 120  # for a round, which takes under one
VARYING = re.compile(rb'"(id|created|cached_tokens)":[^,}]*')


def text(rng: random.Random, words: int) -> str:
    return " ".join(rng.choices(WORDS, k=words)).capitalize() + "."


def json_case(path: str, **body: object) -> Case:
    return Case(path, json.dumps(body).encode())


def translations(rng: random.Random) -> list[Case]:
    page = "".join(f"<p>{text(rng, 5)} <b>{text(rng, 2)}</b>" for _ in range(rng.choice([1, 4])))
    usual = {"source": "fr", "target": "de", "parameters": {"max_new_tokens": 6, "num_beams": 2}}
    return [
        json_case("/translate", q=text(rng, 6), **usual),
        json_case("/translate", q=page, format="html", **usual),
    ]


def recording(rng: random.Random, seconds: int) -> bytes:
    pitch, rate = rng.uniform(0.05, 0.3), 8000
    swelling = (9000 * math.sin(pitch * i) * math.sin(i / 700) for i in range(rate * seconds))
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, rate, 0, "NONE", ""))
        writer.writeframes(struct.pack(f"<{rate * seconds}h", *map(int, swelling)))
    return file.getvalue()


def speech(rng: random.Random) -> list[Case]:
    def case(seconds: int, **fields: str) -> Case:
        file = ("talk.wav", recording(rng, seconds))
        usual = {"model": "whisper", "file": file, "max_new_tokens": "8", "num_beams": "2"}
        body, kind = encode_multipart_formdata(usual | fields)
        return Case("/v1/audio/transcriptions", body, headers={"Content-Type": kind})

    words = {"response_format": "verbose_json", "timestamp_granularities[]": "word"}
    return [case(1, **words), case(rng.choice([2, 35]), stream="true", safeguards="false")]


def encoders(rng: random.Random) -> list[Case]:
    texts = [text(rng, rng.randint(1, 40)) for _ in range(rng.choice([1, 8, 300]))]
    return [
        json_case("/v1/embeddings", model="embedder", input=texts, truncate=True),
        json_case("/v1/rerank", model="ranker", query="old", documents=texts, truncate=True),
        post("tagger", "predict", {"inputs": " ".join(texts[:8])}),
    ]


def chat(rng: random.Random) -> list[Case]:
    """The second turn can start from the first one's keys."""
    turns = [{"role": role, "content": text(rng, 2)} for role in ("user", "assistant", "user")]
    usual = {"model": "qwen2", "max_tokens": 6, "seed": 1}
    return [
        json_case("/v1/chat/completions", messages=turns[:1], num_beams=2, temperature=0, **usual),
        json_case("/v1/chat/completions", messages=turns, stream=True, **usual),
    ]


def trees(rng: random.Random) -> list[Case]:
    def case(rows: int) -> Case:
        columns = [
            ("Age__years_", "FP32", [rng.randint(0, 5) for _ in range(rows)]),
            ("children", "INT64", [rng.randint(0, 3) for _ in range(rows)]),
            ("city", "BYTES", rng.choices(["Oslo", "Köln, DE"], k=rows)),
        ]
        inputs = [dict(name=n, datatype=t, shape=[rows, 1], data=data) for n, t, data in columns]
        return post("people", "infer", {"inputs": inputs})

    return [case(1), case(rng.choice([20, 5000]))]


def reloads() -> list[Case]:
    return [Case(f"/v2/repository/models/{name}/load", b"{}") for name in MODELS]


def ask(connection: HTTPConnection, case: Case) -> tuple[int, bytes]:
    connection.request("POST" if case.body else "GET", case.path, case.body, case.headers)
    response = connection.getresponse()
    return response.status, VARYING.sub(b"", response.read())


@dataclass
class Client:
    """It sends a refused request again, so a large one must get through too."""

    name: str
    cases: Iterator[Case]
    quota: int  # of answers in each round
    may_be_refused: bool = True
    pause: float = 0
    answers: int = 0
    refusals: int = 0
    longest_wait: float = 0

    def get_answer(self, connection: HTTPConnection, case: Case, over: Event) -> None:
        start = time.monotonic()
        status, answer = ask(connection, case)
        while status == 429 and self.may_be_refused:
            self.refusals += 1
            if over.wait(0.002):
                return
            status, answer = ask(connection, case)
        if (status, answer) != (200, case.answer):
            raise RuntimeError(f"{case.path}: {status} {answer!r:.600}\nalone {case.answer!r:.600}")
        self.answers += 1
        self.longest_wait = max(self.longest_wait, time.monotonic() - start)

    def press(self, server: Server, over: Event) -> None:
        with closing(server.connect()) as connection:
            while not over.wait(self.pause):
                self.get_answer(connection, next(self.cases), over)


def answer_alone(server: Server, cases: list[Case]) -> list[Case]:
    with closing(server.connect()) as connection:
        for case in cases:
            status, case.answer = ask(connection, case)
            assert status == 200, (case.path, case.answer)
    return cases


def make_clients(server: Server) -> list[Client]:
    rng = random.Random(0)
    clients = []
    for job in (translations, speech, encoders, chat, trees):
        cases = answer_alone(server, [case for _ in range(VARIANTS) for case in job(rng)])
        for _ in range(CLIENTS):
            clients.append(Client(job.__name__, itertools.cycle(rng.sample(cases, len(cases))), 2))
    probes = [Case(f"/v2/{path}", None) for path in ("health/live", "health/ready")]
    probes += [Case(f"/v2/models/{name}/ready", None) for name in MODELS]
    for name, cases in {"probes": probes, "reloads": reloads()}.items():
        cycle = itertools.cycle(answer_alone(server, cases))
        clients.append(Client(name, cycle, len(cases), may_be_refused=False, pause=0.01))
    return clients


def run_round(server: Server, clients: list[Client]) -> None:
    """All press on until the last has had its quota."""
    goals = [(client, client.answers + client.quota) for client in clients]
    deadline, over = time.monotonic() + PATIENCE_SECONDS, Event()
    with ThreadPoolExecutor(len(clients)) as pool:
        running = [pool.submit(client.press, server, over) for client in clients]
        while starved := [client.name for client, goal in goals if client.answers < goal]:
            if wait(running, 0.02, FIRST_EXCEPTION).done or time.monotonic() > deadline:
                break
        over.set()
    for future in running:
        future.result()
    if starved:
        sys.exit(f"these were starved: {starved}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", action="store_true")
    rounds = 12 if parser.parse_args().sample else 100
    sources = [f"{name}=tests/fixtures/{path}" for name, path in MODELS.items()]
    resident = []
    with serve(*sources, *LIMITS, "--model-control=on", quiet=True) as server:
        clients = make_clients(server)
        for _ in range(rounds):
            run_round(server, clients)
            answer_alone(server, reloads())  # frees the buffers that models keep for a while
            resident.append(gauge(server, "process_resident_memory_bytes"))
        check_idle(server)
    for client in clients:
        counts = f"{client.answers} answers, {client.refusals} refusals"
        print(f"{client.name}: {counts}, at most {client.longest_wait:.2f} s for one")
    if not any(client.refusals for client in clients):
        sys.exit("the limits were never reached")
    sys.exit(not report_growth(resident))


if __name__ == "__main__":
    main()
