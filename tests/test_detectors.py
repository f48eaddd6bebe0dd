"""The options and results of the single detectors."""

import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.svm import LinearSVC

import driftsplit as ds
from driftsplit.datasets import make_drift
from tests.support import LATE, customers, make

X, Y, BATCH, BATCH_Y = make_drift("none", n_reference=1500, separation=1, random_state=0)
FRAME, FRAME_Y = customers(1500, seed=1)
NEW, NEW_Y = customers(1000, seed=3)
late = pytest.mark.parametrize("name", LATE)


def test_a_result_is_frozen_and_exports_itself():
    result = make("tabular").fit(FRAME).detect(NEW.assign(income=NEW["income"] + 3, plan="free"))
    assert bool(result) is result.drift is True
    assert result.drifted_features == ["plan", "income"]
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.drift = False
    with pytest.raises(TypeError):
        result.features["plan"] = None
    plain = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert (plain["n_reference"], plain["n_batch"]) == (1500, 1000)
    assert plain["features"]["plan"]["test"] == "chi-squared"
    for backend in ("pandas", "polars"):
        assert list(result.to_frame(backend)["feature"])[:2] == ["plan", "income"]
    assert str(result).startswith("Drift. 2 of 6 columns changed.")


def test_a_nan_statistic_is_no_verdict():
    with pytest.raises(ValueError, match="NaN"):
        ds.DriftResult(drift=False, statistic=np.nan, threshold=1, effect=0)


def test_overrides():
    overrides = {"income": "psi", "visits": "chi2", "plan": "psi"}
    features = ds.TabularDetector(overrides=overrides).fit(FRAME).detect(NEW).features
    tests = [features[name].test for name in ("income", "visits", "plan", "region")]
    assert tests == ["PSI", "chi-squared", "PSI", "chi-squared"]
    psi = ds.PSIDetector().fit(FRAME).detect(NEW).features
    assert features["income"].statistic == psi["income"].statistic
    with pytest.raises(ValueError, match="not numeric"):
        ds.TabularDetector(overrides={"plan": "ks"}).fit(FRAME)


@pytest.mark.parametrize(
    ("statistic", "value"),
    [
        ("mean", 49.5),
        ("std", np.arange(100).std()),
        ("min", 0),
        ("q05", 4),
        ("median", 49),
        ("q95", 94),
        ("max", 99),
        ("missing", 0.2),
    ],
)
def test_a_users_limit_replaces_the_test(statistic, value):
    rows = pd.DataFrame({"age": [*range(100), *[None] * 25]})

    def alarms(low, high):
        detector = ds.SummaryStatisticDetector(limits={"age": {statistic: (low, high)}})
        return detector.fit(rows).detect(iter([rows[:30], rows[30:]])).drift

    assert not alarms(value - 0.01, value + 0.01)
    assert alarms(value + 0.01, None)
    assert alarms(None, value - 0.01)


def test_the_autoencoder_sees_a_flipped_correlation():
    old, new = X[:, 5:9].copy(), BATCH[:, 5:9].copy()
    old[:, 1] += 2 * old[:, 0]
    detector = make("pca", method="autoencoder").fit(old)
    assert not detector.detect(new + np.outer(new[:, 0], [0, 2, 0, 0])).drift
    assert detector.detect(new - np.outer(new[:, 0], [0, 2, 0, 0])).drift


def test_d3_takes_any_classifier():
    authors = make("d3", classifier=LogisticRegression(), min_effect=0.2).fit(X)
    assert authors.detect(BATCH + 2 * np.eye(20)[7]).drifted_features == [7]
    assert not authors.detect(BATCH * 3).drift
    assert make("d3", classifier=RandomForestClassifier(20)).fit(X).detect(BATCH * 3).drift


@pytest.mark.parametrize("name", ["student", "prediction"])
@pytest.mark.parametrize("estimator", [None, LinearRegression()], ids=repr)
def test_regression(name, estimator):
    detector = make(name, estimator=estimator).fit(X[:, :6], 3 * X[:, 0] + X[:, 1])
    assert not detector.detect(BATCH[:, :6]).drift
    assert detector.detect(BATCH[:, :6] * [3, 1, 1, 1, 1, 1]).drifted_features == [0]


@pytest.mark.parametrize("is_own_rows", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(30, random_state=0),
        RandomForestRegressor(20, random_state=0),
        LinearSVC(),
    ],
    ids=type,
)
def test_prediction_drift_needs_no_labels_with_a_frozen_model(model, is_own_rows):
    train = (X, Y) if is_own_rows else make_drift(n_reference=500, separation=1, random_state=5)[:2]
    detector = make("prediction", estimator=FrozenEstimator(model.fit(*train))).fit(X)
    assert not detector.detect(BATCH).drift
    assert detector.detect(BATCH + 0.5).drift


def test_performance_is_fishers_test_and_only_a_fall_alarms():
    model = LogisticRegression().fit(*make_drift(separation=1, random_state=5)[:2])
    detector = make("performance", estimator=FrozenEstimator(model)).fit(X, Y)
    worse = np.where(np.arange(1000) < 100, 1 - BATCH_Y, BATCH_Y)
    old, new = np.sum(model.predict(X) != Y), np.sum(model.predict(BATCH) != worse)
    expected = fisher_exact([[new, 1000 - new], [old, len(X) - old]], "greater").pvalue
    assert detector.detect(BATCH, worse).pvalue == pytest.approx(expected)
    assert not detector.detect(BATCH, model.predict(BATCH)).drift


@pytest.mark.parametrize("scoring", ["roc_auc", "neg_log_loss", "r2", None])
def test_performance_takes_any_metric(scoring):
    is_regression = scoring in ("r2", None)
    y, batch_y = (
        (rows[:, :3].sum(axis=1) + 100 for rows in (X, BATCH)) if is_regression else (Y, BATCH_Y)
    )
    model = (LinearRegression() if is_regression else LogisticRegression()).fit(
        X[:200, :2], y[:200]
    )
    detector = make("performance", estimator=FrozenEstimator(model), scoring=scoring)
    result = detector.fit(X[200:, :2], y[200:]).detect(BATCH[:, :2], batch_y[::-1])
    score = get_scorer(scoring or "neg_mean_absolute_error")(model, BATCH[:, :2], batch_y[::-1])
    assert result.drift
    assert f"to {score:.3g}." in result.reason
    assert not detector.detect(BATCH[:, :2], batch_y).drift


def test_concept_shift_in_a_regression():
    def target(rows, slope):
        return 2 * rows[:, 6] + slope * rows[:, 7] + rows[:, 8] / 2

    detector = make("concept").fit(X[:, 4:8], target(X, 0))
    assert not detector.detect(BATCH[:, 4:8] + 0.5, target(BATCH, 0) + 1).drift
    assert detector.detect(BATCH[:, 4:8], target(BATCH, 1)).drifted_features == [3]


@late
def test_late_labels_on_any_table(name, container):
    words = np.array(["no", "yes"])
    detector = make(name).fit(container(FRAME), words[FRAME_Y])
    result = detector.detect(container(NEW.iloc[:, ::-1]), pd.Series(words[NEW_Y]))
    assert not result.drift
    assert result.statistic == make(name).fit(FRAME, FRAME_Y).detect(NEW, NEW_Y).statistic
    assert detector.detect(container(NEW), words[1 - NEW_Y]).drift


@late
def test_late_labels_with_awkward_rows(name):
    detector = make(name).fit(FRAME, FRAME_Y)
    odd = NEW.assign(income=NEW["income"].mask(NEW.index == 0, np.inf), region="moon")
    assert not detector.detect(odd, NEW_Y).drift
    assert np.isfinite(detector.detect(NEW[NEW_Y == 1], NEW_Y[NEW_Y == 1]).statistic)
    assert detector.detect(NEW, np.where(NEW.index < 300, 2, NEW_Y)).drift
    parts = [NEW[:700], NEW[700:]]
    assert detector.detect(parts, iter(np.split(NEW_Y, 4))) == detector.detect(NEW, NEW_Y)


@late
def test_late_labels_that_cannot_be_used(name):
    detector = make(name).fit(FRAME, FRAME_Y)
    bad = {
        "1000 rows, but y has 5": NEW_Y[:5],
        "none of the reference's": np.array(["no", "yes"])[NEW_Y],
    }
    if name == "concept":
        bad |= {"needs the batch's labels": None, "1 missing labels": [None, *NEW_Y[1:]]}
    for message, labels in bad.items():
        with pytest.raises(ValueError, match=message):
            detector.detect(NEW, labels)


def test_images_through_the_variational_autoencoder():
    torch = pytest.importorskip("torch")
    images, state = (
        np.random.default_rng(0).permutation(load_digits().images),
        torch.get_rng_state(),
    )
    detector = ds.TransformedDetector(ds.VariationalAutoencoder(), ds.KSDetector(), random_state=0)
    assert not detector.fit(images[:1200]).detect(images[1200:]).drift
    assert detector.detect(list(images[1200:].swapaxes(1, 2))).drift
    assert torch.equal(state, torch.get_rng_state())


def test_a_class_that_the_reference_lacks_counts_against_any_metric():
    detector = make("performance", scoring="balanced_accuracy").fit(FRAME[:200], FRAME_Y[:200])
    assert detector.detect(NEW[:200], np.where(np.arange(200) < 40, 2, NEW_Y[:200])).drift


def test_a_frozen_regressor_that_never_saw_the_reference_answers_for_itself():
    model = LinearRegression().fit(BATCH, BATCH[:, 0])
    assert make("prediction", estimator=FrozenEstimator(model)).fit(X).source_.model is model


@pytest.mark.parametrize("seed", range(6))
def test_quant_tree_sees_a_blank_column_that_it_cuts_once(seed, rng):
    old, new = rng.normal(size=(2, 1000, 31))
    new[:, 3] = np.nan
    assert make("quanttree", random_state=seed).fit(old).detect(new).drifted_features == [3]


def quantities(n_rows, rng):
    rows = rng.normal(size=(n_rows, 3))
    return rows, 3 * rows[:, 0] + rows[:, 1] + 0.5 * rng.normal(size=n_rows)


@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_regression_teacher_that_learnt_the_reference_raises_no_phantom_alarm(is_frozen, rng):
    alarms = 0
    for _ in range(4):
        reference = quantities(1500, rng)
        model = RandomForestRegressor(10, random_state=0).fit(*reference)
        detector = make("student", estimator=FrozenEstimator(model) if is_frozen else model)
        detector.fit(*reference)
        alarms += sum(detector.detect(quantities(1000, rng)[0]).drift for _ in range(5))
        assert detector.detect(quantities(1000, rng)[0] * [3, 1, 1]).drift
    assert alarms <= 3


@pytest.mark.parametrize("estimator", [None, LinearRegression()])
def test_wild_labels_in_the_reference_do_not_hide_a_fall(estimator, rng):
    (rows, y), (batch, batch_y) = quantities(1500, rng), quantities(500, rng)
    y[:3] = 99_999
    detector = make("performance", estimator=estimator, alpha=0.01).fit(rows, y)
    assert not detector.detect(batch, batch_y).drift
    assert detector.detect(batch, batch_y + 2).drift


def test_log_loss_on_a_batch_that_lacks_a_class():
    y = np.digitize(X[:, 0] + X[:, 1], [-1, 3])
    model = LogisticRegression().fit(X[:500], y[:500])
    detector = make("performance", estimator=FrozenEstimator(model), scoring="neg_log_loss")
    rows = np.flatnonzero(y < 2)[-300:]
    expected = np.log(model.predict_proba(X[rows])[np.arange(300), y[rows]]).mean()
    assert (
        f"to {expected:.3g}"
        in detector.fit(X[500:1000], y[500:1000]).detect(X[rows], y[rows]).reason
    )


def test_a_column_that_a_detector_passes_over_is_named():
    rows = np.column_stack([np.arange(50.0), np.arange(50.0)])

    class FirstColumnOnly(ds.KSDetector):
        def _test(self, summary):
            return ds.judge_columns([ds.Evidence(0, 0.0, 1.0, 0.0)], self.alpha, self.min_effect)

    assert FirstColumnOnly().fit(rows).detect(rows).skipped == {1: "given no test"}


def test_ctrl_c_stops_a_network(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("sklearn.neural_network.MLPRegressor._backprop", interrupt)
    with pytest.raises(KeyboardInterrupt):
        make("pca", method="autoencoder").fit(X)
