"""Each row's class chances without its label, under each account of how its batch came about.

Chances are shaped (n_scores, n_classes, n_rows). A score's come from all the other scores,
since a score never finds itself wrong.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from driftsplit._models.encoding import RowEncoder
from driftsplit._models.outputs import Outputs
from driftsplit._tables.batch import Batch, deal_folds
from driftsplit._tables.schema import Schema
from driftsplit.gaussian_split.accounts import DAMAGE, MOVED, SELECTION, KnownRows, Weighing
from driftsplit.gaussian_split.boundary import Gaussians
from driftsplit.gaussian_split.chances import (
    Calibration,
    held_to_shares,
    model_terms,
    normalised,
    refit_shares,
    score_terms,
    with_shares,
)
from driftsplit.gaussian_split.refit import Refit, gaussian_log_odds, labelled_gaussians, sharpness
from driftsplit.gaussian_split.scores import FOLDS, Scores
from driftsplit.gaussian_split.survey import Survey

#: The scores tell apart this many levels of a column.
MOST_LEVELS = 10_000
#: An account with less weight than this is not worked out.
LEAST_WEIGHT = 0.002
# Rows times classes at which the reference's chances are worked out, to bound the memory.
_CHANCES_KEPT = 400_000
# EM may find that the classes have merged, but not that they have swapped.
_LEAST_SHARPNESS = 0.05


@dataclass
class Reading:
    """One batch, as the splits see it.

    Attributes
    ----------
    probabilities : ndarray
        The scores of the rows as they came.
    chances : dict
        For each account that has weight. Only a selection's rest on the model's answers too.
    converged : ndarray of shape (n_scores, n_classes)
        False where an EM that these chances rest on did not converge.
    """

    probabilities: np.ndarray
    weighing: Weighing
    chances: dict[str, np.ndarray]
    converged: np.ndarray
    is_as_it_came: bool

    def knows_model(self, account: str) -> bool:
        """Whether an account's chances rest on the model's answers, which are for unmended rows."""
        return account == SELECTION and self.is_as_it_came


@dataclass
class ReferenceReading:
    """The first rows of the reference: their scores, and chances with and without the model."""

    probabilities: np.ndarray
    selected: np.ndarray
    alone: np.ndarray


@dataclass
class ClassBeliefs:
    """The splits on scores, and what turns them into chances.

    Attributes
    ----------
    labelled, usual : Gaussians
        Each score's Gaussians by the labels, and by the same EM that a batch gets.
    pooled : Gaussians
        Those of the scores' mean.
    alone, with_model : Calibration
        Real scores are not Gaussian, so the E step's chances are calibrated on the labels.
    known_labels : ndarray
        The classes of the `known` rows, if there is a record of them.
    answer_distances : (float, float) or None
        See `Weighing.doubting_answers`.
    """

    scores: Scores
    known: KnownRows
    labelled: Gaussians
    usual: Gaussians
    pooled: Gaussians
    alone: Calibration
    with_model: Calibration | None
    shares: np.ndarray
    known_labels: np.ndarray | None
    seed: int
    answer_distances: tuple[float, float] | None = None

    @classmethod
    def fit(
        cls,
        schema: Schema,
        reference: Batch,
        y: np.ndarray,
        n_classes: int,
        outputs: Outputs | None,
        design_effects: np.ndarray,
        n_scores: int,
        seed: int,
        n_jobs: int | None,
    ) -> tuple[ClassBeliefs, ReferenceReading]:
        """From rows in random order, with the model's answers as if it had not seen them."""
        encoder = RowEncoder.learn(schema, reference, MOST_LEVELS)
        cells = encoder.cells(reference)
        groups = np.arange(len(y)) if reference.groups is None else reference.groups
        folds = deal_folds(reference.groups, len(y), FOLDS, seed)
        scores, survey = Scores.fit(
            encoder, cells, y, n_classes, groups, folds, n_scores, seed, n_jobs
        )
        # The scores need their own columns repaired, whichever ones the model uses.
        scored = survey.importance
        if outputs is not None:
            survey = _mimic(survey, cells, outputs.prediction, n_classes, seed)
        first = slice(_CHANCES_KEPT // n_classes)
        cells, y, folds = cells[first], y[first], folds[first]
        probabilities = scores.probabilities(cells, folds)
        mean = probabilities.mean(axis=0)
        pooled = labelled_gaussians(mean[None], y)
        terms = _terms(pooled, mean[None])
        alone = Calibration.fit(terms, y)
        with_model = None
        if outputs is not None:
            outputs = outputs.take(first)
            with_model = Calibration.fit(terms + model_terms(outputs, n_classes), y)
        chances = alone(terms)[0]
        shares = chances.mean(axis=1)
        known = KnownRows.learn(
            encoder, survey, cells, _axes(chances), folds, design_effects, scored
        )
        labelled = labelled_gaussians(probabilities, y)
        usual = Refit.run(labelled, probabilities, shares).gaussians
        labels = y[: len(known.cells)]
        beliefs = cls(
            scores, known, labelled, usual, pooled, alone, with_model, shares, labels, seed
        )
        if outputs is not None:
            usual_distance = _distance(outputs, chances)
            beliefs.answer_distances = usual_distance, _distance(outputs, chances[:, ::-1])
        selected = beliefs.chances(probabilities, outputs)
        return beliefs, ReferenceReading(
            probabilities, selected, beliefs.chances(probabilities, None)
        )

    def chances(self, probabilities: np.ndarray, outputs: Outputs | None) -> np.ndarray:
        """The calibrated E step, for rows whose labels mean what they did."""
        peers = probabilities
        if len(probabilities) > 1:
            peers = (probabilities.sum(axis=0) - probabilities) / (len(probabilities) - 1)
        terms = _terms(self.pooled, peers)
        if outputs is None or self.with_model is None:
            return self.alone(terms)
        return self.with_model(terms + model_terms(outputs, len(self.shares)))

    def read(self, cells: np.ndarray, outputs: Outputs | None) -> Reading:
        """Weigh the accounts of a batch, and work out the chances under each."""
        probabilities = self.scores.probabilities(cells)
        alone = self.chances(probabilities, None)
        mean = alone.mean(axis=0)
        ratios, shares_converged = refit_shares(mean, self.shares)
        class_weights = None
        if self.known_labels is not None and self.known.shows_new_shares(mean, ratios):
            class_weights = ratios[self.known_labels]
        weighing = self.known.weigh(cells, _axes(mean), class_weights, self.seed)
        if outputs is not None and self.answer_distances is not None:
            weighing = weighing.doubting_answers(_distance(outputs, mean), *self.answer_distances)
        wanted = {name for name, weight in weighing.weights.items() if weight >= LEAST_WEIGHT}

        converged = np.ones(probabilities.shape[:2], dtype=bool)
        selected = probabilities
        if weighing.selected is not cells:
            selected = self.scores.probabilities(weighing.selected)
        chances = {
            SELECTION: self.chances(selected, outputs if selected is probabilities else None)
        }
        if weighing.uses_classes and shares_converged:
            chances[SELECTION] = with_shares(chances[SELECTION], ratios)
        if DAMAGE in wanted:
            chances[DAMAGE] = self.chances(self.scores.probabilities(weighing.repaired), None)
        if MOVED in wanted:
            refit = Refit.run(self.labelled, probabilities, self.shares)
            converged = refit.converged
            chances[MOVED] = self._moved(alone, refit)
        return Reading(probabilities, weighing, chances, converged, selected is probabilities)

    def _moved(self, chances: np.ndarray, refit: Refit) -> np.ndarray:
        """Flatten the chances as far as EM finds the classes closer, and restore their shares."""
        weights = self.shares * refit.converged
        before = (weights * sharpness(self.usual)).sum()
        after = (weights * sharpness(refit.gaussians)).sum()
        kept = np.clip(after / before, _LEAST_SHARPNESS, 1) if before > 0 else 1.0
        flattened = normalised(np.log(chances + 1e-12) * np.float32(kept))
        return with_shares(flattened, held_to_shares(flattened.mean(axis=0), self.shares))


def _terms(pooled: Gaussians, probabilities: np.ndarray) -> list[np.ndarray]:
    membership = -np.logaddexp(0, -gaussian_log_odds(pooled, probabilities))
    return [membership, *score_terms(probabilities)]


def _distance(outputs: Outputs, chances: np.ndarray) -> float:
    """The mean square between the model's chances, or else its decisions, and ours."""
    theirs = outputs.proba
    if theirs is None:
        theirs = outputs.prediction[:, None] == np.arange(len(chances))
    return float(((theirs - chances.T) ** 2).sum(axis=1).mean())


def _axes(chances: np.ndarray) -> np.ndarray:
    """Rows are often selected by how easy they are."""
    return chances.max(axis=0)[:, None]


def _mimic(
    survey: Survey, cells: np.ndarray, decisions: np.ndarray, n_classes: int, seed: int
) -> Survey:
    """Weigh the columns by what a deployed model does with them too, not by the labels alone."""
    known = decisions.clip(max=n_classes - 1)
    if not np.ptp(known):
        return survey
    return Survey.run(survey.embedding, survey.embedding(cells), known, n_classes, seed)
