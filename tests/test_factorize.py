"""Long columns, which each frame library codes in its own way."""

import datetime as dt
from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import driftsplit as ds
from driftsplit._tables.table import Table

TEXT = ["b", "a", None, "late", "ü"]
VALUES = {
    "text": TEXT,
    "booleans": [True, True, None, False, False],
    "integers": [7, -1, None, 2**40, 0],
    "floats": [0.5, 2.0, None, float("nan"), 1e30],
    "dates": [dt.date(2024, 1, 1), dt.date(2024, 1, 2), None, dt.date(1999, 1, 1), None],
    "decimals": [Decimal("1.5"), Decimal("2.5"), None, Decimal("0.1"), None],
    "gaps first": [None, None, None, "x", "y"],
}


def long_column(values, rng):
    """The last two values first appear far down."""
    return [values[i] for i in [*rng.integers(3, size=5000), *rng.integers(5, size=1000)]]


def assert_codes_spell(frame, items):
    codes, distinct = Table.of(frame).factorize("x")
    expected = [item if item == item else None for item in items]
    assert [[*distinct, None][code] for code in codes] == expected
    assert sorted(distinct) == sorted(set(expected) - {None})


@pytest.mark.parametrize("build", [pl.DataFrame, pa.table])
@pytest.mark.parametrize("kind", VALUES)
def test_codes_spell_the_column(kind, build, rng):
    items = long_column(VALUES[kind], rng)
    assert_codes_spell(build({"x": items}), items)


@pytest.mark.parametrize("are_shared", [True, False])
def test_an_array_of_objects(are_shared, rng):
    items = long_column(["first", "second", None, "late", "later"], rng)
    if not are_shared:
        items = [item and item[:1] + item[1:] for item in items]
    codes, distinct = Table.of(np.array([items, items], dtype=object).T).factorize(1)
    assert [[*distinct, None][code] for code in codes] == items
    assert len(distinct) == 4


def test_stored_categories_in_chunks_with_levels_that_no_row_has(rng):
    items = long_column(TEXT, rng)
    parts = ["unused", *items[:3000]], items[3000:]
    chunks = pa.chunked_array([pa.array(part).dictionary_encode() for part in parts])
    assert_codes_spell(pa.table({"x": chunks})[1:], items)
    for dtype in (pl.Categorical, pl.Enum(["unused", "ü", "a", "late", "b"])):
        frame = pl.DataFrame({"x": ["unused", *items]}, schema={"x": dtype})
        assert_codes_spell(frame[1:], items)
        assert_codes_spell(frame[1:].to_arrow(), items)


SPELLINGS = [(False, True), (0, 1), ("false", "true"), ("FALSE", "TRUE")]


@pytest.mark.parametrize("new", SPELLINGS)
@pytest.mark.parametrize("old", SPELLINGS)
def test_booleans_in_another_spelling_are_the_same_levels(old, new):
    detector = ds.ChiSquaredDetector().fit(np.repeat(old, [300, 100])[:, None])
    assert detector.detect(np.repeat(new, [150, 50])[:, None]).effect == 0
    plain = ds.ChiSquaredDetector().fit(np.repeat(["a", "b"], [300, 100])[:, None])
    expected = plain.detect(np.repeat(["a", "b"], [50, 150])[:, None])
    assert expected.drift
    assert detector.detect(np.repeat(new, [50, 150])[:, None]).effect == expected.effect
