"""A history's figures, column by column. Its table, its pictures and its report all read these."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from driftsplit.gaussian_split.result import GaussianSplitResult
from driftsplit.over_time.window import Assessment, Window
from driftsplit.performance.result import ALL_LABELS, PerformanceResult
from driftsplit.result import DriftResult

_LEAST_THRESHOLD = 1e-3


@dataclass(frozen=True)
class Track:
    """One metric of one model.

    Attributes
    ----------
    prefix : str
        Of its columns: nothing for the first model, and the detector's name for any other.
    """

    detector: str
    metric: str
    prefix: str
    subject: str

    @property
    def column(self) -> str:
        return self.prefix + self.metric

    @property
    def title(self) -> str:
        """The metric in words. Errors keep scikit-learn's sign."""
        words = self.metric.replace("roc_auc", "ROC AUC").replace("f1", "F1").replace("_", " ")
        words = "R²" if words == "r2" else words
        if words.startswith("neg "):
            words = f"{words.removeprefix('neg ')} (negated)"
        return f"{words}, by {self.detector}" if self.prefix else words


def tracks(windows: Sequence[Window]) -> list[Track]:
    """Every metric of every model."""
    models: dict[str, Assessment] = {}
    for window in windows:
        models |= window.assessments
    return [
        Track(name, metric, f"{name}." if i else "", one.subject)
        for i, (name, one) in enumerate(models.items())
        for metric in one.known.scores
    ]


def psi_column(name: Hashable) -> str:
    """Where a column's PSI stands."""
    return f"psi_{name}"


def figures(windows: Sequence[Window]) -> dict[str, list[object]]:
    """One value a window in each column, and None where there is none to trust."""
    columns: dict[str, list[object]] = {
        name: [getattr(window, name) for window in windows]
        for name in ("start", "end", "n_rows", "drift", "changed", "verdict")
    }
    for track in tracks(windows):
        found = [window.assessments.get(track.detector) for window in windows]
        rows = [model_figures(track, one) for one in found]
        columns |= {name: [row.get(name) for row in rows] for name in max(rows, key=len)}
    rows = [_test_figures(window.result) for window in windows]
    for name in ("statistic", "threshold", "excess", "estimated_loss"):
        if name != "estimated_loss" or any(name in row for row in rows):
            columns[name] = [row.get(name) for row in rows]
    detectors = list(dict.fromkeys(name for window in windows for name in window.results))
    for name in detectors if len(detectors) > 1 else ():
        results = [window.results.get(name) for window in windows]
        columns[f"{name}.drift"] = [None if one is None else one.drift for one in results]
    columns["drifted_features"] = [", ".join(map(str, one.drifted_features)) for one in windows]
    if any(window.segment_results for window in windows):
        columns["drifted_segments"] = [", ".join(map(str, w.drifted_segments)) for w in windows]
    columns["faults"] = [
        ", ".join(f"{name} ({kind})" for name, kind in window.faults.items()) for window in windows
    ]
    columns["note"] = [window.note for window in windows]
    for column in dict.fromkeys(name for window in windows for name in window.psi):
        columns[psi_column(column)] = [window.psi.get(column) for window in windows]
    return columns


def _test_figures(result: DriftResult | None) -> dict[str, object]:
    if result is None:
        return {}
    found: dict[str, object] = {
        "statistic": result.statistic,
        "threshold": result.threshold,
        "excess": result.statistic / max(result.threshold, _LEAST_THRESHOLD),
    }
    if isinstance(result, PerformanceResult | GaussianSplitResult):
        if result.estimated_loss is not None:
            found["estimated_loss"] = _finite(result.estimated_loss)
        if result.out_of_range:
            return dict.fromkeys(found)
    return found


def model_figures(track: Track, one: Assessment | None) -> dict[str, object]:
    """One window's figures for a metric."""
    if one is None:
        return {}
    column, prefix = track.column, track.prefix
    found: dict[str, object] = {
        f"{prefix}source": one.known.source,
        f"{prefix}n_labels": one.known.n_labels,
        f"{prefix}confirmed_loss": one.is_confirmed,
        f"{prefix}score_psi": one.score_psi,
        f"{column}_reference": one.known.scores[track.metric].reference,
    }
    is_whole = one.truth is not None and one.truth.source == ALL_LABELS
    results = {
        "": one.known,
        "_estimate": one.estimate,
        "_true": one.truth if is_whole else None,
        "_partial": None if is_whole else one.truth,
    }
    for suffix, result in results.items():
        values = [math.nan] * 3
        if result is not None and not result.out_of_range:
            score = result.scores[track.metric]
            values = values if math.isnan(score.value) else [score.value, *score.interval]
        for end, value in zip(("", "_low", "_high"), values, strict=True):
            found[column + suffix + end] = _finite(value)
    return found


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
