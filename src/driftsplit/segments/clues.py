"""Three kinds of evidence that a segment got worse. The batch's rows come first in each."""

from __future__ import annotations

import numpy as np
from scipy.special import expit, xlogy

from driftsplit.segments.search import LEAST_ROWS, Clue

# The log-odds at which the believed chance of a row's own label is binned.
_ODDS_EDGES = np.arange(-4.0, 4.1, 0.5)
#: The shares of wrong labels that are tried.
FLIP_RATES = np.array([0.03, 0.08, 0.16, 0.3, 0.55, 0.85])
_INFLUENCE_BINS = 16
_VALUE_BINS, _FORETOLD_BINS = 8, 4
_RIDGE = 0.01


def _clue_kinds(kinds: np.ndarray, n_kinds: int, n_batch: int) -> np.ndarray:
    return kinds + n_kinds * (np.arange(len(kinds)) >= n_batch)


def surprising_labels(chances: np.ndarray, n_classes: int, n_batch: int, design: float) -> Clue:
    """From the believed chance of each row's label: the likelihood that some share is wrong.

    Where the beliefs are wrong on the reference too, that much is taken off.
    """
    kinds = expit(_ODDS_EDGES).searchsorted(chances)
    n_kinds = len(_ODDS_EDGES) + 1
    usual = np.bincount(kinds, chances, n_kinds) / np.maximum(np.bincount(kinds, None, n_kinds), 1)
    usual = usual.clip(expit(_ODDS_EDGES[0] - 0.5))[:, None]
    ratios = np.log1p(FLIP_RATES * ((1 - usual) / (n_classes - 1) / usual - 1))
    scale = n_batch / (len(chances) - n_batch)

    def nats(counts: np.ndarray) -> np.ndarray:
        new, old = counts[:, 0] @ ratios, counts[:, 1] @ ratios
        return (new - scale * np.maximum(old, 0)).max(axis=1) / design - np.log(len(FLIP_RATES)) / 2

    return Clue(_clue_kinds(kinds, n_kinds, n_batch), n_kinds, nats)


def lower_scores(influence: np.ndarray, n_batch: int, design: float) -> Clue:
    """From each row's influence on any metric: a test of its mean in the two samples."""
    shares = (1 - np.cos(np.pi * np.arange(1, _INFLUENCE_BINS) / _INFLUENCE_BINS)) / 2
    edges = np.unique(np.quantile(influence, shares, method="lower"))
    kinds, n_kinds = edges.searchsorted(influence), len(edges) + 1
    values = np.bincount(kinds, influence, n_kinds) / np.maximum(
        np.bincount(kinds, None, n_kinds), 1
    )

    def nats(counts: np.ndarray) -> np.ndarray:
        sizes = np.maximum(counts.sum(axis=2), 1)
        sums, n_rows = counts @ values, sizes.sum(axis=1)
        variance = counts.sum(axis=1) @ values**2 / n_rows - (sums.sum(axis=1) / n_rows) ** 2
        fall = np.maximum(sums[:, 1] / sizes[:, 1] - sums[:, 0] / sizes[:, 0], 0)
        squared = fall**2 / (np.maximum(variance, 1e-300) * (1 / sizes).sum(axis=1))
        # A few rare, costly rows make the normal tail too short, but not the likelihood ratio's.
        evidence = np.minimum(squared, likelihood_ratio(counts)) / 2 / design
        return evidence * (sizes[:, 1] >= LEAST_ROWS)

    return Clue(_clue_kinds(kinds, n_kinds, n_batch), n_kinds, nats)


def likelihood_ratio(counts: np.ndarray) -> np.ndarray:
    """The G statistic of the two samples on the second axis, over the kinds on the last."""

    def entropy(found: np.ndarray) -> np.ndarray:
        total = found.sum(axis=-1)
        return xlogy(total, total) - xlogy(found, found).sum(axis=-1)

    return 2 * (entropy(counts.sum(axis=1)) - entropy(counts).sum(axis=1))


def foretold(inputs: np.ndarray, sources: np.ndarray, column: int, n_batch: int) -> np.ndarray:
    """What the other columns say of one, by a linear model of the reference."""
    old = inputs[n_batch:]
    inputs = inputs.clip(old.min(axis=0), old.max(axis=0)) - old.mean(axis=0)
    others, own = inputs[:, sources != column], inputs[:, sources == column]
    if not own.size:
        return np.zeros(len(inputs))
    covariance = others[n_batch:].T @ others[n_batch:] + _RIDGE * len(old) * np.eye(others.shape[1])
    guesses = others @ np.linalg.solve(covariance, others[n_batch:].T @ own[n_batch:])
    return guesses[:, guesses[n_batch:].std(axis=0).argmax()]


def changed_column(
    column: np.ndarray, is_numeric: bool, guesses: np.ndarray, n_batch: int, design: float
) -> Clue:
    """A test that a column's values have changed, among rows that foretell the same."""
    values = np.unique(_value_bins(column, is_numeric, n_batch), return_inverse=True)[1]
    edges = np.quantile(guesses, np.arange(1, _FORETOLD_BINS) / _FORETOLD_BINS)
    n_values = int(values.max()) + 1
    kinds, n_kinds = edges.searchsorted(guesses) * n_values + values, _FORETOLD_BINS * n_values

    def nats(counts: np.ndarray) -> np.ndarray:
        counts = counts.reshape(len(counts), 2, _FORETOLD_BINS, n_values)
        statistic = likelihood_ratio(counts).sum(axis=1) / design
        freedom = (counts.any(axis=1).sum(axis=2) - 1).clip(min=0).sum(axis=1).clip(min=1)
        # Chernoff's bound on the tail of chi-squared.
        excess = np.maximum(statistic / freedom, 1)
        return freedom * (excess - 1 - np.log(excess)) / 2

    return Clue(_clue_kinds(kinds, n_kinds, n_batch), n_kinds, nats)


def _value_bins(column: np.ndarray, is_numeric: bool, n_batch: int) -> np.ndarray:
    """A few bins, with one each for gaps and for the value that has gained most rows."""
    distinct, places = np.unique(column, return_inverse=True)
    new, old = (np.bincount(part, minlength=len(distinct)) for part in np.split(places, [n_batch]))
    if is_numeric:
        known = np.append(column[n_batch:][~np.isnan(column[n_batch:])], [0])
        shares = [0.005, *np.arange(1, _VALUE_BINS) / _VALUE_BINS, 0.995]
        bins = np.quantile(known, shares, method="lower").searchsorted(column)
        # Ties would leave a value below the least in the same bin as it.
        bins[column < known.min()] = -3
    else:
        bins = np.argsort(np.argsort(-(new + old), kind="stable")).clip(max=_VALUE_BINS)[places]
    gains = new / new.sum() - old / old.sum()
    if gains.max() * n_batch >= LEAST_ROWS:
        bins[places == gains.argmax()] = -2
    return np.where(np.isnan(column), -1, bins)
