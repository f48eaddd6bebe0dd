"""The right test for each column of any table."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

import numpy as np

from driftsplit._parameters import check_choice
from driftsplit._stats.calibration import Evidence, judge_columns
from driftsplit._stats.counts import (
    LevelTables,
    chi_squared_evidence,
    level_counts,
    lone_rows,
    new_level_evidence,
)
from driftsplit._stats.rank_tests import RankTests
from driftsplit._stats.ranks import sorted_columns
from driftsplit._stats.slots import Ranked
from driftsplit._tables.batch import Batch
from driftsplit._tables.schema import Schema
from driftsplit._tables.table import Table, select_columns
from driftsplit._typing import Columns
from driftsplit.base import BaseDriftDetector
from driftsplit.detectors.psi import PSI_PER_SHARE, bin_counts, bin_edges, psi_evidence
from driftsplit.result import DriftResult
from driftsplit.summary import Summary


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
        overrides: Mapping[Hashable, str] | None = None,
        alpha: float = 0.05,
        min_effect: float = 0.05,
        ignore_features: Columns = None,
        categorical_features: Columns = None,
    ) -> None:
        self.overrides = overrides
        self.alpha = alpha
        self.min_effect = min_effect
        self.ignore_features = ignore_features
        self.categorical_features = categorical_features

    def _overridden(self, names: list[Hashable], test: str) -> set[Hashable]:
        chosen = [column for column, choice in (self.overrides or {}).items() if choice == test]
        return select_columns(names, chosen, "overrides")

    def _learn_schema(self, table: Table, not_features: Mapping[Hashable, str]) -> Schema:
        for column, test in (self.overrides or {}).items():
            check_choice(test, f"overrides[{column!r}]", ("ks", "chi2", "psi"))
        levels = select_columns(table.names, self.categorical_features, "categorical_features")
        levels |= self._overridden(table.names, "chi2")
        schema = Schema.learn(table, self.ignore_features, levels, not_features=not_features)
        not_numbers = self._overridden(table.names, "ks") & set(schema.categorical_names)
        if not_numbers:
            raise ValueError(f'overrides asks for "ks" on {not_numbers}, which are not numeric.')
        return schema

    def _named_columns(self, table: Table) -> set[Hashable]:
        overridden = select_columns(table.names, list(self.overrides or {}), "overrides")
        return super()._named_columns(table) | overridden

    def _fit(self, reference: Batch) -> None:
        self.lone_rows_ = lone_rows(reference, self.schema_)
        schema = self.schema_
        by_psi = self._overridden(schema.names, "psi")
        is_psi = [name in by_psi for name in schema.numeric_names]
        self.psi_names_ = [name for name in schema.tested_names if name in by_psi]
        self.ks_columns_ = [j for j, psi in enumerate(is_psi) if not psi]
        self.psi_columns_ = [j for j, psi in enumerate(is_psi) if psi]
        self.sorted_ = sorted_columns(reference.numbers[:, self.ks_columns_])
        self.edges_ = bin_edges(reference.numbers[:, self.psi_columns_])
        self.counts_ = self._counts(reference)

    def _counts(self, batch: Batch) -> tuple[np.ndarray, ...]:
        binned = bin_counts(self.edges_, batch.numbers[:, self.psi_columns_])
        return (*binned, *level_counts(self.schema_, batch))

    def _summarise(self, batch: Batch) -> tuple[object, ...]:
        numbers = batch.numbers[:, self.ks_columns_] if self.psi_columns_ else batch.numbers
        return (Ranked.of(self.sorted_, numbers), *self._counts(batch))

    def _test(self, summary: Summary) -> DriftResult:
        ranked, *counts = summary.value
        names, effects = self.schema_.tested_names, self._design_effects(summary.n_rows)
        tests = RankTests(self.n_reference_, summary.n_rows, self.alpha, self.min_effect)
        by_rank = self.ks_columns_
        evidence = tests.evidence(
            [names[j] for j in by_rank], self.sorted_, ranked, effects[by_rank]
        )
        counted = [*self.psi_columns_, *range(len(self.schema_.numeric), len(names))]
        if counted:
            tables = LevelTables.of(
                [names[j] for j in counted],
                self.counts_,
                counts,
                summary,
                effects[counted],
                len(self.edges_),
            )
            evidence += self._count_evidence(tables)
        return judge_columns(evidence, self.alpha, self.min_effect)

    def _count_evidence(self, tables: LevelTables) -> list[Evidence]:
        evidence = [e for e in chi_squared_evidence(tables) if e.column not in self.psi_names_]
        if self.psi_names_:
            by_psi = psi_evidence(tables, 1 / PSI_PER_SHARE)
            evidence += [e for e in by_psi if e.column in self.psi_names_]
        return evidence + new_level_evidence(tables, self.lone_rows_)
