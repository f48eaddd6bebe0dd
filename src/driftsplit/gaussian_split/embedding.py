"""Cells as the inputs of a learner, with levels that stand for what their labels were."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from driftsplit._models.encoding import RowEncoder, level_slots

# In deviations. A deployed network runs on far beyond its training range, so ours must too.
_REACH = 30.0
# A column with more slots than this gets a few rates in place of an indicator for each.
_MOST_INDICATORS = 13
_MOST_RATES = 4
# A level's rate is pulled towards the overall one as if by this many rows.
_PRIOR_ROWS = 4
_INNER_FOLDS = 4


@dataclass
class Embedding:
    """The bounds of the numbers, and for each categorical column a row of inputs for each slot."""

    low: np.ndarray
    high: np.ndarray
    tables: list[np.ndarray]

    @classmethod
    def learn(
        cls, encoder: RowEncoder, cells: np.ndarray, targets: np.ndarray, groups: np.ndarray
    ) -> tuple[Embedding, np.ndarray]:
        """The embedding, and inputs for these rows in which no rate knows its row's own label."""
        low = (encoder.scale.low - _REACH).astype(np.float32)
        high = (encoder.scale.high + _REACH).astype(np.float32)
        embedding = cls(low, high, [])
        targets = _leading_directions(targets)
        inner_folds = groups % _INNER_FOLDS
        blocks = [embedding._numbers(cells)]
        for j, heights in enumerate(encoder.indicator_heights, encoder.n_numeric):
            slots = level_slots(cells[:, j], len(heights))
            if len(heights) <= _MOST_INDICATORS:
                table = np.diag(heights)[:, np.unique(slots)]
                block = table[slots]
            else:
                table = _rates(slots, targets, len(heights))
                block = np.empty(targets.shape)
                for fold in range(_INNER_FOLDS):
                    held = inner_folds == fold
                    block[held] = _rates(slots[~held], targets[~held], len(heights))[slots[held]]
                unit = np.maximum(block.std(axis=0), 0.05)
                table, block = table / unit, block / unit
            embedding.tables.append(table.astype(np.float32))
            blocks.append(block)
        return embedding, np.hstack(blocks, dtype=np.float32) if blocks[1:] else blocks[0]

    @property
    def sources(self) -> np.ndarray:
        """For each input, the position of the cell that it comes from."""
        widths = [1] * len(self.low) + [table.shape[1] for table in self.tables]
        return np.repeat(np.arange(len(widths)), widths)

    def _numbers(self, cells: np.ndarray) -> np.ndarray:
        numbers = np.maximum(cells[:, : len(self.low)], self.low)
        np.minimum(numbers, self.high, out=numbers)
        numbers[np.isnan(numbers)] = 0
        return numbers

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        blocks = [self._numbers(cells)]
        for j, table in enumerate(self.tables, len(self.low)):
            blocks.append(table[level_slots(cells[:, j], len(table))])
        return np.hstack(blocks) if self.tables else blocks[0]


def _leading_directions(targets: np.ndarray) -> np.ndarray:
    """Standardised targets: the commonest classes, if there are many."""
    spread = targets.std(axis=0)
    kept = np.argsort(-spread, kind="stable")[:_MOST_RATES]
    return (targets[:, kept] - targets[:, kept].mean(axis=0)) / np.maximum(spread[kept], 1e-9)


def _rates(slots: np.ndarray, targets: np.ndarray, n_slots: int) -> np.ndarray:
    counts = np.bincount(slots, minlength=n_slots) + _PRIOR_ROWS
    return np.column_stack([np.bincount(slots, column, n_slots) / counts for column in targets.T])
