"""Columns that no longer carry their data: stuck, blank, far away or in another unit."""

from __future__ import annotations

import numpy as np

from driftsplit._models.encoding import RowEncoder, Scale
from driftsplit.summary import every_nth

_ROWS = 200
_WIDE = 200
# A feed is dead if this share of the columns that used to vary is broken.
_DEAD_SHARE = 0.9
# All numbers in another unit are a dead feed too, if they are this many and half of the table.
_LEAST_NUMERIC_COLUMNS = 3
# Spreads change a few times by themselves. Units change by more.
_UNIT_FACTOR = 5.0
# Sparse columns can be constant by chance, so that must be less likely than e ** -this.
_LEAST_SURPRISE = 12.0


def broken_numbers(scale: Scale, standard: np.ndarray) -> np.ndarray:
    """Which columns of standardised numbers are stuck, blank, far away or rescaled."""
    is_known = np.isfinite(standard)
    n_known = np.maximum(is_known.sum(axis=0), 1)
    values = np.where(is_known, standard, 0).astype(float)
    mean = values.sum(axis=0) / n_known
    factor = np.sqrt((((values - mean) * is_known) ** 2).sum(axis=0) / n_known)
    is_stuck = factor <= 1e-9 * np.abs(mean)
    is_far = scale.is_far(standard).mean(axis=0) > 0.5
    # A change of unit moves the mean along with the spread. A narrow selection does not.
    old_mean = scale.centre / scale.deviation
    restored = (old_mean + mean) / np.maximum(factor, 1e-30)
    mean_follows = np.abs(restored - old_mean) < 1 + 0.5 * np.abs(old_mean)
    is_rescaled = mean_follows & (np.abs(np.log(factor + 1e-30)) > np.log(_UNIT_FACTOR))
    return is_stuck | is_far | is_rescaled


def _is_plainly_alive(encoder: RowEncoder, cells: np.ndarray) -> bool:
    """In a wide table, a part of the columns is enough to show that not nearly all are broken."""
    if encoder.n_numeric < _WIDE:
        return False
    some, scale = slice(encoder.n_numeric // 5), encoder.scale
    part = Scale(scale.centre[some], scale.deviation[some], scale.low[some], scale.high[some])
    is_sound = ~broken_numbers(part, cells[every_nth(len(cells), _ROWS), some])
    return bool(np.sum(is_sound & (part.high > part.low)) > (1 - _DEAD_SHARE) * encoder.width)


def dead_columns(encoder: RowEncoder, cells: np.ndarray, design_effect: float) -> np.ndarray:
    """If the whole feed is dead, the positions of its broken columns. Otherwise none."""
    if _is_plainly_alive(encoder, cells):
        return np.empty(0, dtype=int)
    n_independent = min(len(cells) / design_effect, _ROWS)
    cells = cells[every_nth(len(cells), _ROWS)]
    scale, n_numeric = encoder.scale, encoder.n_numeric
    # Roughly the chance that a row differs from the column's commonest value.
    spans = np.maximum(scale.high - scale.low, 2)
    variety = np.where(scale.high > scale.low, 4 / spans**2, 0)
    level_variety = [1 / heights.min() ** 2 - 1 / 9 for heights in encoder.indicator_heights]
    variety = np.append(variety, level_variety)
    levels = np.nan_to_num(cells[:, n_numeric:], nan=-1)
    is_broken = np.append(broken_numbers(scale, cells[:, :n_numeric]), (levels == levels[0]).all(0))
    varies = variety > 1e-6
    is_broken &= varies
    if variety[is_broken].sum() * n_independent < _LEAST_SURPRISE:
        return np.empty(0, dtype=int)
    n_numbers = varies[:n_numeric].sum()
    has_enough_numbers = n_numbers >= max(_LEAST_NUMERIC_COLUMNS, varies.sum() / 2)
    numbers_are_dead = has_enough_numbers and is_broken[:n_numeric].sum() >= _DEAD_SHARE * n_numbers
    if numbers_are_dead or is_broken.sum() >= _DEAD_SHARE * varies.sum():
        return np.flatnonzero(is_broken)
    return np.empty(0, dtype=int)
