"""A few labels, bought where they tell most."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from driftsplit._models.metrics import Metric, Scorer
from driftsplit._models.outputs import Outcomes, Target
from driftsplit._typing import ColumnLike
from driftsplit.performance.memory import Forecast
from driftsplit.performance.reference import CONFIDENCE, NORMAL_END, ReferenceScore
from driftsplit.performance.request import LEAST_LABELS, LabelRequest
from driftsplit.performance.result import AUDIT, CONFIRMED, OPEN, RULED_OUT, PerformanceResult
from driftsplit.performance.rows import Estimate, ScoredRows
from driftsplit.performance.sampling import SampleScore
from driftsplit.performance.verdict import Judge, build_metrics, pooled, with_new_labels

# The part of alpha for an alarm that needs the earlier labels as well as this audit's.
_POOLED_SHARE = 0.4
# A changed meaning of the label moves a score unseen, by about this many of one row's deviations.
_BLIND = 0.2


@dataclass(repr=False)
class Audit(LabelRequest):
    """The rows to label, and the verdict once they are. `PerformanceDetector.audit` makes one.

    It holds all that it needs, so it can be saved while the labelling is done.

    Attributes
    ----------
    rows : ndarray of int
        The positions in `X` of all rows to label, those of `more` after the earlier ones.
    """

    batch: ScoredRows
    beliefs: Outcomes
    scorers: dict[str, Scorer]
    target: Target
    references: list[ReferenceScore]
    forecasts: list[Forecast] | None
    from_rows: list[float]
    unlabelled: PerformanceResult
    alpha: float
    min_effect: float
    subject: str

    def __repr__(self) -> str:
        return f"Audit of {len(self.drawn):,} of {self.unlabelled.n_batch:,} rows"

    def judge(self, labels: ColumnLike) -> PerformanceResult:
        """Give the best estimate of each score. Neither the audit nor its detector changes.

        Parameters
        ----------
        labels : array-like of shape (len(rows),)
            In the order of `rows`. One that could not be had may be missing, as long as that does
            not depend on what it would have been.

        Returns
        -------
        PerformanceResult
            Its `harm` and intervals rest on these labels alone. Its values are pooled with what
            `update` has taught, or else with the label-free estimate.
        """
        self._check_labels(labels)
        return self._judge(self.target.truth(labels, allow_gaps=True))

    def _judge(self, drawn_truth: np.ndarray) -> PerformanceResult:
        truth = np.full(len(self.batch), np.nan)
        truth[self.drawn] = drawn_truth
        n_labels = int(np.count_nonzero(~np.isnan(truth)))
        if n_labels < LEAST_LABELS:
            raise ValueError(f"An audit needs at least {LEAST_LABELS} labels, and has {n_labels}.")
        rows, metrics = replace(self.batch, truth=truth), build_metrics(self.scorers, self.target)
        judge = Judge(metrics, self.references, self.alpha, self.min_effect, self.subject)
        samples = [self.design.score(metric, rows, self.beliefs, self.look) for metric in metrics]
        own = [self._own(i, sample, metrics[i]) for i, sample in enumerate(samples)]
        best = [self._with_history(i, one, samples[i], judge) for i, one in enumerate(own)]
        confirmed = judge.harm([replace(one, pvalue=self._paid(one.pvalue)) for one in own])
        harm = confirmed if judge.alarms(best).any() or confirmed != CONFIRMED else OPEN
        is_lost = judge.falls(best).max() >= self.min_effect
        result = judge.result(best, AUDIT, n_labels, harm, self.from_rows if is_lost else None)
        needed = None
        if harm == OPEN:
            needed = self._labels_needed(judge, best, samples, n_labels)
        return self._completed(with_new_labels(result, truth, self.target), needed)

    def _own(self, i: int, sample: SampleScore, metric: Metric) -> Estimate:
        """By this audit's labels alone."""
        reference = self.references[i]
        if not np.isfinite(sample.value):
            return Estimate(np.nan, *metric.bounds, 1.0, 0.0, 0.0)
        other = reference.noise(len(self.batch), reference.design_effect) ** 2
        pvalue = sample.pvalue(reference.tame_score, other)
        noise = math.sqrt(sample.variance + other)
        value = float(np.clip(sample.value, *metric.bounds))
        return Estimate(
            value, *sample.interval(CONFIDENCE), pvalue, noise, reference.tame_score - value
        )

    def _paid(self, pvalue: float) -> float:
        return pvalue if self.forecasts is None else min(pvalue / (1 - _POOLED_SHARE), 1)

    def _with_history(self, i: int, own: Estimate, sample: SampleScore, judge: Judge) -> Estimate:
        if np.isnan(own.value):
            return own
        reference = self.references[i]
        # A few labels can show no noise by luck, so the reference's is counted too.
        usual = reference.variance * (1 / sample.n_labels - 1 / len(self.batch))
        variance = (sample.variance + usual) / 2
        if self.forecasts is None:
            return self._with_beliefs(i, own, variance)
        forecast = self.forecasts[i]
        value = pooled(own, variance, forecast.value, forecast.variance)
        fall, pvalue = reference.tame_score - value, self._paid(own.pvalue)
        # Earlier labels may help to raise an alarm, but only one that these labels lean to as well.
        if own.fall >= self.min_effect * judge.units[i]:
            share = forecast.variance / (forecast.variance + variance + 1e-300)
            noise = math.sqrt(share**2 * usual + (1 - share) ** 2 * forecast.noise**2)
            pvalue = min(
                pvalue, float(ndtr(-fall / (noise + 1e-300))) / sample.share / _POOLED_SHARE
            )
        return replace(own, value=value, pvalue=pvalue, fall=fall)

    def _with_beliefs(self, i: int, own: Estimate, variance: float) -> Estimate:
        """Before any update, the label-free estimate is the only history."""
        prior, reference = list(self.unlabelled.scores.values())[i], self.references[i]
        if self.unlabelled.out_of_range or not np.isfinite(prior.interval).all():
            return own
        spread = np.ptp(prior.interval) / 2 / NORMAL_END
        value = pooled(own, variance, prior.value, spread**2 + _BLIND**2 * reference.variance)
        return replace(own, value=value, fall=reference.tame_score - value)

    def _labels_needed(
        self, judge: Judge, estimates: list[Estimate], samples: list[SampleScore], n_labels: int
    ) -> int:
        """Enough to confirm the worst fall as it now looks, or else to rule all of them out."""
        falls = judge.falls(estimates)
        ends = np.array([sample.value - sample.interval(CONFIDENCE)[0] for sample in samples])
        # Later looks pay for the earlier ones.
        widths = np.nan_to_num(ends) / judge.units * (1.5 if self.look == 1 else 1)
        if falls.max() >= self.min_effect:
            shrink = (widths / np.maximum(falls, 1e-9))[falls >= self.min_effect].min()
        else:
            shrink = (widths / (self.min_effect - falls)).max()
        n_rows = len(self.batch)
        noise_left = (1 / n_labels - 1 / n_rows) / max(shrink, 1.1) ** 2
        return max(math.ceil(1 / (noise_left + 1 / n_rows)) - len(self.drawn), 0)

    def _completed(self, result: PerformanceResult, needed: int | None) -> PerformanceResult:
        before = self.unlabelled
        outcome = {
            CONFIRMED: " These labels confirm the harm.",
            RULED_OUT: " These labels rule out harm.",
            OPEN: " These labels alone neither confirm harm nor rule it out.",
        }[result.harm]
        if needed:
            outcome += f" About {needed:,} more would settle it."
        features = {
            name: replace(feature, drift=feature.drift and result.drift)
            for name, feature in before.features.items()
        }
        return replace(
            result,
            reason=result.reason + outcome,
            labels_needed=needed,
            features=features,
            detector=before.detector,
            n_reference=before.n_reference,
            n_batch=before.n_batch,
            skipped=before.skipped,
            unseen_levels=before.unseen_levels,
        )
