"""Rows as they come."""

import pickle

import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge

import driftsplit as ds
from benchmarks.over_time import first_alarm
from driftsplit.datasets import make_stream
from tests.support import customers, make

X, Y, _ = make_stream("real", n_rows=7000, start=4 / 7, n_features=6, size=1.5, random_state=0)
MODEL = FrozenEstimator(LogisticRegression().fit(X[:500], Y[:500]))
STREAMS = {
    "windows": {},
    "splits": {"detector": make("features"), "run_length": 10_000},
    "late labels": {"detector": make("performance")},
    "QT-EWMA": {"method": "QT-EWMA"},
    "disagreement": {"method": "PageHinkley", "signal": "disagreement"},
    **{name: {"method": name, "estimator": MODEL} for name in ("ADWIN", "DDM", "EDDM", "KSWIN")},
}


@pytest.mark.parametrize("name", STREAMS)
def test_one_change_is_one_alarm_however_the_rows_come_and_across_a_save(name, tmp_path):
    stream = ds.DriftStream(**{"run_length": 50_000} | STREAMS[name]).fit(X[:2000], Y[:2000])
    whole = pickle.loads(pickle.dumps(stream))
    alarms = whole.update(X[2000:], Y[2000:])
    assert len(alarms) == 1
    assert 2000 < alarms[0].row <= 2500
    stream.update(X[2000:3977], Y[2000:3977])
    ds.save(stream, tmp_path / "stream")
    stream = ds.load(tmp_path / "stream")
    for row, label in zip(X[3977:4010], Y[3977:4010], strict=True):
        stream.update(row, label)
    stream.update(X[4010:], Y[4010:])
    assert [alarm.row for alarm in stream.alarms_] == [alarms[0].row]
    assert stream.n_rows_ == 5000


@pytest.mark.parametrize("method", [None, "QT-EWMA"])
def test_a_change_that_returns_alarms_again(method):
    rows = make_stream("real", "recurring", n_rows=10_000, start=0.2, length=0.2, random_state=0)[0]
    stream = ds.DriftStream(method=method).fit(rows[:2000])
    assert [alarm.row // 1000 for alarm in stream.update(rows[2000:])] == [0, 4]
    assert not stream.in_drift_


def test_run_length_and_delay():
    assert np.mean([first_alarm(None, 1000, 0, seed) for seed in range(6)]) >= 800
    assert np.median([first_alarm(None, 10_000, 1, seed) for seed in range(5)]) <= 300
    lengths = [first_alarm("QT-EWMA", 500, 0, seed) for seed in range(120)]
    assert np.mean(lengths) == pytest.approx(500, rel=0.2)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_a_proxy_of_any_scale_with_gaps(unit, rng):
    values = (rng.normal(size=3000) + (np.arange(3000) >= 2000)) * unit
    values[::50] = np.nan
    stream = ds.DriftStream(method="ADWIN", signal="proxy").fit(values[:1000])
    assert [alarm.row // 300 for alarm in stream.update(values[1000:])] == [3]


@pytest.mark.parametrize("method", [None, "QT-EWMA"])
def test_rows_as_dicts_and_a_bad_row_that_changes_nothing(method):
    frame = customers(1200, seed=0)[0]
    stream = ds.DriftStream(method=method).fit(frame[:1000])
    with pytest.raises(ValueError, match="income"):
        stream.update(frame[1000:].assign(income=lambda f: [*f["income"][:-1], "1,5"]))
    assert stream.n_rows_ == 0
    for row in frame[1000:].assign(plan="gold").to_dict("records"):
        stream.update(row)
    assert [alarm.result.drifted_features[0] for alarm in stream.alarms_] == ["plan"]


def test_a_second_change_in_another_column_is_a_second_alarm(rng):
    rows = rng.normal(size=(6000, 3))
    rows[2000:, 0] += 2
    rows[4000:, 1] += 2
    alarms = ds.DriftStream().fit(rows[:1000]).update(iter(np.split(rows[1000:], 5)))
    assert [alarm.row // 500 for alarm in alarms] == [2, 6]
    assert sorted(alarms[1].result.drifted_features) == [0, 1]


def test_the_error_of_a_regression_on_whole_numbers():
    target = X[:, 5].round()
    model = FrozenEstimator(Ridge().fit(X[:500], target[:500]))
    stream = ds.DriftStream(method="ADWIN", estimator=model).fit(X[:1000], target[:1000])
    assert not stream.update(X[1000:2000], target[1000:2000])
    assert len(stream.update(X[2000:2500], target[2000:2500] + 3)) == 1


@pytest.mark.parametrize("name", ["late labels", "ADWIN"])
def test_labels_that_cannot_be_the_rows(name):
    stream = ds.DriftStream(**STREAMS[name]).fit(X[:500], Y[:500])
    with pytest.raises(ValueError, match="300 rows, but y has 7000"):
        stream.update(X[:300], Y)
    with pytest.raises(ValueError, match="none of the reference's"):
        stream.update(X[:300], Y[:300] + 5)


def test_a_run_length_that_resampling_cannot_reach():
    with pytest.raises(ValueError, match="run_length"):
        ds.DriftStream(make("mmd"), run_length=10**6).fit(X[:100])


@pytest.mark.parametrize("options", [{}, {"method": "ADWIN", "signal": "proxy"}])
def test_one_column_comes_value_by_value(options, rng):
    values = rng.normal(size=(1600, 1)) + 3 * (np.arange(1600) >= 1300)[:, None]
    stream = ds.DriftStream(**options).fit(values[:1000])
    for value in [None, *values[1000:, 0].tolist()]:
        stream.update(value)
    assert (stream.n_rows_, [alarm.row // 300 for alarm in stream.alarms_]) == (601, [1])


def test_records():
    frame = customers(700, seed=0)[0]
    stream = ds.DriftStream().fit(frame[:500])
    assert len(stream.update(frame[500:].assign(plan="gold").to_dict("records"))) == 1
