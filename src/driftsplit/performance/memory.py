"""What late labels teach: recent labelled rows, and how wrong each way to use them has been."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax, stdtrit

from driftsplit._models.encoding import RowEncoder
from driftsplit._models.metrics import Metric
from driftsplit.performance.reference import CONFIDENCE, ReferenceScore, score_and_influence
from driftsplit.performance.residual_model import ResidualModel
from driftsplit.performance.residuals import QuantityResiduals, Residuals
from driftsplit.performance.rows import Estimate, ScoredRows

#: The labelled rows that are remembered.
MOST_ROWS = 8000
#: In labelled rows. The track record chooses among them.
HALF_LIVES = (40.0, 160.0, 640.0, 2500.0)
_N_MEMORIES = 2 * len(HALF_LIVES)
#: Fewer new labels than this wait for more, since they could not tell a good guess from a bad.
LEAST_LESSON = 25
_RECORDS_KEPT = 40
# The weight of a record halves with every this many newer ones.
_RECORD_HALF_LIFE = 6.0
# How sharply the past errors tell the guesses apart.
_SHARPNESS = 1.6
# The metrics rise and fall together, so each takes this share of its record from all of them.
_SHARED = 0.15
# Between these numbers of standard errors below any that labels have tested, the label-free
# estimate goes from one guess among many to the only one that has seen the new damage.
_NEW_DAMAGE = (2.0, 4.0)
# The label-free estimate of such damage is out by about this share of it.
_DAMAGE_ERROR = 0.4
# A fall that is lost in the guesses' own past errors is no news. This share of those is noise.
_ERROR_AS_NOISE = 0.15


def _weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    """One guess that is far out moves it little."""
    order = np.argsort(values)
    return float(np.interp(0.5, weights[order].cumsum() - weights[order] / 2, values[order]))


@dataclass
class Record:
    """One update, for each metric: every guess at its score, the truth, and its noise.

    Attributes
    ----------
    guesses : ndarray of shape (n_metrics, n_guesses)
        Made before its labels were learnt.
    blend, truth, variance : ndarray of shape (n_metrics,)
    """

    guesses: np.ndarray
    blend: np.ndarray
    truth: np.ndarray
    variance: np.ndarray


@dataclass
class Forecast:
    """One metric on a batch, by the late labels.

    Attributes
    ----------
    variance, freedom : float
        The square of its likely error, and how many errors that was learnt from.
    noise : float
        Its standard error with no drift.
    """

    value: float
    variance: float
    freedom: float
    noise: float

    def estimate(self, reference: ReferenceScore) -> Estimate:
        """With its interval and test."""
        spread = stdtrit(self.freedom, (1 + CONFIDENCE) / 2) * np.sqrt(self.variance)
        return reference.estimate(self.value, spread, self.noise)


@dataclass(frozen=True)
class Memory:
    """The latest labelled rows, which start as the reference's own.

    Attributes
    ----------
    waiting : ScoredRows or None
        Labelled rows that are too few to learn from yet.
    offsets : ndarray of shape (n_metrics,)
        What the beliefs miss of each metric on the very rows that they were learnt from.
    n_labels : int
        The late labels that it has learnt from.
    """

    rows: ScoredRows
    waiting: ScoredRows | None = None
    model: ResidualModel | None = None
    offsets: np.ndarray | None = None
    records: tuple[Record, ...] = ()
    n_labels: int = 0

    def guesses(
        self, rows: ScoredRows, metrics: list[Metric], others: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each metric's guesses, and each memory's residuals.

        The memories come first, then the `others`: the label-free estimate, and no change. Last
        is the label-free estimate, moved by as much as it was out at the latest update.
        """
        if self.model is None or self.offsets is None:
            raise RuntimeError("The memory has not learnt its rows yet.")
        expected = self.model.expected(rows)
        outcomes = [self.model.residuals.outcomes(rows.outputs, one) for one in expected]
        values = [
            [metric(rows.outputs, one, rows.weight) for one in outcomes] for metric in metrics
        ]
        last_error = np.zeros(len(metrics))
        for record in self.records:
            error = record.truth - record.guesses[:, _N_MEMORIES]
            last_error = np.where(np.isnan(error), last_error, error)
        remembered = np.array(values) + self.offsets[:, None]
        guesses = np.column_stack([remembered, others, others[:, 0] + last_error])
        return np.where(np.isfinite(guesses), guesses, others[:, -1:]), expected

    def weights(self, references: list[ReferenceScore]) -> np.ndarray:
        """For each metric, the weight of each guess: more for those that have erred less."""
        # The two guesses that use no late label start with as much weight as all the memories.
        prior = np.log(np.append(np.full(_N_MEMORIES, 1 / _N_MEMORIES), [0.5, 0.5, 0.25]))
        if not self.records:
            return np.tile(softmax(prior), (len(references), 1))
        recency = self._recency()
        errors = np.array([(one.guesses - one.truth[:, None]) ** 2 for one in self.records])
        noise = np.array([one.variance for one in self.records])[..., None]
        # An update on which every guess was far out says little, and must not drown the others.
        scale = np.nan_to_num(errors).min(axis=2, keepdims=True) + noise
        usual = np.nan_to_num(scale).mean(axis=0)
        surprise = np.nan_to_num(errors / (scale + usual + 1e-300))
        total = np.einsum("r,rmg->mg", recency, np.log1p(surprise))
        total = (1 - _SHARED) * total + _SHARED * total.mean(axis=0)
        return softmax(prior - _SHARPNESS * total, axis=1)

    def _recency(self) -> np.ndarray:
        return 0.5 ** (np.arange(len(self.records))[::-1] / _RECORD_HALF_LIFE)

    def forecast(
        self,
        i: int,
        guesses: np.ndarray,
        weights: np.ndarray,
        reference: ReferenceScore,
        n_batch: int,
    ) -> Forecast:
        """The ith metric, from its guesses and their weights."""
        value = _weighted_median(guesses, weights)
        own_noise = reference.variance / n_batch
        disagreement = float(weights @ (guesses - value) ** 2)
        errors = np.array([(one.blend[i] - one.truth[i]) ** 2 for one in self.records])
        noises = np.array([one.variance[i] for one in self.records])
        # An update of a few rows is mostly its own noise, and says less of our error.
        worth = self._recency() * np.isfinite(errors)
        excess = np.nan_to_num(errors - noises)
        drift_variance = max(worth @ excess / (worth.sum() + 1e-9), 0)
        lowest = min(one.guesses[i, _N_MEMORIES] for one in self.records)
        damage = lowest - guesses[_N_MEMORIES]
        newness = np.interp(
            damage / np.sqrt(own_noise + drift_variance + 1e-300), _NEW_DAMAGE, (0, 1)
        )
        value += newness * min(guesses[-1] - value, 0)
        drift_variance += newness * (_DAMAGE_ERROR * (damage + abs(guesses[-1] - value))) ** 2
        # The memories share their rows, so their standard errors add.
        worths = np.tile(self._rows_worth(), 2)
        n_learnt = 1 / ((weights[:_N_MEMORIES] @ worths**-0.5) ** 2 + 1e-12)
        latest_noise = weights[-1] * np.sqrt(self.records[-1].variance[i])
        noise = float(np.hypot(reference.noise(n_learnt), latest_noise))
        variance = own_noise + max(
            drift_variance + 0.5 * disagreement, reference.variance / n_learnt
        )
        noise = max(noise, _ERROR_AS_NOISE * variance**0.5)
        return Forecast(value, variance, 3 + worth.sum(), noise)

    def _rows_worth(self) -> np.ndarray:
        """For each memory, the number of equal rows that its weighted ones are worth."""
        return np.minimum(2 * np.array(HALF_LIVES) / np.log(2), len(self.rows))

    def with_lesson(self, lesson: ScoredRows) -> tuple[Memory, ScoredRows | None]:
        """Add labelled rows to those that wait, and hand over all of them once they are enough."""
        rows = lesson if self.waiting is None else ScoredRows.join([self.waiting, lesson])
        if len(rows) < LEAST_LESSON:
            return replace(self, waiting=rows), None
        return replace(self, waiting=None), rows

    def learn(
        self,
        lesson: ScoredRows,
        metrics: list[Metric],
        references: list[ReferenceScore],
        others: np.ndarray,
        residuals: Residuals,
        encoder: RowEncoder,
        seed: int,
    ) -> Memory:
        """Note how each guess did on these rows, and then learn them."""
        memory = (
            self if self.model is not None else self._refitted(metrics, residuals, encoder, seed)
        )
        guesses = memory.guesses(lesson, metrics, others)[0]
        blend = np.array(list(map(_weighted_median, guesses, memory.weights(references))))
        truth, variance = np.full(len(metrics), np.nan), np.zeros(len(metrics))
        for i, metric in enumerate(metrics):
            try:
                truth[i], influence = score_and_influence(metric, lesson)
            except ValueError:  # The metric needs a class that these rows lack.
                continue
            variance[i] = (influence.var() + references[i].variance) / 2 / len(lesson)
        rows = ScoredRows.join([self.rows, lesson]).take(slice(-MOST_ROWS, None))
        records = (*self.records, Record(guesses, blend, truth, variance))[-_RECORDS_KEPT:]
        memory = replace(self, rows=rows, records=records, n_labels=self.n_labels + len(lesson))
        return memory._refitted(metrics, residuals, encoder, seed)

    def _refitted(
        self,
        metrics: list[Metric],
        residuals: Residuals,
        encoder: RowEncoder,
        seed: int,
    ) -> Memory:
        model = ResidualModel.fit(residuals, encoder, self.rows, HALF_LIVES, seed)
        offsets = np.zeros(len(metrics))
        if isinstance(residuals, QuantityResiduals):
            # Four values a row give the usual errors exactly, and other metrics only roughly.
            rows = self.rows
            weight = rows.weights * 0.5 ** (np.arange(len(rows))[::-1] / HALF_LIVES[-1])
            believed = residuals.outcomes(rows.outputs, model.by_answer(rows)[:, -1])
            for i, metric in enumerate(metrics):
                true = metric(rows.outputs, rows.labels, weight)
                offsets[i] = true - metric(rows.outputs, believed, weight)
        return replace(self, model=model, offsets=np.nan_to_num(offsets))
