"""The columns of the reference, learnt once, and the plain arrays that any batch becomes."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from driftsplit._tables.batch import Batch
from driftsplit._tables.kinds import LIKE_AN_ID, NESTED, guess_kind, id_columns
from driftsplit._tables.levels import Levels
from driftsplit._tables.numbers import Numbers, read_numbers
from driftsplit._tables.table import Table, select_columns
from driftsplit._tables.vectors import Part, Vectors, owner, read_vectors
from driftsplit._typing import ColumnLike, Columns

IGNORED = "ignored on request"
STORED_INDEX = "a stored pandas index"


@dataclass
class Schema:
    """The reference's columns: which are numeric, which categorical, which skipped and why.

    Attributes
    ----------
    is_named, is_flat : bool
        As in `Table`.
    set_aside : tuple
        The skipped columns that are known to be no features, such as the time.
    vectors : list of Vectors
        Their parts are the last of the numeric columns.
    """

    names: list[Hashable]
    is_named: bool
    numeric: list[Numbers]
    categorical: list[Levels]
    skipped: dict[Hashable, str]
    is_flat: bool = False
    set_aside: tuple[Hashable, ...] = ()
    vectors: list[Vectors] = field(default_factory=list)

    @property
    def numeric_names(self) -> list[Hashable]:
        return [column.name for column in self.numeric]

    @property
    def categorical_names(self) -> list[Hashable]:
        return [column.name for column in self.categorical]

    @property
    def tested_names(self) -> list[Hashable]:
        """The numeric columns, then the categorical ones."""
        return self.numeric_names + self.categorical_names

    @property
    def column_names(self) -> list[Hashable]:
        """The same as the user knows them, with a vector as one."""
        names = self.tested_names
        return list(dict.fromkeys(map(owner, names))) if self.vectors else names

    def by_column(self, values: np.ndarray) -> np.ndarray:
        """From the tested columns on the last axis to `column_names`, by a vector's largest."""
        if not self.vectors:
            return values
        names = self.tested_names
        starts = [j for j, name in enumerate(names) if not (isinstance(name, Part) and name.index)]
        return np.maximum.reduceat(values, starts, axis=-1)

    @classmethod
    def learn(
        cls,
        table: Table,
        ignore: Columns = None,
        categorical: Columns = None,
        not_features: Mapping[Hashable, str] | None = None,
        *,
        whole_vectors: bool = False,
    ) -> Schema:
        """Guess each column's kind. `not_features` maps further columns to why they are none."""
        left_out = dict.fromkeys(table.index_names, STORED_INDEX)
        left_out |= not_features or {}
        set_aside = tuple(left_out)
        left_out |= dict.fromkeys(select_columns(table.names, ignore, "ignore_features"), IGNORED)
        forced = select_columns(table.names, categorical, "categorical_features")
        schema = cls(table.names, table.is_named, [], [], {}, table.is_flat, set_aside)
        numeric = []
        for name in table.names:
            guess = left_out.get(name) or guess_kind(table, name, categorical=name in forced)
            vectors = np.empty(0)
            if guess == NESTED:
                with suppress(ValueError):
                    vectors = read_vectors(table, name)
            if vectors.size:
                schema.vectors.append(Vectors.learn(name, vectors, whole=whole_vectors))
            elif isinstance(guess, str):
                schema.skipped[name] = guess
            elif guess is None:
                numeric.append(name)
            else:
                schema.categorical.append(guess)
        for name, values in zip(numeric, read_numbers(table, numeric).T, strict=True):
            schema.numeric.append(Numbers.learn(name, table.storage[name], values))
        return schema._with_vectors(schema.numeric, schema.vectors)

    def _with_vectors(self, plain: list[Numbers], vectors: list[Vectors]) -> Schema:
        parts = [Part(column.name, i) for column in vectors for i in range(column.n_parts)]
        numeric = [*plain, *(Numbers(part, False, np.empty(0), np.empty(0)) for part in parts)]
        return replace(self, numeric=numeric, vectors=vectors)

    def with_vectors_in_brief(self, reference: Table) -> Schema:
        """The same, with each vector read as a few parts rather than whole."""
        source = self.align(reference)
        vectors = [
            Vectors.learn(one.name, read_vectors(reference, source[one.name]), whole=False)
            for one in self.vectors
        ]
        plain = [column for column in self.numeric if not isinstance(column.name, Part)]
        return self._with_vectors(plain, vectors)

    def without_ids(self, reference: Batch, kept: Collection[Hashable]) -> tuple[Schema, Batch]:
        """Skip the IDs, but for the `kept` ones, unless nothing else is left to test."""
        names = self.tested_names
        ids = {names[j] for j in id_columns(reference)}.difference(kept)
        ids = {name for name in ids if not isinstance(name, Part)}
        if not ids or len(ids) == len(names):
            return self, reference
        return self._without({name: LIKE_AN_ID for name in names if name in ids}, reference)

    def of_kinds(self, reference: Batch, kinds: Collection[str]) -> tuple[Schema, Batch]:
        """Skip the columns that are not "numeric" or "categorical", as `kinds` says."""
        reasons: dict[Hashable, str] = {}
        for kind, names in (
            ("numeric", self.numeric_names),
            ("categorical", self.categorical_names),
        ):
            if kind not in kinds:
                reasons |= dict.fromkeys(names, f"{kind}, which this detector does not test")
        return self._without(reasons, reference) if reasons else (self, reference)

    def _without(self, reasons: dict[Hashable, str], reference: Batch) -> tuple[Schema, Batch]:
        numeric = [j for j, name in enumerate(self.numeric_names) if name not in reasons]
        categorical = [j for j, name in enumerate(self.categorical_names) if name not in reasons]
        schema = replace(
            self,
            numeric=[self.numeric[j] for j in numeric],
            categorical=[self.categorical[j] for j in categorical],
            skipped=self.skipped | {owner(name): why for name, why in reasons.items()},
            vectors=[one for one in self.vectors if Part(one.name, 0) not in reasons],
        )
        numbers, codes = reference.numbers[:, numeric], reference.codes[:, categorical]
        return schema, replace(reference, numbers=numbers, codes=codes)

    def read(
        self, table: Table, y: ColumnLike | None = None, weight: np.ndarray | None = None
    ) -> Batch:
        """Align a table with the reference and turn it into plain arrays."""
        source = self.align(table)
        n_plain = len(self.numeric) - sum(column.n_parts for column in self.vectors)
        stored = read_numbers(table, [source[column.name] for column in self.numeric[:n_plain]])
        if self.vectors:
            parts = [column.read(table, source[column.name]) for column in self.vectors]
            stored = np.hstack([stored, *parts], dtype=float)
        numbers = stored
        for j, column in enumerate(self.numeric):
            if not (column.is_float32 or column.ties.size):
                continue
            values = column.matched(stored[:, j], table.storage[source[column.name]])
            if values is None:
                continue
            if numbers is stored:
                numbers = stored.copy("F")
            numbers[:, j] = values
        numbers = numbers.view()
        numbers.flags.writeable = False
        codes = np.empty((table.n_rows, len(self.categorical)), np.int32, order="F")
        unseen = {}
        for j, levels in enumerate(self.categorical):
            codes[:, j], new_levels = levels.read(table, source[levels.name])
            if new_levels:
                unseen[levels.name] = new_levels
        return Batch(numbers, codes, unseen, table.native(list(source.values())), y, weight)

    def extra_columns(self, table: Table) -> list[Hashable]:
        """The table's columns that the reference lacks."""
        if not (self.is_named and table.is_named) or table.names == self.names:
            return []
        known = {*self.names, *table.index_names}
        return [name for name in table.names if name not in known]

    def align(self, table: Table) -> dict[Hashable, Hashable]:
        """For each column of the reference, its name in the table."""
        by_name = self.is_named and table.is_named
        is_renamed_series = table.is_flat and len(self.names) == 1
        if not by_name or is_renamed_series:
            if len(table.names) != len(self.names):
                raise ValueError(
                    f"X has {len(table.names)} features, but the reference has {len(self.names)}."
                )
            return dict(zip(self.names, table.names, strict=True))
        present = set(table.names)
        missing = [name for name in self.column_names if name not in present]
        if missing:
            extra = self.extra_columns(table)
            also = f" Columns that the reference lacks: {extra}." if extra else ""
            raise ValueError(f"X is missing columns of the reference: {missing}.{also}")
        return {name: name for name in self.names if name in present}
