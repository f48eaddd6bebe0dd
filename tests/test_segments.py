"""Segments that a user names, and those that `locate` finds."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression

import driftsplit as ds
from driftsplit.segments.grid import Grid
from tests.support import customers, make, raw_frame_model

X, Y = customers(4000, seed=0)
BATCH, BATCH_Y = customers(4000, seed=1)
MODEL = raw_frame_model().fit(*customers(1500, seed=2))


@cache
def fitted(name="performance"):
    return make(name, estimator=MODEL).fit(X, Y)


def overlap(segment, batch, truth):
    mask = segment.mask(batch)
    return (mask & truth).sum() / (mask | truth).sum()


def flip(y, mask, share, seed=0):
    return np.where(mask & (np.random.default_rng(seed).random(len(y)) < share), 1 - y, y)


def test_a_small_segment_is_seen(container):
    batch = BATCH.copy()
    batch.loc[(batch["region"] == "east") & (batch["plan"] == "pro"), "noise"] += 1
    detector = ds.SegmentedDetector(by=["region", "plan"]).fit(container(X))
    result = detector.detect(container(batch))
    assert not ds.TabularDetector().fit(X).detect(batch).drift
    assert (result.drifted_segments, result.drifted_features) == ((("east", "pro"),), ["noise"])
    assert (None, "free") in result.segments
    assert json.loads(json.dumps(result.to_dict()))["drift"]
    chunks = (container(batch[start : start + 700]) for start in range(0, 4000, 700))
    assert detector.detect(chunks).segments == result.segments


def test_a_level_is_unseen_only_if_the_whole_reference_lacks_it():
    reference = X[(X["region"] != "east") | (X["plan"] != "pro")]
    batch = BATCH.assign(plan=BATCH["plan"].astype(object).mask(BATCH.index < 7, "gold"))
    result = ds.SegmentedDetector(by="region").fit(reference).detect(batch)
    assert "pro" in result.segments["east"].unseen_levels["plan"]
    assert result.unseen_levels == {"plan": {"gold": 7}}


def test_bins():
    result = ds.SegmentedDetector(by={"income": [0, 2.5]}).fit(X).detect(BATCH)
    sizes = {key: one.n_batch for key, one in result.segments.items()}
    expected = pd.cut(BATCH["income"], [-np.inf, 0, 2.5, np.inf]).value_counts(sort=False)
    assert sizes == dict(zip(["(-inf, 0]", "(0, 2.5]", "(2.5, inf]"], expected, strict=True))
    assert len(ds.SegmentedDetector(by="income").fit(X).detectors_) == 4


def test_new_vanished_and_small_segments_are_named():
    reference = X.assign(plan=X["plan"].where(X.index > 5, "trial"))
    batch = BATCH.assign(plan=BATCH["plan"].replace("pro", "gold").where(BATCH.index > 50, "trial"))
    result = ds.SegmentedDetector(by="plan").fit(reference).detect(batch)
    assert dict(result.untested_segments) == {
        "trial": "too few rows in the reference",
        "pro": "vanished",
        "gold": "new",
    }
    assert set(result.drifted_segments) == {"gold", "pro"}
    assert "gold (new)" in repr(result)


def test_a_segment_of_one_class_is_still_judged():
    detector = ds.SegmentedDetector(make("performance", estimator=MODEL), by={"income": [-1]})
    detector.fit(X, np.where(X["income"] <= -1, 0, Y))
    assert not detector.detect(BATCH, BATCH_Y).drift
    result = detector.detect(BATCH, np.where(BATCH["income"] <= -1, 1, BATCH_Y))
    assert result.drifted_segments == ("(-inf, -1]",)


def test_thirty_segments_hold_alpha(rng):
    def rows():
        return np.column_stack([rng.integers(30, size=3000), rng.normal(size=3000)])

    detector = ds.SegmentedDetector(ds.KSDetector(min_effect=0.01), by=0)
    alarms = [detector.fit(rows()).detect(rows()).drift for _ in range(60)]
    assert sum(alarms) <= 7  # Uncorrected, three in four would alarm.


def test_a_rare_segment_of_a_long_table_keeps_its_rows(rng, monkeypatch):
    monkeypatch.setattr("driftsplit.segments.detector.SAMPLE_ROWS", 1000)
    monkeypatch.setattr("driftsplit.segments.detector._STARVED_ROWS", 100)
    frame = pd.DataFrame({"shop": np.arange(50_000) % 250 == 0, "x": rng.normal(size=50_000)})
    detector = ds.SegmentedDetector(by="shop").fit([frame[:20_000], frame[20_000:]])
    assert detector.detectors_[True].n_reference_ == 200


@pytest.mark.parametrize(
    ("by", "message"),
    [("nothing", "by names"), ({"income": 1}, "bins"), ({"income": [2, 1]}, "rising")],
)
def test_bad_segments(by, message):
    with pytest.raises(ValueError, match=message):
        ds.SegmentedDetector(by=by).fit(X)


def test_segments_in_a_scan_and_its_report(tmp_path):
    y = np.append(Y, flip(BATCH_Y, (BATCH["region"] == "north") & (BATCH.index >= 2000), 0.3))
    detector = ds.SegmentedDetector(make("scores", estimator=MODEL, n_splits=2), by="region")
    history = ds.scan(detector, pd.concat([X, BATCH]), y, window=2000, reference=4000)
    assert [window.drifted_segments for window in history] == [[], ["region is north"]]
    assert [segment.rule for _, segment in history.segments] == ["region is north"]
    ds.save(history, tmp_path / "history")
    page = ds.load(tmp_path / "history", trusted=TRUSTED).to_html()
    assert "Segments behind the alarms" in page
    assert "region is north" in page


TRUSTED = ["sklearn.compose._column_transformer.make_column_selector"]


@pytest.mark.parametrize("name", ["performance", "scores"])
def test_flipped_labels_are_located(name, container):
    truth = ((BATCH["region"] == "south") & (BATCH["visits"] > 5)).to_numpy()
    y = flip(BATCH_Y, truth, 0.3)
    (segment,) = fitted(name).locate(container(BATCH), y)
    assert set(segment.rule.split(" and ")) == {"region is south", "visits > 5"}
    assert (segment.mask(container(BATCH)) == truth).all()
    same = (X["region"] == "south") & (X["visits"] > 5)
    loss = MODEL.score(X[same], Y[same]) - MODEL.score(BATCH[truth], y[truth])
    assert (segment.share, segment.loss) == pytest.approx((truth.mean(), loss))


def test_a_segment_that_was_always_hard_is_not_one():
    def hard(frame):
        return (frame["region"] == "east").to_numpy()

    detector = make("performance", estimator=MODEL).fit(X, flip(Y, hard(X), 0.4))
    y = flip(BATCH_Y, hard(BATCH), 0.4, seed=1)
    assert detector.locate(BATCH, y) == []
    truth = (BATCH["visits"] > 7).to_numpy()
    assert overlap(detector.locate(BATCH, flip(y, truth, 0.3, seed=2))[0], BATCH, truth) > 0.7


def test_no_drift_yields_no_segment():
    batches = [customers(1500, seed) for seed in range(10, 40)]
    assert sum(bool(fitted().locate(*batch)) for batch in batches) <= 3
    assert sum(bool(fitted().locate(batch)) for batch, _ in batches) <= 3


@pytest.mark.parametrize("broken", [np.nan, -999.0])
def test_a_broken_column_is_located_without_labels(broken):
    truth = (BATCH["region"] == "north").to_numpy()
    batch = BATCH.assign(income=BATCH["income"].where(~truth, broken))
    segment = fitted().locate(batch)[0]
    assert (segment.rule, segment.damaged) == ("region is north", "income")
    assert "no labels" in repr(segment)
    assert segment.interval[0] < fitted().locate(batch, BATCH_Y)[0].loss < segment.interval[1]
    few_labels = np.where(BATCH.index < 105, BATCH_Y, np.nan)
    assert overlap(fitted().locate(batch, few_labels)[0], batch, truth) > 0.7
    expected = fitted().expected_loss(batch)
    assert expected[truth].mean() > 2 * expected[~truth].mean()


def test_a_regressor_on_an_array(rng):
    rows = rng.normal(size=(7000, 3))
    y = rows[:, 0] + rng.normal(0, 0.3, 7000)
    detector = make("performance", estimator=LinearRegression().fit(rows[:1000], y[:1000]))
    batch, truth = rows[4000:], rows[4000:, 2] > 1
    segment = detector.fit(rows[1000:4000], y[1000:4000]).locate(batch, y[4000:] + truth)[0]
    assert overlap(segment, batch, truth) > 0.85


def test_expected_loss_is_the_chance_of_an_error():
    expected, is_wrong = fitted().expected_loss(BATCH), MODEL.predict(BATCH) != BATCH_Y
    assert expected.mean() == pytest.approx(is_wrong.mean(), abs=0.015)
    assert is_wrong[expected > 0.25].mean() > 5 * is_wrong[expected <= 0.25].mean()


@settings(max_examples=25, deadline=None)
@given(st.sampled_from([1e-4, 1, 1e3]), st.sampled_from([0, -5, 1e3]), st.integers(0, 3), st.data())
def test_a_condition_holds_for_just_the_rows_of_its_bins(unit, centre, digits, data):
    values = unit * (centre + np.random.default_rng(0).normal(0, 3, (600, 1)).round(digits))
    detector = make("ball").fit(values)
    batch = detector.schema_.read(ds.base.Table.of(values))
    grid = Grid.of(
        detector.schema_, detector.encoder_, detector.encoder_.cells(batch), np.array([0])
    )
    first = data.draw(st.integers(0, grid.sizes[0] - 2))
    allowed = np.isin(
        np.arange(grid.sizes[0]), range(first, data.draw(st.integers(first + 1, grid.sizes[0] - 1)))
    )
    holds = grid.condition(0, allowed).holds(detector.schema_, batch)
    assert (holds == allowed[grid.bins[:, 0]]).all()
