"""How far each column of a window has moved, on scales that have no upper end.

A rank test's effect stops at 1, which a column's ordinary swings can reach. These go on growing.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from driftsplit._models.encoding import Scale
from driftsplit._tables.batch import Batch
from driftsplit._tables.rows import Rows
from driftsplit._tables.schema import Schema
from driftsplit._tables.span import Pace
from driftsplit._tables.vectors import Part
from driftsplit.summary import every_nth

LEVEL, OUT_OF_STEP = "level", "out of step"
#: The marks of a broken source. Each is a measure that ordinary windows may never show.
UNIT, GAPS, NEW_LEVELS = "unit", "gaps", "new levels"
STUCK, STUCK_AT_COMMON = "stuck", "stuck at a common value"
FAULTS = (GAPS, NEW_LEVELS, STUCK, STUCK_AT_COMMON, UNIT)
MEASURES = (LEVEL, OUT_OF_STEP, *FAULTS)
#: The rows of a window that are measured.
WINDOW_ROWS = 1000

_REFERENCE_ROWS = 10_000
_VALUES_KNOWN = 32
# So many of a window's values at each end are pulled in, or one wild value would set its level.
_TRIMMED_SHARE = 0.02
# Any value that fills a quarter of a window stands at one of these places in its order.
_PILE_PLACES = np.array([1, 3, 5, 7]) / 8
# A share or a median of fewer rows says nothing.
_LEAST_ROWS = 8
# A change of unit moves all of these quantiles alike, and other changes seldom do.
_SIZE_PLACES = np.array([0.25, 0.5, 0.9])
# A value that fills this share of the reference may well fill most of a sound window.
_COMMON_SHARE = 0.2
_LEAST_RISE = 0.1
# A column moves in steps if its values last this many rows. Where windows are counts of
# rows, its steps grow with traffic.
_LEAST_HOLD, _HOLD_MARGIN = 10, 4
_MOST_COLUMNS_IN_STEP = 200
_RIDGE = 0.05


def stretched(share: np.ndarray | float) -> np.ndarray:
    """A share, on a scale where all of the rows are far more than nine tenths of them."""
    return -np.log1p(-0.98 * np.clip(share, 0, 1))


#: For each measure, the least move that can count. A sound but coarse sensor also repeats itself.
LEAST_MOVES = {
    LEVEL: 0.05,
    OUT_OF_STEP: 0.25,
    UNIT: float(np.log(5)),
    GAPS: float(stretched(0.1)),
    NEW_LEVELS: float(stretched(0.1)),
    STUCK: float(stretched(0.5)),
    STUCK_AT_COMMON: float(stretched(0.98)),
}


def fault_name(ratios: np.ndarray) -> str:
    """Of a column's `FAULTS`, as multiples of their limits, the first that is passed."""
    name = FAULTS[int(np.argmax(ratios > 1))]
    return STUCK if name == STUCK_AT_COMMON else name


def column_values(schema: Schema, batch: Batch) -> np.ndarray:
    """The numbers and then the codes of the levels, with NaN for missing."""
    is_missing = batch.codes == [column.missing_code for column in schema.categorical]
    return np.hstack([batch.numbers.clip(-1e150, 1e150), np.where(is_missing, np.nan, batch.codes)])


def by_column(schema: Schema, moves: np.ndarray) -> np.ndarray:
    """A gauge's reading for the user's columns. Of the faults, a vector can only have gaps."""
    is_part = np.array([isinstance(name, Part) for name in schema.tested_names])
    is_void = np.isin(MEASURES, FAULTS) & (np.array(MEASURES) != GAPS)
    return schema.by_column(moves * ~np.outer(is_void, is_part))


def _at(ordered: np.ndarray, n_known: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Quantiles of sorted columns whose gaps come last, of shape (n_shares, n_columns)."""
    places = np.rint(shares[:, None] * np.maximum(n_known - 1, 0)).astype(int)
    return np.take_along_axis(ordered, places, axis=0)


def _magnitudes(numbers: np.ndarray) -> np.ndarray:
    """The logs of some quantiles of each column's size. Zeros are the same in every unit."""
    sizes = np.sort(np.where(numbers == 0, np.nan, np.abs(numbers)), axis=0)
    n_known = np.count_nonzero(~np.isnan(sizes), axis=0)
    return np.where(n_known >= _LEAST_ROWS, np.log(_at(sizes, n_known, _SIZE_PLACES)), np.nan)


def _holds(column: np.ndarray, commonest: float) -> tuple[float, float]:
    """The mean and the most rows that a value lasts, leaving out the commonest."""
    starts = np.flatnonzero(np.append([True], column[1:] != column[:-1]))
    is_other = ~np.isnan(column[starts]) & (column[starts] != commonest)
    lengths = np.diff(starts, append=len(column))[is_other]
    return (float(lengths.mean()), float(lengths.max())) if lengths.size else (0.0, 0.0)


@dataclass
class Gauge:
    """What the reference's columns are like.

    Attributes
    ----------
    magnitudes, gap_shares : ndarray
    common, common_shares : ndarray of shape (n_values, n_columns)
        The commonest values, in order, with their shares of the known ones.
    holds : ndarray
        For a column that moves in steps, such as a monthly rate, the rows of its longest. Else 0.
    mean_holds : ndarray
        The rows that a value lasts on average, for every column.
    seen : list of ndarray
        For each categorical column, which codes occur.
    partners : ndarray of shape (n_numeric, n_numeric) or None
        Turns the columns' levels into what the other columns leave unexplained of each.
    pace : Pace
    """

    scale: Scale
    magnitudes: np.ndarray
    gap_shares: np.ndarray
    common: np.ndarray
    common_shares: np.ndarray
    holds: np.ndarray
    mean_holds: np.ndarray
    seen: list[np.ndarray]
    partners: np.ndarray | None
    pace: Pace

    @classmethod
    def learn(cls, schema: Schema, values: np.ndarray, rows: Rows) -> Gauge:
        """From the `column_values` of a sample of the reference's rows, in time order."""
        n_numeric = len(schema.numeric)
        seen = [
            np.bincount(codes[~np.isnan(codes)].astype(int), minlength=column.n_codes) > 0
            for column, codes in zip(schema.categorical, values[:, n_numeric:].T, strict=True)
        ]
        in_order, values = values, values[every_nth(len(values), _REFERENCE_ROWS)]
        common = np.full((_VALUES_KNOWN, values.shape[1]), np.nan)
        shares = np.zeros(common.shape)
        for j, column in enumerate(values.T):
            distinct, counts = np.unique(column[~np.isnan(column)], return_counts=True)
            top = np.argsort(-counts, kind="stable")[:_VALUES_KNOWN]
            common[: len(top), j] = distinct[top]
            shares[: len(top), j] = counts[top] / max(counts.sum(), 1)
        numbers = values[:, :n_numeric]
        scale, partners = Scale.learn(numbers), None
        if 2 <= n_numeric <= _MOST_COLUMNS_IN_STEP:
            standard = np.nan_to_num(scale.standardise(numbers).clip(scale.low, scale.high))
            covariance = standard.T @ standard / len(standard)
            precision = np.linalg.inv(covariance + _RIDGE * np.eye(n_numeric))
            partners = precision / precision.diagonal()[:, None]
        gaps = np.isnan(values).mean(axis=0)
        means, longest = np.reshape(list(map(_holds, in_order.T, common[0])), (-1, 2)).T
        holds = np.where(means >= _LEAST_HOLD, longest / rows.share, 0)
        magnitudes, pace = _magnitudes(numbers), Pace.learn(rows)
        return cls(scale, magnitudes, gaps, common, shares, holds, means, seen, partners, pace)

    def read(self, values: np.ndarray, n_rows: float) -> np.ndarray:
        """A window's moves, from a sample: (len(MEASURES), n_columns).

        It lasts as long as `n_rows` of the reference do.
        """
        n_numeric = len(self.scale.centre)
        ordered = np.sort(values, axis=0)
        n_known = np.count_nonzero(~np.isnan(values), axis=0)
        moves = {name: np.zeros(values.shape[1]) for name in MEASURES}
        levels = self._levels(ordered[:, :n_numeric], n_known[:n_numeric])
        moves[LEVEL][:n_numeric] = np.abs(levels)
        if self.partners is not None:
            moves[OUT_OF_STEP][:n_numeric] = np.abs(self.partners @ levels)
        unit = _magnitudes(values[:, :n_numeric]) - self.magnitudes
        moves[UNIT][:n_numeric] = np.fmax(np.maximum(unit.min(axis=0), -unit.max(axis=0)), 0)
        gaps = 1 - n_known / len(values)
        # A column that is nearly always blank has few rows to lose.
        is_plain = (self.gap_shares < 0.5) | (gaps >= self.gap_shares + _LEAST_RISE) | (gaps == 1)
        moves[GAPS] = stretched(_rise(gaps, self.gap_shares, len(values))) * is_plain
        for j, seen in enumerate(self.seen, n_numeric):
            codes = ordered[: n_known[j], j].astype(int)
            moves[NEW_LEVELS][j] = stretched(np.count_nonzero(~seen[codes]) / len(values))
        # Within one step, a column shows a single value, and that tells nothing of its source.
        spans_steps = n_rows > _HOLD_MARGIN * np.maximum(self.holds, self.mean_holds)
        moves[UNIT] *= spans_steps
        should_vary = spans_steps & (self.common_shares[0] < 1)
        moves[STUCK], moves[STUCK_AT_COMMON] = should_vary * np.array(self._piles(ordered, n_known))
        return np.array(list(moves.values()))

    def _levels(self, ordered: np.ndarray, n_known: np.ndarray) -> np.ndarray:
        """Each column's mean, in deviations from the reference's."""
        ends = _at(ordered, n_known, np.array([_TRIMMED_SHARE, 1 - _TRIMMED_SHARE]))
        total = np.nansum(self.scale.standardise(ordered.clip(*ends)), axis=0)
        return total / np.maximum(n_known, 1) * (n_known >= _LEAST_ROWS)

    def _piles(self, ordered: np.ndarray, n_known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A pile on a level or a common value is kept apart, since a lamp may be off all night."""
        candidates = _at(ordered, n_known, _PILE_PLACES)
        counts = np.array([np.count_nonzero(ordered == one, axis=0) for one in candidates])
        usual = ((candidates[:, None] == self.common) * self.common_shares).sum(axis=1)
        shares = counts / np.maximum(n_known, 1)
        rises = stretched(_rise(shares, usual, n_known)) * (shares >= usual + _LEAST_RISE)
        is_common = (usual >= _COMMON_SHARE) | (self.holds > 0)
        is_common[:, len(self.scale.centre) :] = True
        return (rises * ~is_common).max(axis=0), (rises * is_common).max(axis=0)


def _rise(share: np.ndarray, usual: np.ndarray, n_rows: np.ndarray | int) -> np.ndarray:
    """Of the rows that used not to be of some kind, the share that now are."""
    room = 1 - usual
    return (share - usual) / np.maximum(room, 1e-9) * (room * n_rows >= _LEAST_ROWS)
