"""A model's scores on kept rows, from whatever labels those have."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from driftsplit._models.outputs import Outcomes
from driftsplit._tables.labels import MOST_CLASSES
from driftsplit.performance.audit import Audit
from driftsplit.performance.estimator import Expectation, ScoreEstimator
from driftsplit.performance.request import LEAST_LABELS
from driftsplit.performance.result import (
    ALL_LABELS,
    CONFIRMED,
    LATE_LABELS,
    NO_LABELS,
    OPEN,
    SOME_LABELS,
    PerformanceResult,
)
from driftsplit.performance.rows import Estimate, KeptRows, ScoredRows
from driftsplit.performance.sampling import Design
from driftsplit.performance.verdict import Baseline, Judge, with_new_labels
from driftsplit.summary import every_nth

_ROWS_SPLIT_BY_CAUSE = 2000


@dataclass
class Scorecard:
    """All that a fitted detector knows of its model.

    Attributes
    ----------
    scored : callable
        Turns the rows of a summary into `ScoredRows`.
    design_effect : callable
        Maps the reference's design effect and a batch's size to the batch's.
    """

    baseline: Baseline
    estimator: ScoreEstimator | None
    judge: Judge
    scored: Callable[[np.ndarray], ScoredRows]
    design_effect: Callable[[float, int], float]
    seed: int

    @property
    def beliefs(self) -> ScoreEstimator:
        if self.estimator is None:
            raise ValueError(
                "This detector can only judge a batch with all its labels. It was saved by a "
                f"release without estimates, so fit it again; or has over {MOST_CLASSES} classes."
            )
        return self.estimator

    def test(self, kept: KeptRows, n_rows: int) -> PerformanceResult:
        """The verdict, without its columns."""
        if kept.labelled.n_seen == n_rows:
            result = self._by_all_labels(kept)
        elif kept.labelled.n_seen >= LEAST_LABELS:
            result = self._by_some_labels(kept, n_rows)
        else:
            result = self.by_beliefs(self.expect(self.scored(kept.detailed.rows), n_rows))
            if kept.labelled.n_seen:
                unused = f" Its {kept.labelled.n_seen} labels are too few to use."
                result = replace(result, reason=result.reason + unused)
        return with_new_labels(result, kept.answered.rows["truth"], self.baseline.target)

    def expect(self, rows: ScoredRows, n_rows: int) -> Expectation:
        """What is believed of a batch of `n_rows`, of which these are a sample."""
        return self.beliefs.expect(self.baseline, rows, n_rows)

    def row_losses(self, rows: ScoredRows, beliefs: Outcomes) -> np.ndarray:
        """Each row's chance of a wrong class, or its expected absolute error."""
        said = rows.outputs.prediction
        if self.baseline.target.classes is None:
            return (np.abs(beliefs.values - said[:, None]) * beliefs.chances).sum(axis=1)
        return (1 - beliefs.chance_of(said)).clip(0, 1)

    def _measured(self, rows: ScoredRows) -> list[Estimate]:
        """The scores of rows that all have their labels."""
        estimates = []
        for metric, reference in zip(self.judge.metrics, self.judge.references, strict=True):
            design = self.design_effect(reference.design_effect, len(rows))
            estimates.append(reference.compare(metric, rows, self.baseline.target, design))
        return estimates

    def _by_all_labels(self, kept: KeptRows) -> PerformanceResult:
        rows, judge = self.scored(kept.answered.rows), self.judge
        estimates = self._measured(rows)
        from_rows = self._loss_from_rows(kept, judge.falls(estimates))
        return judge.result(estimates, ALL_LABELS, len(rows), judge.harm(estimates), from_rows)

    def _by_some_labels(self, kept: KeptRows, n_rows: int) -> PerformanceResult:
        labelled, n_labels = kept.labelled.rows, kept.labelled.n_seen
        waiting = kept.detailed.rows[np.isnan(kept.detailed.rows["truth"])]
        counts = [n_labels / len(labelled), (n_rows - n_labels) / max(len(waiting), 1)]
        rows, judge = self.scored(np.concatenate([labelled, waiting])), self.judge
        stand_for = np.repeat(counts, [len(labelled), len(waiting)])
        bunching = _bunching(~np.isnan(kept.detailed.rows["truth"]))
        estimates, priors = self.beliefs.with_some_labels(self.baseline, rows, stand_for, bunching)
        from_rows = self._loss_from_rows(kept, judge.falls(estimates))
        harm = judge.harm(estimates)
        # Beliefs about the other rows can raise an alarm, but only labels confirm one.
        if harm == CONFIRMED:
            pairs = zip(estimates, judge.references, strict=True)
            is_below = any(one.high < reference.score for one, reference in pairs)
            if not (is_below and judge.alarms(self._measured(self.scored(labelled))).any()):
                harm = OPEN
        is_unrefuted = [
            one.low <= prior.value for one, prior in zip(estimates, priors, strict=True)
        ]
        for i, reference in enumerate(judge.references):
            if n_labels < LEAST_LABELS * (1 + bunching * (reference.design_effect - 1)):
                estimates[i] = _no_wider(estimates[i], priors[i])
        result = judge.result(estimates, SOME_LABELS, len(labelled), harm, from_rows)
        has_fallen = judge.falls(estimates) >= judge.min_effect
        return _with_standing_alarms(result, judge.alarms(priors) & is_unrefuted & has_fallen)

    def by_beliefs(self, expectation: Expectation) -> PerformanceResult:
        """The verdict with none of the batch's own labels."""
        if expectation.forecasts is not None:
            return self.judge.result(expectation.estimates, LATE_LABELS, 0)
        accounts = expectation.accounts
        result = self.judge.result(expectation.estimates, NO_LABELS, 0)
        result = replace(result, account=accounts.likeliest)
        if not accounts.is_out_of_range:
            return result
        reason = "The batch lies too far from the reference for any estimate to be trusted."
        if accounts.are_answers_stuck:
            reason = "The model gives every row the same answer, so no estimate can be trusted."
            result = result.without_estimates()
        return replace(
            result,
            drift=True,
            threshold=min(result.threshold, result.statistic),
            out_of_range=True,
            reason=f"{reason} Label some of its rows: see audit.",
        )

    def _loss_from_rows(self, kept: KeptRows, falls: np.ndarray) -> list[float] | None:
        """Each metric's loss if labels meant what they did, where there is a loss to explain."""
        if self.estimator is None or falls.max() < max(self.judge.min_effect, 1e-9):
            return None
        records = kept.detailed.rows
        rows = self.scored(records[every_nth(len(records), _ROWS_SPLIT_BY_CAUSE)])
        return self.estimator.label_free.selection_losses(self.baseline.metrics, rows)

    def taught(self, rows: ScoredRows, expectation: Expectation | None = None) -> ScoreEstimator:
        """The beliefs once these labelled rows are learnt. What was expected of them saves time."""
        tame = np.flatnonzero(~self.baseline.target.is_wild(rows.truth))
        # One wild label is a mistake. If most are wild, that is the news.
        if 0.99 * len(rows) - 1 < len(tame) < len(rows):
            rows, expectation = rows.take(tame), None
        return self.beliefs.taught(self.baseline, rows, expectation) if len(rows) else self.beliefs

    def audit(
        self,
        rows: ScoredRows,
        expectation: Expectation,
        unlabelled: PerformanceResult,
        n_labels: int,
    ) -> Audit:
        """Draw rows to label. `unlabelled` is the batch's whole result before that."""
        baseline = self.baseline
        design = Design.plan(rows, expectation.beliefs, baseline.metrics, n_labels)
        # Each batch gets draws of its own, or the same places in every window would be chosen.
        checksum = zlib.crc32(rows.outputs.prediction.tobytes())
        seed = int(np.random.default_rng([self.seed, checksum]).integers(2**31))
        return Audit(
            batch=replace(rows, cells=rows.cells[:, :0].copy()),
            positions=np.arange(len(rows)),
            index=None,
            beliefs=expectation.beliefs,
            design=design,
            drawn=design.draw(np.empty(0, dtype=int), n_labels, np.random.default_rng(seed)),
            look=1,
            scorers=baseline.scorers,
            target=baseline.target,
            references=[
                replace(
                    one, design_effect=self.design_effect(one.design_effect, unlabelled.n_batch)
                )
                for one in baseline.references
            ],
            forecasts=expectation.forecasts,
            from_rows=self.beliefs.label_free.selection_losses(
                baseline.metrics, rows, expectation.accounts
            ),
            unlabelled=unlabelled,
            alpha=self.judge.alpha,
            min_effect=self.judge.min_effect,
            subject=self.judge.subject,
            seed=seed,
        )


def _no_wider(own: Estimate, prior: Estimate) -> Estimate:
    """A short run of labels can move an estimate, but makes it no less sure than it was."""
    reach = (prior.high - prior.low) / 2
    low, high = min(prior.low, own.value - reach), max(prior.high, own.value + reach)
    return replace(own, low=max(own.low, low), high=min(own.high, high))


def _with_standing_alarms(result: PerformanceResult, stands: np.ndarray) -> PerformanceResult:
    """A few labels do not call off the alarm of an estimate that they cannot refute."""
    if result.drift or not stands.any():
        return result
    pairs = zip(result.scores.items(), stands.tolist(), strict=True)
    return replace(
        result,
        drift=True,
        threshold=min(result.threshold, result.statistic),
        scores={name: replace(score, drift=drift) for (name, score), drift in pairs},
        reason=f"{result.reason} The estimate without them alarms, and they cannot refute it.",
    )


def _bunching(is_known: np.ndarray) -> float:
    """How much likelier than chance it is that a labelled row follows another, from 0 to 1."""
    share = is_known.mean()
    if not 0 < share < 1:
        return 0.0
    follows = np.count_nonzero(is_known[1:] & is_known[:-1]) / max(is_known.sum() - 1, 1)
    return float(np.clip((follows - share) / (1 - share), 0, 1))
