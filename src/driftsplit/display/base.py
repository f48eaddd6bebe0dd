"""The look that all pictures share."""

from __future__ import annotations

from typing import Any, Self

from driftsplit.core.extras import require

ALARM, QUIET, REFERENCE, INK = "#c4372d", "#3d6fa8", "#a9b1bb", "#30363d"
_LONGEST_LABEL = 28


def short(name: Any) -> str:
    """A user's name or level as one printable line that fits beside an axis."""
    text = "".join(c if c.isprintable() else " " for c in str(name))
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…"


def label_rows(ax: Any, names: list[Any]) -> None:
    """Name the rows of a chart from the top down. Dollar signs stay dollar signs."""
    ax.set_yticks(range(len(names)), [short(name) for name in names], parse_math=False)
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)


def legend_above(ax: Any, n_columns: int) -> None:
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

    def _draw(self, ax: Any) -> str:
        """Draw, and return the title."""
        raise NotImplementedError

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        if ax is None:
            _, ax = require("matplotlib.pyplot").subplots(figsize=self.size, layout="constrained")
        title = self._draw(ax)
        pad = 8 if ax.get_legend() is None else 22
        ax.set_title(title, loc="left", fontsize=11, fontweight="bold", pad=pad, parse_math=False)
        ax.spines[["top", "right"]].set_visible(False)
        ax.spines[["left", "bottom"]].set_color(REFERENCE)
        ax.tick_params(labelsize=9, color=REFERENCE)
        self.ax_, self.figure_ = ax, ax.figure
        return self
