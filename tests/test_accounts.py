"""The accounts of a batch. Each part of the estimate has a case that goes wrong without it."""

from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.signal import lfilter
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

import driftsplit as ds
from benchmarks.ablation import WITHOUT


def rows(n_rows, seed, gap=1.5, share=0.5):
    """Three columns that tell the classes apart, two that go with the first, and a lone one."""
    rng = np.random.default_rng(seed)
    y = (rng.random(n_rows) < share).astype(int)
    X = rng.normal(size=(n_rows, 6))
    X[:, :3] += gap * np.outer(y - 0.5, [1.5, 0.7, 0.7])
    X[:, 3:5] += X[:, :1]
    return X, y


MODEL = LogisticRegression().fit(*rows(3000, 0, share=0.25))
X, Y = rows(6000, 2, share=0.25)
ACCURACY = MODEL.score(*rows(50_000, 3, share=0.25))


@cache
def fitted(scoring="accuracy"):
    detector = ds.GaussianSplitDetector(estimator=MODEL, scoring=scoring, random_state=0)
    return detector.fit(*rows(4000, 1, share=0.25))


def with_first(column):
    return np.column_stack([column, X[:, 1:]]), Y


IS_IN_SEGMENT = X[:, 3] > 0.5
CASES = {
    "the search for a selection": ((X[IS_IN_SEGMENT], Y[IS_IN_SEGMENT]), "selection"),
    "repair": (with_first(X[::-1, 0]), "damage"),
    "EM for class shares": (rows(6000, 4, share=0.8), "selection"),
    "strangeness": (with_first(X[:, 0] + 3), "damage"),
}


def error(batch, y):
    return abs(fitted().detect(batch).estimated_loss - (ACCURACY - MODEL.score(batch, y)))


@pytest.mark.parametrize("part", CASES)
def test_each_part_earns_its_place(part):
    (batch, y), account = CASES[part]
    assert fitted().detect(batch).account == account
    with WITHOUT[part]():
        without = error(batch, y)
    assert error(batch, y) < min(0.7 * without, 0.06)


def test_em_sees_the_classes_move_together():
    def clusters(seed, radius):
        rng = np.random.default_rng(seed)
        y = rng.integers(2, size=2500)
        return radius * np.eye(2)[y] + rng.normal(size=(2500, 2)), y

    model, old, new = LogisticRegression().fit(*clusters(0, 3)), clusters(1, 3), clusters(2, 1.5)
    detector = ds.GaussianSplitDetector(estimator=model, random_state=0).fit(*old)
    result, true = detector.detect(new[0]), model.score(*old) - model.score(*new)
    with WITHOUT["EM for moved classes"]():
        without = detector.detect(new[0]).estimated_loss
    assert abs(result.estimated_loss - true) < 0.7 * abs(without - true)


def test_a_column_that_moves_alone_is_not_taken_for_a_selection():
    X, y = rows(6000, 5)
    detector = ds.GaussianSplitDetector(random_state=0).fit(X[:3000, :1], y[:3000])
    assert detector.detect(X[3000:, :1] + 1.5).drift
    with WITHOUT["the charge for bending a column"]():
        assert not detector.detect(X[3000:, :1] + 1.5).drift


def test_columns_that_wander_by_themselves_are_hardly_damage(rng):
    X = lfilter([0.1], [1, -0.995], rng.normal(size=(12_000, 4)), axis=0)
    y = (X[:, 0] + 0.3 * rng.normal(size=len(X)) > 0).astype(int)
    model = LogisticRegression().fit(X[:3000], y[:3000])
    detector = ds.PerformanceDetector(estimator=model, random_state=0)
    detector.fit(X[3000:6000], y[3000:6000])

    def mean_error():
        windows = zip(np.split(X[6000:], 12), np.split(y[6000:], 12), strict=True)
        pairs = [(detector.detect(X).scores["accuracy"], model.score(X, y)) for X, y in windows]
        return np.mean([abs(score.value - true) for score, true in pairs])

    with WITHOUT["the allowance for wandering"]():
        without = mean_error()
    assert mean_error() < 0.7 * without


def test_class_shares_can_move_while_no_margin_does():
    def faint(n_rows, seed, share):
        rng = np.random.default_rng(seed)
        y = (rng.random(n_rows) < share).astype(int)
        return rng.normal(size=(n_rows, 30)) + 0.25 * y[:, None], y

    model, old = LogisticRegression().fit(*faint(3000, 0, 0.1)), faint(4000, 1, 0.1)
    detector = ds.GaussianSplitDetector(estimator=model, random_state=0).fit(*old)
    batches = [faint(1000, seed, 0.22) for seed in range(2, 7)]
    estimated = np.mean([detector.detect(X).estimated_loss for X, _ in batches])
    true = model.score(*old) - np.mean([model.score(*batch) for batch in batches])
    assert estimated == pytest.approx(true, abs=0.04)


def test_a_column_that_changes_sign_is_damage():
    batch, y = with_first(-X[:, 0])
    assert fitted().detect(batch).account == "damage"
    assert error(batch, y) < 0.08


def test_columns_that_the_model_ignores_are_repaired_for_the_scores():
    def wide(seed):
        rng = np.random.default_rng(seed)
        y = rng.integers(2, size=1500)
        X = rng.normal(size=(1500, 100))
        X[:, [0, *range(92, 100)]] += 0.7 * y[:, None]
        return X, y

    (X_train, y_train), (batch, _) = wide(0), wide(2)
    model = LogisticRegression().fit(X_train * (np.arange(100) == 0), y_train)
    detector = ds.GaussianSplitDetector(estimator=model, random_state=0).fit(*wide(1))
    batch[:, 92:] += 2
    assert abs(detector.detect(batch).estimated_loss) < 0.03


@pytest.mark.parametrize("kind", ["never given", "dropped", "dropped from polars", "array"])
def test_a_blank_column_alarms_only_if_the_model_uses_it(kind):
    def table(seed, blank=None):
        X, y = rows(1000, seed)
        X[:, 3] = X[:, 0] + 0.1 * X[:, 5]
        if blank is not None:
            X[:, blank] = np.nan
        make = {"array": np.array, "dropped from polars": pl.from_pandas}.get(kind, pd.DataFrame)
        return make(pd.DataFrame(X, columns=[*"abcdef"])), y

    X, y = table(0)
    model = make_pipeline(make_column_transformer((SimpleImputer(), [0, 1])), LogisticRegression())
    model.fit(X[["a", "b"]] if kind == "never given" else X, y)
    detector = ds.GaussianSplitDetector(estimator=model, random_state=0).fit(*table(1))
    assert [detector.detect(table(2, blank)[0]).drift for blank in (3, 0)] == [False, True]


def houses(seed):
    """A price from a size and a rare flag, beside near copies of the size."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"size": rng.normal(size=2000), "flag": 1.0 * (rng.random(2000) < 0.004)})
    X = X.assign(**{f"like {i}": X["size"] + rng.normal(0, 0.1 * i, 2000) for i in (1, 2, 9)})
    return X, np.sin(2 * X["size"]) + X["size"] + 3 * X["flag"] + rng.normal(0, 0.1, 2000)


def price_detector():
    used = make_column_transformer((SimpleImputer(), ["size", "flag"]))
    model = make_pipeline(used, RandomForestRegressor(10, random_state=0)).fit(*houses(0))
    return ds.PerformanceDetector(estimator=model, random_state=0).fit(*houses(1))


def test_blank_columns_cost_a_regressor_only_if_it_uses_them():
    detector, X = price_detector(), houses(2)[0]
    blanked = X.assign(**{name: np.nan for name in X if name.startswith("like")})
    clean, found = detector.detect(X), detector.detect(blanked)
    assert not found.drift
    assert found.estimated_loss == pytest.approx(clean.estimated_loss, abs=0.002)
    assert detector.locate(blanked) == []
    assert detector.locate(X.assign(**{"like 1": X["like 1"] / 2})) == []
    assert detector.detect(X.assign(size=np.nan)).drift
    assert detector.locate(blanked.assign(size=X["size"] * 3))[0].damaged == "size"


def test_a_rare_flag_is_not_taken_for_ignored():
    is_ignored = price_detector().estimator_.label_free.known.is_ignored
    assert is_ignored.tolist() == [False, False, True, True, True]


@pytest.mark.parametrize("seed", range(2))
def test_a_column_that_trees_use_only_in_its_tail_is_watched(seed):
    def table(seed):
        X = np.random.default_rng(seed).normal(size=(3000, 4))
        X[:, 1] = np.exp(X[:, 1] / 4)
        return X[:, :3], np.sign(X[:, 0]) + 3 * (X[:, 1] > 1.9) + 0.3 * X[:, 3]

    model = DecisionTreeRegressor(max_leaf_nodes=4).fit(*table(seed))
    detector = ds.PerformanceDetector(estimator=model, random_state=0).fit(*table(seed + 10))
    X, y = table(seed + 20)
    broken = X * [1, 10, 1]
    loss = np.mean(abs(model.predict(broken) - y) - abs(model.predict(X) - y))
    assert detector.detect(broken).estimated_loss == pytest.approx(loss, rel=0.1)
    assert detector.locate(broken)[0].damaged == 1


def test_familiar_rows_that_repair_would_spoil_are_a_selection():
    responses = np.random.default_rng(0).lognormal(0, 0.3, size=(6, 60))

    def sensors(n_rows, seed, first_share):
        rng = np.random.default_rng(seed)
        y = rng.choice(6, size=n_rows, p=np.array([first_share, 1, 1, 1, 1, 1]) / (5 + first_share))
        dose = rng.choice([1, 2, 3, 5, 8], (n_rows, 1))
        return dose * responses[y] * rng.normal(1, 0.003, (n_rows, 60)), y

    detector = ds.GaussianSplitDetector(random_state=0).fit(*sensors(2000, 1, 1))
    results = [detector.detect(sensors(1000, seed, 0.3)[0]) for seed in range(2, 8)]
    assert {(result.drift, result.account) for result in results} == {(False, "selection")}


def test_weak_scores_stand_in_for_a_model_as_good_as_all_of_them():
    centres = 0.3 * np.random.default_rng(0).normal(size=(10, 24))

    def faint(seed):
        rng = np.random.default_rng(seed)
        y = rng.integers(10, size=3000)
        return centres[y] + rng.normal(size=(3000, 24)), y

    forest = RandomForestClassifier(random_state=0).fit(*faint(1))
    old, (batch, y) = faint(2), faint(3)
    batch[:, :12] = 0
    result = ds.GaussianSplitDetector(random_state=0).fit(*old).detect(batch)
    true = forest.score(*old) - forest.score(batch, y)
    assert result.estimated_loss == pytest.approx(true, rel=0.35)


def test_the_estimate_does_not_jump():
    shifts = np.arange(0, 1, 0.04)
    losses = [fitted().detect(with_first(X[:, 0] + shift)[0]).estimated_loss for shift in shifts]
    assert np.abs(np.diff(losses)).max() < 0.012
    assert losses[-1] > 0.03


def test_recall_shows_harm_that_accuracy_hides():
    batch = with_first(X[:, 0] - 0.5)[0]
    loss = MODEL.predict(X[Y == 1]).mean() - MODEL.predict(batch[Y == 1]).mean()
    assert not fitted().detect(batch).drift
    result = fitted("recall").detect(batch)
    assert result.drift
    assert result.loss_interval[0] <= loss <= result.loss_interval[1]


def test_the_papers_rule_is_for_features_only():
    with pytest.raises(ValueError, match='split_on="features"'):
        ds.GaussianSplitDetector(thresholds="paper").fit(X, Y)
