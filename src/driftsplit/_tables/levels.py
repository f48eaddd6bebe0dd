"""A categorical column: its levels, and how a batch's values are matched with them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from driftsplit._tables.numbers import factorize_flat, single_precision
from driftsplit._tables.table import STORED_NUMBERS, Table
from driftsplit._tables.values import is_quantity, level_name, spelt_numbers

_BOOLEANS = (("False", "True"), ("0", "1"), ("false", "true"), ("FALSE", "TRUE"))
# What the usual CSV readers turn into a gap.
_GAP_SPELLINGS = frozenset(
    ["", "NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NULL", "null", "None", "NaN", "nan"]
)


@dataclass
class Levels:
    """A categorical column. Codes run over its levels, then unseen, then missing.

    Attributes
    ----------
    was_parsed : bool
        Whether the reference held any level as a number, whose spelling is then not known.
    merges_gaps : bool
        Whether a gap counts as the level, such as "NA", that a reader would turn into one.
    """

    name: Hashable
    levels: list[str]
    was_parsed: bool = False
    merges_gaps: bool = False

    @classmethod
    def learn(cls, name: Hashable, distinct: list[Hashable]) -> Levels:
        """From the column's distinct values."""
        # A reader that guesses types block by block leaves "01" in some rows and 1 in others.
        spelt = spelt_numbers(value for value in distinct if isinstance(value, str))
        numbers = {value for value in distinct if not isinstance(value, str) and is_quantity(value)}
        own = [value for value in distinct if not (value in numbers and value in spelt)]
        return cls(name, sorted(set(map(level_name, own))), bool(numbers), merges_gaps=True)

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
        self._spellings = spelt_numbers(self.levels)
        self._ambiguous = {value for value, texts in self._spellings.items() if texts[1:]}
        copies = single_precision([*self._spellings]).tolist()
        self._spellings_of_copy = dict(zip(copies, self._spellings.values(), strict=True))
        if any(self._code_of.keys() <= set(pair) for pair in _BOOLEANS):
            for spellings in zip(*_BOOLEANS, strict=True):
                for level in set(self.levels) & set(spellings):
                    self._code_of |= dict.fromkeys(spellings, self._code_of[level])
        self._gap_code = self.missing_code
        gap_like = sorted(_GAP_SPELLINGS.intersection(self.levels))
        if gap_like and self.merges_gaps:
            self._gap_code = self._code_of[gap_like[0]]
            self._code_of |= dict.fromkeys(gap_like, self._gap_code)

    def read(self, table: Table, source: Hashable) -> tuple[np.ndarray, Counter[str]]:
        """The column's codes, and the counts of the levels that the reference lacks."""
        codes, distinct = factorize_flat(table, source)
        if self._ambiguous and table.storage[source] in STORED_NUMBERS:
            self._refuse_ambiguous(distinct)
        recode = self.codes_of(distinct)
        unseen: Counter[str] = Counter()
        if self.unseen_code in recode:
            counts = np.bincount(codes + 1, minlength=len(distinct) + 1)[1:].tolist()
            for value, code, count in zip(distinct, recode, counts, strict=True):
                if code == self.unseen_code:
                    unseen[level_name(value)] += count
        return np.array([*recode, self._gap_code], np.int32)[codes], unseen

    def codes_of(self, values: list[Hashable]) -> list[int]:
        """The code of each value that is not missing."""
        codes = [self._code_of.get(level_name(value), -1) for value in values]
        if -1 in codes:
            for i, value in enumerate(values):
                if codes[i] < 0:
                    codes[i] = self._code_by_value(value)
        return codes

    def _code_by_value(self, value: Hashable) -> int:
        """The code of the level that is the same value, in another spelling or precision."""
        if isinstance(value, bool | np.bool_):
            words = [pair[int(value)] for pair in _BOOLEANS]
            known = [self._code_of[word] for word in words if word in self._code_of]
            return known[0] if known else self.unseen_code
        if self.was_parsed and isinstance(value, str):
            value = next(iter(spelt_numbers([value])), None)
        if not isinstance(value, int | float | np.number):
            return self.unseen_code
        number = value.item() if isinstance(value, np.number) else value
        texts = self._spellings.get(number)
        if texts is None and not float(number).is_integer():
            texts = self._spellings_of_copy.get(single_precision(number).item())
        return self.unseen_code if texts is None else self._code_of[texts[0]]

    def _refuse_ambiguous(self, numbers: list[Hashable]) -> None:
        for value in self._ambiguous.intersection(numbers):
            raise ValueError(
                f"Column {self.name!r} is text in the reference, but holds the number {value}, "
                f"which could be any of {self._spellings[value]}. Read the column as text."
            )
