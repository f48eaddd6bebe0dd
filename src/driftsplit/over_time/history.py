"""The verdicts on a run of windows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import overload

from narwhals.stable.v2.typing import IntoDataFrame

from driftsplit._tables.containers import make_frame
from driftsplit._tables.partitions import partition
from driftsplit._tables.profile import ColumnProfile
from driftsplit._typing import Backend, ColumnLike, FilePath, TableLike
from driftsplit.over_time import story
from driftsplit.over_time.extension import extended
from driftsplit.over_time.frame import figures
from driftsplit.over_time.watchlist import Watchlist
from driftsplit.over_time.window import Window
from driftsplit.result import DriftResult, abridge, notebook_card, to_plain, untested_lines
from driftsplit.segments.rules import Segment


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
    segments : tuple of (Window, Segment)
        What `locate` finds in the latest window where a model's score fell.
    replay : str
        How labels were held back, in words, or nothing.
    """

    windows: tuple[Window, ...]
    reference: str
    time: Hashable = None
    profiles: tuple[tuple[Window, ColumnProfile], ...] = ()
    segments: tuple[tuple[Window, Segment], ...] = ()
    replay: str = ""
    _watchlist: Watchlist | None = field(default=None, compare=False)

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
        """The leading result of each window that was judged."""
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
        for window in self.alarms:
            totals.update({name: window.effect(name) for name in window.drifted_features})
        return [name for name, _ in totals.most_common()]

    def extend(
        self, X: TableLike, y: ColumnLike | None = None, *, first_row: int | None = None
    ) -> DriftHistory:
        """Go on with later rows, and with labels that have come since. This history stays as it is.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Later rows fill up the last window and make new ones. Earlier rows bring their labels,
            which then decide their windows. Pass all rows of such a window.
        y : array-like of shape (n_rows,) or column name, optional
            It may have gaps.
        first_row : int, optional
            Where windows are counts of rows, the position of the first row of `X` in the whole
            table. By default `X` follows on.

        Returns
        -------
        DriftHistory
        """
        if self._watchlist is None or self._watchlist.progress is None:
            raise ValueError(
                "This history holds no detectors to go on with. It is a replay, had a moving "
                "reference, or was saved without them. Scan the whole table again."
            )
        watchlist, windows = extended(
            self._watchlist,
            self._watchlist.progress,
            self.windows,
            partition(X, y=y),
            self.time,
            first_row,
        )
        profiles, segments = watchlist.profiles(windows), watchlist.segments(windows)
        return replace(
            self, windows=windows, profiles=profiles, segments=segments, _watchlist=watchlist
        )

    def without_detectors(self) -> DriftHistory:
        """Drop the detectors, and with them your model and all rows, as for a file to pass on.

        Returns
        -------
        DriftHistory
            It cannot be extended.
        """
        return replace(self, _watchlist=None)

    def to_frame(self, backend: Backend | None = None) -> IntoDataFrame:
        """Tabulate the windows.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}, optional
            By default the first that is installed.

        Returns
        -------
        data frame
            One row a window. For each metric it has the value, ``_low`` and ``_high`` by what was
            known at the time, with their `source` and `n_labels`; the same three for
            ``_estimate``, ``_true`` and ``_partial``; and ``_reference``. A figure that cannot be
            trusted is missing. `excess` is the statistic over its threshold.
        """
        return make_frame(figures(self.windows), backend)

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
        from driftsplit.display.history_report import history_report

        return history_report(self, path)

    def headline(self) -> str:
        """Put the verdict in one sentence.

        Returns
        -------
        str
        """
        return story.headline(self.windows)[0]

    def _details(self) -> list[str]:
        lines = [f"Reference: {self.reference}"]
        if self.replay:
            lines.append(f"A replay, with {self.replay}")
        lines += story.latest_scores(self.windows)
        if (first := self.first_alarm) is not None and self.drifted_features:
            lines.append(
                f"Behind the first alarm: {abridge(first.drifted_features) or 'no column'}"
            )
            lines.append(f"Behind all alarms: {abridge(self.drifted_features)}")
        lines += untested_lines(story.untested(self.windows))
        if unjudged := [window.label for window in self if window.result is None]:
            lines.append(f"Not judged: {abridge(unjudged, 5)}")
        return lines

    def __repr__(self) -> str:
        return "\n  ".join([self.headline(), *self._details()])

    def _repr_html_(self) -> str:
        return notebook_card(story.headline(self.windows)[1], self.headline(), self._details())
