"""The learnt side of the score splits: which columns matter, the scores, and reference rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from driftsplit.core.encoding import RowEncoder
from driftsplit.core.learners import Forest
from driftsplit.gaussian_split.neighbours import Neighbours
from driftsplit.gaussian_split.repair import Damage, Repairer
from driftsplit.gaussian_split.scores import KINDS, Score, survey_columns, survey_predict

# In deviations. A deployed network runs on far beyond its training range, so ours must too.
_REACH = 30.0
_SWING_WEIGHT = 0.25
_ROWS_COMPARED = 1000
_MOST_COLUMNS_REPAIRED = 300


@dataclass
class Panel:
    """The scores, on the columns that tell the classes apart.

    Attributes
    ----------
    used : ndarray of bool
        For each feature of the encoder, whether the scores may stand on it.
    watched : ndarray of int
        The columns that are assessed and repaired: all of them, but for a very wide table.
    surveyor, importance
        A forest that mimics the deployed model (or the labels), and its use of each column.
    """

    encoder: RowEncoder
    used: np.ndarray
    scores: list[Score]
    neighbours: Neighbours
    watched: np.ndarray
    repairer: Repairer
    surveyor: Forest
    importance: np.ndarray
    usual_outside: np.ndarray

    @classmethod
    def fit(
        cls,
        encoder: RowEncoder,
        cells: np.ndarray,
        y: np.ndarray,
        n_classes: int,
        n_scores: int,
        seed: int,
        n_jobs: int | None,
    ) -> Panel:
        """The rows must be in random order."""
        features, sources = encoder.features(cells), encoder.sources
        surveyor, importance = survey_columns(features, sources, y, n_classes, seed)
        used = importance[sources] > 0
        X = encoder.features(cells, _REACH)[:, used]
        seeds = np.random.default_rng(seed).integers(2**30, size=n_scores).tolist()
        scores = Parallel(n_jobs, prefer="threads")(
            delayed(Score.fit)(KINDS[i % len(KINDS)], X, sources[used], y, n_classes, seeds[i])
            for i in range(n_scores)
        )
        neighbours = Neighbours.learn(features[:, used], y, importance[sources][used])
        watched = np.sort(np.argsort(-importance, kind="stable")[:_MOST_COLUMNS_REPAIRED])
        other_level = [np.nan] * encoder.n_numeric + [len(h) - 2 for h in encoder.indicator_heights]
        repairer = Repairer.learn(cells[:, watched], np.array(other_level)[watched])
        usual = _outside(encoder, cells)
        return cls(
            encoder, used, scores, neighbours, watched, repairer, surveyor, importance, usual
        )

    def mimic(self, cells: np.ndarray, decisions: np.ndarray, n_classes: int, seed: int) -> None:
        """Weigh the columns by what a deployed model does with them, not by the labels."""
        features, known = self.encoder.features(cells), decisions.clip(max=n_classes - 1)
        if np.ptp(known):
            survey = survey_columns(features, self.encoder.sources, known, n_classes, seed)
            self.surveyor, self.importance = survey

    def probabilities(self, cells: np.ndarray) -> np.ndarray:
        """Of shape (n_scores, n_classes, n_rows)."""
        X = self.encoder.features(cells, _REACH)[:, self.used]
        return np.array([score.probabilities(X) for score in self.scores])

    def look_altered(self, cells: np.ndarray) -> bool:
        rows = cells[:: -(-len(cells) // _ROWS_COMPARED)]
        return self.neighbours.look_altered(self.encoder.features(rows)[:, self.used])

    def assess(self, cells: np.ndarray) -> Damage:
        return self.repairer.assess(cells[:, self.watched])

    def repair(
        self, cells: np.ndarray, damage: Damage, *, blanks_only: bool, seed: int
    ) -> np.ndarray:
        repaired = cells.copy()
        repaired[:, self.watched] = self.repairer.repair(
            cells[:, self.watched], damage, blanks_only=blanks_only, seed=seed
        )
        return repaired

    def out_of_range(self, cells: np.ndarray, damage: Damage) -> np.ndarray:
        """Each column's importance, times its excess of values that are far out or blank."""
        shares = _outside(self.encoder, cells) - self.usual_outside
        shares = np.where(shares * len(cells) > 3, shares, 0)
        shares[self.watched] += damage.new_blanks
        return self.importance * shares

    def harm_by_column(
        self, cells: np.ndarray, repaired: np.ndarray, truth: np.ndarray
    ) -> np.ndarray:
        """The accuracy lost on repaired rows when one column alone is put back as it came.

        `truth` holds each repaired row's class chances, of shape (n_rows, n_classes).
        """
        damaged, sound = self.encoder.features(cells), self.encoder.features(repaired)
        sources = self.encoder.sources

        harm, before = np.zeros(cells.shape[1]), survey_predict(self.surveyor, sound)
        for j in np.unique(sources[(damaged != sound).any(axis=0)]):
            fall = before - survey_predict(self.surveyor, np.where(sources == j, damaged, sound))
            loss, swing = (fall * truth).sum(axis=1).mean(), np.abs(fall).sum(axis=1).mean() / 2
            # A slight loss is mostly noise. How far the answers swing then ranks the columns.
            harm[j] = max(loss, 0) + _SWING_WEIGHT * swing
        return harm


def _outside(encoder: RowEncoder, cells: np.ndarray) -> np.ndarray:
    is_far = encoder.scale.is_far(cells[:, : encoder.n_numeric])
    return np.pad(is_far.mean(axis=0), (0, len(encoder.recodes)))
