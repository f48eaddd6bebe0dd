"""The report on one batch."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

from driftsplit._typing import FilePath
from driftsplit.display.batch import RankingDisplay, SplitDisplay
from driftsplit.display.page import page, picture, table, tag
from driftsplit.gaussian_split.result import GaussianSplitResult
from driftsplit.result import GREEN, RED, DriftResult, FeatureResult, abridge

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
            (name, _verdict(f), f.test, f"{f.effect:.3f}", _number(f.pvalue))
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
    if result.usual_change:
        headline = "This batch has changed, but no more than usual."
    return page(
        RED if result.drift else GREEN, headline, lead, body + _closing(result, method), path
    )


def new_levels(results: Sequence[DriftResult], heading: str) -> list[str]:
    """A table of the levels that the reference lacks, if there are any."""
    unseen: dict[Hashable, Counter[str]] = defaultdict(Counter)
    for result in results:
        for name, levels in result.unseen_levels.items():
            unseen[name].update(levels)
    if not unseen:
        return []
    rows = [(name, abridge([*dict(found.most_common())], 6)) for name, found in unseen.items()]
    return [tag(heading, "Levels that the reference lacks"), table(["Column", "Levels"], rows)]


def _closing(result: DriftResult, method: str) -> list[str]:
    pieces = new_levels([result], "h2")
    if result.skipped:
        pieces += [
            tag("h2", "Columns that were not tested"),
            table(["Column", "Why"], result.skipped.items()),
        ]
    if result.columnwise:
        method += " Column tests show that the data changed, not that a model suffers from it."
    return [*pieces, tag("h2", "Method"), tag("p", method, "note")]


def _verdict(feature: FeatureResult) -> str:
    if feature.usual_change:
        return "Usual change"
    return "Drift" if feature.drift else "–"


def _number(value: float | None) -> str:
    return "–" if value is None else f"{value:.3g}"
