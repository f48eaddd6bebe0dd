"""Cutting a table into windows, and thresholds that allow for time."""

import datetime as dt
import json

import numpy as np
import pandas as pd
import pytest

import driftsplit as ds
from benchmarks import over_time
from tests.support import customers, make


def year(seed=0):
    """Twelve rows a day through 2024, whose income moves on 1 September."""
    frame, y = customers(366 * 12, seed)
    frame["when"] = pd.date_range("2024-01-01", periods=len(frame), freq="2h")
    frame.loc[frame["when"] >= "2024-09-01", "income"] += 3
    return frame.assign(target=y)


def by_month(frame, detector=None, **options):
    detector = ds.TabularDetector() if detector is None else detector
    options = {"time": "when", "period": "month", "reference": "2024-05-01"} | options
    return ds.scan(detector, frame, "target", **options)


def test_when_and_where(container):
    history = by_month(container(year().sample(frac=1, random_state=0)))
    assert [window.drift for window in history] == [False] * 4 + [True] * 4
    assert history.first_alarm.start == dt.datetime(2024, 9, 1)
    assert history.drifted_features == history.first_alarm.drifted_features == ["income"]
    assert list(history.to_frame()["n_rows"]) == [12 * n for n in (31, 30, 31, 31, 30, 31, 30, 31)]
    assert json.loads(json.dumps(history.to_dict()))["first_alarm"].startswith("2024-09-01")
    assert "first at 2024-09-01" in repr(history)


@pytest.mark.parametrize(
    "convert",
    [
        lambda when: when.dt.tz_localize("Asia/Tokyo"),
        lambda when: when.dt.strftime("%Y-%m-%dT%H:%M+09:00"),
        lambda when: when.dt.date,
    ],
)
def test_periods_follow_the_columns_own_clock(convert):
    frame = year()
    expected = by_month(frame).to_frame()
    assert by_month(frame.assign(when=convert(frame["when"]))).to_frame().equals(expected)


def test_a_day_on_which_the_clocks_change(rng):
    when = pd.date_range(
        "2024-10-20", "2024-10-29", freq="min", tz="Europe/Paris", inclusive="left"
    )
    frame = pd.DataFrame({"when": when, "x": rng.normal(size=len(when))})
    history = ds.scan(ds.KSDetector(), frame, time="when", period="day", reference="2024-10-26")
    assert [window.n_rows for window in history] == [1440, 1500, 1440]


def test_empty_and_short_periods_are_named_not_passed():
    frame = year()
    frame = frame[~frame["when"].between("2024-06-01", "2024-07-31 18:00")]
    june, july = by_month(frame)[1:3]
    assert (june.drift, june.note, july.drift, july.note) == (None, "no rows", None, "too few rows")


@pytest.mark.parametrize(
    ("mode", "last"), [("fixed", True), ("expanding", True), ("sliding", False)]
)
def test_a_sliding_reference_gets_used_to_a_change(mode, last):
    history = by_month(year(), mode=mode, reference="2024-03-01")
    assert history.first_alarm.start.month == 9
    assert history[-1].drift is last


def test_labels_that_have_not_come_yet():
    frame = year()
    frame["target"] = frame["target"].where((frame["when"] < "2024-12-01") & (frame.index % 9 > 0))
    assert by_month(frame, make("features"))[-1].drift
    history = by_month(frame, make("performance"))
    assert [window.result.source for window in history[-2:]] == ["some labels", "late labels"]
    history = by_month(frame, make("concept"))
    assert history[-1].note == "too few labels or classes"


def test_a_fitted_detector_is_used_as_it_is():
    frame = year().drop(columns=["target", "when"])
    detector = ds.TabularDetector().fit(frame[:1000])
    history = ds.scan(detector, frame[1000:], window=2000)
    assert history.results == [detector.detect(frame[1000:3000]), detector.detect(frame[3000:])]


def test_progress_shows_on_long_runs_only(capsys, monkeypatch):
    by_month(year())
    assert capsys.readouterr().err == ""
    monkeypatch.setattr("driftsplit.over_time.watchlist._QUIET_SECONDS", -1)
    by_month(year())
    assert capsys.readouterr().err.endswith("8 of 8 windows\n")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "day"}, "'day'"),
        ({"period": "fortnight"}, "period must be"),
        ({"window": 100}, "excludes window"),
        ({"reference": "2030-01-01"}, "leaves none"),
        ({"period": "minute"}, "limit is 100,000"),
        ({"time": "plan"}, "not an ISO date"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        by_month(year(), **options)


@pytest.mark.parametrize("series", [over_time.autocorrelated, over_time.seasonal])
def test_ordinary_movement_is_no_alarm(series):
    before, after = np.mean([over_time.window_alarms(series, seed) for seed in range(10)], axis=0)
    assert before <= 0.1
    assert after >= 0.9
    assert over_time.window_alarms(series, 0, textbook=True)[0] >= 0.9


@pytest.mark.parametrize("name", ["tabular", "psi", "summary", "d3", "quanttree"])
@pytest.mark.parametrize("dead", [np.nan, -999])
@pytest.mark.parametrize("seed", range(3))
def test_a_dead_sensor_alarms_however_much_it_used_to_swing(name, dead, seed):
    rows = np.random.default_rng(seed).normal(size=(3200, 2)).cumsum(axis=0)
    detector = ds.TimeCalibratedDetector(make(name), window=200).fit(rows[:3000])
    batch = rows[3000:]
    assert not detector.detect(batch).drift
    batch[::3, 1] = dead
    assert detector.detect(batch).drifted_features == [1]
    assert detector.detect(iter(np.split(batch, 4))).drifted_features == [1]


@pytest.mark.parametrize("dead", [np.nan, -999, 0])
def test_a_short_outage_in_the_reference_does_not_excuse_a_dead_sensor(dead, rng):
    rows = rng.normal(size=(3200, 2)).cumsum(axis=0)
    rows[1000:1150, 1] = dead
    detector = ds.TimeCalibratedDetector(window=200).fit(rows[:3000])
    batch = rows[3000:]
    assert not detector.detect(batch).drift
    batch[:, 1] = dead
    assert detector.detect(batch).drifted_features == [1]


def test_a_little_more_than_the_usual_gaps_is_no_alarm(rng):
    rows = rng.normal(size=(3200, 1)).cumsum(axis=0)
    rows[1000:1018] = rows[3000:3024] = np.nan
    detector = ds.TimeCalibratedDetector(window=200).fit(rows[:3000])
    assert not detector.detect(rows[3000:]).drift


def test_periods_as_the_time_column():
    frame = year()
    periods = frame.assign(when=frame["when"].dt.to_period("M"))
    assert by_month(periods).headline() == by_month(frame).headline()


def swinging(rng, n_rows=6200):
    """A slow swing, about a level that is five times as large."""
    return 25 + 5 * np.sin(np.arange(n_rows) / 150)[:, None] + rng.normal(0, 0.1, (n_rows, 1))


@pytest.mark.parametrize("inner", [ds.KSDetector(), ds.PSIDetector(), make("d3")], ids=repr)
def test_effects_go_on_growing_where_the_detectors_own_has_stopped(inner, rng):
    rows = swinging(rng)
    detector = ds.TimeCalibratedDetector(inner, window=200).fit(rows[:6000])
    usual, *unusual = (detector.detect(rows[6000:] * factor) for factor in (1, 10, 1000))
    assert (usual.changed, usual.drift, usual.changed_features) == (True, False, [0])
    assert repr(usual).startswith("Changed, but no more than usual")
    assert usual.effect <= 1 < 10 * unusual[0].effect < unusual[1].effect
    assert detector.detect(rows[6000:] / 100).features[0].test == "unit"


def test_a_short_last_window_has_limits_of_its_own():
    alarms = []
    for seed in range(20):
        rows = over_time.autocorrelated(10_030, np.random.default_rng(seed))[:, :3]
        detector = ds.TimeCalibratedDetector(ds.KSDetector(), window=1000).fit(rows[:10_000])
        alarms.append(detector.detect(rows[10_000:]).drift)
    assert np.mean(alarms) <= 0.15


def test_calibration_never_excuses_a_loss(rng):
    score = rng.random(4200)
    is_bad = np.arange(4200) // 200 % 4 == 0
    frame = pd.DataFrame(
        {"score": score, "y": (score > 0.5) ^ (rng.random(4200) < 0.1 + 0.4 * is_bad)}
    )
    detector = make("performance", estimator=ds.LoggedPredictions(proba="score"))
    assert (
        ds.TimeCalibratedDetector(detector).fit(frame[:4000], "y").detect(frame[4000:], "y").drift
    )


def test_a_column_with_bursts_does_not_hide_a_change_in_another(rng):
    is_burst = np.isin(np.arange(10_000) // 100, [7, 33, 61, 90])
    rows = np.column_stack([rng.normal(size=10_000), is_burst])
    alone, both = (ds.TimeCalibratedDetector(window=100).fit(rows[:, :width]) for width in (1, 2))
    assert both.limits_.at(100)[0, 0] == pytest.approx(alone.limits_.at(100)[0, 0], rel=0.1)
    assert both.detect(rows[:100] + np.array([1, 0])).drifted_features == [0]
    assert not both.detect(rows[700:800]).drift


def test_calibration_never_excuses_a_users_own_limit(rng):
    rows = rng.normal(40, 10, (3000, 1))
    rows[[100, 2100]] = 999
    detector = ds.SummaryStatisticDetector(limits={0: {"max": (None, 120)}})
    history = ds.scan(detector, rows, window=500, reference=1500)
    assert [window.drift for window in history] == [False, True, False]


def test_a_window_on_which_the_metric_is_undefined_is_noted():
    frame, y = customers(900, seed=0)
    y[600:750] = 1
    detector = make("performance", scoring="roc_auc")
    history = ds.scan(detector, frame, y, window=150, reference=600, calibrate=False)
    assert [window.drift for window in history] == [None, False]


def test_a_reference_that_ends_within_a_period():
    history = by_month(year(), reference="2024-05-15")
    assert history.reference.endswith("before 2024-05-15")
    assert [window.label for window in history[:2]] == ["2024-05-15", "2024-06-01"]


def test_a_column_that_moves_in_steps_is_not_stuck_but_a_lamp_can_be(rng):
    lamp = rng.normal(400, 30, 6000) * (np.arange(6000) % 1000 < 400)
    rate = np.repeat([1.1, 1.4, 1.4, 1.4, -0.9, -0.8], 1000)
    frame = pd.DataFrame({"rate": rate, "lamp": lamp, "fee": np.repeat([5.0, 6.0], [4000, 2000])})
    frame.loc[5750:, "lamp"] = 433.0
    history = ds.scan(ds.TabularDetector(), frame, window=250, reference=4000)
    assert [dict(window.faults) for window in history] == [{}] * 7 + [{"lamp": "stuck"}]


@pytest.mark.parametrize("growth", [2, 10])
def test_a_calendar_column_is_stuck_only_if_it_outlasts_its_steps(rng, growth):
    when = pd.date_range("2011-01-01", "2013-06-30 23:00", freq="h")
    frame = pd.DataFrame({"when": when, "month": when.month, "day": when.day})
    frame.loc[when >= "2013-06", "day"] = 31
    frame = frame[(when >= "2013") | (rng.random(len(when)) < 1 / growth)]
    options = {"time": "when", "period": "month", "reference": "2013-01-01"}
    for detector in (ds.TabularDetector(), ds.TimeCalibratedDetector(window=720)):
        history = ds.scan(detector, frame, **options)
        assert [dict(window.faults) for window in history] == [{}] * 5 + [{"day": "stuck"}]


def test_later_windows_change_no_earlier_verdict(rng):
    days = np.repeat(np.arange(30), [100] * 14 + [30] * 16)
    frame = pd.DataFrame({"day": days, "load": rng.normal(size=len(days))})
    options = {"time": "day", "period": 1, "reference": 1000}
    early, whole = (ds.scan(ds.TabularDetector(), one, **options) for one in (frame[:1400], frame))
    assert [one.result for one in early] == [one.result for one in whole[:4]]


def test_a_week_that_has_only_begun_may_show_one_weekday(rng):
    when = pd.date_range("2024-01-01", "2024-07-08 23:00", freq="h")
    frame = pd.DataFrame({"when": when, "weekday": when.day_of_week, "load": rng.random(len(when))})
    frame.loc[when >= "2024-07-08", "load"] = 0.5
    frame = frame[(when >= "2024-07-01") | (rng.random(len(when)) < 0.3)]
    history = ds.scan(ds.TabularDetector(), frame, time="when", period="week", reference="2024-07")
    assert [dict(window.faults) for window in history] == [{}, {"load": "stuck"}]
