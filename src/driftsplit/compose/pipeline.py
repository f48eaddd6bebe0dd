"""Running a detector that sits in a scikit-learn Pipeline."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from sklearn import impute, preprocessing
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import get_tags

from driftsplit._models.libraries import thawed
from driftsplit._tables.partitions import partition
from driftsplit._tables.rows import Rows
from driftsplit._typing import ColumnLike, TableLike
from driftsplit.base import BaseDriftDetector
from driftsplit.compose.monitor import DriftMonitor
from driftsplit.result import DriftResult
from driftsplit.summary import NO_ROWS, Summary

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


def overfitting_steps(step: BaseEstimator) -> list[BaseEstimator]:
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


def detect(pipeline: BaseEstimator, X: TableLike, y: ColumnLike | None = None) -> DriftResult:
    """Run a fitted pipeline's detector on a batch, after the steps in front of it.

    The detector is the last step, or else the one in the first `DriftMonitor`. A search
    stands for its best pipeline.

    Parameters
    ----------
    pipeline : Pipeline, or a search over pipelines
    X : table of shape (n_rows, n_columns)
        Whole or in parts.
    y : array-like of shape (n_rows,) or column name, optional

    Returns
    -------
    DriftResult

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
    if isinstance(thawed(steps[-1]), BaseDriftDetector):
        detector = thawed(steps.pop())
    elif monitors:
        steps, detector = steps[: monitors[0]], steps[monitors[0]].fitted_detector()
    else:
        raise TypeError("The pipeline neither ends in a drift detector nor holds a DriftMonitor.")
    risky = [type(bad).__name__ for step in steps for bad in overfitting_steps(step)]
    if risky:
        raise ValueError(
            f"{', '.join(risky)} may have been fitted on the detector's reference rows, which "
            "would then differ from every new batch. Use TransformedDetector(transformer, "
            "detector), which holds the reference out."
        )
    # A monitor would count these rows as served.
    transformers = [step for step in steps if not isinstance(step, DriftMonitor)]
    summaries = partition(X, y=y).summarise(partial(_summarise, transformers, detector))
    return detector.detect(summaries.get(None, NO_ROWS))


def _summarise(steps: list[BaseEstimator], detector: BaseDriftDetector, rows: Rows) -> Summary:
    if not len(rows):
        return NO_ROWS
    for step in steps:
        rows = replace(rows, X=step.transform(rows.X))
    return detector.summarise(rows)


def _flatten(step: BaseEstimator) -> list[BaseEstimator]:
    if isinstance(step, Pipeline):
        return [inner for _, part in step.steps for inner in _flatten(part)]
    return [] if step is None or isinstance(step, str) else [step]
