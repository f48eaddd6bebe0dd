"""Our contract and scikit-learn's checks, on every exported detector."""

import subprocess
import sys

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import driftsplit as ds
from driftsplit.testing import check_detector

EXPORTED = [
    kind()
    for kind in map(vars(ds).get, ds.__all__)
    if isinstance(kind, type)
    and issubclass(kind, ds.BaseDriftDetector)
    and kind is not ds.BaseDriftDetector
]
VARIANTS = [
    ds.GaussianSplitDetector(split_on="features"),
    ds.GaussianSplitDetector(split_on="features", thresholds="paper"),
    ds.GaussianSplitDetector(n_splits=2, scoring="balanced_accuracy"),
    ds.GaussianSplitDetector(estimator=LogisticRegression(), n_splits=2, n_jobs=2),
    ds.StudentTeacherDetector(estimator=DecisionTreeClassifier()),
    ds.ReconstructionErrorDetector(method="autoencoder"),
    ds.D3Detector(LogisticRegression(), min_effect=0.2),
    ds.TabularDetector(overrides={0: "psi"}),
    ds.PerformanceDetector(estimator=LogisticRegression()),
    ds.PredictionDriftDetector(estimator=LogisticRegression()),
    ds.TimeCalibratedDetector(ds.PerformanceDetector(), window=100),
    ds.SegmentedDetector(ds.KSDetector(), alpha=0.01),
    ds.TransformedDetector(PCA(2), ds.KSDetector()),
    ds.TimeCalibratedDetector(ds.D3Detector(), window=100),
]

POOLS = [
    ds.AdaptiveClassifier(DecisionTreeClassifier(max_depth=4), method=method)
    for method in ("blend", "learn++.nse", "dwm", "aue")
]


def skip_without_torch(estimator):
    if isinstance(estimator, ds.TaskSensitiveDetector | ds.VariationalAutoencoder):
        pytest.importorskip("torch")


@pytest.mark.parametrize("detector", EXPORTED + VARIANTS, ids=repr)
def test_contract(detector):
    skip_without_torch(detector)
    check_detector(detector)


def expected_failures(estimator):
    if not isinstance(estimator, ds.ChiSquaredDetector):
        return {}
    reason = "This check ignores the categorical tag, and feeds fractions that are no levels."
    return {"check_positive_only_tag_during_fit": reason}


@pytest.mark.filterwarnings("ignore::driftsplit.DriftWarning")
@parametrize_with_checks(
    [*EXPORTED, VARIANTS[0], ds.DriftMonitor(), ds.VariationalAutoencoder(n_epochs=1), *POOLS],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # Or the array API check is skipped.
    skip_without_torch(estimator)
    check(estimator)


class AlwaysQuiet(ds.KSDetector):
    def _test(self, summary):
        return ds.DriftResult(drift=False, statistic=0, threshold=1, effect=0)


class Counting(ds.KSDetector):
    def _test(self, summary):
        self.calls_ = getattr(self, "calls_", 0) + 1
        return super()._test(summary)


class AddsMeans(ds.BaseDriftDetector):
    def _fit(self, reference):
        self.mean_ = reference.numbers.mean()

    def _summarise(self, batch):
        return np.abs(batch.numbers).mean()

    def _test(self, summary):
        return ds.DriftResult(drift=True, statistic=summary.value, threshold=1, effect=1)


class AcceptsOneRow(ds.KSDetector):
    min_batch_size = 1


@pytest.mark.parametrize(
    ("broken", "check"),
    [
        (AlwaysQuiet, "check_result"),
        (Counting, "check_detect_changes_nothing"),
        (AddsMeans, "check_chunks"),
        (AcceptsOneRow, "check_errors"),
    ],
)
def test_the_contract_catches_a_broken_detector(broken, check):
    with pytest.raises(AssertionError, match=check):
        check_detector(broken())


def test_importing_loads_no_extra():
    code = "import sys, driftsplit; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "driftsplit" in loaded
    assert not {"matplotlib", "river", "skops", "torch", "dask", "polars"} & set(loaded)


def test_a_missing_extra_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr("driftsplit._extras.find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r"driftsplit\[skops\]"):
        ds.save(ds.KSDetector(), tmp_path / "detector")
