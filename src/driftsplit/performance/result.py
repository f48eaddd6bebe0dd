"""What a model scores on a batch, and what that rests on."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from driftsplit.result import DriftResult, FrozenMap

#: What a result can rest on.
ALL_LABELS, SOME_LABELS, AUDIT = "labels", "some labels", "audit"
LATE_LABELS, NO_LABELS = "late labels", "no labels"
#: What the batch's own labels say of the harm.
CONFIRMED, RULED_OUT, OPEN = "confirmed", "ruled out", "open"


@dataclass(frozen=True)
class Score:
    """One metric on one batch, with scikit-learn's sign: higher is better.

    Attributes
    ----------
    value : float
        The true score if every row has a label, and otherwise an estimate. NaN if the metric is
        not defined on the batch's classes.
    interval : (float, float)
        Meant to hold the truth nine times in ten. With every label, that is the score on further
        rows like these.
    reference : float
        The score on the reference.
    drift : bool
        Whether it fell by `min_effect` or more, beyond chance.
    pvalue : float
        Before the correction for the number of metrics.
    loss_from_rows, loss_from_labels : float or None
        The parts of the loss that come from other rows than before, and from a changed meaning of
        the label. Given where the batch has labels and lost at least `min_effect`. Retraining
        can win back the second.
    """

    value: float
    interval: tuple[float, float]
    reference: float
    drift: bool
    pvalue: float
    loss_from_rows: float | None = None
    loss_from_labels: float | None = None

    @property
    def loss(self) -> float:
        """How far the score has fallen."""
        return self.reference - self.value


@dataclass(frozen=True, kw_only=True, repr=False)
class PerformanceResult(DriftResult):
    """A `DriftResult` whose `statistic` is the worst metric's fall, on the scale of `min_effect`.

    Attributes
    ----------
    scores : mapping
        From each metric's name to its `Score`.
    estimated_loss : float
    loss_interval : (float, float)
        The fall of the first metric.
    n_labels : int
        The labels of this batch that were used.
    source : {"labels", "some labels", "audit", "late labels", "no labels"}
        What the scores rest on.
    harm : {"confirmed", "ruled out", "open"}
        What this batch's own labels show: a loss beyond chance, none of `min_effect`, or neither.
    labels_needed : int or None
        About how many more of the batch's labels would settle an open audit.
    account : str or None
        Without labels, how the batch most likely came about. See `GaussianSplitResult`.
    out_of_range : bool
        The batch lies so far from all labelled rows that the estimate cannot be trusted.
    """

    scores: Mapping[str, Score]
    estimated_loss: float
    loss_interval: tuple[float, float]
    n_labels: int
    source: str
    harm: str
    labels_needed: int | None = None
    account: str | None = None
    out_of_range: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "scores", FrozenMap(self.scores))

    def without_estimates(self) -> Self:
        """Withdraw every figure, where none means anything.

        Returns
        -------
        PerformanceResult
            With NaN for each value, and intervals that have no ends.
        """
        anywhere = -math.inf, math.inf
        scores = {
            name: replace(score, value=math.nan, interval=anywhere)
            for name, score in self.scores.items()
        }
        return replace(self, scores=scores, estimated_loss=math.nan, loss_interval=anywhere)

    def _details(self) -> list[str]:
        lines = []
        for name, score in self.scores.items():
            low, high = score.interval
            found = (
                "unknown" if self.out_of_range else f"{score.value:.4g} ({low:.4g} to {high:.4g})"
            )
            fell = ", a fall" if score.drift else ""
            lines.append(f"{name}: {found}, against {score.reference:.4g}{fell}")
        return lines + super()._details()
