"""Scans that judge a model: labels that are there, late or bought, and histories that go on."""

import datetime as dt
import html
import re
from functools import cache

import matplotlib.figure
import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import driftsplit as ds
from driftsplit.display.over_time import ScoreStabilityDisplay
from driftsplit.over_time import story
from driftsplit.over_time.frame import tracks
from driftsplit.result import GREEN

LOG = ds.LoggedPredictions(proba="score")
WEEKS = {"time": "when", "period": "week", "reference": "2024-01-22", "progress": False}


def log(n_weeks=9, flipped_from=6, seed=0):
    """336 rows a week from a Monday. From some week on, a third of the labels are flipped."""
    rng, n = np.random.default_rng(seed), 336 * n_weeks
    x = rng.normal(size=n)
    score = 1 / (1 + np.exp(-3 * x))
    is_flipped = (np.arange(n) >= 336 * flipped_from) & (rng.random(n) < 0.35)
    when = pd.date_range("2024-01-01", periods=n, freq="30min")
    y = (rng.random(n) < score) ^ is_flipped
    return pd.DataFrame({"when": when, "x": x, "score": score, "y": y.astype(float)})


def scorer(**parameters):
    return ds.PerformanceDetector(estimator=LOG, random_state=0, **parameters)


def answers_only(frame):
    return frame.drop(columns="x")


@pytest.mark.parametrize(
    "kind", [ds.GaussianSplitDetector, ds.PerformanceDetector, ds.PredictionDriftDetector]
)
def test_labels_decide_and_the_estimate_stands_beside_them(kind):
    frame = log()
    history = ds.scan(kind(estimator=LOG, random_state=0), frame, "y", **WEEKS)
    table = history.to_frame()
    right = ((frame["score"] > 0.5) == frame["y"]).to_numpy()
    assert table["accuracy"].tolist() == pytest.approx(right.reshape(9, -1).mean(axis=1)[3:])
    assert table["verdict"].tolist() == ["quiet"] * 3 + ["loss"] * 3
    assert table["n_labels"].tolist() == [336] * 6
    # Nothing foretells the first bad week, but its labels teach the later estimates.
    assert table["accuracy_estimate"][3] > 0.78 > 0.7 > table["accuracy_estimate"][5]
    assert history.headline() == "The model got worse in 3 of 6 windows, first at 2024-02-12."


def test_the_splits_with_no_model_say_that_they_stand_in():
    detector = ds.GaussianSplitDetector(n_splits=2, random_state=0)
    history = ds.scan(detector, log().drop(columns="score"), "y", **WEEKS)
    assert history.headline().startswith("Our stand-in got worse in 3 of 6")


def test_a_replay_is_the_loop_that_a_user_would_write():
    frame = answers_only(log())
    weeks = [frame[336 * i : 336 * (i + 1)].drop(columns="when") for i in range(9)]
    detector, expected = scorer().fit(pd.concat(weeks[:3]), "y"), []
    for t in range(3, 9):
        if t >= 5:
            detector.update(weeks[t - 2], "y")
        expected.append(detector.detect(weeks[t].drop(columns="y")).scores["accuracy"].value)
    for delay in (2, "2 weeks", dt.timedelta(days=14), np.timedelta64(14, "D")):
        table = ds.scan(scorer(), frame, "y", label_delay=delay, **WEEKS).to_frame()
        assert table["accuracy"].tolist() == pytest.approx(expected)
        assert table["accuracy_true"][3] < 0.7


@pytest.mark.parametrize(
    ("detector", "options", "n_hidden"),
    [
        (scorer(), {"label_delay": 2}, 2 * 336),
        (scorer(), {"label_delay": "3 days"}, 3 * 48),
        (scorer(), {"label_delay": 1, "n_labels": 30}, 336),
        (scorer(), {"label_delay": 2, "mode": "sliding"}, 2 * 336),
        (
            ds.GaussianSplitDetector(estimator=LOG, n_splits=2, random_state=0),
            {"label_delay": 2},
            672,
        ),
    ],
)
def test_labels_that_have_not_come_change_nothing(detector, options, n_hidden):
    frame = log(6)
    changed = frame.assign(y=frame["y"].where(frame.index < len(frame) - n_hidden, 1 - frame["y"]))
    before, after = (ds.scan(detector, one, "y", **options, **WEEKS) for one in (frame, changed))
    assert before.results == after.results
    assert [w.assessment.estimate for w in before] == [w.assessment.estimate for w in after]
    assert after[-1].assessment.truth.drift
    assert after.headline().startswith("The model got worse")


def test_a_budget_of_labels():
    table = ds.scan(scorer(), answers_only(log()), "y", n_labels=60, **WEEKS).to_frame()
    assert set(table["source"]) == {"audit"}
    assert set(table["n_labels"]) == {60}
    assert table["drift"].tolist() == [False] * 3 + [True] * 3


@pytest.mark.parametrize(
    ("detector", "options", "message"),
    [
        (ds.TabularDetector(), {"label_delay": 1}, "judges a model"),
        ([scorer(), ds.ConceptShiftDetector()], {"label_delay": 1}, "own labels"),
        (scorer(), {"label_delay": -1}, "label_delay"),
        (scorer(), {"label_delay": 1.5}, "30 days"),
        (scorer(), {"label_delay": "soon"}, "label_delay, unless"),
        (scorer(), {"n_labels": 50, "mode": "sliding"}, "fixed"),
        ([], {}, "at least one"),
    ],
)
def test_bad_replays(detector, options, message):
    with pytest.raises(ValueError, match=message):
        ds.scan(detector, log(), "y", **options, **WEEKS)


@cache
def watched():
    frame = log()
    frame.loc[336 * 4 : 336 * 5 - 1, "x"] = np.nan
    detectors = [scorer(scoring=["accuracy", "roc_auc"]), ds.TabularDetector()]
    return frame, detectors, ds.scan(detectors, frame, "y", **WEEKS)


def test_several_detectors_in_one_history():
    frame, _, history = watched()
    table = history.to_frame()
    assert table["verdict"].tolist() == ["quiet", "drift", "quiet", "loss", "loss", "loss"]
    assert table["TabularDetector.drift"].tolist() == [False, True] + [False] * 4
    assert history[1].faults == {"x": "gaps"}
    assert table["roc_auc"].iloc[-1] == pytest.approx(
        roc_auc_score(frame.y[-336:], frame.score[-336:])
    )
    psi = ds.PSIDetector().fit(frame[["x", "score"]][:1008]).detect(frame[["x", "score"]][-336:])
    assert table["psi_x"].iloc[-1] == pytest.approx(psi.features["x"].statistic)
    assert table["score_psi"].iloc[-1] == pytest.approx(psi.features["score"].statistic)


def test_a_history_that_goes_on_night_by_night_is_one_scan(tmp_path):
    frame, detectors, whole = watched()
    history = first = ds.scan(detectors, frame[:1500], "y", **WEEKS)
    for start, end in ((1500, 1550), (1550, 2016), (2016, None)):
        ds.save(history, tmp_path / "history")
        history = ds.load(tmp_path / "history").extend(frame[start:end], "y")
    pd.testing.assert_frame_equal(history.to_frame(), whole.to_frame())
    assert [profile for _, profile in history.profiles] == [p for _, p in whole.profiles]
    assert first.extend(frame[1500:], "y").results == whole.results


@pytest.mark.parametrize("by_time", [True, False])
def test_labels_that_come_later_decide_their_windows_and_are_learnt_once(by_time):
    frame, options = answers_only(log()), WEEKS
    if not by_time:
        frame, options = frame.drop(columns="when"), {"window": 336, "reference": 1008}
    place = {} if by_time else {"first_row": 2016}

    def known_until(row):
        return frame.assign(y=frame["y"].where(frame.index < row))

    history = ds.scan(scorer(), known_until(2016), "y", **options)
    assert not history.alarms
    for row in (2116, 2116, 2688):
        history = history.extend(known_until(row)[2016:], "y", **place)
    assert [window.verdict for window in history[3:]] == ["loss", "loss", "likely loss"]
    assert history[3].assessment.estimate.scores["accuracy"].value > 0.78
    assert history._watchlist.watches["PerformanceDetector"].scorer.n_late_labels_ == 2688 - 1008


def test_what_cannot_be_extended():
    frame, _, history = watched()
    with pytest.raises(ValueError, match="Pass all rows"):
        history.extend(frame[-100:], "y")
    with pytest.raises(ValueError, match="no detectors"):
        history.without_detectors().extend(frame[-336:], "y")


def test_an_estimate_that_we_distrust_is_no_number():
    frame = log(5)
    frame.loc[336 * 3 :, ["x", "y"]] = 1e6, np.nan
    history = ds.scan(ds.GaussianSplitDetector(estimator=LOG, n_splits=2), frame, "y", **WEEKS)
    assert history.to_frame()[["accuracy", "accuracy_low", "estimated_loss"]].isna().all(axis=None)
    assert [window.verdict for window in history] == ["no estimate"] * 2
    assert "Accuracy at 2024-01-29: unknown" in history.to_html()


def test_a_few_labels_do_not_end_a_loss():
    frame = log(n_weeks=8)
    frame.loc[336 * 7 :, "y"] = np.nan
    few = frame.index[336 * 7 :: 56]
    frame.loc[few, "y"] = (frame["score"][few] > 0.5).astype(float)
    windows = ds.scan(scorer(), frame, "y", **WEEKS).windows
    assert windows[-1].assessment.known.n_labels == 6
    assert "After 2024-02-12 the labels are too few" in " ".join(story.course(windows))
    assert story.advice(windows)[0].startswith("Retrain")
    assert story.advice(windows)[1].startswith("Label more rows of the window at 2024-02-19")


@pytest.mark.parametrize("seed", range(6))
def test_some_labels_confirm_no_loss_that_their_interval_leaves_open(seed):
    frame = log(seed=seed)
    is_hidden = (frame.index >= 336 * 7) & (np.random.default_rng(seed).random(len(frame)) > 0.1)
    for window in ds.scan(scorer(), frame.assign(y=frame["y"].mask(is_hidden)), "y", **WEEKS)[-2:]:
        score = window.scores["accuracy"]
        assert window.verdict != "loss" or score.interval[1] < score.reference


def test_an_alarm_about_the_data_is_no_warning_of_a_loss():
    frame = log(n_weeks=7).assign(fee=lambda rows: rows["x"] ** 2 + 9 * (rows.index >= 336 * 6))
    detectors = [scorer(ignore_features=["x", "fee"]), ds.TabularDetector()]
    history = ds.scan(detectors, frame, "y", label_delay=1, **WEEKS)
    assert history[-1].verdict == "drift"
    assert history.headline().endswith("at the time, 0 of those warned of it.")


def test_labels_are_never_dropped_in_silence():
    frame = log(5).drop(columns=["when", "score"])
    model = LogisticRegression().fit(frame[["x"]][:300], frame["y"][:300])
    detector = ds.PredictionDriftDetector(estimator=model).fit(frame[["x"]][300:900])
    with pytest.warns(UserWarning, match="labels are not used"):
        ds.scan(detector, frame[900:], "y", window=300)


def drawn(display):
    ax = display.plot(matplotlib.figure.Figure().subplots()).ax_
    return ax, {line.get_label(): line for line in ax.lines}


@settings(max_examples=8, deadline=None, phases=[Phase.generate])
@given(
    seed=st.integers(0, 99),
    flipped_from=st.integers(3, 7),
    labelled=st.floats(0.5, 1),
    options=st.sampled_from([{}, {}, {"label_delay": 1}, {"label_delay": 9}, {"n_labels": 20}]),
    scoring=st.sampled_from([["accuracy"], ["neg_log_loss", "f1"]]),
)
def test_the_report_is_the_table(seed, flipped_from, labelled, options, scoring):
    frame = log(6, flipped_from, seed).drop(columns="x").assign(z=np.arange(2016) % 7 / 3)
    frame["y"] = frame["y"].where(frame.index < labelled * len(frame))
    frame.loc[1700:, "z"] += seed % 3
    history = ds.scan(scorer(scoring=scoring), frame, "y", **options, **WEEKS)
    table, page = history.to_frame(), history.to_html()

    def column(name):
        return table[name].to_numpy(float)

    for track in tracks(history.windows):
        name = track.column
        ax, lines = drawn(ds.TimelineDisplay(history, name))
        table["by labels"] = np.fmax(column(f"{name}_true"), column(f"{name}_partial"))
        columns = {
            "Reference": f"{name}_reference",
            "By the labels": f"{name}_true",
            "Some labels": f"{name}_partial",
            "Confirmed loss": "by labels",
            "Estimate, 90% band": f"{name}_estimate",
            "Known at the time, 90% band": name,
            "Alarm": name,
        }
        for label, line in lines.items():
            np.testing.assert_array_equal(
                line.get_ydata(), column(columns[label])[line.get_xdata()]
            )
        band = name if options else f"{name}_estimate"
        ends = [(bar.get_y(), bar.get_y() + bar.get_height()) for bar in ax.containers[0]]
        np.testing.assert_allclose(
            ends, table[[f"{band}_low", f"{band}_high"]].to_numpy(float), atol=1e-12
        )
        psi_line = drawn(ScoreStabilityDisplay(history, track))[0].lines[0]
        np.testing.assert_array_equal(psi_line.get_ydata(), column("score_psi"))
    heatmap = drawn(ds.HeatmapDisplay(history))[0].images[0].get_array()
    np.testing.assert_array_equal(heatmap[0], column("psi_z"))

    body = page[page.index("<body>") : page.index("<h2>What changed?")]
    printed = re.findall(r"-?\d+\.\d+(?:e-\d+)?", html.unescape(re.sub("<[^>]*>", " ", body)))
    allowed = {story.number(value) for value in table.to_numpy(object).ravel()}
    allowed |= {story.number(x) for _, one in history.segments for x in (one.loss, *one.interval)}
    assert printed
    assert set(printed) <= allowed
    is_green = f"--verdict:{GREEN}" in page
    assert is_green == (
        not (table["confirmed_loss"] | table["drift"] | (table["faults"] > "")).any()
    )
    assert history.headline() in page
