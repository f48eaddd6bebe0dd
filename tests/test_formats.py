"""Files of every format open in every release. Never write them again: add a migration instead.

Each holds a detector, a batch with its labels, and the result that it gave when it was saved. The
verdict must stay. The statistic may follow a better method.
"""

import json
from pathlib import Path

import pytest
import skops.io

import driftsplit as ds
from driftsplit.files.names import _PLACES
from driftsplit.files.plain import read_tree, records

FILES = {path.stem: path for path in sorted(Path(__file__).with_name("format_1").glob("*.skops"))}


@pytest.mark.parametrize("name", [name for name in FILES if not name.startswith("stream")])
def test_a_detector_gives_the_result_that_it_gave(name):
    saved = ds.load(FILES[name])
    result, expected = saved["detector"].detect(saved["X"], saved["y"]), saved["result"]
    assert (result.drift, result.n_reference) == (expected.drift, expected.n_reference)
    # Fixes to a method apply to detectors that were saved before them.
    is_mended = name in ("ConceptShiftDetector", "GaussianSplitDetector")
    assert result.statistic == pytest.approx(expected.statistic, rel=0.2 if is_mended else 0.01)


@pytest.mark.parametrize("name", [name for name in FILES if name.startswith("stream")])
def test_a_stream_resumes(name):
    saved = ds.load(FILES[name])
    assert [alarm.row for alarm in saved["stream"].update(saved["X"])] == saved["rows"]


def test_a_history_and_a_monitor():
    saved = ds.load(FILES["KSDetector"])
    assert saved["history"].headline() == saved["headline"]
    assert saved["history"].to_frame()["drift"].tolist() == [one.drift for one in saved["history"]]
    assert saved["headline"] in saved["history"].to_html()
    assert ds.detect(saved["pipeline"], saved["X"]).statistic == saved["result"].statistic


def test_an_old_detector_says_what_it_cannot_do():
    saved = ds.load(FILES["PerformanceDetector"])
    with pytest.raises(ValueError, match="fit it again"):
        saved["detector"].detect(saved["X"])


FORMAT_2 = Path(__file__).with_name("format_2") / "all.skops"


def test_format_2():
    saved = ds.load(FORMAT_2)
    X, y, detectors, audit = (saved[key] for key in ("X", "y", "detectors", "audit"))
    assert {name: one.detect(X, y).drift for name, one in detectors.items()} == saved["drift"]
    assert detectors["performance"].detect(X).source == "late labels"
    assert detectors["regression"].detect(X).source == "no labels"
    assert audit.judge(y[audit.rows]).harm == saved["harm"]
    assert saved["comparison"].judge(y[saved["comparison"].rows]).verdict == saved["gain"].verdict
    assert [len(one.update(X, y)) > 0 for one in saved["streams"]] == saved["stream alarms"]
    assert saved["pipeline"].transform(X).shape == X.shape
    for detector, summary in saved["summaries"]:
        assert detector.detect(summary).drift
    for pool in saved["pools"]:
        assert set(pool.partial_fit(saved["frame"], ["yes"] * 60).predict(saved["frame"])) == {
            "yes"
        }
    assert [one.mask(saved["later"]).sum() for one in saved["segments"]] == saved["segment sizes"]
    assert saved["vectors"].detect(saved["frame"]).drift is False
    history = saved["history"]
    assert history.headline() == saved["headline"]
    assert history.extend(saved["later"], "y")[-1].verdict == "loss"
    assert saved["headline"] in history.to_html()


def test_format_2_holds_every_class_that_can_be_saved():
    content = skops.io.load(FORMAT_2)
    tree = read_tree(json.loads(content["tree"]), content["arrays"])
    assert set(_PLACES) - {record.name for record in records(tree)} == set()


def test_every_detector_of_the_first_release_has_a_file():
    assert {name for name in ds.__all__ if name.endswith("Detector")} - {*FILES} == {
        "BaseDriftDetector",
        "SegmentedDetector",
    }
