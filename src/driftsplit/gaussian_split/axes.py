"""The columns that splits on features stand on, as standardised numbers and histograms."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from driftsplit._models.encoding import ODD_VALUE, RowEncoder, level_slots

_BINS = 64
# A level's class rate is pulled towards the overall rate as if by this many rows.
_PRIOR_ROWS = 10


@dataclass
class Axes:
    """Columns as standardised numbers, each for one class against the rest.

    A categorical column stands on the class's rate in each level, held in `rates`.
    """

    columns: np.ndarray
    labels: np.ndarray
    rates: list[np.ndarray | None]
    centre: np.ndarray
    unit: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def learn(
        cls, encoder: RowEncoder, cells: np.ndarray, y: np.ndarray, pairs: np.ndarray
    ) -> Axes:
        """One for each pair of a column and a class."""
        rates: list[np.ndarray | None] = []
        scales, scale = [], encoder.scale
        for j, label in pairs:
            if j < encoder.n_numeric:
                rates.append(None)
                scales.append((scale.centre[j], scale.deviation[j], scale.low[j], scale.high[j]))
                continue
            n_levels = len(encoder.indicator_heights[j - encoder.n_numeric])
            level, own = level_slots(cells[:, j], n_levels), y == label
            counts = np.bincount(level, minlength=n_levels)
            hits = np.bincount(level, own, n_levels)
            rate = (hits + _PRIOR_ROWS * own.mean()) / (counts + _PRIOR_ROWS)
            centre, unit = rate[level].mean(), max(rate[level].std(), 1e-9)
            standard = np.where(counts > 0, (rate - centre) / unit, np.nan)
            rates.append(standard)
            scales.append((centre, unit, np.nanmin(standard), np.nanmax(standard)))
        centres, units, low, high = np.array(scales).T
        return cls(
            pairs[:, 0], pairs[:, 1], rates, centres, units, low - ODD_VALUE, high + ODD_VALUE
        )

    def values(self, cells: np.ndarray) -> np.ndarray:
        """Of shape (n_axes, n_rows). What is missing, new or far out of range is NaN."""
        return self._standard(cells.T[self.columns])

    def _standard(self, columns: np.ndarray) -> np.ndarray:
        values = columns.astype(float)
        for i, rate in enumerate(self.rates):
            if rate is not None:
                values[i] = rate[level_slots(values[i], len(rate))]
        values[(values < self.low[:, None]) | (values >= self.high[:, None])] = np.nan
        return values

    def bins(self, columns: np.ndarray) -> np.ndarray:
        """The bin of each cell of the axes' columns, where one past the last holds the NaNs."""
        position = self._standard(columns)
        position -= self.low[:, None]
        position *= (_BINS / (self.high - self.low))[:, None]
        return np.fmin(position, _BINS, out=position).astype(np.intp)

    @property
    def centres(self) -> np.ndarray:
        return self.low[:, None] + np.outer(self.high - self.low, (np.arange(_BINS) + 0.5) / _BINS)


def histograms(bins: np.ndarray) -> np.ndarray:
    """Count along the last axis."""
    lead = bins.shape[:-1]
    offsets = np.arange(np.prod(lead)).reshape(*lead, 1) * (_BINS + 1)
    counts = np.bincount((bins + offsets).ravel(), minlength=offsets.size * (_BINS + 1))
    return counts.reshape(*lead, _BINS + 1)
