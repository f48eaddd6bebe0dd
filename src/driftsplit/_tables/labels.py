"""Labels as users hold them, turned into class codes or numbers."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from numbers import Real

import numpy as np

from driftsplit._tables.numbers import read_numbers
from driftsplit._tables.table import STORED_NUMBERS, Table
from driftsplit._tables.values import level_name
from driftsplit._typing import ColumnLike

#: Whole numbers with more distinct values than this are counts, not classes.
MOST_CLASSES = 200
_LEAST_ROWS_TO_GUESS = 50
_GAP_MARKS = {"-1", "-1.0", "?", "n/a", "na", "nan", "none", "null"}


def class_positions(labels: Sequence[Hashable], classes: np.ndarray) -> np.ndarray:
    """Match labels by value (True is 1) or else by text ("1" is 1); others are one past the end."""
    position: dict[Hashable, int] = {}
    for i, label in enumerate(classes.tolist()):
        position[label] = position[level_name(label)] = i
    by_text = [position.get(level_name(label), len(classes)) for label in labels]
    return np.array([position.get(*pair) for pair in zip(labels, by_text, strict=True)], dtype=int)


def _is_blank(label: Hashable) -> bool:
    return isinstance(label, str) and not label.strip()


class Labels:
    """A target column. Gaps in it are an error, unless they are allowed."""

    def __init__(self, y: ColumnLike | None, *, allow_gaps: bool = False) -> None:
        if y is None:
            raise ValueError("This needs labels, and y is None.")
        self._table = Table.of(y, one_column=True)
        if len(self._table.names) != 1:
            raise ValueError(f"y has {len(self._table.names)} columns; pass one target column.")
        self._name = self._table.names[0]
        self.codes, self.distinct = self._table.factorize(self._name)
        if any(map(_is_blank, self.distinct)):
            is_kept = np.array([not _is_blank(label) for label in self.distinct])
            self.codes = np.append(np.where(is_kept, is_kept.cumsum() - 1, -1), [-1])[self.codes]
            self.distinct = [label for label in self.distinct if not _is_blank(label)]
        self.is_known = self.codes >= 0
        if not (allow_gaps or self.is_known.all()):
            n_missing = np.count_nonzero(~self.is_known)
            raise ValueError(
                f"y has {n_missing} missing labels (NaN, None or blank). Drop those rows."
            )
        if np.inf in self.distinct or -np.inf in self.distinct:
            raise ValueError("y contains infinity. Drop those rows.")

    @property
    def is_continuous(self) -> bool:
        """Numbers with fractions, or whole numbers with many values, such as prices or counts."""
        is_stored_as_numbers = self._table.storage[self._name] in STORED_NUMBERS
        if not (is_stored_as_numbers or all(isinstance(value, Real) for value in self.distinct)):
            return False
        n_rows = np.count_nonzero(self.is_known)
        if n_rows >= _LEAST_ROWS_TO_GUESS and len(self.distinct) > min(n_rows / 4, MOST_CLASSES):
            return True
        return bool((np.array(self.distinct, dtype=float) % 1).any())

    def numbers(self) -> np.ndarray:
        """The labels as floats, with NaN for a gap."""
        return read_numbers(self._table, [self._name])[:, 0]

    def positions(self, classes: np.ndarray) -> np.ndarray:
        """Each row's position in `classes`: one past the end for a new label, and -1 for a gap."""
        found = class_positions(self.distinct, classes)
        if len(found) > 1 and (found == len(classes)).all():
            raise ValueError(
                f"y has labels such as {self.distinct[:3]}, and none of the reference's, "
                f"{classes[:10].tolist()}."
            )
        self._refuse_other_coding(found, classes)
        return np.append(found, [-1])[self.codes]

    def _refuse_other_coding(self, found: np.ndarray, classes: np.ndarray) -> None:
        """A new class is drift. A known one under another name, or a gap, only looks like it."""
        new = [label for label, k in zip(self.distinct, found, strict=True) if k == len(classes)]
        spellings = {str(label).strip().casefold() for label in classes.tolist()} | _GAP_MARKS
        is_respelt = any(str(label).strip().casefold() in spellings for label in new)
        is_replaced = len(classes) == len(found) == 2 and len(new) == 1
        is_shifted = False
        if new and len(found) == len(classes) and classes.dtype.kind in "iuf":
            codes = np.sort(np.array(self.distinct))
            is_shifted = codes.dtype.kind in "iuf" and not np.ptp(codes - classes)
        if is_respelt or is_replaced or is_shifted:
            raise ValueError(
                f"y has {np.array(new[:3]).tolist()} where the reference has "
                f"{classes[:10].tolist()}. Code the labels as the reference's are, with None for "
                "one that is missing."
            )

    def classes(self) -> np.ndarray:
        """The sorted classes."""
        if len(self.distinct) < 2:
            raise ValueError(f"y has only one class, {self.distinct}; at least two are needed.")
        return np.unique(np.array(self.distinct))
