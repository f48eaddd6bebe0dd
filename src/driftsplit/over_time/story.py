"""A history in words. Every figure in them is one of its table's."""

from __future__ import annotations

from collections.abc import Container, Hashable, Sequence

from driftsplit.over_time.frame import model_figures, tracks
from driftsplit.over_time.window import (
    DRIFT,
    LIKELY_LOSS,
    LOSS,
    NO_ESTIMATE,
    SEGMENT_LOSS,
    USUAL_CHANGE,
    Window,
)
from driftsplit.performance.result import (
    ALL_LABELS,
    AUDIT,
    LATE_LABELS,
    NO_LABELS,
    OPEN,
    SOME_LABELS,
)
from driftsplit.result import AMBER, GREEN, RED, abridge

_GROUNDS = {
    ALL_LABELS: "measured on {n:,} labels",
    SOME_LABELS: "from the {n:,} labels that have come",
    AUDIT: "from an audit of {n:,} labels",
    LATE_LABELS: "estimated from earlier labels",
    NO_LABELS: "estimated with no labels",
}
_NAMED = 4
# Advice on a loss looks at this many of the latest windows that have labels.
_RECENT = 3


def number(value: object) -> str:
    """A figure as it is printed."""
    if not isinstance(value, float):
        return "–"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:#.3g}".removesuffix(".")


def _windows(count: int) -> str:
    return f"{count:,} window{'s' * (count != 1)}"


def is_confirmed(window: Window) -> bool:
    """Whether labels confirm a loss, then or since."""
    return any(one.is_confirmed for one in window.assessments.values())


def warned_of_the_model(window: Window) -> bool:
    """Whether it raised an alarm at the time, and not just about the data."""
    return window.verdict in (LOSS, SEGMENT_LOSS, LIKELY_LOSS, NO_ESTIMATE)


def _settled(windows: Sequence[Window]) -> list[Window]:
    """Those with labels enough to say whether a loss goes on."""
    return [
        window
        for window in windows
        if window.verdict == SEGMENT_LOSS
        or any(
            one.truth is not None and (one.truth.source == ALL_LABELS or one.truth.harm != OPEN)
            for one in window.assessments.values()
        )
    ]


def _needs_hindsight(windows: Sequence[Window]) -> bool:
    return any(is_confirmed(window) and window.verdict != LOSS for window in windows)


def headline(windows: Sequence[Window]) -> tuple[str, str]:
    """The verdict on all windows, and its colour."""
    judged = [window for window in windows if window.result is not None]
    n_judged = _windows(len(judged))

    def count(found: list[Window]) -> str:
        return f"{len(found):,} of {n_judged}, first at {found[0].label}"

    def given(*verdicts: str) -> list[Window]:
        return [window for window in judged if window.verdict in verdicts]

    subject = next((track.subject for track in tracks(judged)), None)
    confirmed = list(filter(is_confirmed, judged))
    if confirmed:
        text = f"{subject} got worse in {count(confirmed)}."
        if _needs_hindsight(confirmed):
            n_alarms = sum(map(warned_of_the_model, confirmed))
            text += f" That is hindsight: at the time, {n_alarms:,} of those warned of it."
        elif likely := sum(not is_confirmed(window) for window in given(LIKELY_LOSS)):
            text += f" An alarm in {likely:,} more is not confirmed by labels."
        return text, RED
    if partial_losses := given(SEGMENT_LOSS):
        return f"{subject} got worse for some segments in {count(partial_losses)}.", RED
    if likely_losses := given(LIKELY_LOSS):
        return f"{subject} may have got worse in {count(likely_losses)}.", AMBER
    if unknown := given(NO_ESTIMATE):
        return f"The data is too strange for any estimate in {count(unknown)}.", AMBER
    if alarms := given(DRIFT):
        held = f" {subject} shows no loss." if subject else ""
        return f"Drift in {count(alarms)}.{held}", AMBER
    text = f"No drift in any of {n_judged}"
    if subject:
        sources = {one.known.source for window in judged for one in window.assessments.values()}
        is_measured = sources == {ALL_LABELS}
        text = f"No loss was {'measured' if is_measured else 'found'} in any of {n_judged}"
    elif given(USUAL_CHANGE):
        text = f"No unusual change in any of {n_judged}"
    if n_faulty := sum(bool(window.faults) for window in judged):
        return f"{text}, but the data has faults in {n_faulty:,}.", AMBER
    return f"{text}.", GREEN


def latest_scores(windows: Sequence[Window]) -> list[str]:
    """Each metric in the latest window that has it, and where it was last measured."""
    lines = []
    for track in tracks(windows):
        found = [one for one in reversed(windows) if track.detector in one.assessments]
        latest = found[0].assessments[track.detector]
        row = model_figures(track, latest)
        value, low, high, reference = (
            number(row[track.column + end]) for end in ("", "_low", "_high", "_reference")
        )
        grounds = _GROUNDS[latest.known.source].format(n=latest.known.n_labels)
        score = "unknown" if row[track.column] is None else f"{value} ({low} to {high}), {grounds}"
        title = track.title[0].upper() + track.title[1:]
        line = f"{title} at {found[0].label}: {score}. On the reference it was {reference}"
        for window in () if latest.known.source == ALL_LABELS else found:
            earlier = window.assessments[track.detector]
            true = model_figures(track, earlier)[f"{track.column}_true"]
            if true is not None and earlier.known.source == ALL_LABELS:
                line += f", and it was last measured at {window.label}, as {number(true)}"
                break
        lines.append(f"{line}.")
    return lines


def course(windows: Sequence[Window]) -> list[str]:
    """When the windows run, and whether a loss or a drift lasts."""
    judged = [window for window in windows if window.result is not None]
    lines = [f"The first window starts at {judged[0].label}, and the last at {judged[-1].label}."]
    is_feared = [one.verdict == LIKELY_LOSS and not is_confirmed(one) for one in judged]
    is_drift = [
        any(result.drift and result.columnwise for result in one.results.values())
        or one.verdict in (DRIFT, NO_ESTIMATE)
        for one in judged
    ]
    labelled = _settled(judged)
    is_lost = [is_confirmed(one) or one.verdict == SEGMENT_LOSS for one in labelled]
    shown = "In hindsight, labels show a loss" if _needs_hindsight(judged) else "Labels show a loss"
    lines += _lasting(shown, "window with enough labels", labelled, is_lost)
    if labelled and labelled[-1] is not judged[-1]:
        lines.append(
            f"After {labelled[-1].label} the labels are too few, and a loss can go unseen."
        )
    lines += _lasting("An estimate, not confirmed by labels, alarms", "window", judged, is_feared)
    lines += _lasting("The data has changed unusually", "window", judged, is_drift)
    if n_usual := sum(window.verdict == USUAL_CHANGE for window in judged):
        lines.append(
            f"In {_windows(n_usual)}, the data changed no more than it does within the reference."
        )
    if faults := _faults(judged):
        lines.append(f"The data has had faults: {faults}.")
    n_alarms = sum(bool(window.drift) for window in judged)
    if 0 < n_alarms <= 0.05 * len(judged):
        lines.append("Chance alone can raise an alarm in about one window in twenty.")
    return lines


def _lasting(what: str, kind: str, windows: list[Window], is_so: list[bool]) -> list[str]:
    found = [window for window, so in zip(windows, is_so, strict=True) if so]
    if len(is_so) > 1 and all(is_so[-2:]):
        since = max((i + 1 for i, so in enumerate(is_so) if not so), default=0)
        return [f"{what} in every {kind} since {windows[since].label}."]
    return [f"{what} most recently at {found[-1].label}."] if found else []


def _faults(windows: Sequence[Window], but: Container[Hashable] = ()) -> str:
    """The latest window's first."""
    found = dict.fromkeys(fault for one in reversed(windows) for fault in one.faults.items())
    return abridge([f"{name} ({kind})" for name, kind in found if name not in but], _NAMED)


def advice(windows: Sequence[Window]) -> list[str]:
    """What to do, most urgent first."""
    judged = [window for window in windows if window.result is not None]
    latest, steps = judged[-1], []
    if latest.faults:
        steps.append(f"Check the source of the latest window's faults: {_faults([latest])}.")
    ended = [window for window in judged if window.faults.keys() - latest.faults.keys()]
    if ended:
        steps.append(
            f"Before retraining on windows from {ended[0].label} to {ended[-1].label}, check "
            f"their faults: {_faults(ended, but=latest.faults)}."
        )
    if latest.drifted_segments:
        steps.append(f"Look at each of these segments: {abridge(latest.drifted_segments, _NAMED)}.")
    recent = _settled(judged)
    lost = list(filter(is_confirmed, recent[-_RECENT:]))
    if len(lost) > 1 or (lost and lost[-1] is recent[-1]):
        steps.append(_on_a_loss(lost))
    elif lost := list(filter(is_confirmed, judged)):
        steps.append(f"Find out what caused the loss that ended at {lost[-1].label}.")
    known = None if latest.assessment is None else latest.assessment.known
    if known is None:
        if latest.drift:
            columns = abridge(latest.drifted_features, _NAMED) or "the data"
            steps.append(f"Find out why {columns} changed.")
        steps.append(
            "Add a PerformanceDetector with your model and labels. Changed data need not hurt "
            "a model, and a model can get worse while the data stays the same."
        )
    elif not known.n_labels and not is_confirmed(latest):
        why = "An estimate cannot see a new change in what the labels mean"
        if latest.verdict in (LIKELY_LOSS, NO_ESTIMATE):
            why = "Only labels can settle its alarm"
        steps.append(
            f"Label some rows of the window at {latest.label}, with the detector's audit. {why}."
        )
    elif known.harm == OPEN and not is_confirmed(latest):
        step = f"Keep watching: the rows at {latest.label} are too few to rule out a loss."
        if known.source != ALL_LABELS:
            step = (
                f"Label more rows of the window at {latest.label}, with the detector's audit. Its "
                f"{known.n_labels:,} labels neither confirm a loss nor rule one out."
            )
        steps.append(step)
    return steps or ["Nothing. The latest window's labels rule out a loss."]


def _on_a_loss(windows: list[Window]) -> str:
    results = [
        one.truth for w in windows for one in w.assessments.values() if one.truth is not None
    ]
    scores = [score for result in results for score in result.scores.values() if score.drift]
    shares = [
        score.loss_from_labels / score.loss
        for score in scores
        if score.loss_from_labels is not None and score.loss > 0
    ]
    step = "Retrain on recent rows, and check the new model with driftsplit.compare."
    if not shares:
        return step
    if sum(shares) / len(shares) >= 0.5:
        return f"{step} Most of the recent loss comes from a changed link between rows and labels."
    return (
        f"{step} Most of the recent loss comes from the rows themselves. Retraining helps if their "
        "columns have changed, and little if harder rows have become common."
    )


def untested(windows: Sequence[Window]) -> dict[Hashable, str]:
    """The columns that no detector tested in some window, with the reason."""
    found: dict[Hashable, str] = {}
    for window in windows:
        tested = {name for result in window.results.values() for name in result.features}
        for result in window.results.values():
            found |= {name: why for name, why in result.skipped.items() if name not in tested}
    return found
