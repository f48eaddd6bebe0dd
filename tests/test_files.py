"""Saving and loading."""

import json
import os
import pickle
import subprocess
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from threadpoolctl import threadpool_limits

import driftsplit as ds
from driftsplit.files import archive
from tests.support import EVERY, customers, make, raw_frame_model

X, Y = customers(300, seed=1)
BATCH, BATCH_Y = customers(200, seed=3)
BATCH["income"] += 2


@pytest.fixture
def path(tmp_path):
    ds.save(make("tabular").fit(X), tmp_path / "detector.skops")
    return tmp_path / "detector.skops"


def test_every_detector_gives_the_same_result_in_a_new_process(tmp_path):
    names = [name for name in EVERY if name != "tsdd" or find_spec("torch")]
    detectors = {name: make(name).fit(X, Y) for name in names}
    ds.save(detectors, tmp_path / "saved")
    joblib.dump((detectors, BATCH, BATCH_Y), tmp_path / "dumped")
    # One thread, as in this process: BLAS orders its sums by the number of threads.
    code = (
        "import joblib, json, driftsplit, threadpoolctl; threadpoolctl.threadpool_limits(1); "
        "dumped, *batch = joblib.load('dumped'); "
        "both = [*driftsplit.load('saved').values(), *dumped.values()]; "
        "print(json.dumps([detector.detect(*batch).to_dict() for detector in both]))"
    )
    found = json.loads(subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path))
    assert found == 2 * [d.detect(BATCH, BATCH_Y).to_dict() for d in detectors.values()]


@pytest.mark.parametrize("name", EVERY)
def test_the_number_of_threads_changes_rounding_and_no_verdict(name):
    detector = make(name).fit(X, Y)
    one = detector.detect(BATCH, BATCH_Y)
    with threadpool_limits(2):
        two = detector.detect(BATCH, BATCH_Y)
    assert (two.drift, two.drifted_features) == (one.drift, one.drifted_features)
    for figure in ("statistic", "threshold", "effect", "pvalue"):
        assert getattr(two, figure) == pytest.approx(getattr(one, figure), abs=1e-6)


@pytest.mark.parametrize("kind", [RandomForestClassifier, HistGradientBoostingClassifier])
def test_a_model_with_its_monitor_and_detector(kind, path):
    model = raw_frame_model(kind(max_depth=2)).fit(*customers(300, seed=2))
    detector = make("scores", estimator=FrozenEstimator(model)).fit(X, Y)
    monitored = Pipeline([("monitor", ds.DriftMonitor()), ("model", FrozenEstimator(model))])
    result = detector.detect(BATCH)
    ds.save({"model": monitored.fit(X, Y), "detector": detector, "result": result}, path)
    loaded = ds.load(path)
    assert loaded["detector"].detect(BATCH) == loaded["result"] == result
    assert (loaded["model"].predict(BATCH) == model.predict(BATCH)).all()


@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_an_interrupted_save_leaves_the_old_file_whole(step, path, monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    before = path.read_bytes()
    monkeypatch.setattr(os, step, interrupt)
    with pytest.raises(KeyboardInterrupt):
        ds.save(make("psi").fit(X), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_truncated_and_foreign_files_are_refused_and_run_nothing(path):
    mark, whole = path.with_name("mark"), path.read_bytes()
    for content in (
        b"",
        whole[: len(whole) // 2],
        pickle.dumps(Touches(mark)),
        skops.io.dumps([1]),
    ):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged, or was not written by driftsplit"):
            ds.load(path)
    assert not mark.exists()


def test_a_newer_file_asks_for_an_upgrade(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(archive, "FORMAT", archive.FORMAT + 1)
        ds.save(ds.KSDetector(), path)
    with pytest.raises(ValueError, match="Upgrade driftsplit"):
        ds.load(path)


def test_a_model_from_another_scikit_learn_says_so(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("sklearn.__version__", "1.0.0")
        patch.setattr("sklearn.base.__version__", "1.0.0")
        ds.save(make("prediction", estimator=raw_frame_model()).fit(X, Y), path)
    with pytest.raises(ValueError, match=r"saved with scikit-learn 1\.0\.0"):
        ds.load(path)


class Mine(ds.KSDetector):
    pass


def test_code_of_ones_own_must_be_trusted_by_name(path):
    for saved, name in (
        (Mine().fit(X), f"{__name__}.Mine"),
        (ds.DriftMonitor(on_drift=json.dumps), "json.dumps"),
    ):
        ds.save(saved, path)
        with pytest.raises(ValueError, match=f"trusted=.*{name}"):
            ds.load(path)
        assert repr(ds.load(path, trusted=[name])) == repr(saved)


def test_boosted_trees_with_categories_need_no_trust_but_a_partials_function_does(path):
    frame = pd.DataFrame({"plan": pd.Categorical(["a", "b"] * 50), "x": np.arange(100.0)})
    model = HistGradientBoostingClassifier(max_iter=2).fit(frame, [0, 1] * 50)
    ds.save({"model": model}, path)
    assert ds.load(path)["model"].predict(frame).tolist() == [0, 1] * 50
    ds.save({"step": FunctionTransformer(partial(json.dumps, indent=1))}, path)
    with pytest.raises(ValueError, match=r"json\.dumps"):
        ds.load(path)


def test_a_file_names_no_module_of_ours(path):
    ds.save([make(name).fit(X, Y) for name in ("scores", "features", "student")], path)
    content = skops.io.load(path)
    assert b"driftsplit" not in content["tree"]
    assert content["models"] == []


def test_column_names_given_as_a_pandas_index(path):
    detector = ds.TabularDetector(ignore_features=X.columns[:2]).fit(X)
    ds.save(detector, path)
    assert ds.load(path).fit(X).detect(BATCH) == detector.detect(BATCH)


def test_what_could_not_be_loaded_leaves_the_old_file(path):
    before = path.read_bytes()
    with pytest.raises(TypeError, match="lambda"):
        ds.save(ds.DriftMonitor(on_drift=lambda result: None), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]
