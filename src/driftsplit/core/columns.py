"""What one column is (numbers, levels, or nothing to test), and how its values are read."""

from __future__ import annotations

import datetime as dt
import re
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from driftsplit.core.table import Table

_DATE_TEXT = re.compile(r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([ T]\d.*)?")
_FRACTION_TEXT = re.compile(r"-?\d+(\.\d+|(\.\d+)?e-\d+)")
_NUMBER = Real | Decimal | dt.timedelta | np.bool_
_FLOAT = float | np.floating
_BOOLEANS = (("False", "True"), ("0", "1"), ("false", "true"), ("FALSE", "TRUE"))
# In fewer rows, a real category can be all distinct by chance.
_LEAST_ROWS_FOR_ID = 20
# Ties rarer than one row in this many are too light for float32 rounding to show.
_ROWS_SEARCHED_FOR_TIES = 20_000


def level_name(value: Any) -> str:
    """The text that identifies a level, so that 1, 1.0 and "1" are the same level."""
    if isinstance(value, _FLOAT) and float(value).is_integer():
        return str(int(value))
    return str(value)


@dataclass
class Levels:
    """A categorical column. Codes run over its levels, then unseen, then missing."""

    name: Any
    levels: list[str]

    @property
    def unseen_code(self) -> int:
        return len(self.levels)

    @property
    def missing_code(self) -> int:
        return len(self.levels) + 1

    @property
    def n_codes(self) -> int:
        return len(self.levels) + 2

    def __post_init__(self) -> None:
        self._code_of = {level: code for code, level in enumerate(self.levels)}
        fractions = list(filter(_FRACTION_TEXT.fullmatch, self.levels))
        copies = _rounded(np.array(fractions, dtype=float)).tolist()
        self._code_of_copy = dict(
            zip(copies, map(self._code_of.__getitem__, fractions), strict=True)
        )
        if any(self._code_of.keys() <= set(pair) for pair in _BOOLEANS):
            for spellings in zip(*_BOOLEANS, strict=True):
                for level in set(self.levels) & set(spellings):
                    self._code_of |= dict.fromkeys(spellings, self._code_of[level])

    def read(self, table: Table, source: Any) -> tuple[np.ndarray, Counter[str]]:
        """The column's codes, and the counts of the levels that the reference lacks."""
        codes, distinct = _factorize(table, source)
        names = [level_name(value) for value in distinct]
        unseen_code = self.unseen_code
        recode = [self._code_of.get(name, unseen_code) for name in names]
        unseen: Counter[str] = Counter()
        if unseen_code in recode:
            counts = np.bincount(codes + 1, minlength=len(names) + 1)[1:].tolist()
            for i, value in enumerate(distinct):
                if recode[i] == unseen_code and isinstance(value, float):
                    recode[i] = self._float32_twin(value)
                if recode[i] == unseen_code:
                    unseen[names[i]] += counts[i]
        return np.array([*recode, self.missing_code], np.int32)[codes], unseen

    def _float32_twin(self, value: float) -> int:
        """The code of the level that is this number's float32 copy, or whose copy it is."""
        as_copy = self._code_of.get(level_name(_rounded(np.array(value)).item()))
        return self._code_of_copy.get(value, self.unseen_code) if as_copy is None else as_copy


@dataclass
class Numbers:
    """A numeric column, with what it takes to compare float32 and float64 copies of it."""

    name: Any
    is_float32: bool
    ties: np.ndarray

    @classmethod
    def learn(cls, table: Table, name: Any, values: np.ndarray) -> Numbers:
        step = -(-len(values) // _ROWS_SEARCHED_FOR_TIES)
        distinct, counts = np.unique(values[::step], return_counts=True)
        ties = distinct[(counts > 1) & np.isfinite(distinct)]
        if (_rounded(ties) == ties).all():
            ties = ties[:0]
        return cls(name, table.storage[name] == "float32", ties)

    def needs_matching(self, storage: str) -> bool:
        return self.ties.size > 0 if storage == "float32" else self.is_float32

    def match_precision(self, values: np.ndarray) -> np.ndarray:
        """Round to a float32 reference, or restore the ties that a float32 batch rounded."""
        if self.is_float32:
            return _rounded(values)
        rounded_ties = _rounded(self.ties)
        nearest = np.searchsorted(rounded_ties, values).clip(max=len(self.ties) - 1)
        return np.where(rounded_ties[nearest] == values, self.ties[nearest], values)


def _factorize(table: Table, source: Any) -> tuple[np.ndarray, list[Any]]:
    try:
        return table.factorize(source)
    except (TypeError, NotImplementedError) as error:
        raise ValueError(f"Column {source!r} holds lists or other nested values.") from error


def _rounded(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return values.astype(np.float32).astype(float)


def parse_numbers(table: Table, source: Any) -> np.ndarray:
    """Read a column that should hold numbers but is not stored as such."""
    codes, distinct = _factorize(table, source)
    for value in distinct:
        if not isinstance(value, _NUMBER):
            raise ValueError(
                f"Column {source!r} is numeric in the reference, but holds {value!r} "
                f"({type(value).__name__}). Convert it to numbers first."
            )
    numbers = [v.total_seconds() if isinstance(v, dt.timedelta) else float(v) for v in distinct]
    return np.array([*numbers, np.nan])[codes]


def guess_kind(table: Table, name: Any, *, categorical: bool) -> Levels | str | None:
    """A column's levels, or the reason to skip it, or None if it holds numbers."""
    storage = table.storage[name]
    if storage in ("number", "float32") and not categorical:
        return None
    if storage == "date" and not categorical:
        return "dates"
    try:
        codes, distinct = table.factorize(name)
    except (TypeError, NotImplementedError):
        return "lists or other nested values"
    if distinct and not categorical:
        if all(_is_date(value) for value in distinct):
            return "dates"
        if storage == "other":
            if all(_is_quantity(value) for value in distinct):
                return None
            _refuse_numbers_with_text(name, distinct)
        if len(distinct) == np.count_nonzero(codes >= 0) >= _LEAST_ROWS_FOR_ID:
            return "unique in every row, like an ID"
    return Levels(name, sorted({level_name(value) for value in distinct}))


def _is_quantity(value: Any) -> bool:
    return isinstance(value, _NUMBER) and not isinstance(value, bool | np.bool_)


def _is_date(value: Any) -> bool:
    if isinstance(value, str):
        return _DATE_TEXT.fullmatch(value) is not None
    return isinstance(value, dt.date | np.datetime64)


def _refuse_numbers_with_text(name: Any, distinct: list[Any]) -> None:
    texts = [value for value in distinct if isinstance(value, str)]
    fractions = sum(isinstance(value, float) and not value.is_integer() for value in distinct)
    if 0 < len(texts) < fractions:
        raise ValueError(
            f"Column {name!r} holds numbers and also text such as {texts[0]!r}. Convert it to "
            "numbers, or name it in categorical_features."
        )
