"""Every estimator that scikit-learn tags for the Array API, and its metrics."""

import contextlib
import warnings

import numpy
import pytest
import sklearn
from sklearn import base, linear_model, metrics, model_selection, pipeline, preprocessing, utils
from sklearn.frozen import FrozenEstimator
from support import assert_same, counted

import wgarray as wg

ESTIMATORS = dict(utils.all_estimators())
METHODS = (
    "predict", "predict_proba", "predict_log_proba", "decision_function",
    "transform", "score_samples",
)  # fmt: skip


def data(dtype, rows=120):
    rng = numpy.random.default_rng(0)
    x = rng.normal(size=(rows, 5)) * [3, 2, 1.5, 1, 0.5]
    signal = x @ [0.3, -0.5, 0.2, 0.6, 1] + rng.normal(size=rows)
    return x.astype(dtype), numpy.exp(signal / 4).astype(dtype), numpy.digitize(signal, [-1, 1])


def ridge():
    return linear_model.Ridge(solver="svd")


def classifier():
    return ESTIMATORS["LinearDiscriminantAnalysis"]()


# The arguments under which an estimator has the support, where the defaults will not do.
OPTIONS = {
    "CalibratedClassifierCV": {"estimator": classifier(), "method": "temperature", "cv": 2},
    "FeatureUnion": {
        "transformer_list": [("a", preprocessing.StandardScaler()), ("b", ESTIMATORS["PCA"](2))]
    },
    "GaussianMixture": {"n_components": 2, "init_params": "random", "random_state": 0},
    "GridSearchCV": {"estimator": ridge(), "param_grid": {"alpha": [0.1, 500]}, "cv": 2},
    "LogisticRegression": {"tol": 1e-7},
    "Nystroem": {"n_components": 8, "random_state": 0},
    "PCA": {"n_components": 3},
    "PoissonRegressor": {"tol": 1e-7},
    "RandomizedSearchCV": {
        "estimator": ridge(),
        "param_distributions": {"alpha": [0.1, 9, 500]},
        "n_iter": 2,
        "cv": 2,
        "random_state": 0,
    },
    "Ridge": {"solver": "svd"},
    "RidgeClassifier": {"solver": "svd"},
}


def tagged():
    found = []
    for name, kind in ESTIMATORS.items():
        # One that needs arguments is in OPTIONS, and a deprecated one warns.
        with (
            contextlib.suppress(TypeError, AttributeError),
            warnings.catch_warnings(action="ignore"),
        ):
            found += [name] * utils.get_tags(kind(**OPTIONS.get(name, {}))).array_api_support
    return found


def on_device():
    return sklearn.config_context(array_api_dispatch=True)


def compare(estimator, inputs, dtype):
    tolerance = {"float32": 3e-3, "float64": 1e-5}[dtype]  # L-BFGS stops at another step
    want, arrays = base.clone(estimator).fit(*inputs), [wg.array(x) for x in inputs]
    methods = [name for name in METHODS if hasattr(want, name)]
    with on_device():
        got = base.clone(estimator).fit(*arrays)
        results = [getattr(got, name)(arrays[0]) for name in methods]
        score = got.score(*arrays) if hasattr(got, "score") else None
    assert methods
    for name, result in zip(methods, results):
        expected = getattr(want, name)(inputs[0])
        assert wg.is_wgarray(result), name
        if expected.dtype.kind == "f":  # some estimators widen NumPy's float32
            expected = expected.astype(result.dtype)
        assert_same(result, expected, scaled_atol=tolerance)
    if score is not None:
        assert float(score) == pytest.approx(want.score(*inputs), tolerance)
    for name in {"coef_", "components_", "mean_", "means_", "scale_", "theta_"} & set(vars(want)):
        assert wg.is_wgarray(getattr(got, name)), name


def test_the_tags_are_found():
    assert {*OPTIONS, "GaussianNB", "RidgeCV", "StandardScaler"} - {"RidgeClassifier"} <= {
        *tagged()
    }


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", sorted({*tagged(), *OPTIONS}))
def test_estimator(name, dtype):
    estimator, (x, target, labels) = ESTIMATORS[name](**OPTIONS.get(name, {})), data(dtype)
    inputs = {"LabelEncoder": [labels], "LabelBinarizer": [labels], "KernelCenterer": [x @ x.T]}
    default = [x, labels if base.is_classifier(estimator) else target]
    compare(estimator, inputs.get(name, default), dtype)


@pytest.mark.parametrize(
    "options",
    [
        {"svd_solver": "full", "whiten": True},
        {"svd_solver": "covariance_eigh"},
        {"svd_solver": "randomized", "power_iteration_normalizer": "QR", "random_state": 0},
    ],
    ids=lambda options: options["svd_solver"],
)
def test_pca_solvers(options):
    compare(ESTIMATORS["PCA"](3, **options), data("float32")[:1], "float32")


def test_a_pipeline_is_cross_validated_and_frozen():
    model = pipeline.make_pipeline(preprocessing.StandardScaler(), ridge())
    x, y, _ = data("float64")
    want = model_selection.cross_val_score(model, x, y, cv=3), model.fit(x, y).predict(x)
    x, y = wg.array(x), wg.array(y)
    with on_device():
        assert_same(
            wg.array(model_selection.cross_val_score(model, x, y, cv=3)), want[0], scaled_atol=1e-9
        )
        assert_same(
            FrozenEstimator(model.fit(x, y)).fit(x, y).predict(x), want[1], scaled_atol=1e-9
        )


@pytest.mark.parametrize("name", ["PCA", "Ridge", "LogisticRegression", "StandardScaler"])
def test_the_data_is_never_read_back(name, stream, monkeypatch):
    x, target, labels = map(wg.array, data("float32", 20_000))
    sizes, download = [], stream.runtime.queue.download

    def noting(parts):
        sizes.append(sum(size for *_, size in parts))
        return download(parts)

    monkeypatch.setattr(stream.runtime.queue, "download", noting)
    estimator = ESTIMATORS[name](**OPTIONS.get(name, {}))
    with on_device(), counted() as counts:
        estimator.fit(x, labels if base.is_classifier(estimator) else target)
    assert counts["dispatches"] and max(sizes) < 20_000


@pytest.mark.parametrize(
    "name",
    [
        "accuracy_score", "confusion_matrix", "zero_one_loss", "mean_squared_error", "r2_score",
        "mean_absolute_error", "max_error", "explained_variance_score",
    ],
)  # fmt: skip
def test_metrics(name):
    labels = data("float64")[2]
    guesses = numpy.where(numpy.arange(120) % 4, labels, 0)
    with on_device():
        got = getattr(metrics, name)(wg.array(labels), wg.array(guesses))
    numpy.testing.assert_allclose(numpy.asarray(got), getattr(metrics, name)(labels, guesses))


def test_without_dispatch_any_estimator_works_on_host_copies():
    x, _, labels = data("float32")
    tree = ESTIMATORS["DecisionTreeClassifier"]().fit(wg.array(x), wg.array(labels))
    assert tree.predict(wg.array(x)).tolist() == labels.tolist()
