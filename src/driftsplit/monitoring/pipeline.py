"""Running a detector that sits in a scikit-learn Pipeline."""

from __future__ import annotations

from typing import Any

from sklearn import impute, preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import get_tags

from driftsplit.core.base import BaseDriftDetector
from driftsplit.core.lazy import chunks
from driftsplit.core.result import DriftResult
from driftsplit.core.summary import NO_ROWS
from driftsplit.monitoring.monitor import DriftMonitor

# These learn too little from their rows to treat them differently from new ones.
_COLUMN_BY_COLUMN = (
    DriftMonitor,
    VarianceThreshold,
    impute.MissingIndicator,
    impute.SimpleImputer,
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.OneHotEncoder,
    preprocessing.OrdinalEncoder,
    preprocessing.PolynomialFeatures,
    preprocessing.PowerTransformer,
    preprocessing.QuantileTransformer,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
)


def overfitting_steps(step: Any) -> list[Any]:
    """The fitted transformers within `step` that may favour the rows that they were fitted on."""
    if step is None or isinstance(step, (str, *_COLUMN_BY_COLUMN)):
        return []
    if isinstance(step, FrozenEstimator):
        return overfitting_steps(step.estimator)
    parts = {
        Pipeline: "steps",
        FeatureUnion: "transformer_list",
        ColumnTransformer: "transformers_",
    }
    for kind, attribute in parts.items():
        if isinstance(step, kind):
            return [bad for part in getattr(step, attribute) for bad in overfitting_steps(part[1])]
    return [] if hasattr(step, "__sklearn_tags__") and not get_tags(step).requires_fit else [step]


def detect(pipeline: Any, X: Any, y: Any = None) -> DriftResult:
    """Run a fitted pipeline's detector on a batch, after the steps in front of it.

    The detector is the last step, or else the one in the first `DriftMonitor`. A search
    stands for its best pipeline.

    Raises
    ------
    ValueError
        If an earlier step, such as PCA, may have overfitted the reference rows.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from driftsplit import KSDetector, detect
    >>> reference, batch = np.random.default_rng(0).normal(size=(2, 500, 3))
    >>> pipeline = make_pipeline(StandardScaler(), KSDetector()).fit(reference)
    >>> detect(pipeline, batch).drift, detect(pipeline, batch + 1).drift
    (False, True)
    """
    steps = _flatten(getattr(pipeline, "best_estimator_", pipeline))
    monitors = [i for i, step in enumerate(steps) if isinstance(step, DriftMonitor)]
    if isinstance(steps[-1], BaseDriftDetector):
        *steps, detector = steps
    elif monitors:
        steps, detector = steps[: monitors[0]], steps[monitors[0]].fitted_detector()
    else:
        raise TypeError("The pipeline neither ends in a drift detector nor holds a DriftMonitor.")
    if risky := [type(bad).__name__ for step in steps for bad in overfitting_steps(step)]:
        raise ValueError(
            f"{', '.join(risky)} may have been fitted on the detector's reference rows, which "
            "would then differ from every new batch. Use TransformedDetector(transformer, "
            "detector), which holds the reference out."
        )
    summary = NO_ROWS
    for rows, labels in chunks(X, y):
        for step in steps:
            # A monitor would count these rows as served.
            if not isinstance(step, DriftMonitor):
                rows = step.transform(rows)
        summary += detector.summarise(rows, labels)
    return detector.detect(summary)


def _flatten(step: Any) -> list[Any]:
    if isinstance(step, Pipeline):
        return [inner for _, part in step.steps for inner in _flatten(part)]
    return [] if step is None or isinstance(step, str) else [step]
