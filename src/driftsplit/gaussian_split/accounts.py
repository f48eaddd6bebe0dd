"""The accounts of how a batch came about, weighed by the evidence in its columns alone.

Each account implies other labels, so each gives another loss.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri, expit

from driftsplit._models.encoding import RowEncoder
from driftsplit.gaussian_split.damage import Damage, Sample
from driftsplit.gaussian_split.neighbourhood import Neighbourhood
from driftsplit.gaussian_split.repair import repair
from driftsplit.gaussian_split.selection import Selection, find_selection, misfit_cost
from driftsplit.gaussian_split.survey import Survey

#: Familiar rows in new proportions. Each row's label means what it did.
SELECTION = "selection"
#: The usual rows, with some columns changed on their way. Labels follow the rows as they were.
DAMAGE = "damage"
#: The classes themselves have moved, and kept their shares.
MOVED = "moved classes"
#: Nothing that we can do to known rows gives these.
OUT_OF_RANGE = "out of range"

_KNOWN_ROWS = 3000
# All important columns are watched, within these bounds. Idle ones only help to find a selection.
_COLUMNS_WATCHED = (64, 300)
# Columns that wander are taken to be this dependent at most, or none could ever be seen to move.
_MOST_DESIGN_EFFECT = 25.0
# In units of `misfit_cost`: what chance alone costs for each column; how much of a lost
# correlation counts, since rare values make those noisy; and the misfit at which a selection is
# half believed, as a constant plus a share of what it had to explain.
_COST_OF_CHANCE = 0.008
_CORRELATION_WEIGHT = 0.4
_TOLERATED_COST = 0.5
_TOLERATED_SHARE = 0.03
# With about this few known rows a column, no weighting of them can fit a segment well.
_ROWS_PER_COLUMN = 5
# With every margin as it was, there is no selection to make the correlations noisy.
_LONE_CORRELATION_WEIGHT = 3.0
# Selected rows are never strange. Each step of this size in strangeness counts e-fold.
_STRANGENESS_STEP = 0.05
# Familiar rows that repair makes strange were never damaged. Each step of this size counts e-fold.
_SPOILING_STEP = 0.2
# The p-value from which class shares count as new. It is that of a clear move of a margin.
_NEW_SHARES = 0.005
# Rows that are more familiar than the reference's own are hardly more evidence than those.
_LEAST_STRANGENESS = -0.02
# What a selection is charged if it explains nothing but the columns that it bends into shape.
_COST_OF_IMITATION = 1.5
# Damage to single columns leaves the other correlations alone. At this misfit it is half believed.
_TOLERATED_MISFIT = 0.03
# At this strangeness after repair, when nearly every row is still strange, half of all belief
# goes to no account at all.
_HOPELESS = 0.44
# Between these shares of the way to unrelated answers, they go from trusted to damaged.
_ANSWERS_LOST = (0.2, 0.45)


@dataclass
class Weighing:
    """What a batch's columns say.

    Attributes
    ----------
    weights : dict
        Each account's weight. They add up to 1.
    selected, repaired : ndarray of shape (n_rows, width)
        The cells with only new blanks filled, and with all damage undone.
    uses_classes : bool
        Whether the selection is one of classes.
    outside : ndarray of shape (width,)
        Each column's importance, times its excess of values that are far out, blank or new.
    lost_answers : float
        The part of the damage's weight that is due to the model's answers alone.
    """

    weights: dict[str, float]
    damage: Damage
    selected: np.ndarray
    repaired: np.ndarray
    uses_classes: bool
    outside: np.ndarray
    lost_answers: float = 0.0

    def doubting_answers(self, distance: float, usual: float, unrelated: float) -> Weighing:
        """Answers that no longer fit their rows are damage, however familiar the rows are.

        The arguments are mean squares between a model's answers and our own: on the batch, on
        the reference, and on the reference with the answers shuffled.
        """
        if unrelated <= 2 * usual:
            return self
        lost = (distance - usual) / (unrelated - usual)
        moved = self.weights[SELECTION] * float(np.interp(lost, _ANSWERS_LOST, (0, 1)))
        if not moved:
            return self
        weights = self.weights | {SELECTION: self.weights[SELECTION] - moved}
        weights[DAMAGE] = weights.get(DAMAGE, 0) + moved
        return replace(self, weights=weights, lost_answers=moved)


@dataclass
class KnownRows:
    """Reference rows to compare a batch with.

    Attributes
    ----------
    watched : ndarray of int
        The columns that are compared and repaired: all of them, but for a very wide table.
    cells, axes : ndarray of shape (n_rows, ...)
        The rows' watched cells, and scores by which they might have been selected.
    is_ignored : ndarray of shape (width,) or False
        The columns that the model is known to ignore. They cannot put a batch out of its range.
    """

    encoder: RowEncoder
    survey: Survey
    neighbourhood: Neighbourhood
    watched: np.ndarray
    cells: np.ndarray
    axes: np.ndarray
    usual_far: np.ndarray
    design_effects: np.ndarray
    is_ignored: np.ndarray | bool = False

    @classmethod
    def learn(
        cls,
        encoder: RowEncoder,
        survey: Survey,
        cells: np.ndarray,
        axes: np.ndarray,
        folds: np.ndarray,
        design_effects: np.ndarray,
        also_needed: np.ndarray | float = 0.0,
    ) -> KnownRows:
        """From rows in random order, their folds, and any further importance of the columns."""
        kept, embedding = slice(_KNOWN_ROWS), survey.embedding
        importance = survey.importance[embedding.sources]
        neighbourhood = Neighbourhood.learn(embedding(cells[kept]), importance, folds[kept] == 0)
        needed = survey.importance + also_needed
        n_watched = np.clip(np.count_nonzero(needed), *_COLUMNS_WATCHED)
        watched = np.sort(np.argsort(-needed, kind="stable")[:n_watched])
        usual_far = _far_shares(encoder, cells, watched)
        known = cells[kept][:, watched]
        return cls(
            encoder, survey, neighbourhood, watched, known, axes[kept], usual_far, design_effects
        )

    def __post_init__(self) -> None:
        unseen_slots = [len(heights) - 2 for heights in self.encoder.indicator_heights]
        self._unseen = np.array([np.nan] * self.encoder.n_numeric + unseen_slots)[self.watched]
        self._design = np.minimum(self.design_effects[self.watched], _MOST_DESIGN_EFFECT)
        self._sample = Sample.of(self._values(self.cells), len(self.cells))

    def within(self, cells: np.ndarray) -> KnownRows:
        """With these rows of the reference in place of its own."""
        cells = cells[:_KNOWN_ROWS, self.watched]
        return replace(self, cells=cells, axes=cells[:, :0])

    def _values(self, watched_cells: np.ndarray) -> np.ndarray:
        return np.where(watched_cells == self._unseen, np.nan, watched_cells)

    def shows_new_shares(self, chances: np.ndarray, ratios: np.ndarray) -> bool:
        """A likelihood ratio test of the class shares, which can move while no margin does."""
        design = np.average(self._design, weights=self.survey.importance[self.watched])
        inflation = design * (1 + chances.shape[1] / len(self.cells))
        evidence = 2 * np.log(ratios @ chances + 1e-12).sum() / inflation
        return bool(evidence > chdtri(len(ratios) - 1, _NEW_SHARES))

    def weigh(
        self, cells: np.ndarray, axes: np.ndarray, class_weights: np.ndarray | None, seed: int
    ) -> Weighing:
        """Weigh the accounts. `class_weights` give the known rows new class shares, if any."""
        batch = Sample.of(self._values(cells[:, self.watched]), len(cells))
        damage = Damage.assess(self._sample, batch, self._design)
        if not damage.is_found:
            outside, uses_classes = self._outside(cells, damage), class_weights is not None
            return Weighing({SELECTION: 1.0}, damage, cells, cells, uses_classes, outside)
        selection = Selection.of_all(*self.cells.shape)
        # Gaps and lost correlations are no selection's doing unless some margin moved with them.
        if damage.moved.any():
            selection = find_selection(
                np.column_stack([self._sample.values, self.axes]),
                np.column_stack([batch.values, axes[:, : self.axes.shape[1]]]),
                class_weights,
                self._design,
            )
        left = damage
        if selection.n_conditions:
            chosen = Sample.of(self._sample.values[selection.rows()], selection.size)
            left = Damage.assess(chosen, batch, self._design)
        selected = cells
        if left.new_blanks.any():
            selected = self.repaired(cells, left, seed, blanks_only=True)
        repaired = self.repaired(cells, damage, seed)
        weights = self._weights(damage, left, selection.bent, selected, repaired)
        outside = self._outside(cells, left)
        return Weighing(weights, damage, selected, repaired, selection.uses_classes, outside)

    def repaired(
        self, cells: np.ndarray, damage: Damage, seed: int, *, blanks_only: bool = False
    ) -> np.ndarray:
        """The cells with this damage undone."""
        values = repair(damage, ~np.isnan(self._unseen), blanks_only=blanks_only, seed=seed)
        mended = cells.copy()
        is_kept = np.isnan(values) & np.isnan(damage.batch.values)
        mended[:, self.watched] = np.where(is_kept, cells[:, self.watched], values)
        return mended

    def differ_only_where_ignored(self, cells: np.ndarray, repaired: np.ndarray) -> bool:
        """Whether repair changed some columns, and the model ignores all of them."""
        is_kept = ((cells == repaired) | (np.isnan(cells) & np.isnan(repaired))).all(axis=0)
        return bool(not is_kept.all() and (is_kept | self.is_ignored).all())

    def _weights(
        self,
        damage: Damage,
        left: Damage,
        bent: np.ndarray,
        selected: np.ndarray,
        repaired: np.ndarray,
    ) -> dict[str, float]:
        embed = self.survey.embedding
        before = self.neighbourhood.strangeness(embed(selected))
        after = self.neighbourhood.strangeness(embed(repaired))

        to_explain = misfit_cost(damage.surprise) + misfit_cost(damage.decoupling)
        # Gaps and small samples weaken a close correlation a little by chance, but never undo it.
        decoupling = left.decoupling * (1 - left.retained)
        if damage.moved.any():
            unexplained = misfit_cost(left.surprise) + _CORRELATION_WEIGHT * misfit_cost(decoupling)
            unexplained = max(unexplained - _COST_OF_CHANCE * len(self.watched), 0)
        else:
            lost = misfit_cost(decoupling * (1 - left.retained))
            unexplained = _LONE_CORRELATION_WEIGHT * lost
        imitated = misfit_cost(damage.surprise * np.where(np.isnan(self._unseen), bent, 0))
        unexplained += _COST_OF_IMITATION * imitated / max(to_explain, 1e-12)
        tolerated = _TOLERATED_COST + _TOLERATED_SHARE * to_explain
        tolerated += min(_ROWS_PER_COLUMN * len(self.watched) / len(self.cells), 1)
        tolerated *= np.exp(-max(before, _LEAST_STRANGENESS) / _STRANGENESS_STEP)
        spoilt = after - 2 * max(before, 0) - _STRANGENESS_STEP
        tolerated *= np.exp(max(spoilt, 0) / _SPOILING_STEP)
        is_selection = 1 / (1 + (unexplained / tolerated) ** 3)

        # Real damage is what repair undoes: it makes strange rows familiar.
        is_damage = expit(0.5 + (before - after) / _STRANGENESS_STEP)
        is_damage /= 1 + (damage.misfit / _TOLERATED_MISFIT) ** 2
        if not damage.moved.any():
            is_damage = 1.0  # Classes cannot move and leave every margin where it was.
        is_explained = 1 / (1 + (max(after, 0) / _HOPELESS) ** 8)
        rest = 1 - is_selection
        return {
            SELECTION: float(is_selection),
            DAMAGE: float(rest * is_explained * is_damage),
            MOVED: float(rest * is_explained * (1 - is_damage)),
            OUT_OF_RANGE: float(rest * (1 - is_explained)),
        }

    def _outside(self, cells: np.ndarray, damage: Damage) -> np.ndarray:
        shares = _far_shares(self.encoder, cells, self.watched) - self.usual_far
        # Three rows can be wild by chance.
        shares = np.where(shares * len(cells) > 3 * self.design_effects.clip(max=5), shares, 0)
        shares[self.watched] += damage.new_blanks
        return np.where(self.is_ignored, 0, self.survey.importance * shares)


def _far_shares(encoder: RowEncoder, cells: np.ndarray, watched: np.ndarray) -> np.ndarray:
    numeric, shares = watched[watched < encoder.n_numeric], np.zeros(encoder.width)
    shares[numeric] = encoder.scale.is_far(cells[:, numeric], columns=numeric).mean(axis=0)
    return shares
