"""From a batch to the rows that are kept of it, with a model's answers, and back."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from driftsplit._models.encoding import RowEncoder
from driftsplit._models.outputs import Target
from driftsplit._models.sources import Answerer
from driftsplit._models.stand_in import StandIn
from driftsplit._tables.batch import Batch
from driftsplit.performance.rows import KeptRows, ScoredRows
from driftsplit.summary import RowSample, named_rows, sample_positions

LEAST_ROWS_ANSWERED = 20_000
#: The rows that are kept with their cells.
ROWS_DETAILED = 5000
_BATCH_ANSWERS = 2_000_000


def answered_rows(target: Target, n_answers: int) -> int:
    """The rows whose scores, one for each class, come to about this many."""
    n_scores = 2 if target.classes is None else len(target.classes)
    return max(n_answers // n_scores, LEAST_ROWS_ANSWERED)


@dataclass
class RowKeeper:
    """Has a source of answers, or else our stand-in, which answers later, for all chunks."""

    source: Answerer | None
    stand_in: StandIn | None
    encoder: RowEncoder
    target: Target
    seed: int

    def keep(self, batch: Batch) -> KeptRows:
        """A batch's summary."""
        truth, n_rows, seed = self._truth(batch), len(batch), self.seed
        cap = LEAST_ROWS_ANSWERED
        if self.source is not None:
            cap = answered_rows(self.target, _BATCH_ANSWERS)
        answered = sample_positions(n_rows, cap, seed)
        records = self._records(batch.sample(cap, seed), truth[answered])

        def with_cells(places: np.ndarray) -> np.ndarray:
            chosen = {name: part[places] for name, part in records.items()}
            return named_rows(cells=self.encoder.cells(batch, answered[places]), **chosen)

        detailed = with_cells(sample_positions(len(answered), ROWS_DETAILED, seed))
        known = np.flatnonzero(~np.isnan(truth))
        some_known = known[sample_positions(len(known), ROWS_DETAILED, seed)]
        if len(known) == n_rows:
            labelled = detailed
        elif n_rows <= cap or not known.size:
            labelled = with_cells(some_known)
        else:
            labelled = self._detailed(batch.take(some_known), truth[some_known])
        return KeptRows(
            RowSample(named_rows(**records), n_rows, cap, seed),
            RowSample(detailed, n_rows, ROWS_DETAILED, seed),
            RowSample(labelled, len(known), ROWS_DETAILED, seed),
        )

    def scored(self, records: np.ndarray) -> ScoredRows:
        """Kept rows, with their answers."""
        if self.stand_in is None:
            return ScoredRows.of(records)
        return ScoredRows.of(records, self.stand_in.answer(records["inputs"]))

    def in_detail(self, batch: Batch) -> ScoredRows:
        """All rows of a batch, with their answers and cells."""
        return self.scored(self._detailed(batch, self._truth(batch)))

    def _detailed(self, batch: Batch, truth: np.ndarray) -> np.ndarray:
        return named_rows(cells=self.encoder.cells(batch), **self._records(batch, truth))

    def _records(self, batch: Batch, truth: np.ndarray) -> dict[str, np.ndarray]:
        weight = np.ones(len(batch)) if batch.weight is None else batch.weight
        records = {"truth": truth, "weight": weight}
        if self.source is not None:
            records |= self.source.outputs(batch).fields()
        if self.stand_in is not None:
            records["inputs"] = self.stand_in.encoder.cells(batch)
        return records

    def _truth(self, batch: Batch) -> np.ndarray:
        if batch.y is None:
            return np.full(len(batch), np.nan)
        return self.target.truth(batch.y, allow_gaps=True)
