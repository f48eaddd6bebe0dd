"""What the objects that hold a detector have in common."""

from __future__ import annotations

import copy
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from typing import TypeAlias

from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from driftsplit._models.libraries import is_fitted, thawed
from driftsplit._tables.rows import Rows
from driftsplit._typing import TableLike
from driftsplit.base import BaseDriftDetector
from driftsplit.detectors.tabular import TabularDetector
from driftsplit.result import DriftResult, NoVerdictError
from driftsplit.summary import Summary

#: A detector, one in a `FrozenEstimator`, or None for the default.
Held: TypeAlias = BaseDriftDetector | FrozenEstimator | None


def held_detector(detector: Held) -> BaseDriftDetector:
    """The detector itself."""
    found = TabularDetector() if detector is None else thawed(detector)
    if not isinstance(found, BaseDriftDetector):
        raise TypeError(f"Expected a drift detector, got {type(found).__name__}.")
    return found


def fresh(detector: Held) -> BaseDriftDetector:
    """An unfitted copy. Unlike `clone`, it keeps a fitted model as it is."""
    detector = held_detector(detector)
    kept = {}
    model = detector.get_params(deep=False).get("estimator")
    if model is not None and is_fitted(model):
        kept["estimator"] = model
    if isinstance(detector, WrappedDetector) and isinstance(detector.detector, BaseDriftDetector):
        kept["detector"] = fresh(detector.detector)
    blank = copy.copy(detector).set_params(**dict.fromkeys(kept))
    return clone(blank).set_params(**kept)


def fitted_on(detector: Held, reference: Rows) -> BaseDriftDetector:
    """A frozen detector as it is, and of any other a copy that has learnt these rows."""
    if not isinstance(detector, FrozenEstimator):
        return fresh(detector).fit(reference)
    found = held_detector(detector)
    check_is_fitted(found)
    return found


def verdict_if_any(detector: BaseDriftDetector, summary: Summary) -> DriftResult | None:
    """One window's result, or None if it cannot be judged, which must not end a long run."""
    if summary.n_rows >= detector.min_batch_size:
        with suppress(NoVerdictError):
            return detector.detect(summary)
    return None


def at_level(detector: BaseDriftDetector, level: float) -> BaseDriftDetector:
    """A shallow copy, with `alpha` set on it and on the detectors inside it."""
    detector = copy.copy(detector)
    if isinstance(detector, WrappedDetector) and "detector_" in vars(detector):
        detector.detector_ = at_level(detector.detector_, level)
    elif isinstance(detector, WrappedDetector):
        inner = at_level(held_detector(detector.detector), level)
        is_frozen = isinstance(detector.detector, FrozenEstimator)
        detector.detector = FrozenEstimator(inner) if is_frozen else inner
    if "alpha" in detector.get_params(deep=False):
        return detector.set_params(alpha=level)
    if isinstance(detector, WrappedDetector):
        return detector
    raise ValueError(f"{type(detector).__name__} needs an alpha parameter to be used here.")


def inherit_tags(tags: Tags, detector: Held) -> Tags:
    """A holder accepts the input that its detector does, and needs labels if that does."""
    inner = get_tags(held_detector(detector))
    tags.input_tags = inner.input_tags
    if not isinstance(detector, FrozenEstimator):
        tags.target_tags.required = inner.target_tags.required
    return tags


def _can_explain(wrapper: WrappedDetector) -> bool:
    return callable(wrapper.unwrap().explain)


class WrappedDetector(BaseDriftDetector):
    """A detector whose verdicts come from the fitted `detector_` inside it."""

    detector: Held
    detector_: BaseDriftDetector

    def unwrap(self) -> BaseDriftDetector:
        """Find the detector that does the testing.

        Returns
        -------
        BaseDriftDetector
            The innermost one, fitted if this one is.
        """
        return self._inner.unwrap()

    @property
    def _inner(self) -> BaseDriftDetector:
        return vars(self).get("detector_") or held_detector(self.detector)

    def _adopt(self, detector: BaseDriftDetector, first_step: object = None) -> None:
        """Take on a fitted detector, behind whatever takes the rows in."""
        self.detector_ = detector
        self.n_reference_ = detector.n_reference_
        self.fit_id_ = detector.fit_id_
        for name in ("n_features_in_", "feature_names_in_"):
            value = getattr(detector if first_step is None else first_step, name, None)
            if value is not None:
                setattr(self, name, value)

    @property
    def min_batch_size(self) -> int:  # type: ignore[override]
        return self._inner.min_batch_size

    @property
    def min_reference_size(self) -> int:  # type: ignore[override]
        return self._inner.min_reference_size

    @property
    def needs_batch_labels(self) -> bool:  # type: ignore[override]
        return self._inner.needs_batch_labels

    @property
    def judges_loss(self) -> bool:  # type: ignore[override]
        return self._inner.judges_loss

    def _inner_rows(self, rows: Rows) -> Rows:
        """Rows as the detector inside gets them."""
        return rows

    def _innermost_rows(self, rows: Rows) -> Rows:
        return self.detector_._innermost_rows(self._inner_rows(rows))

    def _in_time(self, window: int) -> BaseDriftDetector:
        is_calibrated_within = self._inner._in_time(window) is self._inner
        return self if is_calibrated_within else super()._in_time(window)

    @property
    def _why_no_verdict(self) -> str:  # type: ignore[override]
        return self._inner._why_no_verdict

    def _inner_summary(self, summary: Summary) -> Summary:
        """The part of a summary that the detector inside made."""
        return summary

    def _test(self, summary: Summary) -> DriftResult:
        return self.detector_.detect(self._inner_summary(summary))

    def _completed(self, result: DriftResult, summary: Summary) -> DriftResult:
        return replace(result, detector=f"{type(self).__name__}({result.detector})")

    @available_if(_can_explain)
    def explain(self, X: TableLike | Summary) -> dict[Hashable, float]:
        """Ask the detector inside for each column's part in the harm.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns), or Summary

        Returns
        -------
        dict
            From each column that it sees to its part, worst first.
        """
        return self.detector_.explain(self._inner_summary(self._judgeable(X)))

    def __sklearn_tags__(self) -> Tags:
        return inherit_tags(super().__sklearn_tags__(), self.detector)
