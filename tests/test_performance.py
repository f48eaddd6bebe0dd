"""A model's score from no labels, late ones, an audit, some, or all."""

from copy import deepcopy
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom
from sklearn.linear_model import LinearRegression
from sklearn.metrics import get_scorer

import driftsplit as ds
from benchmarks import audits
from tests.support import customers, make, raw_frame_model

MODEL = raw_frame_model().fit(*customers(2000, seed=20))
METRICS = ["accuracy", "roc_auc", "f1", "neg_log_loss"]
X, Y = customers(2000, seed=22)


@cache
def fitted():
    return make("performance", estimator=MODEL, scoring=METRICS).fit(*customers(3000, seed=21))


def true_scores(X, y, **weights):
    return {name: get_scorer(name)(MODEL, X, y, **weights) for name in METRICS}


def values(result):
    return {name: score.value for name, score in result.scores.items()}


def holds(result, name, true):
    low, high = result.scores[name].interval
    return low <= true <= high


def changed(seed, n_rows=1000):
    """The label means the opposite in the north, and the rows are as they were."""
    X, y = customers(n_rows, seed)
    return X, np.where(X["region"] == "north", 1 - y, y)


def test_a_loss_names_no_column_that_stayed_as_it_was():
    X, y = changed(23)
    audit = fitted().audit(X, n_labels=200)
    for result in (fitted().detect(X, y), audit.judge(y[audit.rows])):
        assert (result.drift, result.drifted_features) == (True, [])


def hard_rows(n_rows=20_000):
    X, y = customers(n_rows, seed=23)
    is_hard = X["income"].between(0.75, 1.75).to_numpy()
    return X[is_hard], y[is_hard]


@pytest.mark.parametrize("is_weighted", [False, True])
def test_with_every_label_the_values_are_scikit_learns(is_weighted, rng):
    weights = {"sample_weight": rng.exponential(size=len(Y))} if is_weighted else {}
    result = fitted().detect(X, Y, **weights)
    assert values(result) == pytest.approx(true_scores(X, Y, **weights))
    assert (result.source, result.n_labels) == ("labels", len(Y))


def test_without_labels_harder_rows_are_seen():
    assert not fitted().detect(X).drift
    rows, y = hard_rows()
    result = fitted().detect(rows)
    assert (result.drift, result.source, result.account) == (True, "no labels", "selection")
    assert values(result) == pytest.approx(true_scores(rows, y), abs=0.04)


def test_a_loss_is_split_by_its_cause():
    by_rows = fitted().detect(*hard_rows()).scores["accuracy"]
    assert by_rows.loss_from_rows == pytest.approx(by_rows.loss, abs=0.03)
    by_labels = fitted().detect(*changed(0)).scores["accuracy"]
    assert by_labels.loss_from_labels == pytest.approx(by_labels.loss, abs=0.03)


def test_several_metrics_hold_alpha_together():
    detector = deepcopy(fitted()).set_params(min_effect=0)
    alarms = sum(detector.detect(*customers(200, 100 + seed)).drift for seed in range(100))
    assert alarms <= binom.ppf(0.99, 100, 0.05)


def test_a_regressor_without_labels(rng):
    def rows(n_rows):
        X = rng.normal(size=(n_rows, 1)) + rng.normal(size=(n_rows, 4))
        return X, 3 * X[:, 0] + np.exp(X[:, 1] / 2) * rng.normal(size=n_rows)

    model, (X, y) = LinearRegression().fit(*rows(2000)), rows(4000)
    detector = make("performance", estimator=model, min_effect=0.15).fit(*rows(4000))
    is_noisy = X[:, 1] > 0.5
    batches = {
        "clean": (X, y, False),
        "noisier rows": (X[is_noisy], y[is_noisy], True),
        "quieter rows": (X[~is_noisy], y[~is_noisy], False),
        "a column that matters": (X + np.eye(4)[0], y, True),
        "an idle column": (X + np.eye(4)[3], y, False),
    }
    for name, (batch, truth, is_harmful) in batches.items():
        result = detector.detect(batch)
        true = -np.abs(model.predict(batch) - truth).mean()
        assert result.drift == is_harmful, name
        assert holds(result, "neg_mean_absolute_error", true), name


def test_late_labels_teach_a_new_meaning_and_its_end(tmp_path):
    detector, (batch, y) = deepcopy(fitted()), changed(9)
    before = detector.reference_score_
    assert not detector.detect(batch).drift
    for seed in range(3):
        detector.update(*changed(seed))
    ds.save(detector, tmp_path / "taught")
    resumed, result = ds.load(tmp_path / "taught"), detector.detect(batch)
    assert (result.drift, result.source, detector.reference_score_) == (True, "late labels", before)
    assert result.scores["accuracy"].value == pytest.approx(MODEL.score(batch, y), abs=0.04)
    for one in (detector, resumed):
        one.update(*customers(1000, 30)).update(*customers(1000, 31))
    assert resumed.detect(batch) == detector.detect(batch)
    assert detector.detect(batch).scores["accuracy"].value == pytest.approx(before, abs=0.03)


def test_the_memory_is_bounded_and_a_failed_update_changes_nothing():
    detector = deepcopy(fitted()).update(*changed(0, 7000)).update(*changed(1, 7000))
    assert (len(detector.estimator_.memory.rows), detector.n_late_labels_) == (8000, 14_000)
    expected = detector.detect(X)
    with pytest.raises(ValueError, match="rows"):
        detector.update(X, Y[:5])
    assert detector.detect(X) == expected


def test_early_labels_are_not_taken_for_a_fair_sample():
    X, y = customers(6000, seed=24)
    is_hard = X["income"].between(0.25, 2.25).to_numpy()
    for has_come in (is_hard, y == 1):
        result = fitted().detect(X, np.where(has_come, y, np.nan))
        assert (result.drift, result.source) == (False, "some labels")
        assert values(result)["accuracy"] == pytest.approx(MODEL.score(X, y), abs=0.015)


def test_an_audit_confirms_harm_or_rules_it_out():
    batch, y = changed(5)
    audit = fitted().audit(batch, 100)
    assert len(set(audit.rows)) == 100
    assert audit.judge(y[audit.rows]).harm == "confirmed"
    lenient = make("performance", estimator=MODEL, min_effect=0.1).fit(*customers(3000, seed=21))
    audit = lenient.audit(X, 200)
    assert audit.judge(Y[audit.rows]).harm == "ruled out"


def test_an_open_audit_asks_for_more_and_can_be_saved(tmp_path):
    audit = fitted().audit(X, 20)
    first, result = audit.rows, audit.judge(Y[audit.rows])
    assert result.harm == "open"
    assert result.labels_needed > 0
    ds.save(audit, tmp_path / "audit")
    audit = ds.load(tmp_path / "audit").more(30)
    assert (audit.rows[:20] == first).all()
    assert len(set(audit.rows)) == 50
    assert audit.judge([None, *Y[audit.rows[1:]]]).n_labels == 49
    with pytest.raises(ValueError, match="50 rows, but there are 20"):
        audit.judge(Y[first])


@pytest.mark.parametrize("case", ["reversed beliefs", "a 1% class, wrong beliefs", "20 looks"])
def test_an_audit_covers_the_truth_whatever_we_believe(case):
    n_trials = 30 if case == "20 looks" else 150
    assert audits.coverage(case, n_trials) * n_trials >= binom.ppf(0.01, n_trials, 0.9)


def test_a_log_with_no_features(rng):
    def log(spread):
        score = rng.beta(spread, spread, 3000)
        return pd.DataFrame({"score": score, "y": rng.random(3000) < score})

    detector = make("performance", estimator=ds.LoggedPredictions(proba="score")).fit(log(0.3), "y")
    unsure = log(2)
    result = detector.detect(unsure[["score"]])
    assert result.drift
    assert holds(result, "accuracy", np.mean((unsure["score"] > 0.5) == unsure["y"]))


@pytest.mark.parametrize("has_features", [True, False])
def test_a_dead_feed_of_scores_is_no_perfect_model(has_features):
    def log(X):
        return (X if has_features else X[[]]).assign(score=MODEL.predict_proba(X)[:, 1])

    reference, y = customers(3000, seed=21)
    detector = make("performance", estimator=ds.LoggedPredictions(proba="score"))
    detector.fit(log(reference), y)
    for _ in range(2):
        assert not detector.detect(log(X)).drift
        assert detector.detect(log(X).assign(score=0.0)).drift
        if has_features:
            assert detector.detect(log(X).assign(score=log(X)["score"].to_numpy()[::-1])).drift
        detector.update(log(X), Y)


def test_labels_in_another_form_are_not_errors_of_the_model():
    with pytest.raises(ValueError, match=r"y has \[-1\] where the reference has \[0, 1\]"):
        fitted().detect(X, 2 * Y - 1)
    with pytest.raises(ValueError, match="another order"):
        fitted().detect(X, pd.Series(Y)[::-1])
    with pytest.raises(ValueError, match="None for one that is missing"):
        fitted().detect(X, np.where(X["active"], Y, -1))
    audit = fitted().audit(X)
    assert audit.judge(pd.Series(Y).iloc[audit.rows]) == audit.judge(Y[audit.rows])
    with pytest.raises(ValueError, match="another order"):
        audit.judge(pd.Series(Y).iloc[audit.rows[::-1]])
    is_late = np.arange(len(Y)) % 3 == 0
    blank, absent = (np.where(is_late, gap, Y.astype(object)) for gap in ("", None))
    assert fitted().detect(X, blank) == fitted().detect(X, absent)
    assert "667 labels are of no class" in fitted().detect(X, np.where(is_late, 7, Y)).reason


def test_good_late_labels_do_not_hide_fresh_damage(rng):
    X = rng.normal(size=(7000, 3))
    y = 3 * X[:, 0] + X[:, 1] + rng.normal(size=7000)
    model = LinearRegression().fit(X[:1000], y[:1000])
    detector = make("performance", estimator=model).fit(X[1000:3000], y[1000:3000])
    for start in (3000, 4000, 5000):
        detector.update(X[start : start + 1000], y[start : start + 1000])
    stuck = X[6000:] * [0, 1, 1]
    true = -np.abs(model.predict(stuck) - y[6000:]).mean()
    result = detector.detect(stuck)
    low, high = result.scores["neg_mean_absolute_error"].interval
    assert result.drift
    assert low < true < high


def test_labels_that_are_all_right_confirm_no_harm(rng):
    score = np.append(rng.beta(0.3, 0.3, 3000), rng.beta(5, 5, 3000))
    frame = pd.DataFrame({"score": score, "y": (rng.random(6000) < score) * 1.0})
    detector = make("performance", estimator=ds.LoggedPredictions(proba="score"))
    batch = frame[3000:]
    result = detector.fit(frame[:3000], "y").detect(
        batch, (batch["score"] > 0.5).where(batch.index < 3006)
    )
    assert (result.drift, result.harm) == (True, "open")


def test_a_short_run_of_labels_does_not_widen_the_estimate(rng):
    prediction = rng.normal(size=9000)
    y = prediction + np.repeat(rng.normal(size=180), 50) + 0.1 * rng.normal(size=9000)
    frame = pd.DataFrame({"said": prediction, "season": np.repeat(rng.normal(size=180), 50)})
    model = ds.LoggedPredictions(prediction="said")
    detector = ds.PerformanceDetector(estimator=model, random_state=0).fit(frame[:8000], y[:8000])
    batch, first_day = frame[8000:], np.where(np.arange(1000) < 24, y[8000:], np.nan)
    (without,), (some,) = (detector.detect(batch, one).scores.values() for one in (None, first_day))
    assert np.ptp(some.interval) < 1.3 * np.ptp(without.interval)
    assert some.interval[0] < -np.abs(y - prediction)[8000:].mean() < some.interval[1]
