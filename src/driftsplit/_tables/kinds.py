"""What each column is: numbers, levels, or nothing to test."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from driftsplit._tables.batch import Batch, row_hashes
from driftsplit._tables.levels import Levels
from driftsplit._tables.table import STORED_NUMBERS, Table
from driftsplit._tables.values import is_date, is_quantity
from driftsplit._tables.vectors import is_written_vector
from driftsplit.summary import sample_positions

DATES = "dates"
NESTED = "nested values that are not numeric vectors of one length"
LIKE_AN_ID = "unique in every row, like an ID"
# In fewer rows, a real category can be all distinct by chance.
_LEAST_ROWS_FOR_ID = 20
# A quantity that should repeat this often, and never does, has a chance of 1 in 20,000.
_REPEATS_EXPECTED = 10
_LEAST_ROWS_IN_ORDER = 100
_ROWS_SEARCHED_FOR_IDS = 20_000
_ROWS_PROBED = 32
# With fewer columns, one of them may well decide all the others.
_LEAST_COLUMNS_FOR_COPIES = 4
_MOST_COPIES = 20


def guess_kind(table: Table, name: Hashable, *, categorical: bool) -> Levels | str | None:
    """A column's levels, or the reason to skip it, or None if it holds numbers."""
    storage = table.storage[name]
    if storage in STORED_NUMBERS and not categorical:
        return None
    if storage == "date" and not categorical:
        return DATES
    try:
        codes, distinct = table.factorize(name)
    except (TypeError, NotImplementedError):
        return NESTED
    if distinct and not categorical:
        if all(map(is_written_vector, distinct[:_ROWS_PROBED])):
            return NESTED
        if all(is_date(value) for value in distinct):
            return DATES
        if storage == "other":
            if all(is_quantity(value) for value in distinct):
                return None
            _refuse_numbers_with_text(name, distinct)
        if len(distinct) == np.count_nonzero(codes >= 0) >= _LEAST_ROWS_FOR_ID:
            return LIKE_AN_ID
    return Levels.learn(name, distinct)


def _refuse_numbers_with_text(name: Hashable, distinct: list[Hashable]) -> None:
    texts = [value for value in distinct if isinstance(value, str)]
    fractions = sum(isinstance(value, float) and not value.is_integer() for value in distinct)
    if 0 < len(texts) < fractions:
        raise ValueError(
            f"Column {name!r} holds numbers and also text such as {texts[0]!r}. Convert it to "
            "numbers, or name it in categorical_features."
        )


def id_columns(reference: Batch) -> list[int]:
    """The positions, among the numeric and then the categorical columns, of those that are IDs.

    An ID repeats only where the whole row does.
    """
    head = reference.numbers[:_ROWS_PROBED]
    whole = np.flatnonzero(~(np.floor(head) < head).any(axis=0))
    n_numeric = reference.numbers.shape[1]
    candidates = [*whole.tolist(), *range(n_numeric, n_numeric + reference.codes.shape[1])]
    if not candidates:
        return []
    rows = sample_positions(len(reference), _ROWS_SEARCHED_FOR_IDS, 0)
    numbers, codes = reference.numbers[rows], reference.codes[rows]
    columns = [*numbers.T, *codes.T]
    found = []
    for j in candidates:
        distinct, first = _distinct(columns[j])
        if len(distinct) < max(_LEAST_ROWS_FOR_ID, len(rows) / _MOST_COPIES):
            continue
        if j < n_numeric and not _counts_rows(distinct, first):
            continue
        is_unique = len(distinct) == np.count_nonzero(np.isfinite(columns[j]))
        if is_unique and j >= n_numeric:
            continue  # Levels that repeat outside this sample.
        if is_unique or _repeats_with_its_row(numbers, codes, j, len(distinct)):
            found.append(j)
    return found


def _distinct(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    known = column[np.isfinite(column)]
    if np.ptp(known if known.size else [0]) < len(column) / _MOST_COPIES:
        return known[:0], known[:0]  # Too narrow a range for that many whole numbers.
    return np.unique(known, return_index=True)


def _counts_rows(distinct: np.ndarray, first_rows: np.ndarray) -> bool:
    """Whether whole numbers lie too densely never to repeat by chance, or only ever rise."""
    if (np.floor(distinct) < distinct).any() or np.abs(distinct).max() > 2**63:
        return False
    expected_repeats = len(distinct) / (2 * np.median(np.diff(distinct)))
    only_rises = len(distinct) >= _LEAST_ROWS_IN_ORDER and (np.diff(first_rows) > 0).all()
    return bool(expected_repeats >= _REPEATS_EXPECTED or only_rises)


def _repeats_with_its_row(numbers: np.ndarray, codes: np.ndarray, j: int, n_values: int) -> bool:
    n_numeric = numbers.shape[1]
    if n_numeric + codes.shape[1] < _LEAST_COLUMNS_FOR_COPIES:
        return False
    if len(np.unique(row_hashes(numbers, codes))) != n_values:
        return False
    if j < n_numeric:
        others = row_hashes(np.delete(numbers, j, axis=1), codes)
    else:
        others = row_hashes(numbers, np.delete(codes, j - n_numeric, axis=1))
    return len(np.unique(others)) > n_values / 2
