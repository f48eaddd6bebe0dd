"""Each column's part in an estimated loss."""

from __future__ import annotations

import numpy as np

from driftsplit.gaussian_split.accounts import DAMAGE
from driftsplit.gaussian_split.beliefs import ClassBeliefs, Reading
from driftsplit.summary import every_nth

_ROWS = 500
# A slight loss is mostly noise. How far the answers swing, at this weight, then ranks the columns.
_SWING_WEIGHT = 0.25
# Among columns that seem harmless, the one that moved most is the likeliest cause.
_TIE_BREAK = 1e-4


def harm_by_column(
    beliefs: ClassBeliefs, cells: np.ndarray, reading: Reading, *, is_balanced: bool
) -> np.ndarray:
    """The accuracy lost on repaired rows when one column alone is put back as it came."""
    known, weighing = beliefs.known, reading.weighing
    rows = every_nth(len(cells), _ROWS)
    if DAMAGE in reading.chances:
        chances = reading.chances[DAMAGE][..., rows]
    else:
        chances = beliefs.chances(beliefs.scores.probabilities(weighing.repaired[rows]), None)
    truth = chances.mean(axis=0).T
    if is_balanced:
        truth = truth / (truth.mean(axis=0) * truth.shape[1] + 1e-9)
    survey, sources = known.survey, known.survey.embedding.sources
    damaged, sound = survey.embedding(cells[rows]), survey.embedding(weighing.repaired[rows])
    harm, before = np.zeros(cells.shape[1]), survey.chances(sound)
    for j in np.unique(sources[(damaged != sound).any(axis=0)]):
        fall = before - survey.chances(np.where(sources == j, damaged, sound))
        loss = (fall * truth).sum(axis=1).mean()
        swing = np.abs(fall).sum(axis=1).mean() / 2
        harm[j] = max(loss, 0) + _SWING_WEIGHT * swing
    damage = weighing.damage
    harm[known.watched] += _TIE_BREAK * (damage.gaps * damage.moved + damage.new_blanks)
    return harm
