"""Which columns moved, for a whole-row detector whose own statistic cannot say."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from driftsplit._stats.calibration import name_columns
from driftsplit._stats.proportions import share_pvalues
from driftsplit._stats.ranks import ks_moves, sorted_columns
from driftsplit._typing import Numeric
from driftsplit.result import FeatureResult
from driftsplit.summary import every_nth

_ROWS = 2000


@dataclass
class Marginals:
    """Each column's sorted reference cells, and its weight if a model cares for some more."""

    values: list[np.ndarray]
    n_rows: int
    importance: np.ndarray | None

    @classmethod
    def learn(cls, cells: np.ndarray, importance: np.ndarray | None = None) -> Marginals:
        """From the reference's cells."""
        return cls(sorted_columns(cells), len(cells), importance)

    def moves(self, cells: np.ndarray, design_effect: Numeric) -> tuple[np.ndarray, np.ndarray]:
        """Each column's change in its values or its missing share, with a p-value."""
        cells = cells[every_nth(len(cells), _ROWS)]
        gaps, pvalues = ks_moves(self.values, cells, design_effect)
        n, m = self.n_rows, len(cells)
        old_missing = n - np.array(list(map(len, self.values)))
        new_missing = np.isnan(cells).sum(axis=0)
        pvalues = np.minimum(pvalues, share_pvalues(old_missing, n, new_missing, m, design_effect))
        changes = np.maximum(gaps, np.abs(new_missing / m - old_missing / n))
        return changes, np.minimum(1, 2 * pvalues)

    def records(
        self,
        names: list[Hashable],
        cells: np.ndarray,
        design_effect: Numeric,
        drift: bool,
        alpha: float,
        *,
        has_moved: bool = True,
    ) -> dict[Hashable, FeatureResult]:
        """A result's `features`."""
        if not names:
            return {}
        gaps, pvalues = self.moves(cells, design_effect)
        test = "gap"
        if self.importance is not None:
            gaps, test = self.importance * gaps, "importance × gap"
        return name_columns(
            names, gaps, pvalues, test, drift=drift, alpha=alpha, has_moved=has_moved
        )
