"""Pools of models. Each published method is checked against a case worked by hand."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

import driftsplit as ds
from tests.support import customers, raw_frame_model

METHODS = ["blend", "learn++.nse", "dwm", "aue"]


def taught(base, method, *batches):
    model = ds.AdaptiveClassifier(base, method=method)
    for y in batches:
        model.partial_fit(np.zeros((len(y), 1)), y)
    return model


def test_learn_nse_by_hand():
    # Each member says its batch's commonest class. The first errs on 1 of 4 rows: β = 1/3.
    model = taught(DummyClassifier(), "learn++.nse", [0, 0, 0, 1])
    assert model.weights_ == pytest.approx([np.log(3)])
    # The pool then errs on 3 of 4 rows, which weigh 1 each against 3/4 for the other. So the first
    # member's error is 4/5, capped at 1/2 (β = 1), and the second's is 1/5 (β = 1/4).
    model.partial_fit(np.zeros((4, 1)), [1, 1, 1, 0])
    then, now = expit(0.5 * (0 - 10)), expit(0.5 * (1 - 10))
    expected = np.log([(then + now) / (then / 3 + now), 4])
    assert model.weights_ == pytest.approx(expected)
    assert model.predict_proba([[0]])[0] == pytest.approx(expected / expected.sum())


def test_aue_by_hand():
    # Shares of 1/4 and 3/4 give MSE_r = 3/16. The first member gives the true class 1/4 three times
    # and 3/4 once, so its squared error is 7/16.
    model = taught(DummyClassifier(), "aue", [0, 0, 0, 1], [1, 1, 1, 0])
    assert model.weights_ == pytest.approx([16 / 10, 16 / 3])
    assert model.predict_proba([[0]])[0, 1] == pytest.approx((1.6 / 4 + 4) / (1.6 + 16 / 3))
    # The eleventh member replaces the weakest, which is the first.
    model = taught(DummyClassifier(), "aue", [0, 0, 0, 1], *[[1, 1, 1, 0]] * 10)
    assert [one.class_prior_[1] for one in model.estimators_] == [0.75] * 10


def test_dwm_by_hand():
    # At row 250 the lone expert is wrong. It is halved and rescaled to 1, and a second is added.
    model = taught(DummyClassifier(), "dwm", [0] * 200, [1] * 50)
    assert model.weights_.tolist() == [1, 1]
    # At rows 300 and 350 the first, which has seen mostly 0, is wrong, and the vote is right.
    model.partial_fit(np.zeros((100, 1)), [1] * 100)
    assert model.weights_.tolist() == [0.25, 1]
    assert model.predict_proba([[0]])[0] == pytest.approx([0.2, 0.8])


def test_dwm_is_the_row_by_row_method(rng):
    X = rng.normal(size=(600, 2))
    y = (np.where(np.arange(600) < 300, X[:, 0], -X[:, 0]) > 0) * 1
    whole, by_row = (ds.AdaptiveClassifier(GaussianNB(), method="dwm") for _ in range(2))
    whole.fit(X, y)
    for start in range(0, 600, 10):
        by_row.partial_fit(X[start : start + 10], y[start : start + 10])
    assert len(whole.weights_) > 1
    assert whole.weights_.tolist() == by_row.weights_.tolist()


@pytest.mark.parametrize("method", METHODS)
def test_it_follows_a_change_in_raw_frames_and_can_be_saved(method, tmp_path):
    X, y = customers(3000, seed=0)
    X = X.astype({"plan": "category"})
    words = np.array(["no", "yes", "gold"])
    labels = words[np.where(X.index < 600, y, np.where(X["visits"] > 7, 2, 1 - y))]
    base = raw_frame_model(DecisionTreeClassifier(max_depth=3))
    model = ds.AdaptiveClassifier(base, method=method, random_state=0).fit(X[:600], labels[:600])
    for start in (600, 1000, 1400, 1800):
        model.partial_fit(X.assign(y=labels)[start : start + 400].iloc[:, ::-1], "y")
    assert model.classes_.tolist() == ["gold", "no", "yes"]
    assert model.score(X[2200:], labels[2200:]) > 0.8
    ds.save(model, tmp_path / "model")
    loaded = ds.load(
        tmp_path / "model", trusted=["sklearn.compose._column_transformer.make_column_selector"]
    )
    after = [
        one.partial_fit(X[2200:2600], labels[2200:2600]).predict_proba(X) for one in (model, loaded)
    ]
    np.testing.assert_allclose(*after)


def test_frames_come_back_from_a_file_as_they_were(container, tmp_path):
    frame = container(customers(50, 0)[0])
    ds.save(frame, tmp_path / "frame")
    if isinstance(frame, pd.DataFrame):
        frame = frame.reset_index(drop=True)
    assert ds.load(tmp_path / "frame").equals(frame)


@pytest.mark.parametrize("method", METHODS)
def test_memory_is_bounded(method, rng):
    model, sizes = ds.AdaptiveClassifier(GaussianNB(), method=method, max_rows=300), []
    for _ in range(2):
        for _ in range(55):
            model.partial_fit(rng.normal(size=(100, 3)), rng.integers(2, size=100))
        sizes.append(len(pickle.dumps(model)))
    assert sizes[1] < 1.4 * sizes[0]


def test_a_quiet_spell_does_not_make_it_forget_a_class(rng):
    X = rng.normal(size=(4000, 1))
    y = X[:, 0] > 0.5
    model = ds.AdaptiveClassifier(LogisticRegression().fit(X, y)).fit(X, y)
    for _ in range(8):
        model.partial_fit(-1 - rng.random((500, 1)), [False] * 500)
    assert model.score(X, y) > 0.95


@pytest.mark.parametrize("method", METHODS)
def test_single_rows_do_not_undo_a_batch(method, rng):
    X = rng.normal(size=(1000, 1))
    y = X[:, 0] > 0
    model = ds.AdaptiveClassifier(LogisticRegression(), method=method).fit(X[:500], y[:500])
    for row in range(500, 520):
        model.partial_fit(X[row : row + 1], y[row : row + 1])
    assert model.score(X, y) > 0.95


def test_a_failed_batch_changes_nothing(rng):
    X, y = rng.normal(size=(400, 2)), rng.integers(2, size=400)
    model = ds.AdaptiveClassifier(LogisticRegression()).fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(np.where(X > 2, np.nan, X), y + 1)
    assert (model.predict_proba(X) == before).all()
    assert model.classes_.tolist() == [0, 1]
