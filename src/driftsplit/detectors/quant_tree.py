"""QuantTree: a histogram of whole rows whose null distribution does not depend on the data."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral

import numpy as np
from sklearn.utils import check_scalar

from driftsplit._models.encoding import RowEncoder
from driftsplit._parameters import draw_seed
from driftsplit._stats.calibration import judge_resampled, n_resamples, name_columns
from driftsplit._stats.proportions import share_pvalues
from driftsplit._tables.batch import Batch
from driftsplit._typing import Columns, Seed
from driftsplit.base import BaseDriftDetector
from driftsplit.result import DriftResult, FeatureResult
from driftsplit.summary import Summary

_ROWS = 100_000
_LEAST_BIN_ROWS = 5


@dataclass
class TailCut:
    """Takes the rows below `value` on a column times `sign`, and a share of those equal to it."""

    column: int
    sign: int
    blank: float
    value: float = 0.0
    tied_share: float = 0.0

    def signed(self, cells: np.ndarray) -> np.ndarray:
        """The values, turned so that the tail is the low end."""
        return np.where(np.isnan(cells), self.blank, self.sign * cells)

    def taken(self, cells: np.ndarray) -> np.ndarray:
        """The share of each row that the cut takes."""
        values = self.signed(cells)
        return (values < self.value) + self.tied_share * (values == self.value)


class QuantTreeDetector(BaseDriftDetector):
    """Cut the rows into bins of equal reference mass, and compare the batch's counts.

    Each bin is a random tail of a column, taken from the rows that earlier bins left. Pearson's
    statistic is judged against simulated Dirichlet bin shares. The authors break ties at random;
    we share a tied row between the bins, which is the mean of that and repeats exactly.
    `DriftStream(method="QT-EWMA")` watches the same bins row by row.

    Parameters
    ----------
    n_bins : int, default=32
        Fewer are used if a bin would hold under five reference rows. Each bin but the last
        looks at one column, so in a wider table the other columns are named as skipped.
    alpha : float, default=0.05
    min_effect : float, default=0.05
        The least share of rows that would have to change bin.
    ignore_features, categorical_features
        See `BaseDriftDetector`.
    random_state : int, RandomState or None

    References
    ----------
    Boracchi, Carrera, Cervellera and Macciò (2018), "QuantTree: histograms for change detection
    in multivariate data streams".

    Examples
    --------
    >>> import numpy as np
    >>> from driftsplit import QuantTreeDetector
    >>> reference, batch = np.random.default_rng(0).normal(size=(2, 1000, 3))
    >>> QuantTreeDetector(random_state=0).fit(reference).detect(batch + [0, 1, 0]).drifted_features
    [1]
    """

    def __init__(
        self,
        *,
        n_bins: int = 32,
        alpha: float = 0.05,
        min_effect: float = 0.05,
        ignore_features: Columns = None,
        categorical_features: Columns = None,
        random_state: Seed = None,
    ) -> None:
        self.n_bins = n_bins
        self.alpha = alpha
        self.min_effect = min_effect
        self.ignore_features = ignore_features
        self.categorical_features = categorical_features
        self.random_state = random_state

    def _fit(self, reference: Batch) -> None:
        check_scalar(self.n_bins, "n_bins", Integral, min_val=2)
        n_resamples(self.alpha)  # Refuses one that is too small.
        self.seed_ = draw_seed(self.random_state)
        rng = np.random.default_rng(self.seed_)
        self.encoder_, rows = RowEncoder.learn_apart(self.schema_, reference, _ROWS, self.seed_)
        cells = self.encoder_.cells(reference, rows)
        n_bins = max(1, min(self.n_bins, len(cells) // _LEAST_BIN_ROWS))
        self.sizes_ = np.diff(np.linspace(0, len(cells), n_bins + 1).round()).astype(int)
        columns = np.resize(rng.permutation(len(self.schema_.tested_names)), n_bins - 1)
        self.cuts_ = []
        left = np.ones(len(cells))
        for j, size in zip(columns.tolist(), self.sizes_, strict=False):
            # Gaps go to the tail, where a rise in them shows, unless they would fill it.
            is_gappy = left[np.isnan(cells[:, j])].sum() > size / 2
            cut = TailCut(j, int(rng.choice([-1, 1])), np.inf if is_gappy else -np.inf)
            values = cut.signed(cells[:, j])
            order = np.argsort(values)
            cut.value = float(values[order[left[order].cumsum().searchsorted(size - 1e-6)]])
            share = (size - left[values < cut.value].sum()) / left[values == cut.value].sum()
            cut.tied_share = min(float(share), 1.0)
            self.cuts_.append(cut)
            left *= 1 - cut.taken(cells[:, j])

    def _columns(self) -> tuple[np.ndarray, np.ndarray]:
        return np.unique([cut.column for cut in self.cuts_], return_inverse=True)

    def _summarise(self, batch: Batch) -> np.ndarray:
        blocks = batch.blocks(len(self.sizes_) // 4 + 1)
        return sum((self.memberships(block).sum(axis=1) for block in blocks), np.zeros(1))

    def memberships(self, batch: Batch) -> np.ndarray:
        """Place rows in the bins.

        Parameters
        ----------
        batch : Batch

        Returns
        -------
        ndarray of shape (n_bins, n_rows)
            Each row's share in each bin.
        """
        shares = np.ones((len(self.sizes_), len(batch)))
        columns, column_of_cut = self._columns()
        cells = self.encoder_.columns(batch, columns)
        for k, cut in enumerate(self.cuts_):
            shares[k] = shares[-1] * cut.taken(cells[column_of_cut[k]])
            shares[-1] -= shares[k]
        return shares

    def _test(self, summary: Summary) -> DriftResult:
        counts, m = summary.value, summary.n_rows
        shares = self.sizes_ / self.sizes_.sum()
        null = _null(tuple(self.sizes_.tolist()), m, 5 * n_resamples(self.alpha))
        effect = np.abs(counts / m - shares).sum() / 2
        statistic = float(_pearson(counts, m * shares)) / self._design_effect(m)
        verdict = judge_resampled(statistic, null, effect, self.alpha, self.min_effect)
        features = self.records(counts, verdict["drift"])
        return DriftResult(
            **verdict,
            features=features,
            skipped={
                name: "in no bin" for name in self.schema_.tested_names if name not in features
            },
            reason=f"{effect:.0%} of the rows would have to change bin.",
        )

    def records(self, counts: np.ndarray, drift: bool) -> dict[Hashable, FeatureResult]:
        """Find each column's part, from how many of the rows that reached its cuts were taken.

        Parameters
        ----------
        counts : ndarray of shape (n_bins,)
        drift : bool
            Whether there is an alarm to name columns for.

        Returns
        -------
        dict of FeatureResult
        """
        old_left, new_left = (c[::-1].cumsum()[::-1][:-1] for c in (self.sizes_, counts))
        old, new = self.sizes_[:-1], counts[:-1]
        surplus = np.abs(new - new_left * old / old_left) / counts.sum()
        whole_new, whole_left = (np.rint(c).astype(int) for c in (new, new_left))
        cut_pvalues = share_pvalues(old, old_left, whole_new, whole_left)
        columns, column_of_cut = self._columns()
        pvalues = np.ones(len(columns))
        np.minimum.at(
            pvalues, column_of_cut, cut_pvalues * np.bincount(column_of_cut)[column_of_cut]
        )
        names = self.schema_.tested_names
        return name_columns(
            [names[j] for j in columns],
            np.bincount(column_of_cut, surplus),
            pvalues,
            "rows moved",
            drift=drift,
            alpha=self.alpha,
        )


def draw_bin_shares(sizes: tuple[int, ...], n_draws: int, rng: np.random.Generator) -> np.ndarray:
    """The bins' true shares, as they could be given how many reference rows each holds."""
    return rng.dirichlet([*sizes[:-1], sizes[-1] + 1], n_draws)


def _pearson(counts: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return ((counts - expected) ** 2 / expected).sum(axis=-1)


@lru_cache(maxsize=32)
def _null(sizes: tuple[int, ...], m: int, n_draws: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    counts = rng.multinomial(m, draw_bin_shares(sizes, n_draws, rng))
    return _pearson(counts, m * np.array(sizes) / sum(sizes))
