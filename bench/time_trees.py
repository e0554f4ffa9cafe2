"""Times tree ensembles in process: beamd's engine, ONNX Runtime, and each library's own predict.

Every call gets other rows than the last, or the CPU would learn the branches by heart.
"""

import argparse
import itertools
import json
import os
import pickle
import statistics
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.metadata import version
from typing import Any

import lightgbm
import numpy as np
import onnx
import xgboost
from sklearn.ensemble import RandomForestClassifier

from bench.report import Row, markdown, publish
from bench.serving.load import json_request, requests_a_second
from bench.time_onnx import Call, sessions, take_turn
from bench.time_onnx_operators import call_seconds, engine
from tests.conformance.repository import difference, infer
from tests.conformance.serving import serve
from tests.conformance.table_models import cache_path, export

FEATURES = 30
TREES = [100, 1000]
ROWS = [1, 100, 10_000]
TURN_SECONDS = 0.1
PAUSE_SECONDS = 0.05
CLIENTS = 64
THREADS = len(os.sched_getaffinity(0))
MODELS: dict[str, Callable[[int], Any]] = {
    "XGBoost": lambda trees: xgboost.XGBClassifier(n_estimators=trees, learning_rate=30 / trees),
    "LightGBM": lambda trees: lightgbm.LGBMClassifier(n_estimators=trees, verbose=-1),
    "Random forest": lambda trees: RandomForestClassifier(trees, max_depth=12, max_samples=2000),
}
PAGE = """\
# Tree ensembles

Classifiers of two classes on {features} features, with each library's default shape of tree; the
forest's are up to 12 deep. All run in process, on {threads} threads or on one where a peer is
faster so, and each call gets new rows. ONNX Runtime's times leave out the cost of calling it from
Python, and those of `predict` do not. A time is the median of {rounds} interleaved turns.

{table}

As a geometric mean, beamd is {mean:.1f} times as fast as ONNX Runtime. The peers are {versions}.

Over HTTP, with {clients} clients on the same cores, each sending rows as JSON:

{served}
"""


def make_rows(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, FEATURES)).astype("f4")
    signal = np.sin(2 * x[:, :10]).sum(1) + (x[:, 10:20] * x[:, 20:]).sum(1) / 2
    return x, (signal + random.normal(size=count) > 0).astype("i8")


def trained(name: str, trees: int) -> tuple[Any, Any]:
    """The model, and the path of its export."""
    path = cache_path(f"{name} {trees}.onnx".replace(" ", "_"))
    if not path.exists():
        x, y = make_rows(20_000, 0)
        model = MODELS[name](trees).set_params(random_state=0).fit(x, y)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".pickle").write_bytes(pickle.dumps(model))
        options = {} if name == "XGBoost" else {"zipmap": False}
        exported = export(model, {"x": x}, **options)
        # LightGBM's export declares one label, and ONNX Runtime would spend time warning of more.
        exported.graph.output[0].type.tensor_type.shape.dim[0].Clear()
        onnx.save(exported, path)
    return pickle.loads(path.with_suffix(".pickle").read_bytes()), path


def own_predictors(name: str, model: Any) -> Iterator[Callable[[np.ndarray], Any]]:
    """The library's quickest call, with each number of threads."""
    for threads in {1, THREADS}:
        if name == "XGBoost":
            booster = model.get_booster().copy()
            booster.set_param({"nthread": threads})
            yield partial(booster.inplace_predict, validate_features=False)
        elif name == "LightGBM":
            yield partial(model.booster_.predict, num_threads=threads)


def seconds_of(call: Call) -> float:
    return take_turn(call, TURN_SECONDS, PAUSE_SECONDS)


def fastest(predictors: Sequence[Callable[[Any], Any]], batches: list[Any]) -> Call:
    def cycling(predict: Callable[[Any], Any]) -> Call:
        endless = itertools.cycle(batches)
        return lambda: predict(next(endless))

    return min(map(cycling, predictors), key=seconds_of)


def check_answers(path: Any, x: np.ndarray, peers: list[np.ndarray]) -> None:
    with serve(f"model={path}", quiet=True) as server:
        ours = infer(server, "model", {"x": x})["probabilities"][:, 1]
    for theirs in peers:
        if fault := difference(ours, theirs.astype("f4"), 0, 1e-5):
            raise RuntimeError(f"{path}: {fault}")


def time_model(name: str, trees: int, rounds: int) -> Iterator[tuple[Row, float]]:
    model, path = trained(name, trees)
    x = make_rows(2 * max(ROWS), 1)[0]
    runs = [
        partial(session.run, None)
        for session in itertools.islice(sessions(path), len({1, THREADS}))
    ]
    own = list(own_predictors(name, model))
    check_answers(path, x[:200], [runs[0]({"x": x[:200]})[1][:, 1], *(f(x[:200]) for f in own)])
    for rows in ROWS:
        batches = np.split(x, len(x) // rows)
        peers = [fastest(runs, [{"x": batch} for batch in batches])]
        peers += [fastest(own, batches)] if own else []
        with engine(path, {"x": x}) as turn:
            turns = [[turn(TURN_SECONDS, rows)[0], *map(seconds_of, peers)] for _ in range(rounds)]
        ours, runtime, *library = map(statistics.median, zip(*turns, strict=True))
        runtime -= call_seconds()
        cells = [f"{1e6 * ours:,.1f}", f"{1e6 * runtime:,.1f}", f"{runtime / ours:.1f}"]
        cells += [f"{1e6 * library[0]:,.0f}", f"{library[0] / ours:.1f}"] if own else ["", ""]
        print(name, trees, rows, *cells, flush=True)
        yield [name, trees, f"{rows:,}", *cells], runtime / ours


def time_serving(name: str, trees: int, seconds: int) -> Row:
    batches = [make_rows(rows, 1)[0] for rows in ROWS[:2]]
    requests = [
        json_request("model", x, json.dumps(x.astype("f8").round(4).tolist())) for x in batches
    ]
    with serve(f"model={trained(name, trees)[1]}", quiet=True) as server:
        rates = [requests_a_second(server.port, request, CLIENTS, seconds) for request in requests]
    return [name, trees, *(f"{rate:,.0f}" for rate in rates)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--trees", type=int, nargs="+", default=TREES)
    parser.add_argument("--seconds", type=int, default=2, help="of each load over HTTP; 0 for none")
    parser.add_argument("models", nargs="*", choices=MODELS, metavar="MODEL")
    arguments = parser.parse_args()
    cases = list(itertools.product(arguments.models or MODELS, arguments.trees))
    timed = [result for case in cases for result in time_model(*case, arguments.rounds)]
    mean = statistics.geometric_mean(ratio for _, ratio in timed)
    served = [time_serving(*case, arguments.seconds) for case in cases if arguments.seconds]
    print(f"geometric mean {mean:.2f}", *served, sep="\n")
    if arguments.models or arguments.trees != TREES or not served:
        return
    header = ["Model", "Trees", "Rows", "beamd, µs", "ONNX Runtime, µs", "Speed-up"]
    peers = ["onnxruntime", "xgboost-cpu", "lightgbm"]
    page = PAGE.format(
        features=FEATURES,
        threads=THREADS,
        rounds=arguments.rounds,
        table=markdown([*header, "Own `predict`, µs", "Speed-up"], [row for row, _ in timed]),
        mean=mean,
        versions=", ".join(f"{peer} {version(peer)}" for peer in peers),
        clients=CLIENTS,
        served=markdown(["Model", "Trees", "Requests/s, 1 row", "Requests/s, 100 rows"], served),
    )
    publish("trees", page)


if __name__ == "__main__":
    main()
