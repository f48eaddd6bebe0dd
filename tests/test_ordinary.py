"""Verdicts on tables with what real ones have."""

import datetime
import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute
import pytest
from scipy.stats import binom

import driftsplit as ds
from benchmarks import ordinary
from driftsplit.datasets.ordinary import KINDS
from tests.support import customers, make

COLUMN_TESTS = ["tabular", "chi2", "psi"]


@pytest.mark.parametrize("name", ["GaussianSplit", "Tabular", "D3"])
def test_false_alarms(name):
    """At a rate of 20%, the 65 trials would pass less than one time in ten."""
    alarms = [ordinary.false_alarm(name, kind, seed) for kind in KINDS for seed in range(5)]
    limit = binom.ppf(0.99, len(alarms), 0.05)
    assert binom.cdf(limit, len(alarms), 0.2) < 0.1
    assert sum(alarms) <= limit


@pytest.mark.parametrize("kind", ["mixed", "many levels", "scale", "gaps"])
def test_catastrophes(kind):
    for case in ordinary.catastrophes_of(kind, 1):
        assert case["Tabular"] is not False, case
        assert case["GaussianSplit"] or case["loss"] < ordinary.HARMFUL, case


@pytest.mark.parametrize("name", COLUMN_TESTS)
def test_rare_levels_are_not_new_and_replaced_ones_are(name, rng):
    def codes(prefix):
        return pd.DataFrame({"code": [f"{prefix}{i}" for i in rng.integers(700, size=2500)]})

    detector = make(name).fit(codes("a"))
    assert not detector.detect(codes("a")).drift
    assert detector.detect(codes("b")).drift


@pytest.mark.parametrize("rare", ["failed", None])
def test_a_rare_share_that_grows_is_drift(rare):
    def statuses(count):
        return pd.DataFrame({"status": np.where(np.arange(50_000) % 1000 < count, rare, "ok")})

    detector = make("tabular").fit(statuses(2).sample(frac=1, random_state=0))
    assert detector.detect(statuses(40)).drift
    assert not detector.detect(statuses(3)).drift


@pytest.mark.parametrize("name", ["tabular", "psi", "summary", "quanttree"])
def test_a_trip_through_json_is_no_drift(name, rng):
    old, new = (pd.DataFrame({"third": rng.poisson(2, 2000) / 3}) for _ in range(2))
    detector = make(name).fit(old)
    assert detector.detect(pd.read_json(io.StringIO(new.to_json()))) == detector.detect(new)


def test_a_counter_is_an_id_and_a_count_is_not(rng):
    def orders(first):
        return pd.DataFrame({"id": first + np.arange(900), "cents": rng.integers(5000, size=900)})

    result = make("tabular").fit(orders(0)).detect(orders(900))
    assert (result.drift, list(result.skipped), list(result.features)) == (False, ["id"], ["cents"])


def test_times_of_day_are_numbers(rng):
    def clock(first_hour):
        parts = rng.integers([first_hour, 0, 0], [24, 60, 60], (1000, 3))
        return pd.DataFrame({"at": [datetime.time(*one) for one in parts]})

    detector = make("ks", alpha=0.01).fit(clock(0))
    assert [detector.detect(clock(hour)).drift for hour in (0, 6)] == [False, True]


def test_groups_widen_the_thresholds(rng):
    def visits():
        patients = rng.normal(size=(40, 3)).repeat(25, axis=0)
        return rng.permutation(np.c_[patients + rng.normal(size=(1000, 3)), np.arange(1000) // 25])

    alarms = {"grouped": 0, "plain": 0}
    for _ in range(30):
        old, new = visits(), visits()[:, :3]
        alarms["grouped"] += ds.KSDetector().fit(old[:, :3], groups=old[:, 3]).detect(new).drift
        alarms["plain"] += ds.KSDetector().fit(old[:, :3]).detect(new).drift
    assert alarms["grouped"] <= 4 < alarms["plain"]


def test_a_monitor_never_breaks_a_prediction():
    def broken(result):
        raise OSError("the log is full")

    X, _ = customers(600, seed=0)
    monitor = ds.DriftMonitor(on_check=broken).fit(X)
    with pytest.warns(Warning, match="the log is full"):
        assert monitor.transform(X).equals(X)


@pytest.mark.parametrize("storage", ["Int128", "decimal32", "run-end"])
def test_rare_storage_types_are_numbers(storage, rng):
    def stored(values):
        if storage == "Int128":
            return pl.DataFrame({"n": pl.Series(values, dtype=pl.Int128)})
        if storage == "decimal32":
            return pa.table({"n": pa.array(values.tolist(), pa.decimal32(7, 2))})
        return pa.table({"n": pa.compute.run_end_encode(pa.array(values))})

    old, new = rng.poisson(5, 500), rng.poisson(6, 500)
    expected = make("tabular").fit(pd.DataFrame({"n": old})).detect(pd.DataFrame({"n": new}))
    assert make("tabular").fit(stored(old)).detect(stored(new)) == expected
