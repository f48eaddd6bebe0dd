"""Every metric is scikit-learn's, with weights, on labels and on beliefs about them."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import fbeta_score, get_scorer, make_scorer

from driftsplit._models.metrics import build_metric
from driftsplit._models.outputs import Outcomes, Outputs

BINARY = ["precision", "recall", "f1", "roc_auc", "average_precision", "neg_brier_score"]
ANY_CLASSES = ["accuracy", "balanced_accuracy", "f1_macro", "recall_weighted", "precision_macro",
               "neg_log_loss", "matthews_corrcoef", "roc_auc_ovr"]  # fmt: skip
QUANTITY = ["neg_mean_absolute_error", "neg_root_mean_squared_error", "neg_mean_squared_error",
            "r2", "neg_mean_absolute_percentage_error", "explained_variance"]  # fmt: skip
CASES = [(name, 2) for name in [*BINARY, make_scorer(fbeta_score, beta=2)]]
CASES += [(name, n_classes) for name in ANY_CLASSES for n_classes in (2, 4)]
quick = settings(max_examples=8, deadline=None, derandomize=True)


def classified(n_classes, rng):
    """Few distinct rows, so that scores tie."""
    y = rng.permutation(np.arange(60) % n_classes)
    X = (rng.normal(size=(60, 2)) + y[:, None]).round()
    model = LogisticRegression().fit(X, y)
    return model, X, y, Outputs(model.predict(X), model.predict_proba(X))


def theirs(scoring, model, X, y, weight):
    with warnings.catch_warnings(action="ignore"):
        return get_scorer(scoring)(model, X, y, sample_weight=weight)


@pytest.mark.parametrize(("scoring", "n_classes"), CASES, ids=str)
@quick
@given(seed=st.integers(0, 10**6), is_weighted=st.booleans())
def test_on_classes(scoring, n_classes, seed, is_weighted):
    rng = np.random.default_rng(seed)
    model, X, y, outputs = classified(n_classes, rng)
    weight = rng.exponential(size=60) if is_weighted else None
    found = build_metric("m", scoring, np.arange(n_classes))(outputs, Outcomes.known(y), weight)
    assert found == pytest.approx(theirs(scoring, model, X, y, weight), abs=1e-6)


@pytest.mark.parametrize(("scoring", "n_classes"), CASES, ids=str)
def test_beliefs_count_as_weighted_copies_of_each_row(scoring, n_classes, rng):
    model, X, _, outputs = classified(n_classes, rng)
    chances = rng.dirichlet(np.ones(n_classes), 60)
    metric = build_metric("m", scoring, np.arange(n_classes))
    copies = X.repeat(n_classes, axis=0), np.tile(np.arange(n_classes), 60), chances.ravel()
    expected = theirs(scoring, model, *copies)
    assert metric(outputs, Outcomes.of_classes(chances), None) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("scoring", QUANTITY)
@quick
@given(seed=st.integers(0, 10**6), is_weighted=st.booleans(), unit=st.sampled_from([1e-3, 1, 1e6]))
def test_on_a_quantity(scoring, seed, is_weighted, unit):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, 2))
    y = unit * (10 + X[:, 0] + rng.normal(size=60))
    model, weight = LinearRegression().fit(X, y), rng.exponential(size=60) if is_weighted else None
    found = build_metric("m", scoring, None)(Outputs(model.predict(X)), Outcomes.known(y), weight)
    assert found == pytest.approx(theirs(scoring, model, X, y, weight), rel=1e-6)
