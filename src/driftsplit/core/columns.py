"""What one column is (numbers, levels, or nothing to test), and how its values are read."""

from __future__ import annotations

import datetime as dt
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from driftsplit.core.numeric import single_precision
from driftsplit.core.table import Table

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE_FORMS = (
    r"\d{4}[-/]\d\d?[-/]\d\d?",
    r"\d\d?[-/.]\d\d?[-/.]\d{4}",
    r"(19|20)\d\d[-/](0[1-9]|1[0-2])",
    rf"\d\d?[- ]{_MONTH}[- ]\d\d(\d\d)?",
    rf"{_MONTH} \d\d?, \d{{4}}",
)
_DATE_TEXT = re.compile(rf"({'|'.join(_DATE_FORMS)})([ T]\d.*)?", re.IGNORECASE)
_NUMBER_TEXT = re.compile(r" *[-+]?(\d{1,30}|(?P<fraction>(\d*\.)?\d+([eE][-+]?\d+)?)) *")
_NUMBER = Real | Decimal | dt.timedelta | np.bool_
_FLOAT = float | np.floating
_BOOLEANS = (("False", "True"), ("0", "1"), ("false", "true"), ("FALSE", "TRUE"))
# In fewer rows, a real category can be all distinct by chance.
_LEAST_ROWS_FOR_ID = 20


def level_name(value: Any) -> str:
    """The text that identifies a level, so that 1, 1.0 and "1" are the same level."""
    if isinstance(value, _FLOAT) and float(value).is_integer():
        return str(int(value))
    return str(value)


def _spelt_numbers(texts: Iterable[str]) -> dict[float, list[str]]:
    """The texts that a file reader would take for numbers, such as "01" and "1.10", by value."""
    spellings = defaultdict(list)
    for match in filter(None, map(_NUMBER_TEXT.fullmatch, texts)):
        spellings[(float if match["fraction"] else int)(match[0])].append(match[0])
    return dict(spellings)


@dataclass
class Levels:
    """A categorical column. Codes run over its levels, then unseen, then missing."""

    name: Any
    levels: list[str]
    #: Whether the reference held any as numbers, whose spelling is then not known.
    was_parsed: bool = False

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
        self._spellings = _spelt_numbers(self.levels)
        self._ambiguous = {value for value, texts in self._spellings.items() if texts[1:]}
        copies = single_precision([*self._spellings]).tolist()
        self._spellings_of_copy = dict(zip(copies, self._spellings.values(), strict=True))
        if any(self._code_of.keys() <= set(pair) for pair in _BOOLEANS):
            for spellings in zip(*_BOOLEANS, strict=True):
                for level in set(self.levels) & set(spellings):
                    self._code_of |= dict.fromkeys(spellings, self._code_of[level])

    def read(self, table: Table, source: Any) -> tuple[np.ndarray, Counter[str]]:
        """The column's codes, and the counts of the levels that the reference lacks."""
        codes, distinct = _factorize(table, source)
        if self._ambiguous and table.storage[source] in ("number", "float32"):
            self._refuse_ambiguous(distinct)
        names = [level_name(value) for value in distinct]
        unseen_code = self.unseen_code
        recode = [self._code_of.get(name, unseen_code) for name in names]
        unseen: Counter[str] = Counter()
        if unseen_code in recode:
            counts = np.bincount(codes + 1, minlength=len(names) + 1)[1:].tolist()
            for i, value in enumerate(distinct):
                if recode[i] == unseen_code:
                    recode[i] = self._code_by_value(value)
                if recode[i] == unseen_code:
                    unseen[names[i]] += counts[i]
        return np.array([*recode, self.missing_code], np.int32)[codes], unseen

    def _code_by_value(self, value: Any) -> int:
        """The code of the level that is the same value, in another spelling or precision."""
        if isinstance(value, bool | np.bool_):
            words = (pair[int(value)] for pair in _BOOLEANS)
            return next((self._code_of[w] for w in words if w in self._code_of), self.unseen_code)
        if self.was_parsed and isinstance(value, str):
            value = next(iter(_spelt_numbers([value])), None)
        texts = self._spellings.get(value)
        if texts is None and isinstance(value, _FLOAT) and not float(value).is_integer():
            texts = self._spellings_of_copy.get(single_precision(value).item())
        return self.unseen_code if texts is None else self._code_of[texts[0]]

    def _refuse_ambiguous(self, numbers: list[Any]) -> None:
        for value in self._ambiguous.intersection(numbers):
            raise ValueError(
                f"Column {self.name!r} is text in the reference, but holds the number {value}, "
                f"which could be any of {self._spellings[value]}. Read the column as text."
            )


def _factorize(table: Table, source: Any) -> tuple[np.ndarray, list[Any]]:
    try:
        return table.factorize(source)
    except (TypeError, NotImplementedError) as error:
        raise ValueError(f"Column {source!r} holds lists or other nested values.") from error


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
    # A reader that guesses types block by block leaves "01" in some rows and 1 in others.
    spelt = _spelt_numbers(value for value in distinct if isinstance(value, str))
    own = [value for value in distinct if not (_is_quantity(value) and value in spelt)]
    return Levels(name, sorted(set(map(level_name, own))), any(map(_is_quantity, distinct)))


def _is_quantity(value: Any) -> bool:
    return isinstance(value, _NUMBER) and not isinstance(value, bool | np.bool_)


def _is_date(value: Any) -> bool:
    if isinstance(value, str):
        return _DATE_TEXT.fullmatch(value) is not None
    is_period = hasattr(value, "to_timestamp")
    return is_period or isinstance(value, dt.date | np.datetime64)


def _refuse_numbers_with_text(name: Any, distinct: list[Any]) -> None:
    texts = [value for value in distinct if isinstance(value, str)]
    fractions = sum(isinstance(value, float) and not value.is_integer() for value in distinct)
    if 0 < len(texts) < fractions:
        raise ValueError(
            f"Column {name!r} holds numbers and also text such as {texts[0]!r}. Convert it to "
            "numbers, or name it in categorical_features."
        )
