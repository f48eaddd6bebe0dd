"""What the objects that hold a detector have in common."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any

from sklearn.base import clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from driftsplit.core.base import BaseDriftDetector
from driftsplit.core.result import DriftResult, NoVerdictError
from driftsplit.core.summary import Summary
from driftsplit.detectors.tabular import TabularDetector


def fresh(detector: Any) -> Any:
    """An unfitted copy of a detector, or the default one."""
    return TabularDetector() if detector is None else clone(detector)


def verdict_if_any(detector: Any, summary: Summary) -> DriftResult | None:
    """One window's result, or None if it cannot be judged, which must not end a long run."""
    if summary.n_rows >= detector.min_batch_size:
        with suppress(NoVerdictError):
            return detector.detect(summary)
    return None


def inherit_tags(tags: Tags, detector: Any) -> Tags:
    """A holder accepts the input that its detector does, and needs labels if that does."""
    inner = get_tags(TabularDetector() if detector is None else detector)
    tags.input_tags, tags.target_tags.required = inner.input_tags, inner.target_tags.required
    return tags


class WrappedDetector(BaseDriftDetector):
    """A detector whose verdicts come from the fitted `detector_` inside it."""

    detector: Any
    detector_: Any

    def _adopt(self, detector: Any, transformer: Any = None) -> None:
        self.detector_, self.n_reference_ = detector, detector.n_reference_
        first = detector if transformer is None else transformer
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(first, name):
                setattr(self, name, getattr(first, name))

    @property
    def _inner(self) -> Any:
        return TabularDetector() if self.detector is None else self.detector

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
    def largest_effect(self) -> float:  # type: ignore[override]
        return self._inner.largest_effect

    def _test(self, summary: Summary) -> DriftResult:
        return self.detector_.detect(summary)

    def detect(self, X: Any, y: Any = None) -> DriftResult:
        """Judge a batch, an iterator of chunks or a `Summary`. The detector does not change."""
        check_is_fitted(self)
        result = self._test(self._judgeable(X, y))
        return replace(result, detector=f"{type(self).__name__}({result.detector})")

    def __sklearn_tags__(self) -> Tags:
        return inherit_tags(super().__sklearn_tags__(), self.detector)
