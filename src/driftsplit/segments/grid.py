"""Rows in bins whose edges are round numbers, so that any set of bins reads as a condition."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from driftsplit._models.encoding import RowEncoder, level_slots
from driftsplit._tables.schema import Schema
from driftsplit.result import abridge
from driftsplit.segments.rules import Among, Range

_BINS = 64
# Cells are float32, so a number comes back from them with about this relative error.
_PRECISION = 1e-6


@dataclass
class Grid:
    """Each row's bin in each of some columns. A numeric column's last bin is for gaps.

    Attributes
    ----------
    columns : ndarray of int
        Their positions among the cells.
    bins : ndarray of shape (n_rows, n_columns)
    labels : list of ndarray
        A numeric column's upper edges; or for a categorical one, the bin of each slot.
    """

    schema: Schema
    encoder: RowEncoder
    columns: np.ndarray
    bins: np.ndarray
    sizes: np.ndarray
    labels: list[np.ndarray]
    cells: np.ndarray

    @classmethod
    def of(
        cls, schema: Schema, encoder: RowEncoder, cells: np.ndarray, columns: np.ndarray
    ) -> Grid:
        """From the cells of the reference and the batch together."""
        bins, sizes, labels = np.empty((len(cells), len(columns)), np.intp), [], []
        for i, j in enumerate(columns.tolist()):
            column = cells[:, j]
            if j < encoder.n_numeric:
                centre, deviation = encoder.scale.centre[j], encoder.scale.deviation[j]
                edges = _round_edges(column, centre, deviation)
                standard = ((edges - centre) / deviation).astype(np.float32)
                bins[:, i] = np.where(
                    np.isnan(column), len(edges) + 1, standard.searchsorted(column)
                )
                sizes.append(len(edges) + 2)
                labels.append(edges)
            else:
                n_slots = len(encoder.indicator_heights[j - encoder.n_numeric])
                slots = level_slots(column, n_slots)
                ranks = np.argsort(
                    np.argsort(-np.bincount(slots, minlength=n_slots), kind="stable")
                )
                labels.append(ranks.clip(max=min(_BINS, len(np.unique(slots)))))
                bins[:, i] = labels[-1][slots]
                sizes.append(labels[-1].max() + 1)
        return cls(schema, encoder, columns, bins, np.array(sizes), labels, cells)

    @property
    def is_numeric(self) -> np.ndarray:
        return self.columns < self.encoder.n_numeric

    def condition(self, i: int, allowed: np.ndarray) -> Range | Among:
        """The condition that keeps the `allowed` bins of the ith column."""
        j = self.columns[i]
        name = self.schema.tested_names[j]
        if not self.is_numeric[i]:
            return self._among(j - self.encoder.n_numeric, allowed[self.labels[i]])
        if allowed[-1]:
            return Range(name, is_gap=True)
        kept, ends = np.flatnonzero(allowed), [-np.inf, *self.labels[i].tolist(), np.inf]
        low, high = ends[kept[0]], ends[kept[-1] + 1]
        scale, values = self.encoder.scale, self.cells[allowed[self.bins[:, i]], j]
        at_high = np.float32((high - scale.centre[j]) / scale.deviation[j])
        return Range(
            name, low, high, is_one_value=low > -np.inf and bool((values == at_high).all())
        )

    def _among(self, j: int, slots: np.ndarray) -> Among:
        column = self.schema.categorical[j]
        is_kept = slots[level_slots(self.encoder.recodes[j], len(slots))]
        names = np.array([*column.levels, "a new level", "missing"], dtype=object)
        occurs = np.isin(
            level_slots(self.encoder.recodes[j], len(slots)),
            level_slots(self.cells[:, self.encoder.n_numeric + j], len(slots)),
        )
        kept, others = names[is_kept & occurs].tolist(), names[~is_kept & occurs].tolist()
        listed, verb = (kept, "is") if len(kept) <= len(others) else (others, "is not")
        words = f"{verb} {listed[0]}" if len(listed) == 1 else f"{verb} one of {abridge(listed, 8)}"
        # A level that occurs in neither sample falls on the side that the words put it on.
        is_kept = np.where(occurs, is_kept, verb == "is not")
        return Among(column.name, tuple(np.flatnonzero(is_kept).tolist()), words)


def _round_edges(column: np.ndarray, centre: float, deviation: float) -> np.ndarray:
    """The roundest number at or just above each quantile, and both ends of any pile."""
    ordered = np.sort(column[~np.isnan(column)])
    if not ordered.size:
        return np.empty(0)
    places = np.arange(1, _BINS) * len(ordered) // _BINS
    lows, repeats = np.unique(ordered[places], return_counts=True)
    before_piles = ordered.searchsorted(lows[repeats > 1]) - 1
    lows = np.union1d(lows, ordered[before_piles[before_piles >= 0]])
    lows = lows[lows < ordered[-1]]
    slack = len(ordered) // (4 * _BINS)
    nearby = np.maximum(ordered.searchsorted(lows, "right"), ordered.searchsorted(lows) + slack)
    highs = ordered[nearby.clip(max=len(ordered) - 1)]
    error = _PRECISION * deviation * np.maximum(np.abs(lows.astype(float)), 1e-3)
    lows, highs = (centre + deviation * ends.astype(float) - error for ends in (lows, highs))
    finest = np.floor(np.log10(np.maximum(highs - lows, error)))
    edges = np.ceil(lows / 10**finest) * 10**finest
    for coarser in range(1, 7):
        step = 10 ** (finest + coarser)
        rounder = np.ceil(lows / step) * step
        edges = np.where(rounder < highs, rounder, edges)
    return np.unique([float(f"{edge:.10g}") + 0.0 for edge in edges])
