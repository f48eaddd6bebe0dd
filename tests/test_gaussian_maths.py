"""The boundary, the misclassification area and EM, against slower and plainer versions."""

import warnings

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar
from scipy.stats import norm
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from driftsplit.gaussian_split.boundary import Gaussians, bayes_boundary, misclassification_area
from driftsplit.gaussian_split.mixture import fit_mixtures
from driftsplit.gaussian_split.vote import Vote

shares = st.floats(0.001, 0.999)
gaps = st.floats(-6, 6).filter(lambda gap: abs(gap) > 0.05)
deviations = st.one_of(st.just(1.0), st.floats(0.2, 5))


def pair(share, gap, deviation):
    return Gaussians(*np.array([[1 - share, share], [0, gap], [1, deviation]])[..., None])


def error_of_cut(cut, share, gap, deviation):
    """The error of the better of the two rules that cut there, or of calling one class."""
    one_way = (1 - share) * norm.sf(cut) + share * norm.cdf(cut, gap, deviation)
    return np.minimum(np.minimum(one_way, 1 - one_way), min(share, 1 - share))


@given(shares, gaps, deviations)
@example(0.5, 2.0, 1.0)
@example(0.001, 3.0, 1.0)
@example(0.5, 2.0, 1 + 1e-13)
@example(0.01, 0.1, 0.5)
def test_the_boundary_minimises_the_error(share, gap, deviation):
    gaussians = pair(share, gap, deviation)
    boundary, grid = bayes_boundary(gaussians), np.linspace(-40, 40, 8001)
    start = grid[error_of_cut(grid, share, gap, deviation).argmin()]
    best = minimize_scalar(
        error_of_cut, bounds=(start - 0.01, start + 0.01), args=(share, gap, deviation)
    )
    if np.isnan(boundary):
        assert best.fun == pytest.approx(min(share, 1 - share))
        rest, own = gaussians.log_densities(grid)
        assert len(np.unique(own > rest)) == 1
        return
    assert misclassification_area(gaussians, boundary) == pytest.approx(best.fun, abs=1e-8)
    rest, own = gaussians.log_densities(boundary[:, None])
    assert rest == pytest.approx(own, rel=1e-6, abs=1e-6)


def test_known_boundaries():
    assert bayes_boundary(pair(0.5, 2, 1)) == pytest.approx(1)
    assert bayes_boundary(pair(0.1, 2, 1)) == pytest.approx(1 + np.log(9) / 2)
    assert misclassification_area(pair(0.5, 2, 1), np.ones(1)) == pytest.approx(norm.sf(1))
    assert np.isnan(bayes_boundary(pair(0.01, 0.1, 0.5)))
    assert np.isnan(bayes_boundary(pair(0.3, 0, 1)))


@given(st.floats(0.01, 0.99), gaps, deviations, st.integers(0, 100))
@example(0.5, 2.0, 1.0, 0)
@example(0.01, 3.0, 1.0, 0)
@example(0.01, 0.1, 0.5, 0)
@example(0.01171875, 5.0, 0.25, 30)
def test_em_agrees_with_scikit_learn(share, gap, deviation, seed):
    rng, start = np.random.default_rng(seed), pair(share, gap, deviation)
    values = np.where(
        rng.random(400) < share, rng.normal(gap, deviation, 400), rng.normal(size=400)
    )
    values = (values + 0.3).round(1)
    theirs = GaussianMixture(
        2,
        init_params="random",
        reg_covar=0.08**2,
        weights_init=start.weights[:, 0],
        means_init=start.means,
        precisions_init=start.deviations[..., None] ** -2,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        theirs.fit(values[:, None])
    points, counts = np.unique(values, return_counts=True)
    ours, converged = fit_mixtures(points[None], counts[None], start, floor=0.08)
    assert converged[0] == theirs.converged_
    assert ours.weights[:, 0] == pytest.approx(theirs.weights_, abs=1e-6)
    assert ours.means[:, 0] == pytest.approx(theirs.means_[:, 0], abs=1e-4)
    assert ours.deviations[:, 0] ** 2 == pytest.approx(theirs.covariances_.ravel(), abs=1e-4)


def test_em_on_many_splits_is_em_on_each(rng):
    points, counts = np.tile(np.linspace(-4, 6, 40), (6, 1)), rng.integers(50, size=(6, 40))
    start = pair(0.4, 2, 1)[np.zeros(6, dtype=int)]
    together = fit_mixtures(points, counts, start, floor=0.1)[0]
    for i in range(6):
        alone = fit_mixtures(points[[i]], counts[[i]], start[[i]], floor=0.1)[0]
        assert together.means[:, i] == pytest.approx(alone.means[:, 0])


def test_the_vote():
    changes, limits, everyone = np.array([2.0, 1, 0, 0, 0, 0, 0, 0]), np.ones(8), np.ones(8, bool)
    assert Vote.hold(changes, limits, everyone, 0.25).drift
    assert not Vote.hold(changes, limits, everyone, 0.26).drift
    assert not Vote.hold(changes, limits, np.arange(8) > 0, 0.25).drift
    with pytest.raises(ValueError, match="none of the splits"):
        Vote.hold(changes, limits, ~everyone, 0.25)
