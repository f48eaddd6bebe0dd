"""Which columns moved, for a whole-row detector whose own statistic cannot say."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from driftsplit.core.calibration import name_columns
from driftsplit.core.ranks import ks_moves, sorted_columns
from driftsplit.core.result import FeatureResult
from driftsplit.core.shares import share_pvalues

_ROWS = 2000


@dataclass
class Margins:
    """Each column's sorted reference cells, and its weight if a model cares for some more."""

    values: list[np.ndarray]
    n_rows: int
    importance: np.ndarray | None

    @classmethod
    def learn(cls, cells: np.ndarray, importance: np.ndarray | None = None) -> Margins:
        return cls(sorted_columns(cells), len(cells), importance)

    def moves(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each column's change in its values or its missing share, with a p-value."""
        cells = cells[:: -(-len(cells) // _ROWS), : len(self.values)]
        gaps, pvalues = ks_moves(self.values, cells)
        n, m = self.n_rows, len(cells)
        old, new = n - np.array(list(map(len, self.values))), np.isnan(cells).sum(axis=0)
        pvalues = np.minimum(1, 2 * np.minimum(pvalues, share_pvalues(old, n, new, m)))
        return np.maximum(gaps, np.abs(new / m - old / n)), pvalues

    def records(
        self, names: list[Any], cells: np.ndarray, drift: bool, alpha: float
    ) -> dict[Any, FeatureResult]:
        """A result's `features`. Anything to the right of the cells is passed over."""
        gaps, pvalues = self.moves(cells)
        if self.importance is None:
            return name_columns(names, gaps, pvalues, "gap", drift=drift, alpha=alpha)
        weighted = self.importance * gaps
        return name_columns(names, weighted, pvalues, "importance × gap", drift=drift, alpha=alpha)
