"""What the detectors that keep a sample of whole rows have in common."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from driftsplit._models.encoding import RowEncoder
from driftsplit._parameters import draw_seed
from driftsplit._stats.calibration import Verdict
from driftsplit._stats.dead_feed import dead_columns
from driftsplit._stats.marginals import Marginals
from driftsplit._tables.batch import Batch
from driftsplit._tables.vectors import owner
from driftsplit._typing import Seed
from driftsplit.base import BaseDriftDetector
from driftsplit.result import DriftResult, FeatureResult
from driftsplit.summary import Summary


class SamplingDetector(BaseDriftDetector):
    """A detector that reads rows as the cells of `encoder_`, and never passes a dead feed.

    A measure that suits subtle change can be blind to the grossest: one typical row, repeated,
    is rebuilt and imitated very well.
    """

    random_state: Seed
    seed_: int
    encoder_: RowEncoder
    marginals_: Marginals
    #: The most rows of a batch that are read.
    _batch_rows = 10_000

    def _check_inputs(self, reference: Batch) -> None:
        self.seed_ = draw_seed(self.random_state)

    def _summarise(self, batch: Batch) -> object:
        return self.encoder_.sample(batch, self._batch_rows, self.seed_)

    def _cells(self, summary: Summary) -> np.ndarray | None:
        """The summary's cells, if it has any."""
        return summary.value.rows

    def _judge(self, summary: Summary) -> DriftResult:
        return self._vetted(self._test(summary), summary)

    def _vetted(self, result: DriftResult, summary: Summary) -> DriftResult:
        """The whole result, once the feed is seen to be alive."""
        cells = self._cells(summary)
        if cells is not None and cells.size and not result.drift:
            dead = dead_columns(self.encoder_, cells, self._design_effect(summary.n_rows))
            if dead.size:
                result = self._with_dead_feed(result, dead)
        return self._completed(result, summary)

    def _with_dead_feed(self, result: DriftResult, dead: np.ndarray) -> DriftResult:
        names = self.schema_.tested_names
        broken = {names[j]: FeatureResult(True, 1.0, None, 1.0, "dead feed") for j in dead}
        n_dead, n_columns = len(set(map(owner, broken))), len(self.schema_.column_names)
        return replace(
            result,
            drift=True,
            statistic=len(dead) / len(names),
            threshold=0.0,
            effect=max(result.effect, 1.0),
            pvalue=None,
            features={**result.features, **broken},
            reason=f"The feed looks dead: {n_dead} of {n_columns} columns are stuck, blank, "
            "far out of range or in another unit.",
        )

    def _moved_columns(
        self, cells: np.ndarray, drift: bool, *, has_moved: bool = True
    ) -> dict[Hashable, FeatureResult]:
        """Name the columns whose own distribution moved, for a measure that cannot say."""
        names, design_effects = self.schema_.tested_names, self._design_effects(len(cells))
        return self.marginals_.records(
            names, cells, design_effects, drift, self.alpha, has_moved=has_moved
        )

    def _row_result(self, verdict: Verdict, cells: np.ndarray, reason: str) -> DriftResult:
        """The result of a test of whole rows."""
        features = self._moved_columns(cells, verdict["drift"])
        return DriftResult(**verdict, features=features, reason=reason)
