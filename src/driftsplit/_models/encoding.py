"""Mixed columns as one bounded numeric matrix, for the detectors that look at whole rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from sklearn.utils import gen_batches

from driftsplit._tables.batch import Batch
from driftsplit._tables.schema import Schema
from driftsplit.summary import RowSample, sample_positions

#: A missing value or a new level counts like a value this many deviations from the mean.
ODD_VALUE = 3.0
# Beyond any real value, and within float32.
_FAR = 1e30
_MOST_LEVELS = 32
_LEAST_LEVEL_ROWS = 3
_TRIMMED_SHARE = 0.005
_CELLS_AT_ONCE = 2_000_000


@dataclass
class Scale:
    """Each column's centre, deviation and usual range, none of which one wild value can move."""

    centre: np.ndarray
    deviation: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def learn(cls, numbers: np.ndarray) -> Scale:
        """From numbers of shape (n_rows, n_columns)."""
        scales = np.array([_column_scale(column) for column in numbers.T]).reshape(-1, 4)
        centre, deviation, low, high = scales.T
        return cls(centre, deviation, low, high)

    def standardise(
        self, numbers: np.ndarray, columns: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """In deviations from the centre. `columns` says which of them `numbers` holds."""
        with np.errstate(over="ignore"):
            centred = numbers - self.centre[columns]
            return np.divide(centred, self.deviation[columns], out=centred)

    def is_far(
        self,
        standard: np.ndarray,
        reach: float = ODD_VALUE,
        columns: np.ndarray | slice = slice(None),
    ) -> np.ndarray:
        """Which standardised numbers lie over `reach` deviations outside their usual range."""
        return (standard < self.low[columns] - reach) | (standard > self.high[columns] + reach)


def _column_scale(column: np.ndarray) -> tuple[float, float, float, float]:
    values = np.sort(column[np.isfinite(column)])
    if not values.size:
        return 0.0, 1.0, 0.0, 0.0
    trim = max(int(_TRIMMED_SHARE * len(values)), int(len(values) > 10))
    low, high = values[trim], values[-1 - trim]
    if low < high:
        shares = (values.clip(low, high) - low) / (high - low)
        centre, deviation = low + shares.mean() * (high - low), shares.std() * (high - low)
    else:
        # Nearly constant: the strays set the scale, and without any, every other value is far.
        strays = np.abs(values[values != low] - low)
        centre = low
        deviation = np.median(strays) / ODD_VALUE if strays.size else max(abs(low) * 1e-9, 1e-30)
    return centre, deviation, (low - centre) / deviation, (high - centre) / deviation


def _single(numbers: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        single = numbers.astype(np.float32, order="C")
    return single.clip(-_FAR, _FAR, out=single)


def level_slots(cells: np.ndarray, n_slots: int) -> np.ndarray:
    """A categorical column's cells as positions, of which the last is for missing."""
    return np.where(np.isnan(cells), n_slots - 1, cells).astype(int)


@dataclass
class RowEncoder:
    """Two steps from a batch to a matrix that a model can learn from.

    `cells` has one entry a column: a standardised number, or a level's position among the
    common levels (then one for the rare and one for the unseen), and NaN for missing. `features`
    bounds the numbers, fills the gaps and gives each level its own indicator.
    """

    scale: Scale
    recodes: list[np.ndarray]
    indicator_heights: list[np.ndarray]

    @classmethod
    def learn(cls, schema: Schema, batch: Batch, most_levels: int = _MOST_LEVELS) -> RowEncoder:
        """A level that `batch` lacks is unseen, so held-out rows meet some as any batch does."""
        recodes, heights = [], []
        for column, codes in zip(schema.categorical, batch.codes.T, strict=True):
            counts = np.bincount(codes, minlength=column.n_codes)
            common = np.argsort(-counts[: column.unseen_code], kind="stable")[:most_levels]
            common = common[counts[common] >= _LEAST_LEVEL_ROWS]
            rare_slot, unseen_slot = len(common), len(common) + 1
            recode = np.where(counts > 0, rare_slot, unseen_slot).astype(float)
            recode[common] = np.arange(len(common))
            recode[column.missing_code] = np.nan
            shares = np.bincount(level_slots(recode, len(common) + 3), counts) / len(codes)
            recodes.append(recode)
            heights.append(1 / np.maximum(np.sqrt(shares * (1 - shares)), 1 / ODD_VALUE))
        return cls(Scale.learn(batch.numbers), recodes, heights)

    @classmethod
    def learn_apart(
        cls, schema: Schema, reference: Batch, cap: int, seed: int
    ) -> tuple[RowEncoder, np.ndarray]:
        """An encoder, and up to `cap` shuffled positions of rows that are fair to compare with."""
        if schema.categorical:
            # Levels picked for being common in some rows are commoner there than in any batch.
            learnt, rows = reference.split(0.25, 5 * cap, seed)
        else:
            learnt = rows = np.random.default_rng(seed).permutation(len(reference))[: 5 * cap]
        return cls.learn(schema, reference.take(learnt)), rows[:cap]

    @property
    def width(self) -> int:
        """The number of cells in a row."""
        return self.n_numeric + len(self.recodes)

    @property
    def n_numeric(self) -> int:
        return len(self.scale.centre)

    @property
    def sources(self) -> np.ndarray:
        """For each feature, the position of the cell that it comes from."""
        widths = [1] * self.n_numeric + [len(heights) for heights in self.indicator_heights]
        return np.repeat(np.arange(len(widths)), widths)

    def cells(self, batch: Batch, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The cells of some rows, of shape (n_rows, width)."""
        places = np.arange(*rows.indices(len(batch))) if isinstance(rows, slice) else rows
        if len(places) * self.n_numeric <= _CELLS_AT_ONCE:
            cells = _single(self.scale.standardise(batch.numbers[rows]))
        else:
            # In double precision, all rows at once would take four times the memory.
            cells = np.empty((len(places), self.n_numeric), np.float32)
            for part in gen_batches(len(places), max(_CELLS_AT_ONCE // self.n_numeric, 1)):
                cells[part] = _single(self.scale.standardise(batch.numbers[places[part]]))
        if not self.recodes:
            return cells
        levels = [recode[batch.codes[rows, j]] for j, recode in enumerate(self.recodes)]
        return np.hstack([cells, np.transpose(levels)], dtype=np.float32)

    def columns(self, batch: Batch, chosen: np.ndarray) -> np.ndarray:
        """The cells of a few columns, of shape (n_chosen, n_rows)."""
        cells = np.empty((len(chosen), len(batch)), np.float32)
        is_number = chosen < self.n_numeric
        numeric = chosen[is_number]
        cells[is_number] = _single(self.scale.standardise(batch.numbers[:, numeric], numeric)).T
        for i in np.flatnonzero(~is_number):
            j = chosen[i] - self.n_numeric
            cells[i] = self.recodes[j][batch.codes[:, j]]
        return cells

    def features(self, cells: np.ndarray, reach: float = ODD_VALUE) -> np.ndarray:
        """Numbers are cut off `reach` deviations outside their usual range."""
        start = self.n_numeric
        features = np.zeros((len(cells), len(self.sources)), np.float32)
        low = (self.scale.low - reach).astype(np.float32)
        high = (self.scale.high + reach).astype(np.float32)
        numbers = np.maximum(cells[:, :start], low, out=features[:, :start])
        np.minimum(numbers, high, out=numbers)
        numbers[np.isnan(numbers)] = 0
        rows = np.arange(len(cells))
        for j, heights in enumerate(self.indicator_heights, self.n_numeric):
            level = level_slots(cells[:, j], len(heights))
            features[rows, start + level] = heights[level]
            start += len(heights)
        return features

    def pooled_features(
        self, old: np.ndarray, new: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Two samples' centred features, with a flag for each gappy column, and their sources."""
        cells = np.concatenate([old, new])
        is_missing = np.isnan(cells[:, : self.n_numeric])
        gappy = np.flatnonzero(is_missing.any(axis=0))
        features = self.features(cells)
        if gappy.size:
            features = np.hstack([features, np.float32(ODD_VALUE) * is_missing[:, gappy]])
        features -= features.mean(axis=0)
        return features[: len(old)], features[len(old) :], np.append(self.sources, gappy)

    def sample(self, batch: Batch, cap: int, seed: int) -> RowSample:
        """A bounded sample of the cells."""
        if len(batch) <= cap:
            return RowSample(self.cells(batch), len(batch), cap, seed)
        rows = sample_positions(len(batch), cap, seed)
        return RowSample(self.cells(batch, rows), len(batch), cap, seed)


def sum_by_column(values: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """Add up the features, along the last axis, that come from the same column."""
    if len(sources) == sources.max(initial=-1) + 1:
        return values
    order = np.argsort(sources, kind="stable")
    starts = np.flatnonzero(np.diff(sources[order], prepend=-1))
    return np.add.reduceat(values[..., order], starts, axis=-1)
