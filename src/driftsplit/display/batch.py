"""Pictures of one batch: a split, a column, and the ranked columns."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping
from typing import TYPE_CHECKING, Self

import numpy as np

from driftsplit._extras import require
from driftsplit._tables.profile import ColumnProfile
from driftsplit._typing import TableLike
from driftsplit.display.base import (
    ALARM,
    INK,
    QUIET,
    REFERENCE,
    Display,
    label_rows,
    short,
)
from driftsplit.gaussian_split.result import GaussianSplitResult, SplitResult
from driftsplit.result import DriftResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class SplitDisplay(Display):
    """A split's two weighted Gaussians and its boundary, before and after."""

    def __init__(self, split: SplitResult) -> None:
        self.split = split

    @classmethod
    def from_result(
        cls, result: DriftResult, split: int | None = None, *, ax: Axes | None = None
    ) -> Self:
        """Draw one split.

        Parameters
        ----------
        result : GaussianSplitResult
        split : int, optional
            A position in `result.splits`. By default the most changed.
        ax : matplotlib Axes, optional

        Returns
        -------
        display
            With its `ax_` and `figure_`.
        """
        if not isinstance(result, GaussianSplitResult):
            raise TypeError("Only a GaussianSplitDetector's result has splits.")
        most_changed = max(result.splits, key=lambda one: one.change)
        return cls(most_changed if split is None else result.splits[split]).plot(ax)

    def _draw(self, ax: Axes) -> str:
        split = self.split
        means = np.array([split.old.means, split.new.means])
        reach = 3.5 * np.array([split.old.deviations, split.new.deviations])
        x = np.linspace((means - reach).min(), (means + reach).max(), 600)
        for mixture, is_old in ((split.old, True), (split.new, False)):
            parts = zip(mixture.weights, mixture.means, mixture.deviations, strict=True)
            for i, (weight, mean, sd) in enumerate(parts):
                density = weight * np.exp(-0.5 * ((x - mean) / sd) ** 2) / (sd * np.sqrt(2 * np.pi))
                colour = (QUIET, "#e08a1e")[i]
                if is_old:
                    label = ("Rest", f"Class {short(split.label)}".replace("$", r"\$"))[i]
                    ax.fill_between(x, density, color=colour, alpha=0.25, lw=0, label=label)
                else:
                    ax.plot(x, density, color=colour, lw=2)
        ax.axvline(split.old_boundary, color=INK, ls="--", lw=1.2, label="Old boundary")
        ax.axvline(split.new_boundary, color=ALARM, lw=1.8, label="New boundary")
        ax.set_ylim(bottom=0)
        ax.set_yticks([])
        ax.set_xlabel("Shaded: the reference. Lines: the batch.")
        return f"Split on {short(split.feature)}: change {split.change:.2g}, β {split.beta:.2g}"


class ColumnDisplay(Display):
    """One column's distribution in the reference and in a batch."""

    size = (4.8, 3.2)

    def __init__(self, profile: ColumnProfile, batch_name: str = "Batch") -> None:
        self.profile = profile
        self.batch_name = batch_name

    @classmethod
    def from_data(
        cls, reference: TableLike, batch: TableLike, column: Hashable, *, ax: Axes | None = None
    ) -> Self:
        """Draw a column of two tables.

        Parameters
        ----------
        reference, batch : table
        column : name or position
        ax : matplotlib Axes, optional

        Returns
        -------
        display
            With its `ax_` and `figure_`.
        """
        return cls(ColumnProfile.of(reference, batch, column)).plot(ax)

    def _draw(self, ax: Axes) -> str:
        profile = self.profile
        old, new = (
            short(name).replace("$", r"\$")
            + (f" ({missing:.0%} missing)" if missing >= 0.005 else "")
            for name, missing in zip(("Reference", self.batch_name), profile.missing, strict=True)
        )
        percent = require("matplotlib.ticker").FuncFormatter(lambda x, _: f"{100 * x:g}%")
        if profile.edges:
            ax.stairs(profile.reference, profile.edges, fill=True, color=REFERENCE, label=old)
            ax.stairs(profile.batch, profile.edges, color=ALARM, lw=1.8, label=new)
            ax.yaxis.set_major_formatter(percent)
            ax.locator_params(axis="y", nbins=5, steps=[1, 2, 5, 10])
            ax.set_ylabel("Share of rows")
            ax.locator_params(axis="x", nbins=6, integer=profile.edges[0] % 1 == 0.5)
        else:
            rows = np.arange(len(profile.levels))
            ax.barh(rows - 0.2, profile.reference, 0.4, color=REFERENCE, label=old)
            ax.barh(rows + 0.2, profile.batch, 0.4, color=ALARM, label=new)
            label_rows(ax, list(profile.levels))
            ax.xaxis.set_major_formatter(percent)
            ax.set_xlabel("Share of rows")
        return short(profile.name)


class RankingDisplay(Display):
    """Columns as bars, worst first. Those behind an alarm are red."""

    def __init__(
        self,
        sizes: Mapping[Hashable, float],
        drifted: Collection[Hashable],
        measure: str,
        top: int = 15,
    ) -> None:
        self.sizes, self.drifted, self.measure, self.top = sizes, drifted, measure, top
        self.size = (6.4, 1.2 + 0.27 * min(top, len(sizes)))

    @classmethod
    def of(cls, result: DriftResult | Mapping[Hashable, float], top: int = 15) -> Self:
        """Set up the display without drawing it.

        Parameters
        ----------
        result : DriftResult or dict
        top : int, default=15

        Returns
        -------
        display
        """
        if not isinstance(result, DriftResult):
            return cls(
                result, [name for name in result if result[name] > 0], "Part in the harm", top
            )
        sizes = {name: result.features[name].effect for name in result.ranked_features}
        tests = dict.fromkeys(result.features[name].test for name in list(sizes)[:top])
        return cls(sizes, result.drifted_features, f"Effect ({', '.join(tests)})", top)

    @classmethod
    def from_result(
        cls,
        result: DriftResult | Mapping[Hashable, float],
        *,
        top: int = 15,
        ax: Axes | None = None,
    ) -> Self:
        """Draw the worst columns.

        Parameters
        ----------
        result : DriftResult or dict
            A result, or what `explain` returned.
        top : int, default=15
        ax : matplotlib Axes, optional

        Returns
        -------
        display
            With its `ax_` and `figure_`.
        """
        return cls.of(result, top).plot(ax)

    def _draw(self, ax: Axes) -> str:
        names = list(self.sizes)[: self.top]
        colours = [ALARM if name in self.drifted else REFERENCE for name in names]
        bars = ax.barh(range(len(names)), [self.sizes[name] for name in names], 0.7, color=colours)
        ax.bar_label(bars, fmt="%.3f", padding=3, fontsize=8, color=INK)
        label_rows(ax, names)
        ax.margins(x=0.1)
        ax.set_xlim(left=0)
        ax.set_xlabel(self.measure, parse_math=False)
        part = f" ({len(names)} of {len(self.sizes)})" if len(names) < len(self.sizes) else ""
        return f"Columns, worst first{part}"
