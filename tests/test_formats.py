"""Files of every format open in every release. Never write them again: add a migration instead.

Each holds a detector, a batch with its labels, and the result that it gave when it was saved. The
verdict must stay. The statistic may follow a better method.
"""

from pathlib import Path

import pytest

import driftsplit as ds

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
    assert ds.detect(saved["pipeline"], saved["X"]).statistic == saved["result"].statistic


def test_an_old_detector_says_what_it_cannot_do():
    saved = ds.load(FILES["PerformanceDetector"])
    with pytest.raises(ValueError, match="fit it again"):
        saved["detector"].detect(saved["X"])


def test_format_2():
    saved = ds.load(Path(__file__).with_name("format_2") / "all.skops")
    X, y, detectors, audit = (saved[key] for key in ("X", "y", "detectors", "audit"))
    assert {name: one.detect(X, y).drift for name, one in detectors.items()} == saved["drift"]
    assert detectors["performance"].detect(X).source == "late labels"
    assert detectors["regression"].detect(X).source == "no labels"
    assert audit.judge(y[audit.rows]).harm == saved["harm"]
    assert saved["history"].headline() == saved["headline"]
    assert len(saved["stream"].update(X)) == 1


def test_every_detector_has_a_file():
    assert {name for name in ds.__all__ if name.endswith("Detector")} - {*FILES} == {
        "BaseDriftDetector",
        "SegmentedDetector",
    }
