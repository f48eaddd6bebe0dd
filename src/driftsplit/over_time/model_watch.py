"""A model's way through the windows: scored by labels where they have come, and else estimated."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Self, cast

import numpy as np

from driftsplit._models.outputs import Outputs
from driftsplit._stats.counts import LevelTables
from driftsplit._tables.batch import row_hashes
from driftsplit._tables.rows import Rows
from driftsplit.base import BaseDriftDetector
from driftsplit.compose.wrapper import verdict_if_any
from driftsplit.detectors.psi import bin_counts, bin_edges, psi_indices
from driftsplit.gaussian_split.detector import GaussianSplitDetector
from driftsplit.gaussian_split.result import GaussianSplitResult
from driftsplit.over_time.arrivals import Arrivals
from driftsplit.over_time.watch import Finding, Watch
from driftsplit.over_time.window import Assessment
from driftsplit.over_time.windows import Plan
from driftsplit.performance.detector import PerformanceDetector
from driftsplit.performance.estimator import Expectation
from driftsplit.performance.request import LEAST_LABELS
from driftsplit.performance.result import ALL_LABELS, NO_LABELS, PerformanceResult
from driftsplit.performance.rows import ScoredRows
from driftsplit.result import DriftResult, NoVerdictError
from driftsplit.segments.rules import Segment
from driftsplit.summary import NO_ROWS, Summary


class _Lesson(NamedTuple):
    """Labelled rows of a window, and what was expected of just these rows."""

    key: int
    rows: ScoredRows
    is_whole: bool
    expectation: Expectation | None = None


@dataclass
class ModelWatch(Watch):
    """A detector that judges a model, and the scorer that learns from the labels as they come.

    Attributes
    ----------
    latest, latest_scored : Summary
        Of the latest window, by the detector and by the scorer. Its labels are not yet learnt.
    taught : dict
        For each window that lacks some labels, the hashes of the rows that have been learnt.
    lost : tuple or None
        Until it is searched, the key and summary of the latest window whose labels show a loss,
        or else of the latest with an estimated one.
    """

    scorer: PerformanceDetector = field(kw_only=True)
    latest_scored: Summary = NO_ROWS
    taught: dict[int, np.ndarray] = field(default_factory=dict)
    lost: tuple[int, Summary] | None = None

    def copy(self, *, keeps_latest: bool) -> Self:
        return replace(
            super().copy(keeps_latest=keeps_latest),
            scorer=self.scorer._for_windows(),
            latest_scored=self.latest_scored if keeps_latest else NO_ROWS,
            taught=dict(self.taught),
        )

    def run(self, plan: Plan, arrivals: Arrivals) -> Iterator[Finding]:
        pieces = self._pieces(plan, arrivals)
        known = {key: _as_known(key, found) for key, found in pieces.items()}
        own = self._own_summaries(plan, known, arrivals)
        due: dict[int, list[_Lesson]] = defaultdict(list)
        for cut in plan.cuts:
            for lesson in due.pop(cut.key, []):
                self._learn(lesson)
            found = pieces.pop(cut.key)
            self.latest = own.pop(cut.key, NO_ROWS)
            self.latest_scored = sum(found.values(), NO_ROWS)
            finding = self._judge(cut.key, found, known.pop(cut.key), arrivals, due)
            self._note_loss(cut.key, self.latest_scored, finding.assessment)
            yield finding

    def _note_loss(self, key: int, summary: Summary, found: Assessment | None) -> None:
        if found is None or not (found.is_confirmed or found.has_fallen):
            return
        if self.lost is None or _has_labels(summary) or not _has_labels(self.lost[1]):
            self.lost = key, summary

    def locate_latest_loss(self) -> tuple[int, list[Segment]] | None:
        """The key and the harmed segments of that window, if there is a new one."""
        lost, self.lost, estimator = self.lost, None, self.scorer.estimator_
        if lost is None or estimator is None or estimator.label_free.known is None:
            return None
        return lost[0], self.scorer._locator(
            self.scorer._keeper.scored(lost[1].value.detailed.rows)
        ).segments()

    def _pieces(self, plan: Plan, arrivals: Arrivals) -> dict[int, dict[int, Summary]]:
        """For each window, its rows by when their labels come."""
        summarise = partial(_scorers_summary, self.detector, self.scorer)
        found = cast("dict[tuple[int, int], Summary]", plan.parts.summarise(summarise, by=arrivals))
        pieces: dict[int, dict[int, Summary]] = {cut.key: {} for cut in plan.cuts}
        for key, arrival in sorted(found):
            pieces[key][arrival] = found[key, arrival]
        first = plan.cuts[0].key
        if self.latest_scored.n_rows:
            pieces[first][first] = self.latest_scored + pieces[first].get(first, NO_ROWS)
        return pieces

    def _own_summaries(
        self, plan: Plan, known: dict[int, Summary], arrivals: Arrivals
    ) -> dict[int, Summary]:
        """The detector's own, of the windows that their labels will not decide."""
        if isinstance(self.detector.unwrap(), PerformanceDetector):
            return {}
        keys = {key for key, one in known.items() if arrivals.n_labels or not _has_labels(one)}
        found = {}
        if keys:
            found = plan.parts.summarise(self.detector.summarise, partial(plan.cutter.only, keys))
        first = plan.cuts[0].key
        found[first] = self.latest + found.get(first, NO_ROWS)
        return cast("dict[int, Summary]", found)

    def _judge(
        self,
        key: int,
        pieces: dict[int, Summary],
        known: Summary,
        arrivals: Arrivals,
        due: dict[int, list[_Lesson]],
    ) -> Finding:
        whole, scorer = self.latest_scored, self.scorer
        rows = expectation = estimate = None
        is_wanted = arrivals.n_labels or _has_labels(known) or not self._is_left_to_the_splits
        can_estimate = scorer.estimator_ is not None
        if is_wanted and can_estimate and whole.n_rows >= self.detector.min_batch_size:
            rows = scorer._keeper.scored(whole.value.detailed.rows)
            unlabelled = replace(rows, truth=np.full(len(rows), np.nan))
            expectation = scorer._scorecard.expect(unlabelled, whole.n_rows)
            with suppress(NoVerdictError):
                estimate = scorer._finished(scorer._scorecard.by_beliefs(expectation), whole)
        truth = self._truth(whole)
        by_labels = None
        if arrivals.n_labels is None:
            for arrival, piece in pieces.items():
                is_whole = piece.value.labelled.n_seen == whole.n_rows
                labelled = scorer._keeper.scored(piece.value.labelled.rows)
                lesson = _Lesson(key, labelled, is_whole, expectation if is_whole else None)
                due[max(arrival, key + 1)].append(lesson)
            if _has_labels(known):
                by_labels = truth if max(pieces) == key else self._truth(known)
                if by_labels is None:
                    return Finding(None)
        elif rows is not None and expectation is not None and estimate is not None:
            audit = scorer._scorecard.audit(unlabelled, expectation, estimate, arrivals.n_labels)
            bought = rows.take(audit.drawn[~np.isnan(rows.truth[audit.drawn])])
            due[max(*pieces, key + 1)].append(_Lesson(key, bought, True))
            if max(pieces) == key and len(bought) >= LEAST_LABELS:
                with suppress(NoVerdictError):
                    by_labels = audit._judge(rows.truth[audit.drawn])
        return self._finding(by_labels, estimate, truth)

    @property
    def _has_splits(self) -> bool:
        inner = self.detector.unwrap()
        return isinstance(inner, GaussianSplitDetector) and inner.judges_loss

    @property
    def _is_left_to_the_splits(self) -> bool:
        """Until labels have taught it, the scorer could only read a window as they do."""
        estimator = self.scorer.estimator_
        return self._has_splits and estimator is not None and not estimator.memory.records

    def _finding(
        self,
        by_labels: PerformanceResult | None,
        estimate: PerformanceResult | None,
        truth: PerformanceResult | None,
    ) -> Finding:
        """Labels decide. Without them, the detector has its say until earlier ones know better."""
        known = estimate if by_labels is None else by_labels
        own, is_taught = None, known is not None and known.source != NO_LABELS
        if by_labels is None and not (self._has_splits and is_taught):
            own = verdict_if_any(self.detector, self.latest)
        result: DriftResult | None = known
        if isinstance(own, GaussianSplitResult):
            result = own
            known = estimate = _as_performance(own, self.scorer, self.latest_scored)
        if known is None:
            return Finding(None)
        if own is not None and not known.drift:
            result = own
        score_psi = _score_psi(self.scorer, self.latest_scored)
        return Finding(result, Assessment(known, estimate, truth, self.scorer._subject, score_psi))

    def _truth(self, summary: Summary) -> PerformanceResult | None:
        if summary.n_rows < self.detector.min_batch_size or not _has_labels(summary):
            return None
        if self.scorer.estimator_ is None and summary.value.labelled.n_seen < summary.n_rows:
            return None
        return cast("PerformanceResult | None", verdict_if_any(self.scorer, summary))

    def _learn(self, lesson: _Lesson) -> None:
        rows, expectation = lesson.rows, lesson.expectation
        if self.scorer.estimator_ is None or not len(rows):
            return
        if lesson.key in self.taught or not lesson.is_whole:
            hashes, before = _hashes(rows), self.taught.pop(lesson.key, np.empty(0, np.uint64))
            rows, expectation = rows.take(np.flatnonzero(~np.isin(hashes, before))), None
            if not lesson.is_whole:
                self.taught[lesson.key] = np.union1d(before, hashes)
        self.scorer.estimator_ = self.scorer._scorecard.taught(rows, expectation)

    def review(self, plan: Plan, earlier: list[Finding]) -> list[Finding]:
        summarise = partial(_scorers_summary, self.detector, self.scorer)
        summaries, findings = plan.parts.summarise(summarise, by=plan.cutter), []
        for cut, finding in zip(plan.cuts, earlier, strict=True):
            summary, before = summaries[cut.key], finding.assessment
            truth = self._truth(summary)
            if truth is None:
                findings.append(finding)
                continue
            if before is None or before.known.source != ALL_LABELS:
                labelled = self.scorer._keeper.scored(summary.value.labelled.rows)
                self._learn(_Lesson(cut.key, labelled, truth.source == ALL_LABELS))
            estimate = None if before is None else before.estimate
            score_psi = _score_psi(self.scorer, summary)
            assessment = Assessment(truth, estimate, truth, self.scorer._subject, score_psi)
            self._note_loss(cut.key, summary, assessment)
            findings.append(Finding(truth, assessment))
        return findings


def _scorers_summary(
    detector: BaseDriftDetector, scorer: PerformanceDetector, rows: Rows
) -> Summary:
    return scorer.summarise(detector._innermost_rows(rows))


def _has_labels(summary: Summary) -> bool:
    return bool(summary.n_rows) and summary.value.labelled.n_seen >= LEAST_LABELS


def _as_known(key: int, pieces: dict[int, Summary]) -> Summary:
    """A window, with only the labels that have come by its end."""
    known = NO_ROWS
    for arrival, piece in pieces.items():
        known += piece if arrival <= key else replace(piece, value=piece.value.without_labels())
    return known


def _hashes(rows: ScoredRows) -> np.ndarray:
    """Equal rows are told apart by how many came before them."""
    parts = [rows.cells, rows.truth, _score_column(rows.outputs)]
    hashes = row_hashes(np.column_stack(parts), np.empty((len(rows), 0)))
    order = np.argsort(hashes, kind="stable")
    repeats = np.arange(len(rows)) - hashes[order].searchsorted(hashes[order])
    hashes[order] += repeats.astype(np.uint64)
    return hashes


def _score_column(outputs: Outputs) -> np.ndarray:
    scores = outputs.scores
    if scores is None:
        return outputs.prediction[:, None].astype(float)
    return scores[:, 1:] if scores.shape[1] == 2 else scores.max(axis=1, keepdims=True)


def _score_psi(scorer: PerformanceDetector, summary: Summary) -> float:
    old = _score_column(scorer.baseline_.rows.outputs)
    new = _score_column(scorer._keeper.scored(summary.value.answered.rows).outputs)
    edges = bin_edges(old)
    counts = bin_counts(edges, old), bin_counts(edges, new)
    tables = LevelTables.of(["score"], *counts, Summary(None, len(new)), np.ones(1), 1)
    return float(psi_indices(tables)[0][0])


def _as_performance(
    own: GaussianSplitResult, scorer: PerformanceDetector, summary: Summary
) -> PerformanceResult:
    """The splits' verdict and figures, as a score."""
    loss, (least, most) = own.estimated_loss or 0.0, own.loss_interval or (-np.inf, np.inf)
    (reference,) = scorer.baseline_.references
    estimate = reference.estimate(reference.score - loss, 0, reference.noise(summary.n_rows))
    plain = scorer._scorecard.judge.result([estimate], NO_LABELS, 0)
    like = cast("PerformanceResult", scorer._completed(plain, summary))
    ((name, score),) = like.scores.items()
    interval = score.reference - most, score.reference - least
    return replace(
        like,
        drift=own.drift,
        statistic=own.statistic,
        threshold=own.threshold,
        reason=own.reason,
        features=own.features,
        scores={name: replace(score, interval=interval, drift=own.drift)},
        estimated_loss=loss,
        loss_interval=(least, most),
        account=own.account,
        out_of_range=own.out_of_range,
    )
