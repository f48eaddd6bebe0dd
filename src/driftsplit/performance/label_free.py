"""A model's score on a batch, from no labels but the reference's."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from driftsplit._models.encoding import RowEncoder
from driftsplit._models.metrics import Metric
from driftsplit._models.outputs import Outcomes
from driftsplit._stats.ranks import ks_gap
from driftsplit._tables.batch import Batch
from driftsplit._tables.containers import take_rows
from driftsplit._tables.schema import Schema
from driftsplit.gaussian_split.accounts import DAMAGE, OUT_OF_RANGE, SELECTION, KnownRows
from driftsplit.gaussian_split.beliefs import ClassBeliefs, ReferenceReading
from driftsplit.gaussian_split.score_splits import OUTSIDE_LIMIT
from driftsplit.gaussian_split.yardstick import Yardstick
from driftsplit.performance.error_beliefs import ErrorBeliefs
from driftsplit.performance.reference import NORMAL_END, ReferenceScore
from driftsplit.performance.residuals import ClassResiduals, QuantityResiduals, Residuals
from driftsplit.performance.rows import Estimate, ScoredRows

_N_SCORES = 10
# What the columns cannot show. A batch that is no plain selection has lost or gained, beyond our
# estimate, about this many of one row's deviations, and this share of the estimate itself.
_UNSEEN_CHANGE = 0.2
_METHOD_ERROR = 0.4
# Even for a selection, the beliefs miss about this share of the change.
_SELECTION_ERROR = 0.15
# The beliefs are calibrated on the reference's labels, and take on this much of their noise.
_LEARNT_NOISE = 0.35
# In a table whose columns wander of themselves, most of what looks like damage is more wandering.
# There it counts half, and for no more than this many of one row's deviations.
_MOST_WANDERING_LOSS = 0.1
# With the model's answers alone, a gap of this size between their distributions makes it as
# likely as not that more has changed than the mix of rows.
_TELLING_GAP = 0.15


@dataclass
class AnswerBeliefs:
    """Class chances from the model's answers alone, for a table with no features."""

    residuals: ClassResiduals
    usual: np.ndarray


@dataclass
class Accounts:
    """A batch's outcomes under each account, and the accounts' weights.

    Attributes
    ----------
    knows_model : bool
        Whether the selection's outcomes rest on the model's answers.
    doubt : float
        From 0 to 1: how likely it is that more has changed than any of them shows.
    are_answers_stuck : bool
        Whether the model's answers have stuck at one value, with no columns to say why.
    do_answers_fit : bool
        False if they have stuck, or no longer go with their rows.
    probabilities : ndarray or None
        The splits' scores of the rows as they came.
    """

    outcomes: dict[str, Outcomes]
    weights: dict[str, float]
    knows_model: bool
    doubt: float
    outside: float = 0.0
    are_answers_stuck: bool = False
    do_answers_fit: bool = True
    probabilities: np.ndarray | None = None

    @property
    def is_out_of_range(self) -> bool:
        is_far = self.weights.get(OUT_OF_RANGE, 0) > 0.5 or self.outside > 5 * OUTSIDE_LIMIT
        return is_far or self.are_answers_stuck

    @property
    def likeliest(self) -> str:
        if self.is_out_of_range:
            return OUT_OF_RANGE
        return max(self.outcomes, key=self.weights.__getitem__)

    def blended(self) -> Outcomes:
        """One belief for each row: the weighted chances, or for a quantity the likeliest's."""
        likeliest = self.outcomes[max(self.outcomes, key=self.weights.__getitem__)]
        if likeliest.values.dtype.kind == "f":
            return likeliest
        weights = [self.weights[name] + 1e-9 for name in self.outcomes]
        chances = np.average([one.chances for one in self.outcomes.values()], 0, weights)
        return Outcomes.of_classes(chances)


@dataclass
class LabelFree:
    """Beliefs, and each metric's yardstick for them.

    Attributes
    ----------
    label_chances : ndarray or None
        What was believed of the label of each of the reference's first rows, as if it were new.
    wandering : float
        0 for independent rows, and near 1 if most columns move slowly through the reference.
    """

    encoder: RowEncoder
    beliefs: ClassBeliefs | ErrorBeliefs | AnswerBeliefs
    yardsticks: list[Yardstick]
    n_rows: int
    wandering: float
    label_chances: np.ndarray | None

    @classmethod
    def fit(
        cls,
        schema: Schema,
        reference: Batch,
        rows: ScoredRows,
        residuals: Residuals,
        metrics: list[Metric],
        design_effects: np.ndarray,
        find_ignored: Callable[[KnownRows], np.ndarray],
        seed: int,
        n_jobs: int | None,
    ) -> LabelFree:
        """From the same rows, in random order, as a batch and with the model's answers.

        `find_ignored` marks the columns that the model ignores.
        """
        beliefs: ClassBeliefs | ErrorBeliefs | AnswerBeliefs
        if isinstance(residuals, QuantityResiduals):
            beliefs, selected = ErrorBeliefs.fit(
                schema, reference, rows, residuals, design_effects, find_ignored, seed
            )
            encoder = beliefs.encoder
        elif schema.tested_names:
            y, n_classes = rows.truth.astype(int), len(residuals.calibration.biases)
            beliefs, reading = ClassBeliefs.fit(
                schema,
                reference,
                y,
                n_classes,
                rows.outputs,
                design_effects,
                _N_SCORES,
                seed,
                n_jobs,
            )
            return cls.of_splits(
                beliefs, reading, rows, reference.groups, metrics, design_effects, find_ignored
            )
        else:
            chances = residuals.chances(rows.outputs)
            usual = np.sort(residuals.inputs(rows.outputs)[:5000, 0])
            beliefs = AnswerBeliefs(residuals, usual)
            selected = Outcomes.of_classes(chances)
            encoder = RowEncoder.learn(schema, reference)
        measured = rows, reference.groups, metrics, design_effects
        return cls._measured(encoder, beliefs, selected, selected, *measured)

    @classmethod
    def of_splits(
        cls,
        beliefs: ClassBeliefs,
        reading: ReferenceReading,
        rows: ScoredRows,
        groups: np.ndarray | None,
        metrics: list[Metric],
        design_effects: np.ndarray,
        find_ignored: Callable[[KnownRows], np.ndarray],
    ) -> LabelFree:
        """From fitted splits, and what they made of these rows."""
        beliefs.known.is_ignored = find_ignored(beliefs.known)
        outcomes = _pooled(reading.selected), _pooled(reading.alone)
        encoder = beliefs.known.encoder
        return cls._measured(encoder, beliefs, *outcomes, rows, groups, metrics, design_effects)

    @classmethod
    def _measured(
        cls,
        encoder: RowEncoder,
        beliefs: ClassBeliefs | ErrorBeliefs | AnswerBeliefs,
        selected: Outcomes,
        alone: Outcomes,
        rows: ScoredRows,
        groups: np.ndarray | None,
        metrics: list[Metric],
        design_effects: np.ndarray,
    ) -> LabelFree:
        first = slice(len(selected.values))
        rows, groups = rows.take(first), take_rows(groups, first)
        yardsticks = [
            Yardstick.measure(
                metric, rows.outputs, rows.truth, selected, alone, rows.weight, groups
            )
            for metric in metrics
        ]
        wandering = 1 - 1 / float(np.median(design_effects)) if len(design_effects) else 0.0
        believed = selected.chance_of(rows.truth) if isinstance(beliefs, ClassBeliefs) else None
        return cls(encoder, beliefs, yardsticks, len(rows), wandering, believed)

    def read(self, rows: ScoredRows) -> Accounts:
        """Weigh the accounts of a batch."""
        beliefs = self.beliefs
        if isinstance(beliefs, AnswerBeliefs):
            believed = Outcomes.of_classes(beliefs.residuals.chances(rows.outputs))
            return _by_answers(
                believed, beliefs.usual, beliefs.residuals.inputs(rows.outputs)[:, 0]
            )
        if isinstance(beliefs, ErrorBeliefs):
            outcomes, weighing = beliefs.read(rows)
            if weighing is None:
                return _by_answers(
                    outcomes[SELECTION], beliefs.usual_answers, rows.outputs.prediction
                )
            knows_model, probabilities = True, None
        else:
            reading = beliefs.read(rows.cells, rows.outputs)
            outcomes = {name: _pooled(chances) for name, chances in reading.chances.items()}
            weighing, knows_model = reading.weighing, reading.knows_model(SELECTION)
            probabilities = reading.probabilities
        outside = float(weighing.outside.sum())
        doubt = max(1 - weighing.weights[SELECTION], min(outside / OUTSIDE_LIMIT, 1))
        fit = weighing.lost_answers < 0.5
        return Accounts(
            outcomes, weighing.weights, knows_model, doubt, outside, False, fit, probabilities
        )

    def losses(
        self, i: int, metric: Metric, rows: ScoredRows, accounts: Accounts
    ) -> dict[str, float]:
        """The loss in the ith metric under each account."""
        yardstick, losses = self.yardsticks[i], {}
        for name, outcomes in accounts.outcomes.items():
            believed = metric(rows.outputs, outcomes, rows.weight)
            knows_model = accounts.knows_model and name == SELECTION
            losses[name] = yardstick.loss(
                believed, knows_model=knows_model, is_repaired=name == DAMAGE
            )
        return losses

    def estimate(
        self,
        i: int,
        metric: Metric,
        reference: ReferenceScore,
        rows: ScoredRows,
        accounts: Accounts,
        n_batch: int,
    ) -> Estimate:
        """The ith metric over all accounts. Rows out of range are taken to cost nothing."""
        losses = self.losses(i, metric, rows, accounts)
        loss = sum(accounts.weights[name] * one for name, one in losses.items())
        beyond = loss - losses[SELECTION]
        loss -= self.wandering * (beyond - _beyond_wandering(beyond, np.sqrt(reference.variance)))
        if loss < 0:
            # What we cannot see is more often a loss than a gain.
            loss *= 1 - accounts.doubt / 2
        between = sum(accounts.weights[name] * (one - loss) ** 2 for name, one in losses.items())
        noise = self.yardsticks[i].deviation * np.sqrt(1 / len(rows) + 1 / self.n_rows)
        noise = np.hypot(noise, _LEARNT_NOISE * reference.noise(self.n_rows))
        # The batch's own labels would be noisy too.
        variance = reference.noise(n_batch, reference.design_effect) ** 2 + noise**2 + between
        variance += (_SELECTION_ERROR * loss) ** 2
        variance += accounts.doubt * (
            _UNSEEN_CHANGE**2 * reference.variance + (_METHOD_ERROR * loss) ** 2
        )
        spread = NORMAL_END * np.sqrt(variance)
        # Weighing the accounts is noisy as well, which the plain beliefs do not show.
        noise = np.hypot(noise, reference.noise(n_batch, reference.design_effect) * accounts.doubt)
        return reference.estimate(reference.tame_score - loss, spread, noise)

    @property
    def known(self) -> KnownRows | None:
        """The reference's rows and columns, if it has any features."""
        return None if isinstance(self.beliefs, AnswerBeliefs) else self.beliefs.known

    @property
    def importance(self) -> np.ndarray | None:
        """Each column's share in the model's answers."""
        return None if self.known is None else self.known.survey.importance

    def within(self, cells: np.ndarray) -> LabelFree:
        """The beliefs for a segment, of which these are the reference's rows."""
        beliefs = self.beliefs
        if isinstance(beliefs, AnswerBeliefs) or beliefs.known is None:
            return self
        known = beliefs.known.within(cells)
        if isinstance(beliefs, ClassBeliefs):
            return replace(self, beliefs=replace(beliefs, known=known, known_labels=None))
        return replace(self, beliefs=replace(beliefs, known=known))

    def as_they_came(self, rows: ScoredRows, accounts: Accounts | None = None) -> Outcomes:
        """The outcomes if every row's label means what it did. The rows' `accounts` save time."""
        beliefs = self.beliefs
        if isinstance(beliefs, ClassBeliefs):
            probabilities = None if accounts is None else accounts.probabilities
            if probabilities is None:
                probabilities = beliefs.scores.probabilities(rows.cells)
            return _pooled(beliefs.chances(probabilities, rows.outputs))
        if isinstance(beliefs, ErrorBeliefs):
            return beliefs.as_they_came(rows)
        return Outcomes.of_classes(beliefs.residuals.chances(rows.outputs))

    def selection_losses(
        self, metrics: list[Metric], rows: ScoredRows, accounts: Accounts | None = None
    ) -> list[float]:
        """Each metric's loss under those outcomes."""
        outcomes = self.as_they_came(rows, accounts)
        accounts = Accounts({SELECTION: outcomes}, {SELECTION: 1.0}, True, 0)
        return [
            self.losses(i, metric, rows, accounts)[SELECTION] for i, metric in enumerate(metrics)
        ]


def _beyond_wandering(loss: float, deviation: float) -> float:
    most = _MOST_WANDERING_LOSS * deviation
    return float(np.clip(loss / 2, -most, most))


def _pooled(chances: np.ndarray) -> Outcomes:
    return Outcomes.of_classes(chances.mean(axis=0, dtype=float).T)


def _doubt(gap: float, n_rows: int) -> float:
    beyond_chance = max(gap - 1 / np.sqrt(n_rows), 0)
    return float(beyond_chance**2 / (beyond_chance**2 + _TELLING_GAP**2))


def _by_answers(outcomes: Outcomes, usual: np.ndarray, answers: np.ndarray) -> Accounts:
    """With no columns to tell them apart, a selection is believed and the rest only doubted."""
    doubt = _doubt(ks_gap(usual, np.sort(answers)), len(answers))
    is_stuck = not np.ptp(answers) and float(np.mean(usual == answers[0])) ** len(answers) < 1e-6
    return Accounts(
        {SELECTION: outcomes}, {SELECTION: 1.0}, True, doubt, 0.0, is_stuck, not is_stuck
    )
