"""What a user's model is given, and what its answers are taken to mean."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline

import driftsplit as ds
from tests.support import customers, make, raw_frame_model

TRAIN, REFERENCE, BATCH = (customers(1200, seed) for seed in (10, 11, 12))
MODEL = raw_frame_model().fit(*TRAIN)
WITH_A_MODEL = ["scores", "student", "prediction", "performance"]


def numbers(part):
    return part[0][["income", "visits"]].astype(float), part[1]


def logged(X):
    return X.assign(chance=MODEL.predict_proba(X)[:, 1], said=MODEL.predict(X))


@pytest.mark.parametrize("shift", [0, 1.5])
@pytest.mark.parametrize("name", WITH_A_MODEL)
def test_logged_answers_give_the_models_result(name, shift):
    batch = BATCH[0].assign(income=BATCH[0]["income"] + shift)
    expected = make(name, estimator=MODEL).fit(*REFERENCE).detect(batch)
    source = ds.LoggedPredictions(prediction="said", proba="chance")
    found = make(name, estimator=source).fit(logged(REFERENCE[0]), REFERENCE[1])
    found = found.detect(logged(batch))
    assert (found.drift, found.drifted_features) == (bool(shift), expected.drifted_features)
    assert found.statistic == pytest.approx(expected.statistic)


def test_a_fitted_model_is_judged_and_an_unfitted_one_is_fitted():
    contrary = raw_frame_model().fit(TRAIN[0], 1 - TRAIN[1])
    score = make("performance", estimator=contrary).fit(*REFERENCE).reference_score_
    assert score == pytest.approx(contrary.score(*REFERENCE))
    assert make("performance", estimator=clone(contrary)).fit(*REFERENCE).reference_score_ > 0.9


@pytest.mark.parametrize("name", WITH_A_MODEL)
def test_a_model_gets_its_own_columns_and_types(name):
    class Strict(ClassifierMixin, BaseEstimator):
        def fit(self, X, y):
            self.types_, self.feature_names_in_ = X.dtypes, X.columns.to_numpy()
            self.classes_ = np.unique(y)
            return self

        def predict(self, X):
            pd.testing.assert_series_equal(X.dtypes, self.types_)
            return (X["income"] > 1.25).to_numpy(int)

    X, y = customers(2400, seed=3)
    frame = X.assign(y=y, when=pd.date_range("2025", periods=2400, freq="h"), id=range(2400))
    detector = make(name, estimator=Strict().fit(X[["visits", "plan", "income"]], y))
    history = ds.scan(detector, frame, "y", time="when", window=400, reference=1600)
    assert len(history.results) == 2


def booster(library, is_native):
    module, (X, y) = pytest.importorskip(library), numbers(TRAIN)
    if library == "lightgbm":
        model = module.LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1).fit(X, y)
        return model, model.booster_ if is_native else model
    if library == "xgboost":
        model = module.XGBClassifier(n_estimators=10, max_depth=2, n_jobs=1).fit(X, y)
        return model, model.get_booster() if is_native else model
    quiet = {"iterations": 10, "verbose": 0, "allow_writing_files": False, "thread_count": 1}
    kind = module.CatBoost if is_native else lambda given: module.CatBoostClassifier(**given)
    settings = quiet | {"loss_function": "Logloss"}
    return module.CatBoostClassifier(**settings).fit(X, y), kind(settings).fit(X, y)


@pytest.mark.parametrize("is_native", [False, True])
@pytest.mark.parametrize("library", ["lightgbm", "xgboost", "catboost"])
def test_boosters(library, is_native):
    wrapper, model = booster(library, is_native)
    detector = make("performance", estimator=model, scoring=["accuracy", "neg_log_loss"])
    result = detector.fit(*numbers(REFERENCE)).detect(*numbers(BATCH))
    assert result.scores["accuracy"].value == pytest.approx(wrapper.score(*numbers(BATCH)))
    assert not result.drift


def test_a_threshold_is_kept():
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.95).fit(*numbers(TRAIN))
    detector = make("performance", estimator=model).fit(*numbers(REFERENCE))
    assert detector.reference_score_ == pytest.approx(model.score(*numbers(REFERENCE)))


def test_a_model_of_raw_text():
    def notes(part):
        return pd.Series([f"{plan} plan, note {i}" for i, plan in enumerate(part[0]["plan"])])

    model = make_pipeline(CountVectorizer(min_df=5), LogisticRegression())
    model.fit(notes(TRAIN), TRAIN[1])
    detector = make("performance", estimator=model).fit(notes(REFERENCE), REFERENCE[1])
    assert not detector.detect(notes(BATCH), BATCH[1]).drift
    assert detector.detect(notes(BATCH), BATCH[1][::-1]).drift


@pytest.mark.parametrize("n_trained", [1200, 2400], ids=["the same rows", "more rows"])
@pytest.mark.parametrize("scoring", ["accuracy", "roc_auc", "neg_log_loss"])
def test_a_model_that_has_seen_the_reference_raises_no_phantom_alarm(scoring, n_trained):
    X, y = numbers(customers(2400, seed=4))
    model = RandomForestClassifier(20, min_samples_leaf=2, random_state=0)
    model.fit(X[:n_trained], y[:n_trained])
    detector = make("performance", estimator=model, scoring=scoring, alpha=0.01)
    detector.fit(X[:1200], y[:1200])
    assert not detector.detect(*numbers(BATCH)).drift
    assert detector.detect(numbers(BATCH)[0], BATCH[1][::-1]).drift


def test_flawless_logged_answers_are_refused():
    X, y = REFERENCE
    with pytest.raises(ValueError, match="trained on"):
        make("performance", estimator=ds.LoggedPredictions("said")).fit(X.assign(said=y), y)


def test_a_scorer_gets_the_labels_in_their_own_unit(rng):
    X = rng.normal(size=(900, 2))
    y = rng.poisson(np.exp(3 + 0.1 * X[:, 0]))
    model = LinearRegression().fit(X[:300], y[:300])
    detector = make("performance", estimator=model, scoring="neg_mean_squared_log_error")
    expected = np.mean((np.log1p(y[300:]) - np.log1p(model.predict(X[300:]))) ** 2)
    assert detector.fit(X[300:], y[300:]).reference_score_ == pytest.approx(-expected)


def test_a_classifier_with_its_own_threshold_is_asked_for_its_predictions():
    X, y = customers(1500, seed=0)
    model = raw_frame_model(FixedThresholdClassifier(LogisticRegression(), threshold=0.9))
    detector = make("performance", estimator=model.fit(X[:500], y[:500])).fit(
        X[500:1000], y[500:1000]
    )
    score = detector.detect(X[1000:], y[1000:]).scores["accuracy"].value
    assert score == pytest.approx(model.score(X[1000:], y[1000:]))
