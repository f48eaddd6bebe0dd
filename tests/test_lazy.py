"""Tables that come in parts: Dask on a real cluster, polars LazyFrames and Arrow data sets."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
from distributed import Client, LocalCluster

import driftsplit as ds
from driftsplit._tables import partitions
from tests.support import customers, make

X, Y = customers(1500, seed=1)
BATCH, BATCH_Y = customers(1800, seed=3)
BATCH["income"] += 2
pytestmark = pytest.mark.xdist_group("dask")


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(params=["dask", "polars", "dataset", "scanner", "reader", "iterator"])
def in_parts(request, tmp_path):
    def convert(frame):
        table, path = pa.Table.from_pandas(frame), tmp_path / f"{len(frame)}.parquet"
        frame.to_parquet(path, row_group_size=400)
        if request.param == "dask":
            request.getfixturevalue("client")
        return {
            "dask": lambda: dd.from_pandas(frame, npartitions=7),
            "polars": lambda: pl.scan_parquet(path),
            "dataset": lambda: pyarrow.dataset.dataset(path),
            "scanner": lambda: pyarrow.dataset.dataset(path).scanner(),
            "reader": lambda: table.to_reader(max_chunksize=250),
            "iterator": lambda: (frame[i : i + 250] for i in range(0, len(frame), 250)),
        }[request.param]()

    return convert


@pytest.mark.parametrize("name", ["tabular", "psi", "features", "scores", "performance"])
def test_parts_give_the_result_of_the_whole(name, in_parts):
    expected = make(name).fit(X, Y).detect(BATCH, BATCH_Y)
    assert make(name).fit(in_parts(X), Y).detect(in_parts(BATCH), BATCH_Y) == expected


def test_fit_takes_an_even_bounded_sample(in_parts, monkeypatch):
    monkeypatch.setattr(partitions, "SAMPLE_ROWS", 500)
    rows = np.arange(5000)
    sample = partitions.reference_rows(in_parts(pd.DataFrame({"row": rows})), y=rows)
    kept = np.asarray(sample.beside["y"])
    assert (np.asarray(sample.X["row"]) == kept).all()
    assert (len(kept), sample.share) == (500, 0.1)
    assert (np.diff(kept) > 0).all()
    assert np.bincount(kept // 1000) == pytest.approx([100] * 5, abs=30)


@pytest.mark.parametrize("n_labels", [1400, 1600])
def test_labels_of_another_length(in_parts, n_labels):
    with pytest.raises(ValueError, match="labels"):
        make("features").fit(in_parts(X), np.resize(Y, n_labels))


def test_a_dask_array_with_dask_labels(client, rng):
    old, new = rng.normal(size=(2, 30_000, 4))
    labels = da.from_array(old[:, 0] > 0, chunks=7000)
    for name in ("ks", "features"):
        detector = make(name).fit(da.from_array(old, chunks=(7000, 3)), labels)
        expected = make(name).fit(old, old[:, 0] > 0).detect(new)
        assert detector.detect(da.from_array(new, chunks=(4000, 2))) == expected


def test_the_workers_do_the_summarising(client):
    class Whereabouts(ds.KSDetector):
        def _summarise(self, batch):
            from distributed import get_worker

            return [get_worker().address]

    summary = Whereabouts().fit(X).summarise(dd.from_pandas(BATCH, npartitions=9))
    assert len(summary.value) == 9
    assert set(summary.value) <= set(client.nthreads())


@pytest.mark.parametrize(
    "options",
    [
        {"window": 400, "reference": 1300},
        {"window": 300},
        {"time": "day", "period": "week", "reference": "2024-02-19"},
        {"time": "day"},
    ],
    ids=str,
)
def test_scan_on_dask_is_the_scan_in_memory(client, options):
    frame = pd.concat([X, BATCH], ignore_index=True).assign(target=[*Y, *BATCH_Y])
    if "time" in options:
        minutes = 45 * frame.index + 20_000 * (frame.index > 2500)
        frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(minutes, "min")
        frame = frame.sample(frac=1, random_state=0, ignore_index=True)
    expected = ds.scan(ds.TabularDetector(), frame, "target", **options)
    history = ds.scan(
        ds.TabularDetector(), dd.from_pandas(frame, npartitions=5), "target", **options
    )
    assert history.drifted_features == ["income"]
    assert (history.windows, history.reference) == (expected.windows, expected.reference)


def test_late_labels_audits_and_segments_on_dask(client):
    rows, late = BATCH.assign(y=BATCH_Y), X[:600].assign(y=1 - Y[:600])
    here, there = (make("performance").fit(X, Y) for _ in range(2))
    here.update(late, "y")
    there.update(dd.from_pandas(late, npartitions=3), "y")
    assert there.detect(BATCH) == here.detect(BATCH)
    spread = dd.from_pandas(BATCH, npartitions=4)
    audit = there.audit(spread, n_labels=30)
    assert audit.judge(BATCH_Y[audit.rows]) == here.audit(BATCH, 30).judge(BATCH_Y[audit.rows])
    assert there.locate(dd.from_pandas(rows, npartitions=4), "y") == here.locate(rows, "y")
    segmented = ds.SegmentedDetector(by="plan")
    expected = segmented.fit(X).detect(BATCH)
    result = segmented.fit(dd.from_pandas(X, npartitions=3)).detect(spread)
    assert result.drift
    assert result.segments == expected.segments


@pytest.mark.parametrize("options", [{}, {"label_delay": 1}, {"n_labels": 30}], ids=str)
def test_a_scan_with_labels_on_dask(client, options):
    frame = pd.concat([X, BATCH], ignore_index=True).assign(y=[*Y, *(1 - BATCH_Y)])
    frame["score"] = 1 / (1 + np.exp(3 - 2.5 * frame["income"]))
    frame = frame[["score", "plan", "y"]]
    scorer = make("performance", estimator=ds.LoggedPredictions(proba="score"))
    detectors = [scorer, ds.SegmentedDetector(by="plan")]
    options = {"window": 400, "reference": 1200, **options}
    expected = ds.scan(detectors, frame, "y", **options)
    history = ds.scan(detectors, dd.from_pandas(frame, npartitions=3), "y", **options)
    assert history.headline().startswith("The model got worse")
    pd.testing.assert_frame_equal(history.to_frame(), expected.to_frame())


def test_scan_refuses_what_it_cannot_do_in_parts():
    with pytest.raises(ValueError, match="fixed"):
        ds.scan(ds.KSDetector(), dd.from_pandas(X, npartitions=2), mode="sliding")
    with pytest.raises(TypeError, match="Collect it"):
        ds.scan(ds.KSDetector(), iter([X, X]))


def test_chunks_whose_order_and_types_differ():
    rest = X[700:].astype({"visits": float}).iloc[:, ::-1]
    chunks = [pl.from_pandas(X[:700]), pl.from_pandas(rest)]
    assert make("tabular").fit(iter(chunks)).detect(BATCH) == make("tabular").fit(X).detect(BATCH)


def test_whole_rows_with_lazy_labels():
    detector, labels = make("performance").fit(X, Y), pl.LazyFrame({"y": BATCH_Y})
    assert detector.detect(BATCH, labels) == detector.detect(BATCH, BATCH_Y)
    assert detector.detect(BATCH.assign(y=BATCH_Y), "y") == detector.detect(BATCH, BATCH_Y)
    with pytest.raises(ValueError, match="y names 'target', but the columns are"):
        detector.detect(BATCH, "target")


def test_labels_from_a_join_stay_with_their_rows(client):
    detector, rows = make("performance").fit(X, Y), BATCH.assign(key=np.arange(len(BATCH)))
    labels = pd.DataFrame({"key": rows["key"], "y": BATCH_Y})[::-1]
    expected = detector.detect(BATCH, BATCH_Y).statistic
    joined = dd.from_pandas(rows, 5).merge(dd.from_pandas(labels, 4), on="key")
    assert detector.detect(joined[list(BATCH)], joined["y"]).statistic == pytest.approx(expected)
    query = pl.from_pandas(rows).lazy().join(pl.from_pandas(labels).lazy(), on="key")
    assert detector.detect(query, "y").statistic == pytest.approx(expected)
    with pytest.raises(ValueError, match="column"):
        detector.detect(query.drop("y"), query.select("y"))


def test_a_summary_is_small_and_belongs_to_one_fit(rng):
    detector = ds.KSDetector().fit(rng.normal(size=(50_000, 10)))
    summary = detector.summarise(rng.normal(size=(50, 10)))
    assert len(pickle.dumps(summary)) < 50_000
    with pytest.raises(ValueError, match="fit"):
        detector.fit(rng.normal(size=(500, 10))).detect(summary)
