"""Each statistic against SciPy, a naive version or a known answer."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

import driftsplit as ds
from driftsplit._models.learners import Forest
from driftsplit._stats.calibration import holm
from driftsplit._stats.means import shift_pvalues
from driftsplit._stats.ranks import auc
from driftsplit.detectors.enclosing_ball import enclosing_centre

seeds = st.integers(0, 10_000)
sizes = st.sampled_from([20, 57, 400, 3000, 12_000])
decimals = st.sampled_from([0, 1, 9])


def samples(seed, n, m, decimals):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, 1)).round(decimals), rng.normal(0.1, 1.1, (m, 1)).round(decimals)


@pytest.mark.filterwarnings("ignore:ks_2samp")
@given(seeds, sizes, sizes, decimals)
def test_ks_is_scipys(seed, n, m, decimals):
    old, new = samples(seed, n, m, decimals)
    expected = stats.ks_2samp(old[:, 0], new[:, 0])
    detector = ds.KSDetector(min_effect=0).fit(old)
    for result in (detector.detect(new), detector.detect(iter(np.array_split(new, 7)))):
        assert result.statistic == pytest.approx(expected.statistic, abs=1e-12)
        assert result.pvalue == pytest.approx(expected.pvalue, rel=1e-6)


@given(seeds, st.integers(2, 7), st.integers(300, 2000), st.integers(300, 2000))
def test_chi_squared_is_scipys(seed, n_levels, n, m):
    rng = np.random.default_rng(seed)
    old, new = (rng.integers(n_levels, size=size) for size in (n, m))
    table = np.array([np.bincount(old), np.bincount(new)])
    expected = stats.chi2_contingency(table, correction=False)
    result = ds.ChiSquaredDetector(min_effect=0).fit(old[:, None]).detect(new[:, None])
    assert (result.statistic, result.pvalue) == pytest.approx(expected[:2])
    old_shares, new_shares = table[0] / n, table[1] / m
    distance = np.abs(old_shares - new_shares).sum() / 2
    angle = np.abs(np.arcsin(old_shares**0.5) - np.arcsin(new_shares**0.5)).max()
    assert result.effect == pytest.approx(max(distance, angle), abs=0.005)


@given(seeds, sizes, sizes, decimals)
def test_psi_is_the_naive_sum(seed, n, m, decimals):
    old, new = samples(seed, n, m, decimals)
    detector = ds.PSIDetector(min_effect=0).fit(old)
    edges = detector.edges_[0]
    assert set(np.quantile(old, np.arange(1, 10) / 10 - 1e-12, method="inverted_cdf")) <= set(edges)
    bins = list(zip([-np.inf, *edges], [*edges, np.inf], strict=True))
    counts = np.array([[((a < x) & (x <= b)).sum() for a, b in bins] for x in (old, new)])
    counts = counts[:, counts.any(axis=0)] + 0.5
    p, q = counts / counts.sum(axis=1, keepdims=True)
    assert detector.detect(new).statistic == pytest.approx(((q - p) * np.log(q / p)).sum())


@given(seeds, st.integers(20, 400), st.integers(10, 400))
def test_mmd_is_the_naive_sum(seed, n, m):
    rng = np.random.default_rng(seed)
    old, new = rng.uniform(size=(n, 3)), rng.uniform(0, 1.2, (m, 3))
    detector = ds.MMDDetector(random_state=0).fit(old)
    result = detector.detect(new)
    old, new = map(detector.encoder_.scale.standardise, (old, new))
    xx, yy, xy = (
        np.exp(-cdist(a, b, "sqeuclidean") / (2 * detector.bandwidth_**2))
        for a, b in ((old, old), (new, new), (old, new))
    )
    naive = (xx.sum() - n) / (n * (n - 1)) + (yy.sum() - m) / (m * (m - 1)) - 2 * xy.mean()
    assert result.statistic == pytest.approx(naive, abs=1e-5)
    assert result.pvalue * 218 == pytest.approx(round(result.pvalue * 218))


@given(seeds, decimals)
def test_quant_tree_bins_hold_equal_shares_of_the_reference(seed, decimals):
    rows = np.random.default_rng(seed).normal(size=(640, 3)).round(decimals)
    detector = ds.QuantTreeDetector(random_state=seed).fit(rows)
    assert detector.summarise(rows).value == pytest.approx(np.full(32, 20))
    counts = detector.summarise(rows + 0.3).value
    assert detector.detect(rows + 0.3).statistic == pytest.approx(stats.chisquare(counts).statistic)


def test_the_ball_is_the_smallest(rng):
    inside = rng.uniform(0, 0.5, (500, 2))
    corners = [[-1, 0], [1, 0], [0, 1]]
    assert enclosing_centre(np.vstack([inside, corners])) == pytest.approx([0, 0], abs=0.06)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=12))
def test_holm_is_the_stepwise_rule(pvalues):
    ordered = sorted(pvalues)
    passes = [p * (len(ordered) - i) <= 0.05 for i, p in enumerate(ordered)]
    assert np.sum(holm(np.array(pvalues)) <= 0.05) == [*passes, False].index(False)


def test_the_mean_test_follows_exact_permutations(rng):
    values = rng.exponential(size=20)
    sums = np.array([sum(chosen) for chosen in combinations(values, 6)])
    order = np.argsort(values)
    new = order[[19, 18, 16, 12, 10, 8]]
    exact = 2 * np.mean(sums >= values[new].sum() - 1e-9)
    assert shift_pvalues(np.delete(values, new), values[new]) == pytest.approx(exact, abs=0.02)


@given(seeds, decimals)
def test_auc_is_scikit_learns(seed, decimals):
    old, new = (part[:, 0] for part in samples(seed, 50, 30, decimals))
    assert auc(old, new)[0] == pytest.approx(roc_auc_score([0] * 50 + [1] * 30, [*old, *new]))


def test_a_copied_forest_predicts_as_the_original(rng):
    X, y = rng.normal(size=(4000, 5)).astype(np.float32), rng.integers(3, size=4000)
    model = RandomForestClassifier(10, random_state=0).fit(X[:500], y[:500])
    assert Forest.of(model, 3).predict(X) == pytest.approx(model.predict_proba(X), abs=1e-6)


@given(st.lists(st.integers(1, 400), min_size=1, max_size=8))
def test_a_row_sample_is_bounded_and_whole_below_its_cap(lengths):
    parts = np.split(np.arange(sum(lengths)), np.cumsum(lengths)[:-1])
    first, *rest = (ds.RowSample.of(part, 300, seed=0) for part in parts)
    sample = sum(rest, first)
    assert sample.n_seen == sum(lengths)
    assert len(set(sample.rows)) == len(sample.rows) == min(300, sum(lengths))


def test_a_row_sample_favours_no_chunk():
    first, *rest = (ds.RowSample.of(np.full(5000, i), 4000, seed=0) for i in range(10))
    assert stats.chisquare(np.bincount(sum(rest, first).rows)).pvalue > 0.01
