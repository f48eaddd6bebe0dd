"""A guess at what the rows of a damaged batch were before the damage.

The model sees the rows as they came, but their classes follow the rows as they were.
"""

from __future__ import annotations

import numpy as np

from driftsplit.gaussian_split.damage import Damage

_DONORS = 2000
_ROWS_AT_ONCE = 500
# Even a sound column may differ from its donor's by this variance, or one donor would fit all.
_LEAST_VARIANCE = 0.1


def repair(
    damage: Damage, is_categorical: np.ndarray, *, blanks_only: bool, seed: int
) -> np.ndarray:
    """Redraw new blanks, piles and scrambled columns, and map moved margins back rank for rank."""
    rng, batch = np.random.default_rng(seed), damage.batch
    repaired = batch.values.copy()
    is_blank = np.isnan(repaired)
    chance_lost = is_blank * damage.new_blanks / np.maximum(batch.blank_shares, 1e-9)
    retained = np.ones(repaired.shape[1]) if blanks_only else damage.retained.copy()
    for j in [] if blanks_only else np.flatnonzero(damage.moved).tolist():
        piled = damage.pile_shares(j, is_categorical[j])
        if piled is not None:
            chance_lost[:, j] += piled * ~is_blank[:, j]
            retained[j] = 1
            continue
        rows, margin = rng.permutation(np.flatnonzero(~is_blank[:, j])), damage.known.margins[j]
        in_order = rows[np.argsort(repaired[rows, j], kind="stable")]
        repaired[in_order, j] = margin[
            ((np.arange(len(rows)) + 0.5) * len(margin) / len(rows)).astype(int)
        ]
    is_lost = rng.random(repaired.shape) < chance_lost
    redrawn = is_lost | (retained < 1)
    rows = np.flatnonzero(redrawn.any(axis=1))
    is_usable = ~(is_blank | is_lost)[rows]
    donors = _donors(damage, batch.scores[rows] * is_usable, is_usable, retained, rng)
    repaired[rows] = np.where(redrawn[rows], damage.known.values[donors], repaired[rows])
    return repaired


def _donors(
    damage: Damage,
    scores: np.ndarray,
    is_usable: np.ndarray,
    retained: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """For each row, a known row drawn by its chance of having turned into that row."""
    known = damage.known.scores[:_DONORS]
    precision = 1 / np.maximum(1 - retained**2, _LEAST_VARIANCE)
    rows = np.hstack([scores * precision * retained, -0.5 * is_usable * precision * retained**2])
    columns = np.hstack([known, known**2]).T
    donors = np.empty(len(rows), dtype=int)
    # The largest log-likelihood plus Gumbel noise is a draw. Rows slide along one strip
    # of noise, which costs far less than fresh noise for every pair.
    strip = rng.gumbel(size=len(known) + len(rows)).astype(np.float32)
    noise = np.lib.stride_tricks.sliding_window_view(strip, len(known))[:-1]
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        block = slice(first, first + _ROWS_AT_ONCE)
        donors[block] = (rows[block].astype(np.float32) @ columns + noise[block]).argmax(axis=1)
    return donors
