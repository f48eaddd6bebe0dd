"""The look that all pictures share."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Self

from driftsplit._extras import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ALARM, QUIET, REFERENCE, INK = "#c4372d", "#3d6fa8", "#a9b1bb", "#30363d"
_LONGEST_LABEL = 28


def short(name: object) -> str:
    """A user's name or level as one printable line that fits beside an axis."""
    text = "".join(c if c.isprintable() else " " for c in str(name))
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…"


def label_rows(ax: Axes, names: list[Hashable]) -> None:
    """Name the rows of a chart from the top down. Dollar signs stay dollar signs."""
    ax.set_yticks(range(len(names)), [short(name) for name in names], parse_math=False)
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)


def legend_above(ax: Axes, n_columns: int) -> None:
    """Put the legend between the title and the chart."""
    ax.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=n_columns,
        frameon=False,
        fontsize=9,
        borderaxespad=0.2,
        borderpad=0,
        columnspacing=1.2,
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
        pad = 8 if ax.get_legend() is None else 22
        ax.set_title(title, loc="left", fontsize=11, fontweight="bold", pad=pad, parse_math=False)
        ax.spines[["top", "right"]].set_visible(False)
        ax.spines[["left", "bottom"]].set_color(REFERENCE)
        ax.tick_params(labelsize=9, color=REFERENCE)
        self.ax_, self.figure_ = ax, ax.figure
        return self
