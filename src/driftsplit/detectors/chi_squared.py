"""The chi-squared test of homogeneity on each categorical column."""

from __future__ import annotations

import numpy as np
from sklearn.utils import Tags

from driftsplit.core.base import BaseDriftDetector
from driftsplit.core.calibration import judge_columns
from driftsplit.core.counts import LevelTables, chi_squared_evidence, level_counts
from driftsplit.core.result import DriftResult
from driftsplit.core.schema import Batch, Schema
from driftsplit.core.summary import Summary
from driftsplit.core.table import Table


class ChiSquaredDetector(BaseDriftDetector):
    """Compare the level counts of each categorical column with the reference's.

    It is Pearson's test on the 2 × K table, with no continuity correction. Missing is a level,
    and so is each level that the reference lacks. Levels expected fewer than five times are
    pooled and get exact tests. A table of nothing but whole numbers is read as codes.

    Parameters
    ----------
    alpha : float, default=0.05
    min_effect : float, default=0.05
        The least share of rows that would have to change level (the total variation
        distance). Unlike Cramér's V, it does not shrink when one sample is far larger.
    ignore_features, categorical_features
        See `BaseDriftDetector`.

    Examples
    --------
    >>> from driftsplit import ChiSquaredDetector
    >>> detector = ChiSquaredDetector().fit([["red"]] * 100 + [["blue"]] * 500)
    >>> detector.detect([["red"]] * 50 + [["blue"]] * 250).drift
    False
    >>> detector.detect([["red"]] * 150 + [["blue"]] * 150).drift
    True
    """

    largest_effect = 1.0
    _kinds = ("categorical",)

    def _learn_schema(self, table: Table) -> Schema:
        schema = super()._learn_schema(table)
        if schema.categorical:
            return schema
        numeric = Schema.learn(table, self.ignore_features)
        values = numeric.read(table).numbers
        if (np.floor(values) < values).any():
            return schema
        return Schema.learn(table, self.ignore_features, numeric.numeric_names, self._kinds)

    def _fit(self, reference: Batch) -> None:
        self.counts_ = level_counts(self.schema_, reference)

    def _summarise(self, batch: Batch) -> tuple[np.ndarray, ...]:
        return level_counts(self.schema_, batch)

    def _test(self, summary: Summary) -> DriftResult:
        tables = LevelTables.of(
            self.schema_.categorical_names, self.counts_, summary.value, summary
        )
        return judge_columns(chi_squared_evidence(tables), self.alpha, self.min_effect)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        return tags
