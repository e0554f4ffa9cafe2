"""Models of tables and texts, trained on seeded data and exported as their users export them."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import pandas as pd
from skl2onnx import convert_sklearn
from skl2onnx.common import data_types
from sklearn import (
    calibration,
    cluster,
    decomposition,
    ensemble,
    impute,
    linear_model,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

from tests.conformance.cache import FOLDER

Feed = dict[str, np.ndarray]
PACKAGES = ["scikit-learn", "skl2onnx", "onnxmltools", "xgboost-cpu", "lightgbm", "catboost"]
NUMERIC = ["age", "income", "height"]
CITIES = ["Zürich", "São Paulo", "Oslo", "New York", "東京"]
TOPICS = [
    "the striker scored a late Goal and the keeper's team won 3-1 in München",
    "Prices rose by 2.5% as the bank raised its RATES, and the café closed ÉTÉ",
    "a new kernel patch fixes the_driver and a race in C++ code; İstanbul ΟΔΟΣ",
]


def numbers(rows: int, seed: int, missing: bool = False, dtype: str = "f4") -> Feed:
    """The last two columns hold small whole numbers, which can be categories."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 8))
    x[:, 6:] = random.integers(0, 9, (rows, 2))
    if missing:
        x[random.random(x.shape) < 0.1] = np.nan
    return {"x": x.astype(dtype)}


def gaps(rows: int, seed: int) -> Feed:
    return numbers(rows, seed, missing=True)


def doubles(rows: int, seed: int) -> Feed:
    return numbers(rows, seed, dtype="f8")


def counts(rows: int, seed: int) -> Feed:
    return {"x": np.random.default_rng(seed).integers(0, 6, (rows, 8))}


def people(rows: int, seed: int) -> Feed:
    """Any seed but that of training also gives a city that training did not."""
    random = np.random.default_rng(seed)
    table = gaps(rows, seed)["x"]
    return {
        **{name: table[:, i : i + 1].copy() for i, name in enumerate(NUMERIC)},
        "children": random.integers(0, 4, (rows, 1)),
        "city": random.choice(CITIES + ["", "Lima"] * (seed > 0), (rows, 1)).astype(object),
    }


def texts(rows: int, seed: int) -> Feed:
    random = np.random.default_rng(seed)
    words = [TOPICS[i % 3].split() * 3 + TOPICS[(i + 1) % 3].split() for i in range(rows)]
    lines = [" ".join(random.choice(choices, random.integers(0, 25))) for choices in words]
    return {"text": np.array(lines, object)[:, None]}


def reviews(rows: int, seed: int) -> Feed:
    return people(rows, seed) | texts(rows, seed)


def signal(feed: Feed) -> np.ndarray:
    """What the models learn."""
    if "text" in feed:
        return np.arange(len(feed["text"])) % 3 - 1.0
    if "city" in feed:
        return np.nan_to_num(feed["age"][:, 0]) + (feed["city"][:, 0] == "Oslo") - 0.2
    x = np.nan_to_num(feed["x"].astype("f8"))
    total = x[:, 0] + x[:, 1] * x[:, 2] + np.sin(3 * x[:, 3]) + (x[:, 6] % 3 == 0)
    return (total - total.mean()) / total.std()


TARGETS: dict[str, Callable[[np.ndarray], Any]] = {
    "value": lambda y: y,
    "values": lambda y: np.stack([y, y * y], 1),
    "count": lambda y: np.exp(y / 2),
    "binary": lambda y: (y > 0).astype("i8"),
    "yes": lambda y: np.where(y > 0, "yes", "no"),
    "class": lambda y: np.digitize(y, [-0.5, 0.5]),
    "code": lambda y: np.array([-7, 10, 400, 5])[np.digitize(y, [-0.5, 0, 0.5])],
    "name": lambda y: np.array(["low", "médium", "high"])[np.digitize(y, [-0.5, 0.5])],
}


def input_types(feed: Feed, types: Any = data_types) -> list[tuple[str, Any]]:
    names = {"float32": "Float", "float64": "Double", "int64": "Int64", "object": "String"}
    return [
        (name, getattr(types, f"{names[x.dtype.name]}TensorType")([None, x.shape[1]]))
        for name, x in feed.items()
    ]


def export(model: Any, feed: Feed, **options: Any) -> onnx.ModelProto:
    """A fitted model of any of the four libraries."""
    library = type(model).__module__.split(".")[0]
    if library == "sklearn":
        return convert_sklearn(
            model,
            initial_types=input_types(feed),
            options=options or None,
            target_opset={"": 21, "ai.onnx.ml": 3},
        )
    if library == "catboost":
        with TemporaryDirectory() as folder:
            model.save_model(f"{folder}/model.onnx", format="onnx")
            return onnx.load(f"{folder}/model.onnx")
    import onnxmltools
    from onnxmltools.convert.common import data_types as types

    convert = getattr(onnxmltools, f"convert_{library}")
    return convert(model, initial_types=input_types(feed, types), **options)


def cache_path(name: str) -> Path:
    return FOLDER / "tables" / "-".join(map(version, PACKAGES)) / name


@dataclass
class Export:
    name: str
    make: Callable[[], Any]
    data: Callable[[int, int], Feed] = numbers
    target: str = "value"
    options: dict[str, Any] = field(default_factory=dict)
    fit: dict[str, Any] = field(default_factory=dict)

    def train(self) -> Any:
        feed = self.data(400, 0)
        table = pd.DataFrame({name: x[:, 0] for name, x in feed.items()})
        x = feed["x"] if "x" in feed else table if len(feed) > 1 else table["text"]
        np.random.seed(0)
        return self.make().fit(x, TARGETS[self.target](signal(feed)), **self.fit)

    def path(self) -> Path:
        path = cache_path(f"{self.name}.onnx")
        if not path.exists():
            with warnings.catch_warnings(action="ignore"):
                model = export(self.train(), self.data(1, 0), **self.options)
            path.parent.mkdir(parents=True, exist_ok=True)
            onnx.save(model, path)
        return path


def columns(encoder: Any, *others: Any) -> Any:
    numeric = make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler())
    return make_column_transformer((numeric, NUMERIC), (encoder, ["city"]), *others)


def one_hot() -> Any:
    return preprocessing.OneHotEncoder(handle_unknown="ignore")


def ordinal() -> Any:
    return preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)


def steps(*makers: Callable[[], Any]) -> Callable[[], Any]:
    return lambda: make_pipeline(*(make() for make in makers))


def linear_models() -> Iterator[Export]:
    logistic = linear_model.LogisticRegression
    scaler = preprocessing.StandardScaler
    yield Export("linear", linear_model.LinearRegression)
    yield Export("linear_fp64", steps(scaler, linear_model.LinearRegression), doubles)
    yield Export(
        "ridge_targets", steps(preprocessing.RobustScaler, linear_model.Ridge), target="values"
    )
    yield Export("logistic", steps(scaler, logistic), target="yes")
    yield Export("logistic_classes", logistic, target="code", options={"zipmap": False})
    yield Export("logistic_fp64", logistic, doubles, "name", {"zipmap": False})
    yield Export(
        "logistic_integers",
        logistic,
        counts,
        "class",
        {"output_class_labels": True, "zipmap": False},
    )
    yield Export(
        "normalised", steps(preprocessing.Normalizer, linear_model.SGDClassifier), target="name"
    )
    yield Export("linear_svc", svm.LinearSVC, target="name")
    yield Export("ridge_classes", linear_model.RidgeClassifier, target="binary")
    yield Export("sgd", lambda: linear_model.SGDClassifier(loss="log_loss"), target="class")
    yield Export(
        "selected",
        steps(lambda: SelectKBest(k=4), preprocessing.PolynomialFeatures, logistic),
        target="binary",
    )
    yield Export(
        "binned",
        steps(lambda: preprocessing.KBinsDiscretizer(encode="onehot-dense"), logistic),
        target="class",
    )
    yield Export(
        "bernoulli", steps(preprocessing.Binarizer, naive_bayes.BernoulliNB), target="name"
    )
    yield Export(
        "gaussian", steps(lambda: decomposition.PCA(4), naive_bayes.GaussianNB), target="code"
    )
    yield Export("neighbours", neighbors.KNeighborsClassifier, target="name")
    yield Export("means", lambda: cluster.KMeans(4))
    yield Export(
        "network",
        steps(preprocessing.MinMaxScaler, lambda: neural_network.MLPClassifier(16, max_iter=30)),
        target="name",
    )
    yield Export(
        "calibrated",
        lambda: calibration.CalibratedClassifierCV(svm.LinearSVC(), cv=2),
        target="class",
    )


def support_vector_machines() -> Iterator[Export]:
    scaler = preprocessing.StandardScaler
    yield Export("svc", steps(scaler, svm.SVC), target="yes")
    yield Export("svc_classes", steps(scaler, lambda: svm.SVC(kernel="poly")), target="code")
    yield Export("svc_probability", lambda: svm.SVC(probability=True), target="name")
    yield Export(
        "svc_linear",
        steps(scaler, lambda: svm.SVC(kernel="linear", probability=True)),
        target="binary",
    )
    yield Export("svr", svm.SVR)
    yield Export("svr_sigmoid", steps(scaler, lambda: svm.NuSVR(kernel="sigmoid", gamma=0.02)))
    yield Export("one_class", svm.OneClassSVM)
    yield Export(
        "one_against_rest", lambda: OneVsRestClassifier(svm.SVC(probability=True)), target="class"
    )


def forests() -> Iterator[Export]:
    forest = ensemble.RandomForestClassifier
    yield Export("tree", tree.DecisionTreeClassifier, target="name")
    yield Export("tree_integers", tree.DecisionTreeClassifier, counts, "binary")
    yield Export("forest", lambda: forest(20), target="yes")
    yield Export("forest_classes", lambda: forest(20), gaps, "code")
    yield Export("forest_fp64", lambda: forest(10), doubles, "class")
    yield Export("forest_targets", lambda: ensemble.RandomForestRegressor(20), target="values")
    yield Export("extra_trees", lambda: ensemble.ExtraTreesRegressor(20))
    yield Export(
        "boosting", lambda: ensemble.GradientBoostingClassifier(n_estimators=30), target="yes"
    )
    yield Export(
        "boosting_classes",
        lambda: ensemble.GradientBoostingClassifier(n_estimators=10),
        target="name",
    )
    yield Export("boosting_values", lambda: ensemble.GradientBoostingRegressor(n_estimators=30))
    yield Export(
        "histograms", lambda: ensemble.HistGradientBoostingClassifier(max_iter=20), gaps, "class"
    )
    yield Export("adaboost", lambda: ensemble.AdaBoostClassifier(n_estimators=5), target="class")
    yield Export("isolation", lambda: ensemble.IsolationForest(n_estimators=3))
    yield Export(
        "voting",
        lambda: ensemble.VotingClassifier(
            [("a", forest(5)), ("b", linear_model.LogisticRegression())],
            voting="soft",
            flatten_transform=False,
        ),
        target="name",
    )


def pipelines() -> Iterator[Export]:
    logistic = linear_model.LogisticRegression
    kept = ("passthrough", ["children"])
    yield Export(
        "mixed",
        steps(lambda: columns(one_hot(), (one_hot(), ["children"])), logistic),
        people,
        "yes",
    )
    yield Export(
        "mixed_forest",
        steps(lambda: columns(ordinal(), kept), lambda: ensemble.RandomForestClassifier(10)),
        people,
        "name",
    )
    filled = steps(
        lambda: impute.SimpleImputer(missing_values="", strategy="constant", fill_value="Oslo"),
        one_hot,
    )
    yield Export("mixed_filled", steps(lambda: columns(filled()), linear_model.Ridge), people)
    yield Export(
        "mixed_text",
        steps(lambda: columns(one_hot(), (TfidfVectorizer(), "text")), logistic),
        reviews,
        "name",
    )
    yield Export("tfidf", steps(TfidfVectorizer, logistic), texts, "name")
    yield Export(
        "bigrams",
        steps(lambda: TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), logistic),
        texts,
        "class",
    )
    yield Export(
        "word_counts",
        steps(
            lambda: CountVectorizer(lowercase=False, token_pattern=r"\S+"),
            naive_bayes.MultinomialNB,
        ),
        texts,
        "name",
    )
    yield Export(
        "stop_words",
        steps(lambda: CountVectorizer(stop_words="english", ngram_range=(1, 2)), logistic),
        texts,
        "name",
    )
    yield Export(
        "characters",
        steps(lambda: TfidfVectorizer(analyzer="char", ngram_range=(1, 3)), logistic),
        texts,
        "yes",
    )


def boosters() -> Iterator[Export]:
    def xgboost(kind: str, **options: Any) -> Callable[[], Any]:
        return lambda: getattr(__import__("xgboost"), kind)(n_estimators=30, n_jobs=1, **options)

    def lightgbm(kind: str, **options: Any) -> Callable[[], Any]:
        return lambda: getattr(__import__("lightgbm"), kind)(
            n_estimators=30, n_jobs=1, verbose=-1, **options
        )

    def catboost(kind: str) -> Callable[[], Any]:
        return lambda: getattr(__import__("catboost"), kind)(
            30, thread_count=1, verbose=0, allow_writing_files=False
        )

    yield Export("xgboost", xgboost("XGBClassifier"), gaps, "binary")
    yield Export("xgboost_classes", xgboost("XGBClassifier"), gaps, "class")
    yield Export("xgboost_values", xgboost("XGBRegressor", max_depth=10), gaps)
    yield Export(
        "xgboost_counts", xgboost("XGBRegressor", objective="count:poisson"), target="count"
    )
    yield Export("lightgbm", lightgbm("LGBMClassifier"), gaps, "yes")
    yield Export("lightgbm_classes", lightgbm("LGBMClassifier"), gaps, "code", {"zipmap": False})
    yield Export(
        "lightgbm_categories",
        lightgbm("LGBMRegressor", min_data_per_group=5, cat_smooth=1),
        gaps,
        fit={"categorical_feature": [6, 7]},
    )
    yield Export("lightgbm_split", lightgbm("LGBMRegressor"), options={"split": 10})
    yield Export("catboost", catboost("CatBoostClassifier"), gaps, "binary")
    yield Export("catboost_classes", catboost("CatBoostClassifier"), target="name")
    yield Export("catboost_values", catboost("CatBoostRegressor"), gaps)


EXPORTS = [*linear_models(), *support_vector_machines(), *forests(), *pipelines(), *boosters()]
