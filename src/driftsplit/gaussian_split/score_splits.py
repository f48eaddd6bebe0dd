"""Our form: each split stands on a learnt score, and is judged by what its stale boundary costs."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from driftsplit.core.encoding import RowEncoder
from driftsplit.core.model import deployed_model, predicted_classes, unseen_answers
from driftsplit.core.result import FeatureResult
from driftsplit.core.schema import Batch, Schema
from driftsplit.core.summary import RowSample
from driftsplit.gaussian_split.boundary import Gaussians, bayes_boundary, misclassification_area
from driftsplit.gaussian_split.cost import ScoreMixtures, fit_gaussians, log_odds
from driftsplit.gaussian_split.panel import Panel
from driftsplit.gaussian_split.repair import Damage
from driftsplit.gaussian_split.result import GaussianSplitResult, Mixture, Split, SplitResult
from driftsplit.gaussian_split.vote import PAPER_SHARE, Settings, Thresholds, Vote

_REFERENCE_ROWS = 20_000
_LEAST_BATCH_CAP, _MOST_BATCH_CAP = 2_000, 20_000
_ROWS_EXPLAINED = 500
_LARGEST_RESAMPLE = 400
# The share of alpha that β gets. Resamples are never repaired or out of range; batches can be.
_RESAMPLED_SHARE = 0.7
# The share of the model's evidence that may lie outside the reference before we stop estimating.
_OUT_OF_RANGE = 0.1
# The estimate's own error, as a share of it, beyond sampling and the spread of the accounts.
_METHOD_ERROR = 0.25
# A column is behind an alarm if it has this share of the worst column's part.
_NAMED_SHARE = 0.1


def _batch_cap(settings: Settings) -> int:
    if settings.balanced:  # A rare class needs many rows of the others.
        return _MOST_BATCH_CAP
    return int(np.clip(1.8 / max(settings.tolerance, 1e-3) ** 2, _LEAST_BATCH_CAP, _MOST_BATCH_CAP))


@dataclass
class Reading:
    """One batch, as the splits see it."""

    cells: np.ndarray
    damage: Damage
    probabilities: np.ndarray
    memberships: np.ndarray
    costs: np.ndarray
    plain_costs: np.ndarray
    outside: np.ndarray
    #: The rows with all their damage undone, if that is what `memberships` describes.
    repaired: np.ndarray | None


@dataclass
class ScoreSplits:
    """The fitted ensemble.

    Attributes
    ----------
    baseline, plain_baseline : ndarray of shape (n_scores,)
        The accuracy that EM finds on the held-out reference, with and without refitted shares.
    accuracy : float
        The accuracy there by the labels.
    batch_cap : int
        The rows of a batch that are read: enough to resolve the tolerance.
    """

    names: list[Any]
    classes: np.ndarray
    model: Any
    panel: Panel
    mixtures: ScoreMixtures
    old: Gaussians
    baseline: np.ndarray
    plain_baseline: np.ndarray
    accuracy: float
    thresholds: Thresholds
    batch_cap: int
    seed: int

    @classmethod
    def fit(
        cls, schema: Schema, batch: Batch, classes: np.ndarray, y: np.ndarray, settings: Settings
    ) -> ScoreSplits:
        seed, estimator = settings.seed, settings.estimator
        rng = np.random.default_rng(seed)
        rows = rng.permutation(len(y))[:_REFERENCE_ROWS]
        encoder = RowEncoder.learn(schema, batch, order_by=y)
        cells, y = encoder.cells(batch, rows), y[rows]
        panel = Panel.fit(encoder, cells, y, len(classes), settings.n_splits, seed, settings.n_jobs)
        probabilities = panel.probabilities(cells)
        mixtures = ScoreMixtures.learn(probabilities, y, settings.balanced)
        if estimator is None:
            model, decisions = None, mixtures.decisions(probabilities)
        else:
            model = deployed_model(estimator, batch.raw, batch.y, seed)
            answer = partial(predicted_classes, classes=classes)
            our_errors = probabilities.mean(axis=0).argmax(axis=0) != y
            answers = unseen_answers(
                estimator, batch.take(rows), answer, y.__ne__, our_errors, seed
            )
            if (answers == len(classes)).all():
                raise ValueError(f"The estimator predicts none of y's classes, {classes.tolist()}.")
            panel.mimic(cells, answers, len(classes), seed)
            decisions = answers[None]
        memberships = mixtures.memberships(probabilities)

        def accuracies(draws: np.ndarray) -> np.ndarray:
            drawn = mixtures.refit_shares(np.moveaxis(memberships[..., draws], 2, 0).copy())
            return mixtures.accuracy(drawn, np.moveaxis(decisions[:, draws], 1, 0))

        everyone = np.arange(len(y))[None]
        baseline = accuracies(everyone)[0]
        if settings.paper_thresholds:
            first, rest = map(accuracies, np.split(everyone, [int(PAPER_SHARE * len(y))], axis=1))
            thresholds = Thresholds.fixed(np.abs(first - rest)[0])
        else:
            thresholds = Thresholds.calibrate(
                lambda draws: baseline - accuracies(draws),
                len(y),
                _LARGEST_RESAMPLE,
                replace(settings, alpha=_RESAMPLED_SHARE * settings.alpha),
                rng,
            )
        labels = (y == np.arange(len(classes))[:, None]) + 1e-12
        return cls(
            schema.tested_names,
            classes,
            model,
            panel,
            mixtures,
            old=fit_gaussians(log_odds(probabilities), memberships),
            baseline=baseline,
            plain_baseline=mixtures.accuracy(memberships, decisions),
            accuracy=float(mixtures.accuracy(labels, decisions).mean()),
            thresholds=thresholds,
            batch_cap=_batch_cap(settings),
            seed=seed,
        )

    @property
    def _shown(self) -> tuple[np.ndarray, np.ndarray]:
        """The score and the class of each split. Of two classes, one only mirrors the other."""
        labels = [1] if len(self.classes) == 2 else np.arange(len(self.classes))
        n_scores = len(self.panel.scores)
        return np.repeat(np.arange(n_scores), len(labels)), np.tile(labels, n_scores)

    @property
    def score_of_split(self) -> np.ndarray:
        return self._shown[0]

    def _describe(self, gaussians: Gaussians) -> tuple[Gaussians, np.ndarray]:
        shown = Gaussians(*(part[:, *self._shown] for part in vars(gaussians).values()))
        return shown, np.nan_to_num(bayes_boundary(shown))

    def _titles(self) -> list[tuple[str, Any]]:
        scores, classes = self.panel.scores, self.classes.tolist()
        return [(f"score {i} ({scores[i].kind})", classes[k]) for i, k in np.transpose(self._shown)]

    @property
    def splits(self) -> list[Split]:
        shown, boundaries = self._describe(self.mixtures.own)
        areas = misclassification_area(shown, boundaries).tolist()
        parts = zip(self._titles(), boundaries.tolist(), areas, Mixture.each(shown), strict=True)
        return [Split(*title, boundary, area, mixture) for title, boundary, area, mixture in parts]

    def beta(self, n_batch: int) -> np.ndarray:
        return self.thresholds.at(min(n_batch, self.batch_cap))[self.score_of_split]

    def summarise(self, batch: Batch) -> RowSample:
        def decide(rows: Batch) -> np.ndarray:
            return predicted_classes(self.model, rows.raw, self.classes)

        outputs = None if self.model is None else decide
        return self.panel.encoder.sample(batch, self.batch_cap, self.seed, outputs)

    def _read(self, sample: RowSample) -> Reading:
        panel, mixtures = self.panel, self.mixtures
        cells, answers = np.split(sample.rows, [len(self.names)], axis=1)
        probabilities = panel.probabilities(cells)
        decisions = mixtures.decisions(probabilities) if self.model is None else answers.T
        memberships = mixtures.memberships(probabilities)
        plain_costs = self.plain_baseline - mixtures.accuracy(memberships, decisions)

        damage = panel.assess(cells)
        is_changed = damage.moved.any() or (damage.retained < 1).any()
        is_damaged = is_changed and damage.is_columnwise and panel.look_altered(cells)
        repaired = None
        if is_damaged or damage.new_blanks.any():
            repaired = panel.repair(cells, damage, blanks_only=not is_damaged, seed=self.seed)
            memberships = mixtures.memberships(panel.probabilities(repaired))
        # Damage leaves the class shares as they were; any other change may have moved them.
        baseline = self.plain_baseline if is_damaged else self.baseline
        memberships = memberships if is_damaged else mixtures.refit_shares(memberships)
        costs = baseline - mixtures.accuracy(memberships, decisions)
        outside = panel.out_of_range(cells, damage)
        repaired = repaired if is_damaged else None
        return Reading(
            cells, damage, probabilities, memberships, costs, plain_costs, outside, repaired
        )

    def _parts(self, reading: Reading) -> np.ndarray:
        """Each column's part of the estimated loss."""
        panel, damage = self.panel, reading.damage
        rows = slice(None, None, -(-len(reading.cells) // _ROWS_EXPLAINED))
        if reading.repaired is None:
            repaired = panel.repair(reading.cells, damage, blanks_only=False, seed=self.seed)[rows]
            truth = self.mixtures.memberships(panel.probabilities(repaired)).mean(axis=0).T
        else:
            repaired, truth = reading.repaired[rows], reading.memberships[..., rows].mean(axis=0).T
        if self.mixtures.balanced:
            truth /= truth.mean(axis=0) * len(self.classes)
        harm = panel.harm_by_column(reading.cells[rows], repaired, truth)
        # Among columns that seem harmless, the one that moved most is the likeliest cause.
        harm[panel.watched] += 1e-4 * (damage.gaps * damage.moved + damage.new_blanks)
        if reading.outside.sum() >= _OUT_OF_RANGE:
            harm += 0.1 * reading.outside
        return harm / max(harm.sum(), 1e-12) * max(reading.costs.mean(), harm.sum() / 2)

    def explain(self, sample: RowSample) -> dict[Any, float]:
        return dict(zip(self.names, self._parts(self._read(sample)).tolist(), strict=True))

    def test(self, sample: RowSample, tolerance: float, tau: float) -> GaussianSplitResult:
        reading = self._read(sample)
        costs, beta = reading.costs, self.thresholds.at(len(sample.rows))
        vote = Vote.hold(costs, np.maximum(beta, tolerance), np.ones(len(costs), dtype=bool), tau)
        loss, outside = float(costs.mean()), float(reading.outside.sum())
        is_out = outside >= _OUT_OF_RANGE
        drift = vote.drift or is_out

        accounts = [*costs, reading.plain_costs.mean()]
        margin = np.inf if is_out else beta.mean() + _METHOD_ERROR * abs(loss)
        limits = self.accuracy - 1, self.accuracy
        low, loss, high = np.clip([min(accounts) - margin, loss, max(accounts) + margin], *limits)
        measure = "balanced accuracy" if self.mixtures.balanced else "accuracy"
        reason = f"Estimated loss of {measure}: {loss:.3f} ({low:.3f} to {high:.3f})."
        if is_out:
            reason = (
                "The batch lies too far from the reference for any estimate to be trusted: "
                f"{outside:.0%} of what the model relies on is out of range, missing or new."
            )
        elif not drift and loss >= tolerance and vote.drifting.any():
            reason += f" Only {vote.share:.0%} of the splits show it, and {tau:.0%} is drift."
            if self.model is None:
                reason += " The harm depends on the kind of model: pass yours as estimator."
        parts = self._parts(reading) if drift else np.zeros(len(self.names))
        is_named = (parts > 0) & (parts >= _NAMED_SHARE * parts.max())
        by_range = is_out and not vote.drift
        return GaussianSplitResult(
            drift=drift,
            statistic=outside if by_range else vote.change,
            threshold=_OUT_OF_RANGE if by_range else vote.threshold,
            effect=max(vote.change, outside * is_out),
            features={
                name: FeatureResult(named, part, None, part, "part of the loss")
                for name, named, part in zip(
                    self.names, is_named.tolist(), parts.tolist(), strict=True
                )
            },
            reason=reason,
            splits=self._split_results(reading, beta, vote),
            vote=vote.share,
            estimated_loss=float(loss),
            loss_interval=(float(low), float(high)),
            out_of_range=is_out,
        )

    def _split_results(
        self, reading: Reading, beta: np.ndarray, vote: Vote
    ) -> tuple[SplitResult, ...]:
        old, old_boundaries = self._describe(self.old)
        new, new_boundaries = self._describe(
            fit_gaussians(log_odds(reading.probabilities), reading.memberships)
        )
        score = self.score_of_split
        outcomes: Any = zip(
            self._titles(),
            old_boundaries.tolist(),
            new_boundaries.tolist(),
            Mixture.each(old),
            Mixture.each(new),
            reading.costs[score].tolist(),
            beta[score].tolist(),
            vote.drifting[score].tolist(),
            [True] * len(score),
            strict=True,
        )
        return tuple(SplitResult(*title, *rest) for title, *rest in outcomes)
