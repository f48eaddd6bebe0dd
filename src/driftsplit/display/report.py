"""What the reports say, for one result and for a history."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence

from driftsplit._typing import FilePath
from driftsplit.display.batch import ColumnDisplay, RankingDisplay, SplitDisplay
from driftsplit.display.over_time import HeatmapDisplay, TimelineDisplay
from driftsplit.display.page import page, picture, table, tag
from driftsplit.gaussian_split.result import GaussianSplitResult
from driftsplit.over_time.history import DriftHistory, Window
from driftsplit.result import DriftResult, abridge

_NAMED = 5


def result_report(result: DriftResult, path: FilePath | None) -> str:
    """The report on one batch."""
    lead = [result.reason]
    if names := result.drifted_features:
        lead.append(f"The columns behind it: {abridge(names, _NAMED)}.")
    body = []
    if any(feature.effect for feature in result.features.values()):
        body.append(picture(RankingDisplay.of(result)))
        features = [(name, result.features[name]) for name in result.ranked_features]
        rows = [
            (name, "Drift" if f.drift else "–", f.test, f"{f.effect:.3f}", _number(f.pvalue))
            for name, f in features
        ]
        body.append(table(["Column", "Verdict", "Test", "Effect", "p-value"], rows, shown=0))
    if isinstance(result, GaussianSplitResult):
        body.append(picture(SplitDisplay(max(result.splits, key=lambda split: split.change))))
    method = (
        f"{result.detector} compared {result.n_batch:,} rows with a reference of "
        f"{result.n_reference:,}: statistic {result.statistic:.3g}, "
        f"threshold {result.threshold:.3g}."
    )
    headline = "This batch has drifted." if result.drift else "No drift in this batch."
    return page(result.drift, headline, lead, [*body, *_closing([result], method)], path)


def history_report(history: DriftHistory, path: FilePath | None) -> str:
    """The report on a scan."""
    results, names = history.results, history.drifted_features
    body = [picture(TimelineDisplay(history))]
    if any(feature.effect for result in results for feature in result.features.values()):
        body.append(picture(HeatmapDisplay(history)))
    if history.profiles:
        pictures = "".join(
            picture(ColumnDisplay(p, window.label)) for window, p in history.profiles
        )
        body += [
            tag("h2", "The leading columns, at their worst"),
            f'<div class="grid">{pictures}</div>',
        ]
    if names:
        header = ["Column", "Alarms", "First", "Last", "Largest effect"]
        body += [tag("h2", "Columns behind the alarms"), table(header, _column_rows(history))]
    header = ["Window", "Rows", "Verdict", "Statistic", "Threshold", "Columns"]
    body += [tag("h2", "Every window"), table(header, map(_window_row, history), shown=0)]
    method = f"{results[0].detector} compared each window with {history.reference}."
    body += _closing(results, method)
    return page(bool(history.alarms), history.headline(), _story(history), body, path)


def _story(history: DriftHistory) -> list[str]:
    """When, how badly and where, in sentences."""
    judged = [window for window in history if window.result is not None]
    lines = [f"The windows run from {judged[0].label} to {judged[-1].label}."]
    pairs = zip(judged, history.results, strict=True)
    worst, result = max(pairs, key=lambda pair: (pair[1].drift, pair[1].effect))
    if not (alarms := history.alarms):
        return [*lines, f"The largest movement was at {worst.label}. {result.reason}"]
    calm = max((i for i, window in enumerate(judged) if not window.drift), default=-1)
    if calm == len(judged) - 1:
        lines[0] += f" The latest is quiet; the last alarm was at {alarms[-1].label}."
    else:
        lines[0] += f" The drift is still going on, without a break since {judged[calm + 1].label}."
    lines.append(f"It was worst at {worst.label}. {result.reason}")
    if names := history.drifted_features:
        lines.append(f"The columns behind it: {abridge(names, _NAMED)}.")
    if len(alarms) <= 0.05 * len(judged):
        lines.append("Chance alone can raise an alarm in about one window in twenty.")
    return lines


def _column_rows(history: DriftHistory) -> list[tuple[object, ...]]:
    alarms: dict[Hashable, list[tuple[str, float]]] = {
        name: [] for name in history.drifted_features
    }
    for window in history.alarms:
        for name in window.drifted_features:
            alarms[name].append((window.label, window.effect(name)))
    return [
        (name, len(hits), hits[0][0], hits[-1][0], f"{max(effect for _, effect in hits):.3f}")
        for name, hits in alarms.items()
    ]


def _window_row(window: Window) -> tuple[object, ...]:
    verdict = window.note or ("Drift" if window.drift else "Quiet")
    numbers = (_number(getattr(window.result, name, None)) for name in ("statistic", "threshold"))
    return (
        window.label,
        f"{window.n_rows:,}",
        verdict,
        *numbers,
        abridge(window.drifted_features, 4),
    )


def _closing(results: Sequence[DriftResult], method: str) -> list[str]:
    unseen: dict[Hashable, dict[str, int]] = defaultdict(dict)
    skipped: dict[Hashable, str] = {}
    for result in results:
        skipped |= result.skipped
        for name, levels in result.unseen_levels.items():
            unseen[name] |= levels
    pieces = []
    if unseen:
        rows = [(name, abridge(list(levels), 6)) for name, levels in unseen.items()]
        pieces += [tag("h2", "Levels that the reference lacks"), table(["Column", "Levels"], rows)]
    if skipped:
        pieces += [
            tag("h2", "Columns that were not tested"),
            table(["Column", "Why"], skipped.items()),
        ]
    if results[0].columnwise:
        method += (
            " An effect of KS or chi-squared is the share of rows that moved. Column tests show "
            "that the data changed, not that a model suffers from it."
        )
    return [*pieces, tag("h2", "Method"), tag("p", method, "note")]


def _number(value: float | None) -> str:
    return "–" if value is None else f"{value:.3g}"
