"""Finding the segments of a batch in which a model got worse."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from driftsplit._models.metrics import Metric
from driftsplit._models.outputs import Outcomes
from driftsplit._tables.schema import Schema
from driftsplit._tables.vectors import owner
from driftsplit.performance.label_free import LabelFree
from driftsplit.performance.reference import NORMAL_END, score_and_influence
from driftsplit.performance.result import ALL_LABELS, NO_LABELS, SOME_LABELS
from driftsplit.performance.rows import ScoredRows
from driftsplit.performance.verdict import Judge
from driftsplit.segments import clues
from driftsplit.segments.grid import Grid
from driftsplit.segments.rules import Segment
from driftsplit.segments.search import LEAST_ROWS, MOST_CONDITIONS, Clue, Rule, Search

_MOST_SEGMENTS = 3
_MOST_COLUMNS = 300
# Fewer labels than this could not mark off a segment.
_LEAST_LABELS = 100
# So many of the most important columns, and of those that moved most, are screened for damage. The
# likeliest are searched in full.
_COLUMNS_SCREENED, _COLUMNS_SEARCHED = 4, 2
# The beliefs took on the luck of the reference's labels, so labels must show this many times more.
_MARGIN = 3.0
# Whatever found a segment, its plain score must have fallen by this many standard errors.
_PLAIN_FALL = 2.0
_MOST_DESIGN_EFFECT = 25.0
# Damage explains a rule that labels found if it reached this share of the rule's rows.
_EXPLAINED = 0.6
# Fewer of the reference's rows than this could not tell damage from a selection.
_LEAST_KNOWN_ROWS = 100
# A column has clearly moved if its bins differ by this much each, beyond chance.
_CLEAR_MOVE = 3.0


class Locator:
    """One batch beside the reference. Arrays hold the batch's rows first."""

    def __init__(
        self,
        schema: Schema,
        label_free: LabelFree,
        known: ScoredRows,
        judge: Judge,
        batch: ScoredRows,
    ) -> None:
        if label_free.known is None:
            raise ValueError("Segments are rules on columns, and the reference has none to test.")
        self.columns, self.label_free, self.judge = label_free.known, label_free, judge
        self.metric = judge.metrics[0]
        labelled = np.flatnonzero(~np.isnan(batch.truth))
        self.source = ALL_LABELS if len(labelled) == len(batch) else SOME_LABELS
        if len(labelled) < min(_LEAST_LABELS, len(batch)):
            self.source = NO_LABELS
        self.rows = ScoredRows.join([batch, known])
        self.n_batch = len(batch)
        self.is_new = np.arange(len(self.rows)) < len(batch)
        self.has_label = ~np.isnan(self.rows.truth)
        searched = np.argsort(-self.columns.survey.importance, kind="stable")[:_MOST_COLUMNS]
        self.grid = Grid.of(schema, label_free.encoder, self.rows.cells, np.sort(searched))
        self.search = Search(self.grid)
        self.label_clues = [] if self.source == NO_LABELS else self._label_clues(batch, known)
        is_ignored = np.broadcast_to(self.columns.is_ignored, batch.cells.shape[1])
        is_ignored, moves = is_ignored[self.grid.columns], self._moves()
        self.column_clues = self._column_clues(np.flatnonzero(~is_ignored), moves)
        # If such a column is broken, a cut on it picks other rows than it did in the reference,
        # and sound columns would seem to have changed there.
        is_moved = self.grid.is_numeric & (moves > _CLEAR_MOVE * self.grid.sizes)
        self.misleading = np.flatnonzero(is_ignored & is_moved).tolist()
        self.needed = np.log(_MARGIN * max(len(self.label_clues), 1) / judge.alpha)

    def _label_clues(self, batch: ScoredRows, known: ScoredRows) -> list[Clue]:
        design = self.judge.references[0].design_effect
        influence = np.zeros(len(self.rows))
        influence[self.has_label] = score_and_influence(
            self.metric, self.rows.take(self.has_label)
        )[1]
        found = [clues.lower_scores(influence, self.n_batch, design)]
        if self.label_free.label_chances is not None:
            believed = self.label_free.as_they_came(batch)
            old = self.label_free.label_chances[: len(known)]
            chances, n_classes = (
                np.append(believed.chance_of(batch.truth), old),
                believed.values.shape[1],
            )
            found.append(clues.surprising_labels(chances, n_classes, self.n_batch, design))
        return found

    def _column_clues(self, used: np.ndarray, moves: np.ndarray) -> dict[int, Clue]:
        """By the column's place in the grid. Only those `used` by the model can do harm."""
        survey, watched, cells = self.columns.survey, self.grid.columns, self.rows.cells
        inputs, sources = survey.embedding(cells), survey.embedding.sources
        is_watched = np.isin(sources, watched[used])
        inputs, sources = inputs[:, is_watched], sources[is_watched]
        # A network reacts to a wild value in any column, important or not.
        signs = survey.importance[watched], moves
        ranked = [used[np.argsort(-one[used], kind="stable")] for one in signs]
        found = {}
        for i in np.unique([order[:_COLUMNS_SCREENED] for order in ranked]).tolist():
            j = watched[i]
            guesses = clues.foretold(inputs, sources, j, self.n_batch)
            design = min(self.columns.design_effects[j], _MOST_DESIGN_EFFECT)
            is_numeric = self.grid.is_numeric[i]
            found[i] = clues.changed_column(cells[:, j], is_numeric, guesses, self.n_batch, design)
        return found

    def _moves(self) -> np.ndarray:
        """For each column, how unlike the two samples' bins are, less what chance gives."""
        moves = []
        for bins, size in zip(self.grid.bins.T, self.grid.sizes.tolist(), strict=True):
            counts = np.bincount(bins + size * self.is_new, minlength=2 * size).reshape(2, size)
            moves.append(clues.likelihood_ratio(counts[None])[0] - size)
        return np.array(moves)

    def segments(self) -> list[Segment]:
        """Worst first. Where a segment has too few labels to show damage, beliefs speak for it."""
        found = self._rules()
        if not found and self.source == SOME_LABELS:
            self.source, labelled = NO_LABELS, self.has_label & self.is_new
            found = [one for one in self._rules() if labelled[one[1]].sum() < _LEAST_LABELS]
        segments = [self._segment(*one) for one in found]
        return sorted((one for one in segments if one.loss > 0), key=lambda one: -one.loss)

    def damaged_beliefs(self) -> list[tuple[np.ndarray, Outcomes]]:
        """The batch's rows in each harmed segment, with what is believed of them there."""
        found = []
        for _, holds, _ in reversed(self._rules()):
            old, new = self._sides(holds)
            accounts = self._beliefs_for(old).read(self.rows.take(new))
            found.append((new[: self.n_batch], accounts.blended()))
        return found

    def _rules(self) -> list[tuple[Rule, np.ndarray, int | None]]:
        """Each with its rows and any broken column. Later ones search the rows that are left."""
        found, left = [], np.ones(len(self.rows), dtype=bool)
        for _ in range(_MOST_SEGMENTS):
            rule, damaged = self._best_rule(left)
            if rule is None:
                break
            holds = rule.holds(self.grid)
            if self._is_worse(holds & left):
                found.append((rule, holds, damaged))
            left &= ~holds
            if np.count_nonzero(left & self.is_new) < LEAST_ROWS:
                break
        return found

    def _best_rule(self, rows: np.ndarray) -> tuple[Rule | None, int | None]:
        """The rule, and the place of the column that is broken within it."""
        by_column, damaged = self._damaged_rows(rows)
        if self.source == NO_LABELS:
            return by_column, damaged
        rows = rows & self.has_label
        by_labels = max((self.search.best(one, rows) for one in self.label_clues), key=_net)
        if by_column is not None:
            # The labels had no part in finding this rule, so they pay nothing for it. They show
            # only the rows that the damage hurt most, and it shows all that it reached.
            reached, hurt = (rows & rule.holds(self.grid) for rule in (by_column, by_labels))
            evidence = max(one.of(reached) for one in self.label_clues)
            explains = evidence >= by_labels.net or reached[hurt & self.is_new].mean() >= _EXPLAINED
            explains |= damaged in by_labels.merged()
            if explains and (evidence >= self.needed or by_labels.net >= self.needed):
                return by_column, damaged
        return (by_labels if by_labels.net >= self.needed else None), None

    def _damaged_rows(self, rows: np.ndarray) -> tuple[Rule | None, int | None]:
        def best(i: int, depth: int) -> Rule:
            return self.search.best(self.column_clues[i], rows, (i, *self.misleading), depth)

        found = {i: best(i, 1) for i in self.column_clues}
        likeliest = sorted(found, key=lambda i: -found[i].net)[:_COLUMNS_SEARCHED]
        found = {i: best(i, MOST_CONDITIONS) for i in likeliest}
        damaged = max(found, key=lambda i: found[i].net, default=None)
        needed = np.log(len(self.grid.sizes) / self.judge.alpha)
        if damaged is None or found[damaged].net < needed:
            return None, None
        return found[damaged], damaged

    def _is_worse(self, rows: np.ndarray) -> bool:
        loss, error = self._loss(rows)
        is_plain = self.source == NO_LABELS or loss >= _PLAIN_FALL * error
        return bool(is_plain and loss >= self.judge.min_effect * self.judge.units[0])

    def _sides(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The reference's and the batch's. Rows that are new in kind meet the whole reference."""
        old = rows & ~self.is_new
        return old if np.count_nonzero(old) >= LEAST_ROWS else ~self.is_new, rows & self.is_new

    def _loss(self, rows: np.ndarray) -> tuple[float, float]:
        """The fall of the score in some rows, and its standard error."""
        old, new = self._sides(rows)
        before, old_variance = _score(self.metric, self.rows.take(old))
        if self.source == NO_LABELS:
            after, new_variance = self._believed(old, self.rows.take(new))
        elif not (new & self.has_label).any():
            after, new_variance = np.nan, np.nan
        else:
            after, new_variance = _score(self.metric, self.rows.take(new & self.has_label))
        design = self.judge.references[0].design_effect
        return before - after, float(np.sqrt(design * old_variance + new_variance))

    def _beliefs_for(self, old: np.ndarray) -> LabelFree:
        """Those that weigh the accounts against the reference's rows of the same segment."""
        if np.count_nonzero(old) < _LEAST_KNOWN_ROWS:
            return self.label_free
        return self.label_free.within(self.rows.cells[old])

    def _believed(self, old: np.ndarray, new: ScoredRows) -> tuple[float, float]:
        beliefs = self._beliefs_for(old)
        reference = self.judge.references[0]
        found = beliefs.estimate(0, self.metric, reference, new, beliefs.read(new), len(new))
        return found.value, ((found.high - found.low) / 2 / NORMAL_END) ** 2

    def _segment(self, rule: Rule, holds: np.ndarray, damaged: int | None) -> Segment:
        loss, error = self._loss(holds)
        schema = self.grid.schema
        conditions = tuple(self.grid.condition(*pair) for pair in rule.merged().items())
        named = {condition.column for condition in conditions}
        return Segment(
            share=float(holds[self.is_new].mean()),
            loss=float(loss),
            interval=(float(loss - NORMAL_END * error), float(loss + NORMAL_END * error)),
            source=self.source,
            metric=self.metric.name,
            damaged=None
            if damaged is None
            else owner(schema.tested_names[self.grid.columns[damaged]]),
            conditions=conditions,
            _schema=replace(
                schema,
                vectors=[],
                numeric=[column for column in schema.numeric if column.name in named],
                categorical=[column for column in schema.categorical if column.name in named],
            ),
        )


def _net(rule: Rule) -> float:
    return rule.net


def _score(metric: Metric, rows: ScoredRows) -> tuple[float, float]:
    """The score and its variance. NaN if the metric needs a class that the rows lack."""
    try:
        score, influence = score_and_influence(metric, rows)
    except ValueError:
        return np.nan, np.nan
    return score, float(influence.var()) / len(rows)
