"""From each metric's estimate to one verdict that holds `alpha`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from driftsplit._models.metrics import Metric, Scorer, build_metric
from driftsplit._models.outputs import Target
from driftsplit._stats.calibration import agreeing_threshold, holm
from driftsplit.performance.reference import ReferenceScore
from driftsplit.performance.result import (
    ALL_LABELS,
    AUDIT,
    CONFIRMED,
    LATE_LABELS,
    NO_LABELS,
    OPEN,
    RULED_OUT,
    SOME_LABELS,
    PerformanceResult,
    Score,
)
from driftsplit.performance.rows import Estimate, ScoredRows
from driftsplit.result import NoVerdictError

_GROUNDS = {
    ALL_LABELS: "",
    SOME_LABELS: " That rests on {n:,} labels, and on beliefs about the other rows.",
    AUDIT: " That rests on an audit of {n:,} labels.",
    LATE_LABELS: " That is an estimate from earlier labels.",
    NO_LABELS: " That is an estimate with no labels, blind to a change in their meaning.",
}


@dataclass
class Baseline:
    """The metrics, and the reference rows that they are measured against."""

    scorers: dict[str, Scorer]
    target: Target
    rows: ScoredRows
    groups: np.ndarray | None

    def __post_init__(self) -> None:
        self.metrics = build_metrics(self.scorers, self.target)
        self.references = []
        for metric in self.metrics:
            metric.check(self.rows.outputs)
            reference = ReferenceScore.measure(metric, self.rows, self.target, self.groups)
            if not np.isfinite(reference.score):
                raise NoVerdictError(f"{metric.name} is not defined on the reference's classes.")
            self.references.append(reference)


def build_metrics(scorers: dict[str, Scorer], target: Target) -> list[Metric]:
    """The metrics, in order."""
    return [build_metric(name, scorer, target.classes) for name, scorer in scorers.items()]


@dataclass
class Judge:
    """What a verdict is given by.

    Attributes
    ----------
    subject : str
        What the result calls the model.
    """

    metrics: list[Metric]
    references: list[ReferenceScore]
    alpha: float
    min_effect: float
    subject: str

    def falls(self, estimates: Sequence[Estimate]) -> np.ndarray:
        """Each metric's fall, on the scale of `min_effect`."""
        return np.array([one.fall for one in estimates]) / self.units

    @property
    def units(self) -> np.ndarray:
        pairs = zip(self.metrics, self.references, strict=True)
        return np.array([metric.unit(reference.tame_score) for metric, reference in pairs])

    def alarms(self, estimates: Sequence[Estimate]) -> np.ndarray:
        """Which metrics fell far enough, and beyond chance for all of them together."""
        adjusted = holm(np.array([one.pvalue for one in estimates]))
        return (adjusted <= self.alpha) & (self.falls(estimates) >= self.min_effect)

    def harm(self, estimates: Sequence[Estimate]) -> str:
        """What estimates that rest on the batch's own labels show."""
        if self.alarms(estimates).any():
            return CONFIRMED
        pairs = zip(self.references, estimates, strict=True)
        largest = np.array([reference.score - one.low for reference, one in pairs]) / self.units
        return RULED_OUT if (largest < self.min_effect).all() else OPEN

    def result(
        self,
        estimates: Sequence[Estimate],
        source: str,
        n_labels: int,
        harm: str = OPEN,
        from_rows: Sequence[float] | None = None,
    ) -> PerformanceResult:
        """The verdict. `from_rows` is each metric's loss that other rows alone would bring."""
        is_defined = np.isfinite([one.value for one in estimates])
        if not is_defined.any():
            raise NoVerdictError(f"{self.metrics[0].name} is not defined on the batch's classes.")
        alarms, falls = self.alarms(estimates), self.falls(estimates)
        scores = {}
        for i, (metric, one) in enumerate(zip(self.metrics, estimates, strict=True)):
            reference = self.references[i].score
            value, low, high = np.clip([one.value, one.low, one.high], *metric.bounds).tolist()
            parts: tuple[float, ...] = ()
            if from_rows is not None and is_defined[i]:
                parts = float(from_rows[i]), reference - value - float(from_rows[i])
            scores[metric.name] = Score(
                value, (low, high), reference, bool(alarms[i]), float(one.pvalue), *parts
            )
        worst = max(np.flatnonzero(is_defined).tolist(), key=lambda i: (alarms[i], falls[i]))
        by_chance = -ndtri(self.alpha / len(estimates)) * estimates[worst].noise / self.units[worst]
        first = scores[self.metrics[0].name]
        return PerformanceResult(
            drift=bool(alarms.any()),
            statistic=falls[worst],
            threshold=agreeing_threshold(
                max(by_chance, self.min_effect), falls[worst], bool(alarms.any())
            ),
            effect=max(falls[worst], 0),
            pvalue=holm(np.array([one.pvalue for one in estimates])).min(),
            reason=self._reason(worst, scores, estimates[worst], source, n_labels),
            scores=scores,
            estimated_loss=first.loss,
            loss_interval=(
                first.reference - first.interval[1],
                first.reference - first.interval[0],
            ),
            n_labels=n_labels,
            source=source,
            harm=harm,
        )

    def _reason(
        self, worst: int, scores: dict[str, Score], estimate: Estimate, source: str, n_labels: int
    ) -> str:
        name = self.metrics[worst].name
        score, tame = scores[name], self.references[worst].tame_score
        about = "" if source == ALL_LABELS else "about "
        reason = (
            f"{self.subject}'s {name} went from {score.reference:.3g} to {about}{score.value:.3g}."
        )
        reason += _GROUNDS[source].format(n=n_labels)
        if tame != score.reference or not np.isclose(estimate.fall, tame - estimate.value):
            reason += (
                f" Without a few wild labels, it went from {tame:.3g} to "
                f"{tame - estimate.fall:.3g}, and that is what was judged."
            )
        if score.drift and score.loss_from_labels is not None and score.loss > 0:
            share = np.clip(score.loss_from_labels / score.loss, 0, 1)
            reason += (
                f" About {share:.0%} of the loss comes from a changed meaning of the label, which "
                "retraining can win back, and the rest from harder or altered rows."
            )
        return reason


def with_new_labels(
    result: PerformanceResult, truth: np.ndarray, target: Target
) -> PerformanceResult:
    """Say so if labels are of no known class, which may be a mistake rather than drift."""
    count = 0 if target.classes is None else np.count_nonzero(truth == len(target.classes))
    if not count:
        return result
    note = f" {count:,} labels are of no class that the reference has, and count as errors."
    return replace(result, reason=result.reason + note)


def pooled(own: Estimate, own_variance: float, prior: float, prior_variance: float) -> float:
    """The best value from labels and from a prior, which counts less the more they refute it."""
    gap = own.value - prior
    prior_variance = max(prior_variance, gap**2 - 2 * own_variance)
    share = prior_variance / (prior_variance + own_variance + 1e-300)
    return float(np.clip(prior + share * gap, own.low, own.high))
