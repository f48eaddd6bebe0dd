"""The look that all pictures share."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import TYPE_CHECKING, Self

from driftsplit._extras import require
from driftsplit.result import RED

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ALARM, QUIET, REFERENCE, INK = RED, "#3d6fa8", "#a9b1bb", "#30363d"
_LONGEST_LABEL, _LONGEST_NARROW_LABEL = 32, 18
#: In inches: the width of a picture for a phone.
NARROW = 4.2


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


def legend_above(ax: Axes, n_columns: int) -> None:
    """Put the legend between the title and the chart."""
    if not ax.get_legend_handles_labels()[0]:
        return
    ax.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=min(n_columns, 2) if is_narrow(ax) else n_columns,
        frameon=False,
        fontsize=9,
        borderaxespad=0.2,
        borderpad=0,
        columnspacing=1.2,
        handlelength=1.4,
        handletextpad=0.5,
    )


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
        legend, pad = ax.get_legend(), 8
        if legend is not None:
            pad += 14 * (math.ceil(len(legend.get_texts()) / 2) if is_narrow(ax) else 1)
        ax.set_title(title, loc="left", fontsize=11, fontweight="bold", pad=pad, parse_math=False)
        ax.spines[["top", "right"]].set_visible(False)
        ax.spines[["left", "bottom"]].set_color(REFERENCE)
        ax.tick_params(labelsize=9, color=REFERENCE)
        self.ax_, self.figure_ = ax, ax.figure
        return self
