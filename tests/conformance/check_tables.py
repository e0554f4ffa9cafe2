"""Compares exports of scikit-learn, XGBoost, LightGBM and CatBoost with ONNX Runtime: the same
labels, and scores within 1e-5, also for values on a threshold and beside it."""

import argparse
import json
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime

from tests.conformance.repository import DATATYPES, DTYPES, difference, refusals, serve_models
from tests.conformance.serving import Server
from tests.conformance.table_models import EXPORTS, Export, Feed

TOLERANCE = 1e-5


def open_reference(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    """Its default locale, en_US.UTF-8, may not be installed."""
    model = onnx.ModelProto.FromString(model.SerializeToString())
    for node in model.graph.node:
        if node.op_type == "StringNormalizer":
            node.attribute.append(onnx.helper.make_attribute("locale", "C.UTF-8"))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def put_on_thresholds(model: onnx.ModelProto, x: np.ndarray) -> None:
    """Moves the features of every other row to a threshold, or to a neighbour of one."""
    random = np.random.default_rng(0)
    for node in model.graph.node:
        if not node.op_type.startswith("TreeEnsemble"):
            continue
        lists = {attribute.name: attribute for attribute in node.attribute}
        features = np.array(lists["nodes_featureids"].ints)
        values = np.array(lists["nodes_values"].floats, x.dtype)
        near = np.stack([values, values, np.nextafter(values, 9), np.nextafter(values, -9)])
        for feature in set(features):
            x[::2, feature] = random.choice(near[:, features == feature].ravel(), len(x[::2]))


def make_feed(export: Export, model: onnx.ModelProto, rows: int) -> Feed:
    feed = export.data(rows, 1)
    if "x" in feed and feed["x"].dtype.kind == "f":
        put_on_thresholds(model, feed["x"])
    return dict(zip([port.name for port in model.graph.input], feed.values(), strict=True))


def infer(server: Server, name: str, feed: Feed) -> list[np.ndarray]:
    inputs = [
        {
            "name": key,
            "datatype": DATATYPES.get(x.dtype, "BYTES"),
            "shape": x.shape,
            "data": x.tolist(),
        }
        for key, x in feed.items()
    ]
    return [
        np.array(output["data"], DTYPES.get(output["datatype"], object)).reshape(output["shape"])
        for output in server.post(f"/v2/models/{name}/infer", {"inputs": inputs})["outputs"]
    ]


def compare(got: np.ndarray, expected: np.ndarray | list[dict], spec: dict) -> str:
    if isinstance(expected, list):
        if set(spec.get("classes", [])) != set(expected[0]):
            return f"the classes are {spec.get('classes')}"
        expected = np.array([[row[key] for key in spec["classes"]] for row in expected], "f4")
    if expected.dtype == object:
        return "" if got.tolist() == expected.tolist() else "the labels differ"
    return difference(got, expected, TOLERANCE, TOLERANCE)


def fault_of(server: Server, export: Export, model: onnx.ModelProto, rows: int) -> str:
    feed = make_feed(export, model, rows)
    with server.request(f"/v2/models/{export.name}") as response:
        specs = json.load(response)["outputs"]
    got = infer(server, export.name, feed)
    reference = open_reference(model)
    expected = reference.run(None, feed)
    if export.name == "stop_words":  # it would drop the row of a text that is one stop word
        each = [reference.run(None, {"text": text[None]}) for text in feed["text"]]
        expected = [np.concatenate([row[0] for row in each]), [row[1][0] for row in each]]
    if export.name == "one_class":  # it adds in FP32, and strays 2e-5 from scikit-learn
        expected[1] = export.train().decision_function(feed["x"]).astype("f4")[:, None]
    fault = "".join(map(compare, got, expected, specs))

    def differs_alone(row: int) -> bool:
        alone = infer(server, export.name, {key: x[row : row + 1] for key, x in feed.items()})
        pairs = zip(alone, got, strict=True)
        return any(len(b) == rows and a.tolist() != b[row : row + 1].tolist() for a, b in pairs)

    with ThreadPoolExecutor(4) as pool:
        return fault or "a row alone has other bits" * any(pool.map(differs_alone, range(8)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", action="store_true")
    rows = 200 if parser.parse_args().sample else 5000
    models = {export.name: onnx.load(export.path()) for export in EXPORTS}
    files = {name: model.SerializeToString() for name, model in models.items()}
    with serve_models(files, "--threads", "1") as server:
        faults = refusals(server)
        for export in EXPORTS:
            try:
                faults.setdefault(export.name, fault_of(server, export, models[export.name], rows))
            except (RuntimeError, KeyError) as error:
                faults.setdefault(export.name, str(error))
    wrong = {name: fault for name, fault in faults.items() if fault}
    for name, fault in wrong.items():
        print(f"WRONG {name}: {fault}")
    print(f"{len(EXPORTS) - len(wrong)} of {len(EXPORTS)} exports agree, on {rows} rows each")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
