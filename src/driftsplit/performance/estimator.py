"""A batch's scores from beliefs: with no labels, with late ones, or with some of its own."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from driftsplit._models.metrics import Metric
from driftsplit._models.outputs import Outcomes
from driftsplit.performance.label_free import Accounts, LabelFree
from driftsplit.performance.memory import Forecast, Memory
from driftsplit.performance.partial import by_outcome, stand_ins, with_labels
from driftsplit.performance.reference import CONFIDENCE, NORMAL_END, ReferenceScore
from driftsplit.performance.residuals import Residuals
from driftsplit.performance.rows import Estimate, ScoredRows
from driftsplit.performance.sampling import SampleScore
from driftsplit.performance.verdict import Baseline, pooled

# An account of which labels came first must have this much weight to widen the interval.
_PLAUSIBLE = 0.05


@dataclass
class Expectation:
    """All that is known of a batch before its labels.

    Attributes
    ----------
    forecasts : list of Forecast or None
        None until there are late labels.
    beliefs : Outcomes
        The best for each row.
    plain_guesses : ndarray of shape (n_metrics, 2)
        Those that use no late label.
    """

    accounts: Accounts
    estimates: list[Estimate]
    forecasts: list[Forecast] | None
    beliefs: Outcomes
    plain_guesses: np.ndarray


@dataclass(frozen=True)
class ScoreEstimator:
    """The beliefs from the reference, and the memory of late labels."""

    residuals: Residuals
    label_free: LabelFree
    memory: Memory
    seed: int

    def _without_labels(
        self, baseline: Baseline, rows: ScoredRows, n_batch: int
    ) -> tuple[Accounts, list[Estimate], np.ndarray]:
        """The accounts, their estimates, and each metric's two guesses that use no late label."""
        accounts = self.label_free.read(rows)
        estimates = [
            self.label_free.estimate(i, metric, baseline.references[i], rows, accounts, n_batch)
            for i, metric in enumerate(baseline.metrics)
        ]
        unchanged = [reference.tame_score for reference in baseline.references]
        return accounts, estimates, np.column_stack([[one.value for one in estimates], unchanged])

    def expect(self, baseline: Baseline, rows: ScoredRows, n_batch: int) -> Expectation:
        """The scores of a batch of `n_batch` rows, of which these are a sample."""
        accounts, estimates, others = self._without_labels(baseline, rows, n_batch)
        # The memory knows nothing of answers that are not the model's.
        if not (self.memory.records and accounts.do_answers_fit):
            return Expectation(accounts, estimates, None, accounts.blended(), others)
        guesses, expected = self.memory.guesses(rows, baseline.metrics, others)
        weights = self.memory.weights(baseline.references)
        forecasts = [
            self.memory.forecast(i, guesses[i], weights[i], reference, n_batch)
            for i, reference in enumerate(baseline.references)
        ]
        pairs = zip(forecasts, baseline.references, strict=True)
        estimates = [forecast.estimate(reference) for forecast, reference in pairs]
        trust = weights.mean(axis=0)[: len(expected)] + 1e-12
        beliefs = self.residuals.outcomes(rows.outputs, np.average(expected, 0, trust))
        return Expectation(accounts, estimates, forecasts, beliefs, others)

    def taught(
        self, baseline: Baseline, rows: ScoredRows, expectation: Expectation | None
    ) -> ScoreEstimator:
        """A copy that has learnt from these labelled rows, of which this was expected."""
        memory, lesson = self.memory.with_lesson(rows)
        if lesson is not None:
            if expectation is not None and lesson is rows:
                others = expectation.plain_guesses
            else:
                others = self._without_labels(baseline, lesson, len(lesson))[2]
            learner = self.residuals, self.label_free.encoder, self.seed
            memory = memory.learn(lesson, baseline.metrics, baseline.references, others, *learner)
        return replace(self, memory=memory)

    def with_some_labels(
        self, baseline: Baseline, rows: ScoredRows, counts: np.ndarray, bunching: float
    ) -> tuple[list[Estimate], list[Estimate]]:
        """The scores of a batch, of whose rows each of these stands for `counts`.

        `bunching` runs from 0, where the labelled rows are scattered, to 1, where they are one run.
        The second scores are those without the labels.
        """
        n_batch = round(counts.sum())
        typical = np.searchsorted(counts.cumsum(), (np.arange(len(rows)) + 0.5) * counts.mean())
        expectation = self.expect(baseline, rows.take(typical), n_batch)
        if np.ptp(counts):
            rows = replace(rows, weight=rows.weights * counts)
            beliefs = self.expect(baseline, rows, n_batch).beliefs
        else:
            beliefs = expectation.beliefs
        waiting, weight = by_outcome(rows, beliefs, counts)
        inputs = np.hstack([np.nan_to_num(rows.cells), self.residuals.inputs(rows.outputs)])
        stands_for, unmatched = stand_ins(rows, inputs, self.seed)
        estimates = []
        for metric, reference, prior in zip(
            baseline.metrics, baseline.references, expectation.estimates, strict=True
        ):
            design = 1 + bunching * (reference.design_effect - 1)
            sample = stands_for, unmatched, design
            fair = _as_fair(metric, reference, rows, beliefs, *sample, prior, n_batch)
            driven = _as_driven(metric, reference, rows, beliefs, waiting, prior)
            estimates.append(_either(fair, driven, weight))
        return estimates, expectation.estimates


def _as_fair(
    metric: Metric,
    reference: ReferenceScore,
    rows: ScoredRows,
    beliefs: Outcomes,
    stands_for: np.ndarray,
    unmatched: float,
    design_effect: float,
    prior: Estimate,
    n_batch: int,
) -> Estimate:
    """If the labelled rows stand for those like them. The `unmatched` share has none like it."""
    known = np.flatnonzero(~np.isnan(rows.truth))
    sample = SampleScore.measure(metric, rows, beliefs, known, stands_for, stands_for.mean(), 1)
    prior_variance = ((prior.high - prior.low) / 2 / NORMAL_END) ** 2
    # A run of neighbours shares its luck, which their own spread does not show.
    shared = (min(design_effect, len(known)) - 1) * reference.variance / len(known)
    shared *= np.average(np.isnan(rows.truth), weights=rows.weights)
    sample = replace(sample, variance=sample.variance + shared + unmatched**2 * prior_variance)
    other = reference.noise(n_batch, reference.design_effect) ** 2
    pvalue = sample.pvalue(reference.tame_score, other)
    own = Estimate(
        sample.value, *sample.interval(CONFIDENCE), pvalue, np.sqrt(sample.variance + other), 0
    )
    value = pooled(own, sample.variance + sample.best**2, prior.value, prior_variance)
    return replace(own, value=value, fall=reference.tame_score - value)


def _as_driven(
    metric: Metric,
    reference: ReferenceScore,
    rows: ScoredRows,
    beliefs: Outcomes,
    waiting: Outcomes,
    prior: Estimate,
) -> Estimate:
    """If outcomes decided which labels came, so that they say little of the others."""
    share = float(np.average(np.isnan(rows.truth), weights=rows.weights))
    bias = np.nan_to_num(metric(rows.outputs, beliefs, rows.weight) - prior.value)
    value = metric(rows.outputs, with_labels(waiting, rows.truth), rows.weight) - share * bias
    noise = max(prior.noise, reference.noise(len(rows), reference.design_effect))
    return reference.estimate(value, np.sqrt(share) * (prior.high - prior.low) / 2, noise)


def _either(fair: Estimate, driven: Estimate, weight: float) -> Estimate:
    """The weighted value, and an interval and a test that allow for each plausible account."""
    if not np.isfinite(fair.value + driven.value):
        return replace(fair, value=np.nan, low=-np.inf, high=np.inf, pvalue=1.0, fall=0.0)
    plausible = [one for one, w in ((fair, 1 - weight), (driven, weight)) if w >= _PLAUSIBLE]
    value = (1 - weight) * fair.value + weight * driven.value
    return Estimate(
        value,
        min(value, *(one.low for one in plausible)),
        max(value, *(one.high for one in plausible)),
        max(one.pvalue for one in plausible),
        max(one.noise for one in plausible),
        (1 - weight) * fair.fall + weight * driven.fall,
    )
