"""Two models, told apart by few labels."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, f1_score, mean_absolute_error, roc_auc_score

import driftsplit as ds
from tests.support import customers, raw_frame_model

RNG = np.random.default_rng(0)
SIGNAL = RNG.normal(0, 2, 2000)
Y = (RNG.logistic(size=2000) < SIGNAL) * 1
LOG = pd.DataFrame({"old": SIGNAL + RNG.normal(0, 0.7, 2000), "new": SIGNAL})
CHANCES = 1 / (1 + np.exp(-LOG))
OLD, NEW = (ds.LoggedPredictions(proba=name) for name in LOG)
SCORES = {
    "accuracy": lambda chance: accuracy_score(Y, chance > 0.5),
    "f1": lambda chance: f1_score(Y, chance > 0.5),
    "roc_auc": lambda chance: roc_auc_score(Y, chance),
}


def judged(n_labels, seed=0, **options):
    comparison = ds.compare(OLD, NEW, CHANCES, n_labels, random_state=seed, **options)
    return comparison.judge(Y[comparison.rows])


@pytest.mark.parametrize("scoring", SCORES)
def test_the_interval_covers_and_all_labels_give_the_true_gain(scoring):
    true = SCORES[scoring](CHANCES["new"]) - SCORES[scoring](CHANCES["old"])
    assert judged(2000, scoring=scoring).interval == pytest.approx((true, true))
    low, high = np.transpose([judged(50, seed, scoring=scoring).interval for seed in range(150)])
    assert np.mean((low <= true) & (true <= high)) >= 0.85


def test_it_needs_under_a_fifth_of_the_random_labels():
    gains = ((LOG["new"] > 0) == Y) * 1 - ((LOG["old"] > 0) == Y)
    comparison = ds.compare(OLD, NEW, CHANCES, 40, random_state=0)
    assert (gains[comparison.rows] != 0).all()
    width = np.ptp(comparison.judge(Y[comparison.rows]).interval)
    assert width < 2 * 1.645 * gains.std() / np.sqrt(5 * 40)


def test_models_that_agree_need_no_labels():
    comparison = ds.compare(OLD, OLD, CHANCES)
    assert (len(comparison.rows), comparison.judge([]).verdict) == (0, "equal")


def test_a_model_against_a_log_with_text_labels_saved_and_asked_for_more(container, tmp_path):
    (X, y), (batch, batch_y) = customers(1000, 0), customers(2000, 1)
    words = np.array(["keep", "return"])
    model = raw_frame_model().fit(X, words[y])
    batch["said"] = words[(batch["income"] > 0) * 1]
    comparison = ds.compare(
        ds.LoggedPredictions("said"), model, container(batch), 20, random_state=0
    )
    ds.save(comparison, tmp_path / "comparison")
    comparison = ds.load(tmp_path / "comparison").more(40)
    result = comparison.judge(words[batch_y][comparison.rows])
    true = model.score(batch.drop(columns="said"), words[batch_y]) - np.mean(
        batch["said"] == words[batch_y]
    )
    assert (result.verdict, result.n_labels) == ("better", 60)
    assert result.interval[0] < true < result.interval[1]


def test_chances_take_their_classes_from_the_labels():
    comparison = ds.compare(OLD, NEW, CHANCES, random_state=0)
    result = comparison.judge(np.array(["no", "yes"])[Y[comparison.rows]])
    assert result.gains == judged(50).gains
    assert "read as those of 'yes'" in repr(result)
    named = (ds.LoggedPredictions(proba={"busy": column}) for column in CHANCES)
    comparison = ds.compare(*named, CHANCES, random_state=0)
    assert (
        comparison.judge(np.array(["quiet", "busy"])[Y[comparison.rows]]).gains == judged(50).gains
    )
    with pytest.raises(ValueError, match="looks like that of 'busy'"):
        ds.PerformanceDetector(estimator=NEW).fit(CHANCES, np.array(["quiet", "busy"])[Y])


def test_native_boosters_are_compared_as_classifiers():
    lightgbm = pytest.importorskip("lightgbm")
    settings = {"objective": "binary", "verbose": -1, "num_threads": 1}
    old, new = (lightgbm.train(settings, lightgbm.Dataset(LOG[:n], Y[:n]), 20) for n in (60, 1000))
    comparison = ds.compare(old, new, LOG[1000:], 1000)
    scores = [accuracy_score(Y[1000:], one.predict(LOG[1000:]) > 0.5) for one in (old, new)]
    assert comparison.judge(Y[1000:][comparison.rows]).value == pytest.approx(np.diff(scores)[0])


def test_regressors(rng):
    y = SIGNAL + rng.normal(0, 0.3, 2000)
    comparison = ds.compare(
        ds.LoggedPredictions("old"), ds.LoggedPredictions("new"), LOG, random_state=0
    )
    low, high = comparison.judge(y[comparison.rows]).interval
    assert 0 < low < mean_absolute_error(y, LOG["old"]) - mean_absolute_error(y, LOG["new"]) < high


def test_bad_input():
    with pytest.raises(ValueError, match="fitted models"):
        ds.compare(LogisticRegression(), NEW, CHANCES)
    with pytest.raises(ValueError, match="50 rows, but there are 2000 labels"):
        ds.compare(OLD, NEW, CHANCES).judge(Y)
