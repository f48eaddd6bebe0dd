"""The report on a scan: how good the model is, what to do, what changed, and what was left out."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable

from driftsplit._typing import FilePath
from driftsplit.display.batch import ColumnDisplay
from driftsplit.display.over_time import HeatmapDisplay, ScoreStabilityDisplay, TimelineDisplay
from driftsplit.display.page import numbered, page, picture, table, tag
from driftsplit.display.report import new_levels
from driftsplit.over_time import story
from driftsplit.over_time.frame import Track, figures, tracks
from driftsplit.over_time.history import DriftHistory
from driftsplit.over_time.window import Window
from driftsplit.performance.result import LATE_LABELS, NO_LABELS
from driftsplit.result import abridge
from driftsplit.segments.result import segment_name

_NAMED = 4
_LATEST_WINDOWS = 6


def history_report(history: DriftHistory, path: FilePath | None) -> str:
    """The whole page."""
    headline, colour = story.headline(history.windows)
    lead = story.course(history.windows)
    if history.replay:
        lead.append(f"This is a replay of what would have been known with {history.replay}.")
    body = [
        tag("h2", "How good is the model?"),
        *_model(history),
        tag("h2", "What should be done?"),
        numbered(story.advice(history.windows)),
        tag("h2", "What changed?"),
        *_changes(history),
        tag("h2", "What was not tested?"),
        *_untested(history),
        tag("h2", "Method"),
        *(tag("p", text, "note") for text in _method(history)),
    ]
    return page(colour, headline, lead, body, path)


def _model(history: DriftHistory) -> list[str]:
    found = tracks(history.windows)
    if not found:
        return [tag("p", "This scan does not say: none of its detectors scored a model.")]
    pieces = [tag("p", line) for line in story.latest_scores(history.windows)]
    if any(track.subject != "The model" for track in found):
        note = (
            "No model was given, so a stand-in of ours was fitted on the reference. Yours may "
            "fare differently: pass it as estimator."
        )
        pieces.insert(0, tag("p", note, "note"))
    pieces += [picture(TimelineDisplay(history, track.column), is_wide=True) for track in found]
    for detector in dict.fromkeys(track.detector for track in found):
        own = [track for track in found if track.detector == detector]
        which = f", by {detector}" if own[0].prefix else ""
        pieces += [tag("h3", f"Window by window, latest first{which}"), _score_table(history, own)]
    return pieces + _harmed_segments(history)


def _harmed_segments(history: DriftHistory) -> list[str]:
    if not history.segments:
        return []
    window, first = history.segments[0]
    rows = [
        (
            one.rule,
            f"{one.share:.0%}",
            "{} ({} to {})".format(*map(story.number, (one.loss, *one.interval))),
            "–" if one.damaged is None else one.damaged,
        )
        for _, one in history.segments
    ]
    fall = "Estimated fall" if first.source == NO_LABELS else "Fall"
    header = ["Rows", "Share", f"{fall} of {first.metric}", "Column that changed there"]
    return [tag("h3", f"Where the loss was at {window.label}"), table(header, rows)]


def _score_table(history: DriftHistory, found: list[Track]) -> str:
    columns, header = figures(history.windows), ["Window", "Verdict"]
    beside = ("_true", "In hindsight") if history.replay else ("_estimate", "Estimate")
    for track in found:
        header += [track.title[0].upper() + track.title[1:], beside[1]]
    rows = []
    for i, window in enumerate(history):
        row = [window.label, _verdict(window)]
        for track in found:
            value, low, high, other = (
                story.number(columns[track.column + end][i])
                for end in ("", "_low", "_high", beside[0])
            )
            row += [value if value == "–" else f"{value} ({low} to {high})", other]
        n_labels, source = (columns[found[0].prefix + name][i] for name in ("n_labels", "source"))
        source = "earlier labels" if source == LATE_LABELS else source or "–"
        rows.append([*row, str(source), f"{n_labels or 0:,} of {window.n_rows:,}"])
    return table([*header, "Rests on", "Own labels used"], rows[::-1], _LATEST_WINDOWS)


def _verdict(window: Window) -> str:
    if story.is_confirmed(window) and not story.warned_of_the_model(window):
        return "Missed loss"
    return window.verdict.capitalize()


def _changes(history: DriftHistory) -> list[str]:
    found = tracks(history.windows)
    pieces = [
        picture(ScoreStabilityDisplay(history, track), is_wide=True)
        for track in {track.detector: track for track in found}.values()
    ]
    if not found:
        pieces.append(picture(TimelineDisplay(history), is_wide=True))
    heatmap = HeatmapDisplay(history)
    if heatmap.columns:
        note = (
            "By custom, a population stability index (PSI) under 0.1 is stable and one over 0.25 "
            "is a large shift. It says that a distribution moved, not that this is unusual or "
            "harmful: a column that follows the calendar is always high, and so is a short window."
        )
        pieces += [picture(heatmap, is_wide=True), tag("p", note, "note")]
    by_segment: dict[tuple[Hashable, ...], list[Window]] = defaultdict(list)
    for window in history:
        for segment in window.drifted_segments:
            by_segment[segment,].append(window)
    if by_segment:
        pieces += [tag("h3", "Segments behind the alarms"), _spans(["Segment"], by_segment)]
    pieces += [tag("h3", "Data faults"), _faults(history)]
    pieces += new_levels([result for window in history for result in window.results.values()], "h3")
    if history.drifted_features:
        named: dict[tuple[Hashable, ...], list[Window]]
        named = {(name,): [] for name in history.drifted_features}
        for window in history.alarms:
            for name in window.drifted_features:
                named[name,].append(window)
        pieces += [tag("h3", "Columns behind the alarms"), _spans(["Column"], named)]
        if found:
            note = "Where labels show a loss, these are the important columns that moved as well."
            pieces.append(tag("p", f"{note} They need not be its cause.", "note"))
    if history.profiles:
        pictures = "".join(picture(ColumnDisplay(p, one.label)) for one, p in history.profiles)
        pieces += [
            tag("h3", "Distributions, at their worst"),
            f'<div class="grid">{pictures}</div>',
        ]
    if not found:
        pieces += [tag("h3", "Window by window, latest first"), _test_table(history)]
    return pieces


def _faults(history: DriftHistory) -> str:
    found: dict[tuple[Hashable, ...], list[Window]] = defaultdict(list)
    for window in history:
        for fault in window.faults.items():
            found[fault].append(window)
    if found:
        return _spans(["Column", "Fault"], found)
    if not any(window.psi for window in history):
        return tag("p", "Faults were not looked for.")
    return tag(
        "p", "Over all rows, no column has unusual gaps, new levels, a stuck value or another unit."
    )


def _spans(header: list[str], found: dict[tuple[Hashable, ...], list[Window]]) -> str:
    ranked = sorted(found.items(), key=lambda one: -len(one[1]))
    rows = [(*key, len(hits), hits[0].label, hits[-1].label) for key, hits in ranked]
    return table([*header, "Windows", "First", "Last"], rows)


def _test_table(history: DriftHistory) -> str:
    rows = [
        (
            window.label,
            _verdict(window),
            story.number(excess),
            f"{window.n_rows:,}",
            abridge(window.drifted_features, _NAMED),
        )
        for window, excess in zip(history, figures(history.windows)["excess"], strict=True)
    ]
    header = ["Window", "Verdict", "Statistic ÷ threshold", "Rows", "Columns"]
    return table(header, rows[::-1], _LATEST_WINDOWS)


def _untested(history: DriftHistory) -> list[str]:
    rows = [(f"Column {name}", why) for name, why in story.untested(history.windows).items()]
    left_out = Counter(
        (segment_name(found.by, key), why)
        for one in history
        for found in one.segment_results
        for key, why in found.untested_segments.items()
    )
    rows += [
        (f"Where {key}, by itself, in {n:,} windows", why) for (key, why), n in left_out.items()
    ]
    unjudged = defaultdict(list)
    for window in history:
        if window.result is None:
            unjudged[window.note].append(window.label)
    rows += [(f"Windows at {abridge(labels, _NAMED)}", why) for why, labels in unjudged.items()]
    if not any(window.psi for window in history):
        rows.append(("Column PSI and data faults", "the scan had no reference rows with columns"))
    blind = [w.label for w in history if w.assessment and w.assessment.truth is None]
    if blind:
        rows.append((f"The true score at {abridge(blind, _NAMED)}", "no labels"))
    return [table(["What", "Why"], rows) if rows else tag("p", "Every column and window was.")]


def _method(history: DriftHistory) -> list[str]:
    names = list(dict.fromkeys(name for window in history for name in window.results))
    lines = [f"Each window was compared with {history.reference}, by {'; '.join(names)}."]
    if tracks(history.windows):
        lines.append(
            "A window's labels decide its verdict: a loss is a fall beyond both chance and the "
            "detector's least effect. An estimate uses none of its window's labels, and learns "
            "from those of earlier ones, so it is worth less the older those are. "
            "It alarms when its value falls, even if its band still holds the reference, and a few "
            "labels call that off only if they refute it or lift the value. "
            "Bands aim to hold the truth nine times in ten."
        )
    results = [result for window in history for result in window.results.values()]
    if any("TimeCalibrated" in result.detector for result in results):
        lines.append(
            "A change in the data is unusual, and alarms, if it is larger than those between "
            "stretches of the reference. No such allowance is made for a model's loss."
        )
    if any(window.psi for window in history):
        lines.append(
            "PSI uses the reference's deciles, or a column's levels. A fault is more gaps, new "
            "levels or repeats of one value than windows of the reference show, or another order "
            "of magnitude. Faults and distributions rest on up to 1,000 rows of a window."
        )
    return lines
