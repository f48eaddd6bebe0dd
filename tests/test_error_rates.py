"""Quick versions of the false-alarm and power benchmarks."""

import tracemalloc
from itertools import product

import numpy as np
import pytest
from scipy.stats import binom

from benchmarks import false_alarms, power
from benchmarks.common import DETECTORS, build

SLOW = ["GaussianSplit", "GaussianSplit, features", "TaskSensitive", "ConceptShift"]


def available(name):
    if name == "TaskSensitive":
        pytest.importorskip("torch")
    return name


@pytest.mark.parametrize("name", DETECTORS)
def test_false_alarms(name):
    cells = list(product(["gaussian", "skewed", "tied"], [50, 1000]))
    trials = list(product(cells, range(2 if name in SLOW else 6)))
    trials += [(("200 columns", 50), 0), (("200 columns", 1000), 0), (("skewed", 20_000), 0)]
    alarms = np.sum([false_alarms.trial(available(name), *c, seed) for c, seed in trials], axis=0)
    assert alarms.max() <= binom.ppf(0.999, len(trials), 0.05)


def test_psi_where_the_bins_are_just_thick_enough():
    alarms = [false_alarms.trial("PSI", "gaussian", 50, seed)[1] for seed in range(300)]
    assert sum(alarms) <= binom.ppf(0.99, 300, 0.05)


def test_the_table_can_fail():
    assert false_alarms.holds(np.full(21, 2), 48)
    assert not false_alarms.holds(np.full(21, 4), 48)
    assert not false_alarms.holds(np.array([12] + [0] * 20), 48)


@pytest.mark.parametrize(
    ("case", "name"),
    [(case, name) for case in power.CASES for name in power.CASES[case][1] if name not in SLOW[:2]],
)
def test_stated_cases(case, name):
    verdicts = [power.alarms(case, available(name), seed) for seed in range(3)]
    assert verdicts == [power.CASES[case][2]] * 3


@pytest.mark.parametrize("name", [name for name in DETECTORS if name != "ChiSquared"])
def test_a_million_rows_shifted_by_a_hundredth_raise_no_alarm(name):
    rng = np.random.default_rng(1)
    y = rng.integers(2, size=1_050_000)
    X = rng.standard_normal((len(y), 3)) + y[:, None]
    detector = build(available(name)).fit(X[:50_000], y[:50_000])
    batch = X[50_000:] + 0.01
    tracemalloc.start()
    result = detector.detect(batch, y[50_000:])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert not result.drift
    assert peak < 2 * batch.nbytes


def test_min_effect_zero_is_the_textbook_test(rng):
    old, new = rng.standard_normal((2, 1_000_000, 1))
    assert build("KS", min_effect=0).fit(old).detect(new + 0.01).drift


def test_mmd_takes_100_000_rows_a_side(rng):
    old, new = rng.standard_normal((2, 100_000, 32))
    tracemalloc.start()
    result = build("MMD").fit(old).detect(new + 0.2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.drift
    assert peak < 200e6


def test_rows_that_the_network_was_trained_on_are_no_drift(rng):
    X, y = rng.normal(size=(1300, 40)), rng.integers(2, size=300)
    detector = build(available("TaskSensitive")).fit(X[:300], y)
    assert not detector.detect(X[:600]).drift
    assert detector.detect(3 * X[300:]).drift
