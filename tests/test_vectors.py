"""Columns that hold a vector in each cell."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import driftsplit as ds
from tests.support import NUMERIC, make

TOPICS = np.random.default_rng(0).normal(size=(6, 48))


def rows(n_rows, seed, new_share=0.0, shift=0.0):
    rng = np.random.default_rng(seed)
    topic = np.where(rng.random(n_rows) < new_share, 5, rng.integers(5, size=n_rows))
    vectors = (TOPICS[topic] + rng.normal(size=(n_rows, 48)) + shift).astype(np.float32)
    return pd.DataFrame({"age": rng.normal(size=n_rows), "text": list(vectors)}), topic % 2


X, Y = rows(1000, 0)
FIXED = pa.schema({"age": pa.float64(), "text": pa.list_(pa.float32(), 48)})
FORMS = {
    "lists": lambda frame: frame.assign(
        text=[None if v is None else v.tolist() for v in frame["text"]]
    ),
    "arrow": lambda frame: pa.Table.from_pandas(frame, FIXED),
    "arrow-backed": lambda frame: pa.Table.from_pandas(frame, FIXED).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
    "text, with empty lists for gaps": lambda frame: frame.assign(
        text=["[]" if v is None else str(v.tolist()) for v in frame["text"]]
    ),
    "polars list": pl.from_pandas,
    "polars array": lambda frame: pl.from_arrow(pa.Table.from_pandas(frame, FIXED)),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_new_topic_in_any_container(form):
    batch = rows(600, 1, new_share=0.1)[0]
    batch.loc[[3, 4], "text"] = None
    expected = ds.TabularDetector().fit(X).detect(batch)
    assert (expected.drifted_features, set(expected.features)) == (["text"], {"age", "text"})
    assert expected.reason == "1 of 2 columns changed."
    assert ds.TabularDetector().fit(FORMS[form](X)).detect(FORMS[form](batch)) == expected


def test_false_alarms_hold_though_the_reference_chose_the_directions():
    alarms = [
        ds.TabularDetector().fit(rows(200, seed)[0]).detect(rows(1000, 100 + seed)[0]).drift
        for seed in range(60)
    ]
    assert sum(alarms) <= 7
    assert not ds.TabularDetector().fit(X).detect(X).drift


@pytest.mark.parametrize("name", NUMERIC)
def test_every_detector_names_it_as_one(name, tmp_path):
    ds.save(make(name).fit(X[:400], Y[:400]), tmp_path / "detector")
    result = ds.load(tmp_path / "detector").detect(rows(300, 2, shift=8)[0])
    assert result.drifted_features == ["text"]
    assert {*result.features, *result.skipped} == {"age", "text"}


def test_in_a_scan_and_its_report():
    frame = pd.concat([X, rows(300, 1)[0], rows(300, 2, new_share=0.2)[0]])
    history = ds.scan(ds.TabularDetector(), frame, window=300, reference=1000)
    assert [window.drifted_features for window in history] == [[], ["text"]]
    assert set(history[0].psi) == {"age", "text"}
    assert not history[1].faults
    assert "text[" not in history.to_html()


def test_vectors_that_dask_has_turned_into_text():
    detector = ds.TabularDetector().fit(dd.from_pandas(X, npartitions=2))
    assert not detector.detect(rows(600, 1)[0]).drift
    assert detector.detect(dd.from_pandas(rows(600, 1, 0.1)[0], 2)).drifted_features == ["text"]


def test_other_nested_values():
    ragged = X.assign(tags=[[1] * (i % 3) for i in range(1000)], words=[["a", "b"]] * 1000)
    detector = ds.TabularDetector().fit(ragged)
    assert set(detector.detect(ragged).skipped) == {"tags", "words"}
    with pytest.raises(
        ValueError, match="vectors of 48 numbers in the reference, but here vectors of 2"
    ):
        detector.detect(ragged.assign(text=[[1.0, 2.0]] * 1000))
    with pytest.raises(ValueError, match="row 0 holds 'lost'"):
        detector.detect(ragged.assign(text="lost"))
    assert detector.detect(ragged.assign(text=None)).drifted_features == ["text"]
