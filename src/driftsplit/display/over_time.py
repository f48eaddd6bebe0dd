"""Pictures of a history. Each draws the figures of its table, and no others."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable
from typing import TYPE_CHECKING, Self

import numpy as np

from driftsplit._extras import require
from driftsplit.display.base import (
    ALARM,
    INK,
    QUIET,
    REFERENCE,
    Display,
    is_narrow,
    label_rows,
    short,
)
from driftsplit.over_time.frame import Track, figures, psi_column, tracks
from driftsplit.over_time.history import DriftHistory
from driftsplit.result import AMBER

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The customary limits of a moderate and of a large PSI.
PSI_BANDS = (0.1, 0.25)
_BAND_COLOURS = ("#f1f4f8", "#b9cbe0", "#5f86b3")
_UNJUDGED = "#f4efe2"
# More marks than this would make a page large.
_MOST_VECTOR_MARKS = 400


class _HistoryDisplay(Display):
    def __init__(self, history: DriftHistory) -> None:
        self.history = history
        self._figures = figures(history.windows)

    def _numbers(self, column: str) -> np.ndarray:
        return np.array(self._figures[column], dtype=float)

    @property
    def _dot(self) -> float:
        return 6 if len(self.history) <= 60 else 3.5

    def _label_windows(self, ax: Axes) -> None:
        history, most = self.history, 3 if is_narrow(ax) else 6
        ticks = range(0, len(history), math.ceil(len(history) / most))
        ax.set_xticks(ticks, [short(history[i].label) for i in ticks], parse_math=False)
        ax.set_xlim(-0.5, len(history) - 0.5)

    def _mark(self, ax: Axes, values: np.ndarray, chosen: np.ndarray, **style: object) -> None:
        chosen = chosen & ~np.isnan(values)
        if chosen.any():
            style = {"marker": "o", "ms": self._dot, "ls": "", "zorder": 4} | style
            ax.plot(np.flatnonzero(chosen), values[chosen], **style)  # type: ignore[arg-type]

    @staticmethod
    def _shade(ax: Axes, chosen: np.ndarray, label: str, colour: str) -> None:
        for n, i in enumerate(np.flatnonzero(chosen)):
            ax.axvspan(i - 0.5, i + 0.5, color=colour, lw=0, zorder=0, label=None if n else label)


class TimelineDisplay(_HistoryDisplay):
    """A model's score in each window; or, with no model, each statistic against its threshold.

    A statistic is drawn as a multiple of its threshold, since the worst column, and with it the
    unit, changes from window to window.
    """

    size = (9.6, 3.3)

    def __init__(self, history: DriftHistory, metric: str | None = None) -> None:
        super().__init__(history)
        found = {track.column: track for track in tracks(history.windows)}
        if metric is not None and metric not in found:
            raise ValueError(f"The history has no metric {metric!r}; it has {list(found)}.")
        self.track = found.get(metric or next(iter(found), ""))

    @classmethod
    def from_history(
        cls, history: DriftHistory, *, metric: str | None = None, ax: Axes | None = None
    ) -> Self:
        """Draw a scan.

        Parameters
        ----------
        history : DriftHistory
        metric : str, optional
            By default the first, if a model was judged.
        ax : matplotlib Axes, optional

        Returns
        -------
        display
            With its `ax_` and `figure_`.
        """
        return cls(history, metric).plot(ax)

    def _draw(self, ax: Axes) -> str:
        title = self._draw_tests(ax) if self.track is None else self._draw_scores(ax, self.track)
        self._shade(ax, np.isnan(self._numbers("drift")), "Not judged", _UNJUDGED)
        ax.grid(axis="y", color="#eceff2")
        self._label_windows(ax)
        return title

    def _draw_scores(self, ax: Axes, track: Track) -> str:
        x, column = np.arange(len(self.history)), track.column
        known, true = self._numbers(column), self._numbers(f"{column}_true")
        found = [window.assessments.get(track.detector) for window in self.history]
        is_replay = bool(self.history.replay)
        # In a replay, what was known at the time stands in place of the bare estimate.
        shown = column if is_replay else f"{column}_estimate"
        estimate, low, high = (self._numbers(shown + end) for end in ("", "_low", "_high"))
        reference = self._numbers(f"{column}_reference")
        ax.step(x, reference, where="mid", color=INK, lw=1.2, ls="--", label="Reference")
        if not np.isnan(estimate).all():
            ax.bar(x, high - low, 1, low, color=QUIET, alpha=0.16, lw=0)
            label = "Known at the time, 90% band" if is_replay else "Estimate, 90% band"
            ax.plot(x, estimate, color=QUIET, lw=1.4, marker=".", ms=self._dot, label=label)
        if not np.isnan(true).all():
            ax.plot(x, true, color=INK, lw=1.4, marker="o", ms=self._dot - 2, label="By the labels")
        partial = self._numbers(f"{column}_partial")
        self._mark(
            ax, partial, x >= 0, color=INK, mfc="white", ms=self._dot + 3, label="Some labels"
        )
        is_lost, is_feared, is_strange = np.zeros((3, len(x)), dtype=bool)
        for i, one in enumerate(found):
            if one is not None:
                is_lost[i] = (
                    one.truth is not None
                    and one.truth.scores[track.metric].drift
                    and one.is_confirmed
                )
                is_feared[i] = one.known.scores[track.metric].drift and (
                    is_replay or not is_lost[i]
                )
                is_strange[i] = one.known.out_of_range
        self._mark(ax, np.fmax(true, partial), is_lost, color=ALARM, label="Confirmed loss")
        self._mark(ax, known, is_feared, color=AMBER, marker="D", label="Alarm")
        self._shade(ax, is_strange, "No estimate to trust", "#fbe9d0")
        ax.use_sticky_edges = False
        ax.set_ylabel("Higher is better")
        return f"{track.subject}: {short(track.title, 60)}"

    def _draw_tests(self, ax: Axes) -> str:
        excess, is_alarm = self._numbers("excess"), self._numbers("drift") == 1
        ax.plot(excess, color=QUIET, lw=1.2, marker="o", ms=self._dot - 2.5, label="Window")
        ax.axhline(1, color=INK, lw=1.2, ls="--", label="Threshold")
        is_usual = (self._numbers("changed") == 1) & ~is_alarm
        self._mark(ax, excess, is_usual, color=QUIET, mfc="white", label="Usual change")
        self._mark(ax, excess, is_alarm, color=AMBER, label="Alarm")
        if np.nan_to_num(excess).max() > 20:
            _compress(ax, 2)
        ax.set_ylim(bottom=min(0, np.nan_to_num(excess).min()))
        ax.set_ylabel("Statistic ÷ threshold")
        return "Drift over time"


def _compress(ax: Axes, linear_until: float) -> None:
    """Keep small values legible beside huge ones."""
    ax.set_yscale("symlog", linthresh=linear_until)
    ax.yaxis.set_major_formatter("{x:g}")


class ScoreStabilityDisplay(_HistoryDisplay):
    """The PSI of a model's answers in each window, over the customary bands."""

    size = (9.6, 2.6)

    def __init__(self, history: DriftHistory, track: Track) -> None:
        super().__init__(history)
        self.track = track

    def _draw(self, ax: Axes) -> str:
        psi = self._numbers(f"{self.track.prefix}score_psi")
        top = 1.15 * max(np.nanmax(psi), 0.3)
        for ends, colour, label in zip(
            ((0, PSI_BANDS[0]), PSI_BANDS, (PSI_BANDS[1], top)),
            _BAND_COLOURS,
            _band_labels(),
            strict=True,
        ):
            ax.axhspan(*ends, color=colour, alpha=0.55, lw=0, label=label)
        ax.plot(psi, color=INK, lw=1.4, marker="o", ms=self._dot - 2)
        if top > 2:
            _compress(ax, PSI_BANDS[1])
            ax.set_yticks([0, *PSI_BANDS, *(tick for tick in (1, 3, 10) if tick < top)])
        ax.set_ylim(0, top)
        ax.set_ylabel("PSI")
        self._label_windows(ax)
        which = f", by {short(self.track.detector)}" if self.track.prefix else ""
        return f"{self.track.subject}: stability of its answers{which}"


def _band_labels() -> list[str]:
    return [f"Under {PSI_BANDS[0]}", "{} to {}".format(*PSI_BANDS), f"Over {PSI_BANDS[1]}"]


class HeatmapDisplay(_HistoryDisplay):
    """Each column's PSI in each window, with a dot where it is behind an alarm or has a fault.

    A scan with no reference rows has no PSI, and shows the marks alone.
    """

    def __init__(self, history: DriftHistory, top: int = 25) -> None:
        super().__init__(history)
        totals: Counter[Hashable] = Counter()
        for window in history:
            totals.update({name: min(psi, 1) for name, psi in window.psi.items()})
        faulty = [name for window in history for name in window.faults]
        ranked = dict.fromkeys([*history.drifted_features, *faulty, *dict(totals.most_common())])
        self.columns, self.n_columns = list(ranked)[:top], len(ranked)
        self.size = (9.6, 1.3 + 0.23 * max(len(self.columns), 4))

    @classmethod
    def from_history(cls, history: DriftHistory, *, top: int = 25, ax: Axes | None = None) -> Self:
        """Draw a scan's worst columns.

        Parameters
        ----------
        history : DriftHistory
        top : int, default=25
        ax : matplotlib Axes, optional

        Returns
        -------
        display
            With its `ax_` and `figure_`.
        """
        return cls(history, top).plot(ax)

    def _draw(self, ax: Axes) -> str:
        history, colours = self.history, require("matplotlib.colors")
        psi = np.full((max(len(self.columns), 1), len(history)), np.nan)
        for row, name in zip(psi, self.columns, strict=False):
            if psi_column(name) in self._figures:
                row[:] = self._numbers(psi_column(name))
        bands = colours.BoundaryNorm([-1, *PSI_BANDS, 1e9], 3)
        ax.imshow(
            psi, colours.ListedColormap(_BAND_COLOURS), bands, aspect="auto", interpolation="none"
        )
        ax.hlines(np.arange(1, len(psi)) - 0.5, -0.5, len(history), color="white", lw=1.5)
        if not np.isnan(psi).all():
            for colour, label in zip(_BAND_COLOURS, _band_labels(), strict=True):
                ax.fill([], [], fc=colour, ec=REFERENCE, lw=0.5, label=f"PSI {label.lower()}")
        size = min(self._dot, (130 if is_narrow(ax) else 480) / len(history) + 1)
        named = [window.drifted_features for window in history]
        faulty = [list(window.faults) for window in history]
        row_of = {name: i for i, name in enumerate(self.columns)}
        for found, marker, colour, label in (
            (named, "o", "#ffb224", "Behind an alarm"),
            (faulty, "x", INK, "Fault"),
        ):
            places = [(t, row_of[n]) for t, names in enumerate(found) for n in names if n in row_of]
            if places:
                edge = size / (12 if marker == "o" else 5)
                style = {"ms": size, "color": colour, "mec": INK, "mew": edge, "label": label}
                style["rasterized"] = len(places) > _MOST_VECTOR_MARKS
                ax.plot(*np.transpose(places), marker, **style)  # type: ignore[arg-type]
        label_rows(ax, self.columns)
        self._label_windows(ax)
        n_shown = len(self.columns)
        part = f" (worst {n_shown} of {self.n_columns})" if n_shown < self.n_columns else ""
        return f"Columns over time{part}"
