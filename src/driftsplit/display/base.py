"""The look that all pictures share."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Hashable
from typing import TYPE_CHECKING, Self

import numpy as np

from driftsplit._extras import require
from driftsplit.result import RED

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ALARM, QUIET, REFERENCE, INK = RED, "#3d6fa8", "#a9b1bb", "#30363d"
_LONGEST_LABEL, _LONGEST_NARROW_LABEL = 32, 18
#: In inches: the width of a picture for a phone.
NARROW = 4.2
# In inches: what a chart's own labels take of its width, and a letter of a legend or a title.
_MARGIN, _LEGEND_LETTER, _TITLE_LETTER = 0.55, 0.066, 0.1
# A legend's mark and spaces, in letters.
_LEGEND_MARK = 6


def short(name: object, most: int = _LONGEST_LABEL) -> str:
    """A user's name or level as one printable line. Long ones often differ only at the end."""
    text = "".join(c if c.isprintable() else " " for c in str(name))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def is_narrow(ax: Axes) -> bool:
    """Whether the picture is for a phone, or about as small."""
    return ax.figure.bbox.width / ax.figure.dpi < 1.2 * NARROW


def label_rows(ax: Axes, names: list[Hashable]) -> None:
    """Name the rows of a chart from the top down. Dollar signs stay dollar signs."""
    most = _LONGEST_NARROW_LABEL if is_narrow(ax) else _LONGEST_LABEL
    ax.set_yticks(range(len(names)), [short(name, most) for name in names], parse_math=False)
    ax.set_ylim(max(len(names), 1) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)


def _room(ax: Axes) -> float:
    """The inches that a title or a legend may take."""
    margin = _MARGIN + _LEGEND_LETTER * max(
        (len(label.get_text()) for label in ax.get_yticklabels()), default=0
    )
    cell = ax.get_subplotspec()
    share = 1 if cell is None else len(cell.colspan) / cell.get_gridspec().ncols
    return max(ax.figure.bbox.width / ax.figure.dpi * share - margin, 1)


def _legend_above(ax: Axes) -> int:
    """Put a legend between the title and the chart, and return how many lines it needs."""
    widths = [len(label) + _LEGEND_MARK for label in ax.get_legend_handles_labels()[1]]
    if not widths:
        return 0
    n_columns, letters = len(widths), _room(ax) / _LEGEND_LETTER
    while n_columns > 1 and sum(map(max, np.array_split(widths, n_columns))) > letters:
        n_columns -= 1
    ax.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=n_columns,
        frameon=False,
        fontsize=9,
        borderaxespad=0.2,
        borderpad=0,
        columnspacing=1.2,
        handlelength=1.4,
        handletextpad=0.5,
    )
    return math.ceil(len(widths) / n_columns)


class Display:
    """A picture that keeps its data, and after `plot` its `ax_` and `figure_`."""

    size: tuple[float, float] = (6.4, 3.6)

    def _draw(self, ax: Axes) -> str:
        """Draw, and return the title."""
        raise NotImplementedError

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the picture.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            By default those of a new figure.

        Returns
        -------
        self
        """
        if ax is None:
            figure = require("matplotlib.pyplot").figure(figsize=self.size, layout="constrained")
            return self.plot(figure.subplots())
        title = self._draw(ax)
        title = textwrap.fill(title, int(_room(ax) / _TITLE_LETTER))
        pad = 8 + 14 * _legend_above(ax)
        ax.set_title(title, loc="left", fontsize=11, fontweight="bold", pad=pad, parse_math=False)
        ax.spines[["top", "right"]].set_visible(False)
        ax.spines[["left", "bottom"]].set_color(REFERENCE)
        ax.tick_params(labelsize=9, color=REFERENCE)
        self.ax_, self.figure_ = ax, ax.figure
        return self
