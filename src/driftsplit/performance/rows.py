"""What is kept of a batch: a model's answers, with labels where there are any."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from driftsplit._models.outputs import Outcomes, Outputs
from driftsplit.summary import RowSample, part_of


@dataclass(frozen=True, eq=False)
class KeptRows:
    """Two samples of `named_rows`.

    Attributes
    ----------
    answered : RowSample
        Many rows, with the model's answers, "truth" and "weight". For our own stand-in, which
        answers only later, they also have their "cells".
    detailed : RowSample
        Fewer rows, with all of that and their cells.
    labelled : RowSample
        The same, of the rows that have a label.
    """

    answered: RowSample
    detailed: RowSample
    labelled: RowSample

    def __add__(self, other: KeptRows) -> KeptRows:
        return KeptRows(
            self.answered + other.answered,
            self.detailed + other.detailed,
            self.labelled + other.labelled,
        )

    def without_labels(self) -> KeptRows:
        """The same rows, before their labels came."""
        answered, detailed = self.answered.rows.copy(), self.detailed.rows.copy()
        answered["truth"] = detailed["truth"] = np.nan
        return KeptRows(
            replace(self.answered, rows=answered),
            replace(self.detailed, rows=detailed),
            replace(self.labelled, rows=detailed[:0], n_seen=0),
        )


@dataclass(frozen=True)
class ScoredRows:
    """Rows with a model's answers.

    Attributes
    ----------
    truth : ndarray of shape (n_rows,)
        As `Target.truth`, with NaN where there is no label.
    weight : ndarray of shape (n_rows,) or None
        None if all are equal.
    cells : ndarray of shape (n_rows, width)
        Of width 0 if they were not kept.
    """

    outputs: Outputs
    truth: np.ndarray
    weight: np.ndarray | None
    cells: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, outputs: Outputs | None = None) -> ScoredRows:
        """From `named_rows`."""
        cells, weight = part_of(rows, "cells"), rows["weight"]
        return cls(
            Outputs.of(rows) if outputs is None else outputs,
            rows["truth"],
            None if (weight == 1).all() else weight,
            np.empty((len(rows), 0), np.float32) if cells is None else cells,
        )

    @classmethod
    def join(cls, parts: list[ScoredRows]) -> ScoredRows:
        """End to end."""
        weight = None
        if any(part.weight is not None for part in parts):
            weight = np.concatenate([part.weights for part in parts])
        return cls(
            Outputs.join([part.outputs for part in parts]),
            np.concatenate([part.truth for part in parts]),
            weight,
            np.concatenate([part.cells for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.truth)

    @property
    def weights(self) -> np.ndarray:
        """The weights, even if all are 1."""
        return np.ones(len(self)) if self.weight is None else self.weight

    @property
    def relative_weights(self) -> np.ndarray:
        """The weights, with a mean of 1."""
        return self.weights / max(self.weights.mean(), 1e-300)

    @property
    def labels(self) -> Outcomes:
        return Outcomes.known(self.truth)

    def take(self, rows: np.ndarray | slice) -> ScoredRows:
        """The rows at these positions."""
        weight = None if self.weight is None else self.weight[rows]
        return ScoredRows(self.outputs.take(rows), self.truth[rows], weight, self.cells[rows])


@dataclass(frozen=True)
class Estimate:
    """One metric's value on a batch, before the verdict.

    Attributes
    ----------
    low, high : float
        The ends of its interval.
    pvalue : float
        The chance of such a fall with no drift.
    noise : float
        The standard error of the fall with no drift.
    fall : float
        The fall that is judged, which leaves out wild labels.
    """

    value: float
    low: float
    high: float
    pvalue: float
    noise: float
    fall: float
