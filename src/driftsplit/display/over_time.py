"""Pictures of a history: the timeline and the column-by-time heat map."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np

from driftsplit._extras import require
from driftsplit.display.base import ALARM, INK, QUIET, Display, label_rows, legend_above, short
from driftsplit.over_time.history import DriftHistory

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_UNJUDGED = "#f4efe2"


def _label_windows(ax: Axes, history: DriftHistory) -> None:
    ticks = range(0, len(history), math.ceil(len(history) / 6))
    ax.set_xticks(ticks, [short(history[i].label) for i in ticks], parse_math=False)
    ax.set_xlim(-0.5, len(history) - 0.5)


class TimelineDisplay(Display):
    """Each window's statistic against its threshold.

    Column tests are drawn as a multiple of the threshold, since the worst column, and with it
    the unit, changes from window to window.
    """

    size = (9.6, 3.2)

    def __init__(self, history: DriftHistory) -> None:
        self.history = history

    @classmethod
    def from_history(cls, history: DriftHistory, *, ax: Axes | None = None) -> Self:
        """Draw a scan.

        Parameters
        ----------
        history : DriftHistory
        ax : matplotlib Axes, optional

        Returns
        -------
        display
            With its `ax_` and `figure_`.
        """
        return cls(history).plot(ax)

    def _draw(self, ax: Axes) -> str:
        history, example = self.history, self.history.results[0]
        values, limits = (
            np.array([getattr(window.result, name, np.nan) for window in history])
            for name in ("statistic", "threshold")
        )
        measure = (
            "Loss of accuracy"
            if getattr(example, "estimated_loss", None) is not None
            else "Statistic"
        )
        if example.columnwise:
            limits = np.maximum(limits, 1e-3)
            values, limits, measure = values / limits, limits / limits, "Worst column ÷ threshold"
        x, is_alarm = np.arange(len(history)), np.array([bool(w.drift) for w in history])
        dot = 5 if len(x) <= 100 else 3
        ax.plot(x, values, color=QUIET, lw=1.2, marker="o", ms=dot - 1.5, label="Window")
        ax.step(x, limits, where="mid", color=INK, lw=1.2, ls="--", label="Threshold")
        ax.plot(x[is_alarm], values[is_alarm], "o", color=ALARM, ms=dot, label="Alarm")
        for n, i in enumerate(np.flatnonzero(np.isnan(values))):
            ax.axvspan(i - 0.5, i + 0.5, color=_UNJUDGED, lw=0, label=None if n else "Not judged")
        ax.set_ylim(bottom=min(0, ax.get_ylim()[0]))
        ax.set_ylabel(measure)
        ax.grid(axis="y", color="#eceff2")
        _label_windows(ax, history)
        legend_above(ax, 4)
        return "Drift over time"


class HeatmapDisplay(Display):
    """Each column's effect in each window: red where it is behind an alarm, grey elsewhere."""

    def __init__(self, history: DriftHistory, top: int = 25) -> None:
        self.history = history
        totals: Counter[Hashable] = Counter()
        for result in history.results:
            totals.update({name: feature.effect for name, feature in result.features.items()})
        ranked = dict.fromkeys([*history.drifted_features, *dict(totals.most_common())])
        self.columns, self.n_columns = list(ranked)[:top], len(ranked)
        self.size = (9.6, 1.3 + 0.22 * max(len(self.columns), 5))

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
        found = [getattr(window.result, "features", {}) for window in self.history]
        cells = [[features.get(name) for features in found] for name in self.columns]
        effects = np.array([[getattr(cell, "effect", np.nan) for cell in row] for row in cells])
        is_alarm = np.array([[getattr(cell, "drift", False) for cell in row] for row in cells])
        ramp = require("matplotlib.colors").LinearSegmentedColormap.from_list
        draw = partial(
            ax.imshow, aspect="auto", interpolation="none", vmin=0, vmax=np.nanmax(effects) or 1
        )
        ax.set_facecolor(_UNJUDGED)
        draw(effects, cmap=ramp("quiet", ["#ffffff", "#8d98a5"]))
        red = ramp("alarm", ["#f7c4b8", ALARM, "#701710"])
        image = draw(np.where(is_alarm, effects, np.nan), cmap=red)
        ax.hlines(np.arange(1, len(cells)) - 0.5, -0.5, len(found), color="white", lw=1.5)
        if is_alarm.any():
            bar = ax.figure.colorbar(image, ax=ax, pad=0.015, fraction=0.025, label="Effect")
            bar.outline.set_visible(False)
            bar.ax.tick_params(labelsize=8)
        label_rows(ax, self.columns)
        _label_windows(ax, self.history)
        ax.set_xlabel("Red: behind an alarm. Grey: movement that raised none. Darker is larger.")
        part = f" (worst {len(cells)} of {self.n_columns})" if len(cells) < self.n_columns else ""
        return f"Columns over time{part}"
