"""The chi-squared test of homogeneity on each categorical column."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

import numpy as np
from sklearn.utils import Tags

from driftsplit._stats.calibration import judge_columns
from driftsplit._stats.counts import (
    LevelTables,
    chi_squared_evidence,
    level_counts,
    lone_rows,
    new_level_evidence,
)
from driftsplit._tables.batch import Batch
from driftsplit._tables.schema import Schema
from driftsplit._tables.table import Table
from driftsplit.base import BaseDriftDetector
from driftsplit.result import DriftResult
from driftsplit.summary import Summary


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
        distance), or the change of one level's share on the arcsine scale, where 0.2% to 5% is
        0.15. Unlike Cramér's V, it does not shrink when one sample is far larger.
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

    _kinds = ("categorical",)

    def _learn_schema(self, table: Table, not_features: Mapping[Hashable, str]) -> Schema:
        schema = super()._learn_schema(table, not_features)
        if schema.categorical:
            return schema
        numeric, reference = schema.without_ids(schema.read(table), kept=())
        if (np.floor(reference.numbers) < reference.numbers).any():
            return schema
        return Schema.learn(table, self.ignore_features, numeric.numeric_names, not_features)

    def _fit(self, reference: Batch) -> None:
        self.counts_ = level_counts(self.schema_, reference)
        self.lone_rows_ = lone_rows(reference, self.schema_)

    def _summarise(self, batch: Batch) -> tuple[np.ndarray, ...]:
        return level_counts(self.schema_, batch)

    def _test(self, summary: Summary) -> DriftResult:
        names, effects = self.schema_.categorical_names, self._design_effects(summary.n_rows)
        tables = LevelTables.of(names, self.counts_, summary.value, summary, effects)
        evidence = chi_squared_evidence(tables) + new_level_evidence(tables, self.lone_rows_)
        return judge_columns(evidence, self.alpha, self.min_effect)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        return tags
