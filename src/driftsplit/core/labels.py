"""Labels as users hold them, turned into class codes or numbers."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np

from driftsplit.core.columns import level_name, parse_numbers
from driftsplit.core.table import Table

_LEAST_ROWS_TO_GUESS = 50


def class_positions(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Match labels by value (True is 1) or else by text ("1" is 1)."""
    position = {key: i for i, c in enumerate(classes.tolist()) for key in (c, level_name(c))}
    found = [position.get(v, position.get(level_name(v), len(classes))) for v in labels.tolist()]
    return np.array(found, dtype=int)


def known_positions(distinct: list[Any], classes: np.ndarray) -> np.ndarray:
    """As `class_positions`, but labels that are all new are taken for a mistake."""
    found = class_positions(np.array(distinct, dtype=object), classes)
    if len(found) > 1 and (found == len(classes)).all():
        raise ValueError(
            f"y has labels such as {distinct[:3]}, and none of the reference's, "
            f"{classes[:10].tolist()}."
        )
    return found


class Labels:
    """A target column with no gaps."""

    def __init__(self, y: Any) -> None:
        self._table = Table(y, one_column=True)
        if len(self._table.names) != 1:
            raise ValueError(f"y has {len(self._table.names)} columns; pass one target column.")
        self._codes, self._distinct = self._table.factorize(self._table.names[0])
        if n_missing := np.count_nonzero(self._codes < 0):
            raise ValueError(f"y has {n_missing} missing labels (NaN or None). Drop those rows.")
        if any(isinstance(value, float) and np.isinf(value) for value in self._distinct):
            raise ValueError("y contains infinity. Drop those rows.")

    @property
    def is_continuous(self) -> bool:
        """Numbers with fractions, or whole numbers that seldom repeat, such as prices."""
        if not all(isinstance(value, Real) for value in self._distinct):
            return False
        n_rows, n_distinct = len(self._codes), len(self._distinct)
        seldom_repeat = n_rows >= _LEAST_ROWS_TO_GUESS and n_distinct > min(n_rows / 4, 1000)
        return seldom_repeat or any(value % 1 for value in self._distinct)

    def numbers(self) -> np.ndarray:
        return parse_numbers(self._table, self._table.names[0])

    def positions(self, classes: np.ndarray) -> np.ndarray:
        """Each row's position in `classes`; one past the end for a label not among them."""
        return known_positions(self._distinct, classes)[self._codes]

    def classes(self) -> tuple[np.ndarray, np.ndarray]:
        """The sorted classes, and each row's position among them."""
        if self.is_continuous:
            raise ValueError(
                "y is continuous, and this detector needs classes. For regression, use "
                "StudentTeacherDetector."
            )
        if len(self._distinct) < 2:
            raise ValueError(f"y has only one class, {self._distinct}; at least two are needed.")
        classes, position = np.unique(np.array(self._distinct), return_inverse=True)
        return classes, position[self._codes]
