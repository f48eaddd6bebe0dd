"""The verdicts on a run of windows."""

from __future__ import annotations

import datetime as dt
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import overload

from narwhals.stable.v2.typing import IntoDataFrame

from driftsplit._tables.containers import make_frame
from driftsplit._tables.profile import ColumnProfile
from driftsplit._typing import Backend, FilePath
from driftsplit.over_time.times import Time
from driftsplit.result import DriftResult, abridge, notebook_card, to_plain, untested_lines


@dataclass(frozen=True)
class Window:
    """One stretch of rows.

    Attributes
    ----------
    start, end : datetime or number
        A period's start and the next one's, on the local clock; or the times (without a time
        column, the positions) of the first and last rows.
    n_rows : int
    result : DriftResult or None
        None if the window could not be judged, and then `note` says why.
    label : str
        The start, in words.
    """

    start: Time
    end: Time
    n_rows: int
    result: DriftResult | None
    label: str
    note: str = ""

    @property
    def drift(self) -> bool | None:
        return None if self.result is None else self.result.drift

    @property
    def drifted_features(self) -> list[Hashable]:
        return [] if self.result is None else self.result.drifted_features

    def effect(self, column: Hashable) -> float:
        """Look up a column's effect.

        Parameters
        ----------
        column : name or position

        Returns
        -------
        float
            0 unless it is behind an alarm in this window.
        """
        feature = None if self.result is None else self.result.features.get(column)
        return feature.effect if feature is not None and feature.drift else 0.0


def time_label(value: Time, name: Hashable) -> str:
    """A window's start as people would say it."""
    if isinstance(value, dt.datetime):
        return f"{value:%Y-%m-%d}" if value.time() == dt.time() else f"{value:%Y-%m-%d %H:%M}"
    return f"row {value:,}" if name is None else f"{name} {value:.10g}"


@dataclass(frozen=True, repr=False)
class DriftHistory:
    """What `scan` found. It is a sequence of `Window`.

    Attributes
    ----------
    windows : tuple of Window
    reference : str
        What the windows were compared with, in words.
    time : name or None
        The time column.
    profiles : tuple of (Window, ColumnProfile)
        The leading columns' distributions, each in the window where it was worst.
    """

    windows: tuple[Window, ...]
    reference: str
    time: Hashable = None
    profiles: tuple[tuple[Window, ColumnProfile], ...] = ()

    def __len__(self) -> int:
        return len(self.windows)

    def __iter__(self) -> Iterator[Window]:
        return iter(self.windows)

    @overload
    def __getitem__(self, index: int) -> Window: ...

    @overload
    def __getitem__(self, index: slice) -> tuple[Window, ...]: ...

    def __getitem__(self, index: int | slice) -> Window | tuple[Window, ...]:
        return self.windows[index]

    @property
    def results(self) -> list[DriftResult]:
        """The results of the windows that were judged."""
        return [window.result for window in self if window.result is not None]

    @property
    def alarms(self) -> list[Window]:
        return [window for window in self if window.drift]

    @property
    def first_alarm(self) -> Window | None:
        return next(iter(self.alarms), None)

    @property
    def drifted_features(self) -> list[Hashable]:
        """The columns behind the alarms, by their summed effect in them."""
        totals: Counter[Hashable] = Counter()
        for result in self.results:
            totals.update({name: result.features[name].effect for name in result.drifted_features})
        return [name for name, _ in totals.most_common()]

    def to_frame(self, backend: Backend | None = None) -> IntoDataFrame:
        """Tabulate the windows.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}, optional
            By default the first that is installed.

        Returns
        -------
        data frame
            One row a window.
        """
        columns = {
            name: [getattr(window, name) for window in self]
            for name in ("start", "end", "n_rows", "drift")
        }
        for name in ("statistic", "threshold", "estimated_loss"):
            values = [getattr(window.result, name, None) for window in self]
            if any(value is not None for value in values):
                columns[name] = values
        columns["drifted_features"] = [", ".join(map(str, w.drifted_features)) for w in self]
        return make_frame({**columns, "note": [window.note for window in self]}, backend)

    def to_dict(self) -> dict[str, object]:
        """Export every window and result.

        Returns
        -------
        dict
            Plain values that strict JSON accepts.
        """
        first = self.first_alarm
        plain = {
            "reference": self.reference,
            "first_alarm": first and first.start,
            "drifted_features": self.drifted_features,
            "windows": self.windows,
        }
        return {name: to_plain(value) for name, value in plain.items()}

    def to_html(self, path: FilePath | None = None) -> str:
        """Write a report (matplotlib extra).

        Parameters
        ----------
        path : path, optional
            A file to write it to.

        Returns
        -------
        str
            A self-contained page.
        """
        from driftsplit.display.report import history_report

        return history_report(self, path)

    def headline(self) -> str:
        """Put the verdict in one sentence.

        Returns
        -------
        str
        """
        n_judged = len(self.results)
        if (first := self.first_alarm) is None:
            return f"No drift in any of {n_judged:,} windows."
        return f"Drift in {len(self.alarms):,} of {n_judged:,} windows, first at {first.label}."

    def _details(self) -> list[str]:
        lines = [f"Reference: {self.reference}"]
        if (first := self.first_alarm) is not None:
            lines.append(f"Behind the first alarm: {abridge(first.drifted_features)}")
            lines.append(f"Behind all alarms: {abridge(self.drifted_features)}")
        lines += untested_lines({n: why for r in self.results for n, why in r.skipped.items()})
        if unjudged := [window.label for window in self if window.result is None]:
            lines.append(f"Not judged: {abridge(unjudged, 5)}")
        return lines

    def __repr__(self) -> str:
        return "\n  ".join([self.headline(), *self._details()])

    def _repr_html_(self) -> str:
        return notebook_card(bool(self.alarms), self.headline(), self._details())
