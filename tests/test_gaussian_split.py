"""What the Gaussian Split Detector promises, in both of its forms."""

from functools import cache

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import driftsplit as ds
from driftsplit.datasets import inject_drift, make_drift
from tests.support import customers, raw_frame_model

X, Y, _, _ = make_drift(random_state=0)
forms = pytest.mark.parametrize("form", ["scores", "features"])


@cache
def fitted(form):
    return ds.GaussianSplitDetector(split_on=form, random_state=0).fit(X, Y)


def batch(kind, seed=1, **options):
    return make_drift(kind, n_reference=0, random_state=seed, **options)[2:]


@forms
@pytest.mark.parametrize("kind", ["real", "virtual", "irrelevant", "none"])
def test_two_gaussians(form, kind):
    alarms = [fitted(form).detect(batch(kind, seed)[0]).drift for seed in range(1, 21)]
    assert sum(alarms) >= 19 if kind == "real" else sum(alarms) <= 1


def test_feature_splits_are_readable():
    detector = fitted("features")
    informative = [i for i, split in enumerate(detector.splits_) if split.feature < 5]
    assert len(informative) >= 45
    assert (detector.beta(50) > detector.beta(1000)).all()
    assert (detector.beta(1000) > detector.beta_).all()
    moved = detector.detect(batch("real")[0]).splits
    for i in informative:
        assert detector.boundaries_[i] == pytest.approx(0, abs=0.15)
        assert detector.splits_[i].area == pytest.approx(0.159, abs=0.02)
        assert moved[i].new_boundary - moved[i].old_boundary == pytest.approx(1, abs=0.3)


def test_the_papers_beta_ignores_the_batch_size_and_alarms_on_nothing():
    detector = ds.GaussianSplitDetector(split_on="features", thresholds="paper", random_state=0)
    assert (detector.fit(X, Y).beta(50) == detector.beta(50_000)).all()
    assert sum(detector.detect(batch("none", seed)[0]).drift for seed in range(1, 11)) >= 6


def test_no_crossing_is_an_error_not_a_quiet_verdict():
    detector = ds.GaussianSplitDetector(split_on="features").fit(np.ones((200, 2)), Y[:200])
    with pytest.raises(ValueError, match="cross"):
        detector.detect(np.ones((100, 2)))


@forms
def test_several_classes(form, rng):
    y = rng.integers(4, size=3000)
    rows = rng.normal(size=(3000, 6)) + 3 * np.eye(6)[y]
    detector = ds.GaussianSplitDetector(split_on=form, random_state=0).fit(rows[:2000], y[:2000])
    assert {split.label for split in detector.splits_} == {0, 1, 2, 3}
    assert not detector.detect(rows[2000:]).drift
    assert set(detector.detect(rows[2000:] + np.array([3, 3, 0, 0, 0, 0])).drifted_features) == {
        0,
        1,
    }


def test_the_estimated_loss_is_the_true_one():
    model = LogisticRegression().fit(*batch("none", 7, n_batch=5000))
    detector = ds.GaussianSplitDetector(estimator=FrozenEstimator(model), random_state=0).fit(X, Y)
    for size in (0.0, 0.6, 1.0):
        rows, labels = batch("real", size=size, n_batch=2000)
        result, loss = detector.detect(rows), model.score(X, Y) - model.score(rows, labels)
        assert result.estimated_loss == pytest.approx(loss, abs=0.03)
        assert result.loss_interval[0] <= loss <= result.loss_interval[1]


def test_tolerance_sets_what_is_ignored():
    rows = batch("real", size=0.7)[0]
    assert fitted("scores").detect(rows).drift
    assert not ds.GaussianSplitDetector(tolerance=0.3, random_state=0).fit(X, Y).detect(rows).drift


def test_harmless_changes_stay_ignored_on_100_000_rows():
    for kind in ("virtual", "irrelevant"):
        assert not fitted("scores").detect(batch(kind, n_batch=100_000)[0]).drift
    rows, labels = batch("none", n_batch=170_000)
    assert not fitted("scores").detect(rows[(labels == 1) | (np.arange(len(rows)) % 5 == 0)]).drift


def test_a_far_batch_is_an_alarm_that_says_so():
    result = fitted("scores").detect(batch("virtual", size=30)[0])
    assert result.drift
    assert result.out_of_range
    assert "too far" in result.reason


def test_a_lost_rare_class_counts_under_balanced_accuracy(rng):
    y = rng.random(9000) < 0.02
    rows = rng.normal(size=(9000, 3)) + np.outer(y, [6, 0, 0])
    lost = inject_drift(rows[5000:], "stuck", columns=[0])
    lost[:, 0] = 0
    plain, balanced = (
        ds.GaussianSplitDetector(scoring=scoring, random_state=0).fit(rows[:5000], y[:5000])
        for scoring in ("accuracy", "balanced_accuracy")
    )
    assert not plain.detect(lost).drift
    assert balanced.detect(lost).estimated_loss == pytest.approx(0.5, abs=0.15)
    assert not balanced.detect(rows[5000:]).drift


def test_the_verdict_is_specific_to_the_model():
    stump = DecisionTreeClassifier(max_depth=1).fit(*batch("none", 7))
    used, rows = stump.tree_.feature[0], batch("none")[0]
    detector = ds.GaussianSplitDetector(estimator=FrozenEstimator(stump), random_state=0).fit(X, Y)
    assert detector.detect(inject_drift(rows, columns=[used])).drifted_features == [used]
    assert not detector.detect(inject_drift(rows, columns=[(used + 1) % 5])).drift


class OnlyDecides:
    def decision_function(self, rows):
        return rows[:, :5].sum(axis=1)

    def fit(self, rows, labels):
        raise AssertionError("A frozen model is not fitted.")


@pytest.mark.parametrize("model", [FrozenEstimator(OnlyDecides()), LinearSVC()], ids=type)
def test_a_model_without_probabilities(model):
    detector = ds.GaussianSplitDetector(estimator=model, n_splits=3, random_state=0).fit(X, Y)
    assert detector.detect(batch("real")[0]).drift
    assert not detector.detect(batch("virtual")[0]).drift


def test_a_pipeline_on_raw_frames_and_its_harmful_column():
    (train, y_train), (reference, y), (rows, _) = (customers(2000, seed) for seed in range(3))
    model = FrozenEstimator(raw_frame_model().fit(train, y_train))
    detector = ds.GaussianSplitDetector(estimator=model, random_state=0).fit(reference, y)
    assert not detector.detect(rows.assign(noise=rows["noise"] + 2)).drift
    for kind in ("shift", "missing", "noise"):
        both = inject_drift(rows, kind, columns=["noise", "income"], random_state=0)
        assert detector.detect(both).drift
        assert next(iter(detector.explain(both))) == "income"


@pytest.mark.parametrize(
    "kind",
    [
        ds.GaussianSplitDetector,
        ds.StudentTeacherDetector,
        ds.PredictionDriftDetector,
        ds.PerformanceDetector,
    ],
)
def test_a_frozen_model_on_its_own_training_rows_raises_no_phantom_alarm(kind):
    rows, labels = batch("none", n_batch=1500, separation=0.8)
    model = RandomForestClassifier(30, random_state=0).fit(rows, labels)
    detector = kind(estimator=FrozenEstimator(model), random_state=0).fit(rows, labels)
    results = [detector.detect(*batch("none", seed, separation=0.8)) for seed in range(2, 8)]
    assert sum(result.drift for result in results) <= 1
    assert all(abs(getattr(result, "estimated_loss", 0)) < 0.03 for result in results)
    moved, moved_labels = batch("real", 9, separation=0.8, size=1.5)
    assert detector.detect(moved, moved_labels).drift


def test_a_memorising_model_that_cannot_be_refitted_is_refused():
    rows, labels = batch("none", n_batch=300, separation=0.5)
    known = dict(zip(rows[:, 0], labels, strict=True))

    class Lookup:
        def fit(self, X, y):
            raise AssertionError("A frozen model is not fitted.")

        def predict(self, X):
            return np.array([known.get(value, 0) for value in X[:, 0]])

    with pytest.raises(ValueError, match="not trained on"):
        ds.GaussianSplitDetector(estimator=FrozenEstimator(Lookup())).fit(rows, labels)


def test_threads_do_not_change_the_result():
    one, two = (
        ds.GaussianSplitDetector(n_jobs=n, n_splits=3, random_state=0).fit(X[:500], Y[:500])
        for n in (1, 2)
    )
    assert one.detect(X[500:900]) == two.detect(X[500:900])


def test_a_quiet_verdict_says_when_only_some_kinds_of_model_are_hurt(rng):
    y = rng.integers(2, size=3000)
    rows = rng.normal(size=(3000, 3)) + np.outer(y, [2.5, 2.5, 0.5])
    detector = ds.GaussianSplitDetector(tau=0.6, random_state=0).fit(rows[:2000], y[:2000])
    result = detector.detect(rows[2000:] + np.array([0, 0, 100]))
    assert not result.drift
    assert result.estimated_loss > detector.tolerance
    assert f"Only {result.vote:.0%} of the splits show it, and 60% is drift" in result.reason


def test_few_of_a_wide_tables_idle_columns_pass_for_useful(rng):
    y = rng.integers(2, size=1000)
    X = rng.normal(size=(1000, 1500))
    X[:, :5] += y[:, None]
    detector = ds.GaussianSplitDetector(n_splits=3, random_state=0).fit(X, y)
    importance = detector.ensemble_.beliefs.known.survey.importance
    assert importance[:5].all()
    assert np.count_nonzero(importance[5:]) < 60
