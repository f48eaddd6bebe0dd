"""What the detectors that watch a model have in common."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace

import numpy as np

from driftsplit._models.encoding import RowEncoder
from driftsplit._models.logged import LoggedPredictions, check_logged_columns
from driftsplit._models.outputs import Outputs, Target
from driftsplit._models.sources import (
    Answerer,
    ModelSource,
    OutputSource,
    learn_target,
    output_source,
)
from driftsplit._models.stand_in import StandIn
from driftsplit._models.training_rows import misses, squared
from driftsplit._tables.batch import Batch
from driftsplit._tables.rows import Rows
from driftsplit._tables.schema import Schema
from driftsplit._tables.table import Table
from driftsplit._typing import Model
from driftsplit.detectors._sampling import SamplingDetector
from driftsplit.summary import RowSample, Summary, named_rows, part_of

_REFERENCE_ROWS = 15_000


class ModelDetector(SamplingDetector):
    """A detector of the user's model, or else of a forest of our own.

    Attributes
    ----------
    source_ : Answerer or None
        The user's model or log.
    stand_in_ : StandIn or None
        Our forest, which is kept only where there is no source.
    """

    estimator: Model | None = None
    n_jobs: int | None
    target_: Target
    source_: Answerer | None
    stand_in_: StandIn | None
    min_reference_size = 50
    _reads_whole_vectors = True

    def _reference_table(self, rows: Rows) -> Table:
        # A model of raw text takes a flat list of it.
        is_text = isinstance(rows.X, list | np.ndarray) and isinstance(next(iter(rows.X), 0), str)
        return Table.of(rows.X, one_column=is_text and self.estimator is not None)

    def _learn_schema(self, table: Table, not_features: Mapping[Hashable, str]) -> Schema:
        if isinstance(self.estimator, LoggedPredictions):
            check_logged_columns(self.estimator, table)
            logged = dict.fromkeys(self.estimator.columns, "the model's logged answers")
            not_features = {**not_features, **logged}
        return super()._learn_schema(table, not_features)

    def _check_inputs(self, reference: Batch) -> None:
        super()._check_inputs(reference)
        self.target_ = learn_target(self.estimator, self.schema_, reference, self._wants_classes())

    def _own_numbers(self, numbers: np.ndarray) -> np.ndarray:
        # These detectors keep only rows that they have drawn, which are copies.
        return numbers

    def _wants_classes(self) -> bool | None:
        """Whether the labels must be classes, or a quantity, where no model says."""
        return None

    @property
    def _subject(self) -> str:
        """What a result calls the model."""
        return "Our stand-in" if self.estimator is None else "The model"

    def _is_reference_new_to_model(self) -> bool:
        source = vars(self).get("source_")
        if isinstance(source, ModelSource):
            return not source.was_refitted
        return source is not None

    def _open_source(self, reference: Batch, *, with_scores: bool) -> OutputSource | None:
        if self.estimator is None:
            return None
        return output_source(
            self.estimator, self.target_, self.schema_, reference, with_scores, self.seed_
        )

    def _fit_model(self, reference: Batch, *, with_scores: bool) -> tuple[Batch, np.ndarray]:
        """Get one model ready. Return the rows that are new to it, and each column's importance.

        Our forest is fitted on a third of the reference, and so is a copy of a model that is
        unfitted or was trained on the reference.
        """
        reference = self._lightened(reference)
        taught, others = map(reference.take, reference.split(1 / 3, _REFERENCE_ROWS, self.seed_))
        self.encoder_ = RowEncoder.learn(self.schema_, taught)
        self.source_ = source = self._open_source(reference, with_scores=with_scores)
        stand_in = self._learn_stand_in(self.encoder_, taught)
        self.stand_in_ = stand_in if self.source_ is None else None
        if source is not None:
            source.fit_apart(reference, taught, others, self._errors_of(stand_in, others))
        return others, np.empty(0) if stand_in is None else stand_in.importance

    def _fit_source(self, reference: Batch, cap: int) -> tuple[Batch, Outputs | None]:
        """Get the deployed model itself ready, if there is one.

        Return up to `cap` shuffled rows, with its answers as if it had never seen them.
        """
        rng = np.random.default_rng(self.seed_)
        self.stand_in_ = None
        self.source_ = source = self._open_source(reference, with_scores=True)
        if source is None:
            return self._lightened(reference).take(rng.permutation(len(reference))[:cap]), None
        taught, others = map(reference.take, reference.split(1 / 3, _REFERENCE_ROWS, self.seed_))
        rival = None
        if not reference.is_held_out:
            rival = self._learn_stand_in(RowEncoder.learn(self.schema_, taught), taught)
        rows, outputs = source.fit(reference, others, self._errors_of(rival, others), cap)
        classes = self.target_.classes
        if classes is not None and (outputs.prediction == len(classes)).all():
            raise ValueError(f"The estimator predicts none of y's classes, {classes.tolist()}.")
        order = rng.permutation(len(rows))
        return rows.take(order), outputs.take(order)

    def _lightened(self, reference: Batch) -> Batch:
        """Only a user's model reads the user's own table, which is costly to copy."""
        if self.estimator is not None:
            return reference
        return replace(reference, raw=np.empty((len(reference), 0)))

    def _learn_stand_in(self, encoder: RowEncoder, taught: Batch) -> StandIn | None:
        if not encoder.width:
            return None
        truth = self._truth(taught)
        return StandIn.learn(self.target_, encoder, taught, truth, self.seed_, self.n_jobs)

    def _errors_of(self, stand_in: StandIn | None, rows: Batch) -> np.ndarray | None:
        if stand_in is None:
            return None
        guesses = stand_in.answer(stand_in.encoder.cells(rows))
        return squared(misses(self.target_, guesses, self._truth(rows)))

    def _truth(self, rows: Batch) -> np.ndarray:
        """The labels; or, where there are none, the model's own predictions."""
        if rows.y is None and self.source_ is not None:
            return self.source_.outputs(rows).prediction
        return self.target_.truth(rows.y)

    def _sample(self, batch: Batch, cap: int) -> RowSample:
        """A bounded sample of "cells", with the "answers" of the user's model."""
        rows = batch.sample(cap, self.seed_)
        answers = None
        if self.source_ is not None:
            answers = self.target_.answer_columns(self.source_.outputs(rows))
        kept = named_rows(cells=self.encoder_.cells(rows), answers=answers)
        return RowSample(kept, len(batch), cap, self.seed_)

    def _summarise(self, batch: Batch) -> object:
        return self._sample(batch, self._batch_rows)

    def _cells(self, summary: Summary) -> np.ndarray | None:
        return part_of(summary.value.rows, "cells")

    def _answers(self, rows: np.ndarray) -> np.ndarray:
        """A sample's answers. Our forest gives them only now, once for all chunks."""
        return rows["answers"] if self.stand_in_ is None else self.stand_in_.guess(rows["cells"])
