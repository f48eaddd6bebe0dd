"""Monitors, transformers and detectors inside scikit-learn."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import driftsplit as ds
from tests.support import customers, make, raw_frame_model

X, Y = customers(1500, seed=1)
BATCH = customers(1000, seed=3)[0]
DRIFTED = BATCH.assign(income=BATCH["income"] + 4)


def monitored(detector=None, **options):
    return Pipeline([("monitor", ds.DriftMonitor(detector, **options)), *raw_frame_model().steps])


@pytest.mark.parametrize("name", ["tabular", "features"])
def test_a_monitor_changes_no_prediction(name):
    plain, model = raw_frame_model().fit(X, Y), monitored(make(name), on_drift=id).fit(X, Y)
    framed = [
        clone(pipeline).set_output(transform="pandas").fit(X, Y) for pipeline in (plain, model)
    ]
    twins = model, clone(model).fit(X, Y), pickle.loads(pickle.dumps(model))
    for without, twin in [*((plain, twin) for twin in twins), framed]:
        assert (twin.predict_proba(DRIFTED) == without.predict_proba(DRIFTED)).all()
        assert twin[0].last_result.drifted_features == ["income"]
    assert (cross_val_score(model, X, Y, cv=3) == cross_val_score(plain, X, Y, cv=3)).all()


def test_a_search_in_two_processes():
    grid = {
        "monitor__detector__alpha": [0.01, 0.05],
        "logisticregression__fit_intercept": [True, False],
    }
    search = GridSearchCV(monitored(ds.TabularDetector(), on_drift=id), grid, cv=2, n_jobs=2)
    assert ds.detect(search.fit(X, Y), DRIFTED).drift
    assert search.best_estimator_[0].n_rows_seen == 0


def test_set_output_leaves_the_callers_columns_alone():
    frame = X[["income", "visits"]].set_axis([5, 7], axis=1)
    ds.DriftMonitor().set_output(transform="pandas").fit_transform(frame)
    assert list(frame) == [5, 7]


def test_warn_raise_and_call_back():
    with pytest.warns(ds.DriftWarning, match="income") as caught:
        monitored().fit(X, Y).predict(DRIFTED)
    assert caught[0].message.result.drift
    with pytest.raises(ds.DriftError, match="income"):
        monitored(on_drift="raise").fit(X, Y).predict(DRIFTED)
    alarms, checks = [], []
    model = clone(monitored(on_drift=alarms.append, on_check=checks.append)).fit(X, Y)
    for batch in (BATCH, DRIFTED):
        model.predict(batch)
    assert ([r.drift for r in alarms], [r.drift for r in checks]) == ([True], [False, True])


@pytest.mark.parametrize("fault", [{"income": "1,5"}, {"plan": [["a"]] * 1000}])
def test_rows_that_cannot_be_checked_still_reach_the_model(fault):
    monitor, bad = ds.DriftMonitor().fit(X), BATCH.assign(**fault)
    with pytest.warns(ds.DriftWarning, match="not checked"):
        assert monitor.transform(bad).equals(bad)


def test_single_rows_give_the_verdict_of_the_whole(container):
    monitor, rows = ds.DriftMonitor(on_drift=id).fit(container(X)), container(DRIFTED[:60])
    for i in range(60):
        monitor.transform(rows[i : i + 1])
    assert (monitor.last_result, monitor.n_rows_waiting) == (None, 60)
    assert pickle.loads(pickle.dumps(monitor)).n_rows_waiting == 0
    assert monitor.flush() == monitor.detector_.detect(rows)


def test_eight_threads_lose_no_row_and_count_none_twice():
    results = []
    monitor = ds.DriftMonitor(
        ds.ChiSquaredDetector(), min_rows=16, on_drift=id, on_check=results.append
    )
    monitor.fit(np.array([["known"]] * 50))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(monitor.transform, (np.array([[f"row {i}"]]) for i in range(4000))))
    seen = [level for r in results for level, n in r.unseen_levels[0].items() for _ in range(n)]
    assert sorted(seen) == sorted(f"row {i}" for i in range(4000))
    assert (monitor.n_rows_seen, monitor.n_rows_waiting) == (4000, 0)


def test_a_monitor_refuses_a_detector_that_needs_labels():
    with pytest.raises(ValueError, match="no labels"):
        ds.DriftMonitor(make("concept")).fit(X, Y)


def test_a_detector_as_the_last_step(rng):
    old, new = rng.normal(size=(2, 300, 10))
    scaled = make_pipeline(StandardScaler(), ds.KSDetector()).fit(old)
    assert ds.detect(scaled, new).statistic == ds.KSDetector().fit(old).detect(new).statistic
    assert ds.detect(scaled, iter(np.split(new, 3))) == ds.detect(scaled, new)
    with pytest.raises(ValueError, match=r"PCA.*TransformedDetector"):
        ds.detect(make_pipeline(PCA(2), ds.KSDetector()).fit(old), new)


@pytest.mark.parametrize("is_frozen_on_the_reference", [False, True])
def test_pca_from_100_columns_holds_its_false_alarms(is_frozen_on_the_reference, rng):
    alarms = 0
    for seed in range(100):
        old, new = rng.normal(size=(2, 200, 100))
        pca = FrozenEstimator(PCA(5).fit(old)) if is_frozen_on_the_reference else PCA(5)
        detector = ds.TransformedDetector(pca, ds.KSDetector(), random_state=seed)
        alarms += detector.fit(old).detect(new).drift
    assert alarms <= 9


def test_text_and_sparse_input(rng):
    def texts(words):
        return [" ".join(row) for row in rng.choice(words.split(), (400, 6))]

    usual, other = "late parcel refund thanks broken box", "password login reset refund thanks"
    reducer = make_pipeline(TfidfVectorizer(), TruncatedSVD(3))
    detector = ds.TransformedDetector(reducer, random_state=0).fit(texts(usual))
    assert not detector.detect(texts(usual)).drift
    assert detector.detect(texts(other)).drift
    old, new = (sparse.csr_matrix(rng.random((400, 30)) < p, dtype=float) for p in (0.1, 0.2))
    assert ds.TransformedDetector(TruncatedSVD(3), random_state=0).fit(old).detect(new).drift


@pytest.mark.parametrize(
    "hold", [pd.Series, pd.DataFrame, pl.Series, pa.array, lambda texts: pa.table({"t": texts})]
)
def test_text_in_any_container_and_with_gaps(hold, rng):
    texts = [" ".join(words) for words in rng.choice(["red", "green", "blue"], (300, 3))]
    detector = ds.TransformedDetector(TfidfVectorizer(), random_state=0)
    expected = clone(detector).fit(["", *texts]).detect([""] * 100 + texts)
    assert expected.drift
    assert detector.fit(hold([None, *texts])).detect(hold([None] * 100 + texts)) == expected
    with pytest.raises(ValueError, match="takes one column"):
        detector.detect(pd.DataFrame({"a": texts, "b": texts}))
