"""The columns of the reference, learnt once, and the plain arrays that any batch becomes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from driftsplit.core.columns import Levels, guess_kind, parse_numbers
from driftsplit.core.numeric import Numbers
from driftsplit.core.rows import take_rows
from driftsplit.core.table import Table

_BLOCK_CELLS = 2**16


@dataclass(frozen=True)
class Batch:
    """Rows as a detector sees them.

    Attributes
    ----------
    numbers : ndarray of shape (n_rows, n_numeric)
        Read-only float64, with NaN for missing.
    codes : ndarray of shape (n_rows, n_categorical)
        Each column's levels from 0, then one code for unseen and one for missing.
    unseen : dict
        For each column that has any, the counts of levels that the reference lacks.
    raw : table
        The caller's own container, with the reference's columns, for a user's model.
    y : array-like or None
        The labels as they were passed.
    """

    numbers: np.ndarray
    codes: np.ndarray
    unseen: dict[Any, Counter[str]]
    raw: Any
    y: Any = None

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: np.ndarray) -> Batch:
        """The rows at these positions."""
        raw, y = take_rows(self.raw, rows), take_rows(self.y, rows)
        return Batch(self.numbers[rows], self.codes[rows], {}, raw, y)

    def halves(self, cap: int, seed: int) -> list[Batch]:
        """Two disjoint random halves, of at most `cap` rows each."""
        rows = np.random.default_rng(seed).permutation(len(self))[: 2 * cap]
        return [self.take(half) for half in np.array_split(rows, 2)]

    def blocks(self, width: int) -> Iterator[Batch]:
        """The arrays alone, in runs of rows that stay in the cache when they are this wide."""
        for rows in gen_batches(len(self), max(_BLOCK_CELLS // width, 64)):
            yield Batch(self.numbers[rows], self.codes[rows], {}, None)


@dataclass
class Schema:
    """The reference's columns: which are numeric, which categorical, which skipped and why."""

    names: list[Any]
    is_named: bool
    numeric: list[Numbers]
    categorical: list[Levels]
    skipped: dict[Any, str]

    @property
    def numeric_names(self) -> list[Any]:
        return [column.name for column in self.numeric]

    @property
    def categorical_names(self) -> list[Any]:
        return [column.name for column in self.categorical]

    @property
    def tested_names(self) -> list[Any]:
        """The numeric columns, then the categorical ones."""
        return self.numeric_names + self.categorical_names

    @classmethod
    def learn(
        cls,
        table: Table,
        ignore: Any = None,
        categorical: Any = None,
        kinds: Collection[str] = ("numeric", "categorical"),
    ) -> Schema:
        ignored = select_columns(table.names, ignore, "ignore_features")
        forced = select_columns(table.names, categorical, "categorical_features")
        schema = cls(table.names, table.frame is not None, [], [], {})
        numeric = []
        for name in table.names:
            if name in ignored:
                schema.skipped[name] = "ignored on request"
                continue
            guess = guess_kind(table, name, categorical=name in forced)
            kind = "numeric" if guess is None else "categorical"
            if isinstance(guess, str):
                schema.skipped[name] = guess
            elif kind not in kinds:
                schema.skipped[name] = f"{kind}, which this detector does not test"
            elif guess is None:
                numeric.append(name)
            else:
                schema.categorical.append(guess)
        for name, values in zip(numeric, _read_numbers(table, numeric).T, strict=True):
            schema.numeric.append(Numbers.learn(name, table.storage[name], values))
        return schema

    def read(self, table: Table, y: Any = None) -> Batch:
        """Align a table with the reference and turn it into plain arrays."""
        source = self._align(table)
        numbers = stored = _read_numbers(table, [source[column.name] for column in self.numeric])
        for j, column in enumerate(self.numeric):
            values = column.matched(stored[:, j], table.storage[source[column.name]])
            if values is not None:
                numbers = stored.copy("F") if numbers is stored else numbers
                numbers[:, j] = values
        numbers = numbers.view()
        numbers.flags.writeable = False
        codes = np.empty((table.n_rows, len(self.categorical)), np.int32, order="F")
        unseen = {}
        for j, levels in enumerate(self.categorical):
            codes[:, j], new_levels = levels.read(table, source[levels.name])
            if new_levels:
                unseen[levels.name] = new_levels
        return Batch(numbers, codes, unseen, table.native(list(source.values())), y)

    def extra_columns(self, table: Table) -> list[Any]:
        """The table's columns that the reference lacks."""
        if not self.is_named or table.frame is None:
            return []
        known = set(self.names)
        return [name for name in table.names if name not in known]

    def _align(self, table: Table) -> dict[Any, Any]:
        """For each column of the reference, its name in the table."""
        if not self.is_named or table.frame is None:
            if len(table.names) != len(self.names):
                raise ValueError(
                    f"X has {len(table.names)} features, but the reference has {len(self.names)}."
                )
            return dict(zip(self.names, table.names, strict=True))
        present = set(table.names)
        if missing := [name for name in self.tested_names if name not in present]:
            extra = self.extra_columns(table)
            also = f" Columns that the reference lacks: {extra}." if extra else ""
            raise ValueError(f"X is missing columns of the reference: {missing}.{also}")
        return {name: name for name in self.names if name in present}


def select_columns(names: list[Any], chosen: Any, parameter: str) -> set[Any]:
    """Resolve one name, several names or positions, or a boolean mask."""
    if chosen is None:
        return set()
    items = [chosen] if isinstance(chosen, str) or not isinstance(chosen, Iterable) else [*chosen]
    if len(items) == len(names) and all(isinstance(item, bool | np.bool_) for item in items):
        return {name for name, item in zip(names, items, strict=True) if item}
    selected, known = set(), set(names)
    for item in items:
        if item in known:
            selected.add(item)
        elif isinstance(item, int | np.integer) and -len(names) <= item < len(names):
            selected.add(names[item])
        else:
            raise ValueError(f"{parameter} names {item!r}, but the columns are {names}.")
    return selected


def _read_numbers(table: Table, sources: list[Any]) -> np.ndarray:
    stored = [
        j for j, source in enumerate(sources) if table.storage[source] in ("number", "float32")
    ]
    if sources and len(stored) == len(sources):
        return table.numbers(sources)
    numbers = np.empty((table.n_rows, len(sources)), order="F")
    if stored:
        numbers[:, stored] = table.numbers([sources[j] for j in stored])
    for j in sorted(set(range(len(sources))).difference(stored)):
        numbers[:, j] = parse_numbers(table, sources[j])
    return numbers
