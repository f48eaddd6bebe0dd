"""A regressor's errors without labels, under each account of how a batch came about."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from sklearn.linear_model import Ridge

from driftsplit._models.encoding import RowEncoder
from driftsplit._models.learners import Forest, grow_trees
from driftsplit._models.outputs import Outcomes, Outputs
from driftsplit._tables.batch import Batch, deal_folds
from driftsplit._tables.schema import Schema
from driftsplit.gaussian_split.accounts import DAMAGE, MOVED, SELECTION, KnownRows, Weighing
from driftsplit.gaussian_split.beliefs import LEAST_WEIGHT, MOST_LEVELS
from driftsplit.gaussian_split.embedding import Embedding
from driftsplit.gaussian_split.survey import Survey
from driftsplit.performance.residual_model import ResidualModel
from driftsplit.performance.residuals import QuantityResiduals
from driftsplit.performance.rows import ScoredRows

_ROWS = 10_000
_TREES = 24
# The survey sorts the model's answers into this many classes, to find the columns behind them.
_SURVEY_CLASSES = 5
_FOLDS = 3
_SLOPES = (0.5, 1.6)


@dataclass
class Imitator:
    """Gives the answers that the model would have given, for rows that it never got."""

    embedding: Embedding
    slopes: np.ndarray
    forest: Forest

    @classmethod
    def fit(cls, known: KnownRows, cells: np.ndarray, answers: np.ndarray, seed: int) -> Imitator:
        """A linear model, and trees for what that leaves."""
        embedding = known.survey.embedding
        inputs = _tamed(embedding(cells))
        # If it leant on a column that the model ignores, damage there would seem to move answers.
        inputs[:, np.broadcast_to(known.is_ignored, cells.shape[1])[embedding.sources]] = 0
        slopes = Ridge(alpha=10.0).fit(inputs, answers).coef_
        n_tried = min(math.ceil(inputs.shape[1] * 0.7), 32)
        rng = np.random.default_rng(seed)
        trees = grow_trees(inputs, answers - inputs @ slopes, _TREES, n_tried, 2, rng, extra=True)
        return cls(embedding, slopes, Forest.of(trees))

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        inputs = _tamed(self.embedding(cells))
        return inputs @ self.slopes + self.forest.predict(inputs)[:, 0]


def _tamed(inputs: np.ndarray) -> np.ndarray:
    return inputs.clip(-6, 6)


def _expected(models: list[ResidualModel], rows: ScoredRows, folds: np.ndarray) -> np.ndarray:
    """Each row's residuals, by the model of its fold."""
    expected = np.empty((len(rows), 3))
    for fold, model in enumerate(models):
        expected[folds == fold] = model.expected(rows.take(folds == fold))[0]
    return expected


@dataclass
class ErrorBeliefs:
    """A model of the errors, for each fold; and with features, what it takes to repair rows.

    Attributes
    ----------
    usual_distance : float
        The mean square by which the imitator misses the model on sound rows.
    slopes, centres : ndarray of shape (3,)
        Trees pull each residual towards its mean. These undo that, as held-out rows show.
    """

    encoder: RowEncoder
    models: list[ResidualModel]
    usual_answers: np.ndarray
    slopes: np.ndarray
    centres: np.ndarray
    known: KnownRows | None = None
    imitator: Imitator | None = None
    usual_distance: float = 0.0
    seed: int = 0

    @classmethod
    def fit(
        cls,
        schema: Schema,
        reference: Batch,
        rows: ScoredRows,
        residuals: QuantityResiduals,
        design_effects: np.ndarray,
        find_ignored: Callable[[KnownRows], np.ndarray],
        seed: int,
    ) -> tuple[ErrorBeliefs, Outcomes]:
        """The beliefs, and what they make of the first rows, each as if it were new."""
        reference = reference.take(np.arange(min(len(reference), _ROWS)))
        encoder = RowEncoder.learn(schema, reference, MOST_LEVELS)
        rows = replace(rows.take(slice(_ROWS)), cells=encoder.cells(reference))
        folds = deal_folds(reference.groups, len(rows), _FOLDS, seed)
        models = [
            ResidualModel.fit(residuals, encoder, rows.take(folds != fold), (np.inf,), seed + fold)
            for fold in range(_FOLDS)
        ]
        expected = _expected(models, rows, folds)
        centres = expected.mean(axis=0)
        spread = expected - centres
        slopes = (spread * residuals.of(rows)).sum(axis=0) / ((spread**2).sum(axis=0) + 1e-12)
        usual = np.sort(rows.outputs.prediction[:5000])
        beliefs = cls(encoder, models, usual, slopes.clip(*_SLOPES), centres, seed=seed)
        if encoder.width:
            beliefs._learn_columns(rows, folds, design_effects, find_ignored)
        return beliefs, beliefs.as_they_came(rows, folds)

    @property
    def _residuals(self) -> QuantityResiduals:
        residuals = self.models[0].residuals
        assert isinstance(residuals, QuantityResiduals)
        return residuals

    def _learn_columns(
        self,
        rows: ScoredRows,
        folds: np.ndarray,
        design_effects: np.ndarray,
        find_ignored: Callable[[KnownRows], np.ndarray],
    ) -> None:
        answers, taught = self._residuals.inputs(rows.outputs), folds != 0
        numbers = np.arange(taught.sum())
        embedding, inputs = Embedding.learn(
            self.encoder, rows.cells[taught], answers[taught], numbers
        )
        edges = np.quantile(answers, np.arange(1, _SURVEY_CLASSES) / _SURVEY_CLASSES)
        bands = edges.searchsorted(answers[taught, 0])
        survey = Survey.run(embedding, inputs, bands, _SURVEY_CLASSES, self.seed)
        self.known = KnownRows.learn(
            self.encoder, survey, rows.cells, answers, folds, design_effects
        )
        self.known.is_ignored = find_ignored(self.known)
        self.imitator = Imitator.fit(self.known, rows.cells[taught], answers[taught, 0], self.seed)
        misses = self.imitator(rows.cells[~taught]) - answers[~taught, 0]
        self.usual_distance = float(np.mean(misses**2))

    def as_they_came(self, rows: ScoredRows, folds: np.ndarray | None = None) -> Outcomes:
        """The outcomes of rows whose labels mean what they did."""
        if folds is None:
            folds = np.random.default_rng(0).permutation(len(rows)) % len(self.models)
        expected = self.centres + self.slopes * (_expected(self.models, rows, folds) - self.centres)
        return self._residuals.outcomes(rows.outputs, expected)

    def read(self, rows: ScoredRows) -> tuple[dict[str, Outcomes], Weighing | None]:
        """The outcomes under each account that has weight."""
        outcomes = {SELECTION: self.as_they_came(rows)}
        if self.known is None or self.imitator is None:
            return outcomes, None
        answers = self._residuals.inputs(rows.outputs)
        weighing = self.known.weigh(rows.cells, answers, None, self.seed)
        distance = float(np.mean((self.imitator(rows.cells) - answers[:, 0]) ** 2))
        unrelated = 2 * self.usual_answers.var() / self._residuals.scale.unit**2
        weighing = weighing.doubting_answers(distance, self.usual_distance, unrelated)
        if weighing.selected is not rows.cells:
            outcomes[SELECTION] = self._as_repaired(rows, weighing.selected, self.imitator)
        if weighing.weights.get(DAMAGE, 0) >= LEAST_WEIGHT:
            outcomes[DAMAGE] = self._as_repaired(rows, weighing.repaired, self.imitator)
        if weighing.weights.get(MOVED, 0) >= LEAST_WEIGHT:
            # There are no classes to refit. The errors of the likest known rows are all we have.
            outcomes[MOVED] = outcomes[SELECTION]
        return outcomes, weighing

    def _as_repaired(self, rows: ScoredRows, repaired: np.ndarray, imitator: Imitator) -> Outcomes:
        """Labels lie about the answers that the sound rows would have got."""
        if self.known is not None and self.known.differ_only_where_ignored(rows.cells, repaired):
            return self.as_they_came(replace(rows, cells=repaired))
        scale = self._residuals.scale
        misses = imitator(repaired) - self._residuals.inputs(rows.outputs)[:, 0]
        # The imitator always misses somewhat, and only the excess is the damage's doing.
        real_share = max(1 - self.usual_distance / max(np.mean(misses**2), 1e-12), 0)
        sound = Outputs(rows.outputs.prediction + np.sqrt(real_share) * misses * scale.unit)
        return self.as_they_came(replace(rows, outputs=sound, cells=repaired))
