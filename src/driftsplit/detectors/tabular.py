"""The right test for each column of any table."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from driftsplit.core.base import BaseDriftDetector
from driftsplit.core.calibration import judge_columns
from driftsplit.core.counts import LevelTables, chi_squared_evidence, level_counts
from driftsplit.core.parameters import check_choice
from driftsplit.core.ranks import sorted_columns
from driftsplit.core.result import DriftResult
from driftsplit.core.schema import Batch, Schema, select_columns
from driftsplit.core.summary import Summary
from driftsplit.core.table import Table
from driftsplit.detectors.ks import Ranked, ks_evidence
from driftsplit.detectors.psi import bin_counts, bin_edges, psi_evidence

_PSI_WEIGHT = 0.2


class TabularDetector(BaseDriftDetector):
    """Has any column changed? The detector to reach for without labels.

    Numeric columns get `KSDetector`'s tests and categorical ones `ChiSquaredDetector`'s,
    under one correction for all of them.

    Parameters
    ----------
    overrides : dict, optional
        Maps a column to "ks", "chi2" (which reads it as levels) or "psi".
    alpha : float, default=0.05
    min_effect : float, default=0.05
        The least share of rows that moved, as in the two detectors. A PSI counts for a fifth
        of its value, so that the default is its customary 0.25.
    ignore_features, categorical_features
        See `BaseDriftDetector`.

    Examples
    --------
    >>> from driftsplit import TabularDetector
    >>> reference = [[age, "web"] for age in range(20, 60)] * 5
    >>> batch = [[age, "app" if age % 2 else "web"] for age in range(20, 60)]
    >>> result = TabularDetector().fit(reference).detect(batch)
    >>> result.drifted_features, result.unseen_levels
    ([1], {1: {'app': 20}})
    """

    def __init__(
        self,
        *,
        overrides: Mapping[Any, str] | None = None,
        alpha: float = 0.05,
        min_effect: float = 0.05,
        ignore_features: Any = None,
        categorical_features: Any = None,
    ) -> None:
        self.overrides = overrides
        self.alpha = alpha
        self.min_effect = min_effect
        self.ignore_features = ignore_features
        self.categorical_features = categorical_features

    @property
    def largest_effect(self) -> float:  # type: ignore[override]
        return math.inf if "psi" in (self.overrides or {}).values() else 1.0

    def _overridden(self, names: list[Any], test: str) -> set[Any]:
        chosen = [column for column, choice in (self.overrides or {}).items() if choice == test]
        return select_columns(names, chosen, "overrides")

    def _learn_schema(self, table: Table) -> Schema:
        for column, test in (self.overrides or {}).items():
            check_choice(test, f"overrides[{column!r}]", ("ks", "chi2", "psi"))
        levels = select_columns(table.names, self.categorical_features, "categorical_features")
        schema = Schema.learn(
            table, self.ignore_features, levels | self._overridden(table.names, "chi2")
        )
        if not_numbers := self._overridden(table.names, "ks") & set(schema.categorical_names):
            raise ValueError(f'overrides asks for "ks" on {not_numbers}, which are not numeric.')
        return schema

    def _fit(self, reference: Batch) -> None:
        schema = self.schema_
        by_psi = self._overridden(schema.names, "psi")
        is_psi = [name in by_psi for name in schema.numeric_names]
        self.psi_names_ = [name for name in schema.tested_names if name in by_psi]
        self.ks_columns_ = [j for j, psi in enumerate(is_psi) if not psi]
        self.psi_columns_ = [j for j, psi in enumerate(is_psi) if psi]
        self.sorted_ = sorted_columns(reference.numbers[:, self.ks_columns_])
        self.edges_ = bin_edges(reference.numbers[:, self.psi_columns_])
        self.counts_ = self._counts(reference)

    def _counts(self, batch: Batch) -> tuple[Any, ...]:
        binned = bin_counts(self.edges_, batch.numbers[:, self.psi_columns_])
        return (*binned, *level_counts(self.schema_, batch))

    def _summarise(self, batch: Batch) -> tuple[Any, ...]:
        numbers = batch.numbers[:, self.ks_columns_] if self.psi_columns_ else batch.numbers
        return (Ranked.of(self.sorted_, numbers), *self._counts(batch))

    def _test(self, summary: Summary) -> DriftResult:
        ranked, *counts = summary.value
        numeric = self.schema_.numeric_names
        ks_names = [numeric[j] for j in self.ks_columns_]
        evidence = ks_evidence(ks_names, ranked, self.n_reference_, summary.n_rows, self.min_effect)
        counted = [numeric[j] for j in self.psi_columns_] + self.schema_.categorical_names
        if counted:
            tables = LevelTables.of(counted, self.counts_, counts, summary, len(self.edges_))
            by_psi = psi_evidence(tables, _PSI_WEIGHT) if self.psi_names_ else []
            evidence += [e for e in by_psi if e.column in self.psi_names_]
            evidence += [e for e in chi_squared_evidence(tables) if e.column not in self.psi_names_]
        return judge_columns(evidence, self.alpha, self.min_effect)
