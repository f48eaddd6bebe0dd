"""Rows that have been drawn for labelling, to which more can be added."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import Self

import numpy as np
from sklearn.utils import check_scalar

from driftsplit._tables.containers import count_rows
from driftsplit._tables.rows import check_order, pandas_index
from driftsplit._typing import ColumnLike, TableLike
from driftsplit.performance.sampling import Design

#: With fewer labels, nothing can be said of their noise.
LEAST_LABELS = 5


def row_names(X: TableLike, positions: np.ndarray) -> np.ndarray | None:
    """A pandas frame's index at these positions, as text."""
    index = pandas_index(X)
    return None if index is None else np.array(list(map(str, index[positions])))


@dataclass(repr=False)
class LabelRequest:
    """A draw from a sample of a batch, whose rows have these `positions` in it.

    Attributes
    ----------
    look : int
        How many times rows have been drawn.
    """

    positions: np.ndarray
    index: np.ndarray | None
    design: Design
    drawn: np.ndarray
    look: int
    seed: int

    @property
    def rows(self) -> np.ndarray:
        return self.positions[self.drawn]

    def more(self, n_labels: int) -> Self:
        """Ask for further rows, which are added to the end of `rows`.

        The intervals and the false-alarm rate hold over all looks together, and each call counts as
        one. After the first, they are about half as wide again as a single audit's of as many
        rows, so ask for at least as many labels again as you have.

        Parameters
        ----------
        n_labels : int
            How many more. Fewer are added if the batch runs out.

        Returns
        -------
        self
        """
        check_scalar(n_labels, "n_labels", Integral, min_val=1)
        rng = np.random.default_rng([self.seed, len(self.drawn)])
        self.drawn = np.append(self.drawn, self.design.draw(self.drawn, n_labels, rng))
        self.look += 1
        return self

    def _check_labels(self, labels: ColumnLike) -> None:
        if count_rows(labels) != len(self.drawn):
            raise ValueError(
                f"Labels were asked for {len(self.drawn)} rows, but there are "
                f"{count_rows(labels)} labels. Pass one for each row, with None for a gap."
            )
        if self.index is not None:
            check_order(self.index[self.drawn], "labels", labels)
