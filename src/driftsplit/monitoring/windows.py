"""Cutting a table into windows, by row count or by the periods of a time column."""

from __future__ import annotations

import datetime as dt
import re
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import narwhals as nw
import numpy as np

from driftsplit.core.parameters import check_share
from driftsplit.core.table import Table

_MOST_WINDOWS = 100_000
_USUAL_WINDOWS = 60
_USUAL_ROWS = 80
_REFERENCE_SHARE = 0.3
# Each period as a NumPy unit, a count of them, and the offset that starts weeks on Monday.
_PERIODS = {
    "minute": ("m", 1, 0),
    "hour": ("h", 1, 0),
    "day": ("D", 1, 0),
    "week": ("D", 7, 3),
    "month": ("M", 1, 0),
    "quarter": ("M", 3, 0),
    "year": ("Y", 1, 0),
}


def _as_datetime(value: Any, name: Any) -> dt.datetime:
    try:
        return dt.datetime.fromisoformat(str(getattr(value, "start_time", value)))
    except ValueError:
        raise ValueError(
            f"The time column {name!r} holds {value!r}, which is not an ISO date such as "
            "2024-01-31. Convert it to dates first."
        ) from None


def read_times(table: Table, name: Any) -> tuple[np.ndarray, np.ndarray]:
    """A column's numbers or local clock times, and the order of its rows in real time."""
    if name not in table.names:
        raise ValueError(f"time names {name!r}, but the columns are {table.names}.")
    if table.storage[name] in ("number", "float32"):
        times = instants = table.numbers([name])[:, 0]
    elif table.frame is not None and table.storage[name] == "date":
        column = table.frame.get_column(name)
        local = column.cast(nw.Datetime) if column.dtype == nw.Date else column
        times = instants = local.dt.replace_time_zone(None).to_numpy().astype("M8[us]")
        if getattr(column.dtype, "time_zone", None):
            instants = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
    else:
        codes, distinct = table.factorize(name)
        stamps = [_as_datetime(value, name) for value in distinct]
        clock = np.array([*(stamp.replace(tzinfo=None) for stamp in stamps), None], "M8[us]")
        offsets = np.array([*(stamp.utcoffset() or 0 for stamp in stamps), 0], "m8[us]")
        times, instants = clock[codes], (clock - offsets)[codes]
    if n_missing := np.count_nonzero(~np.isfinite(times)):
        raise ValueError(f"The time column {name!r} is missing in {n_missing} rows.")
    return times, np.argsort(instants, kind="stable")


@dataclass
class Cut:
    """A window's rows, as positions in time order, and the times or row numbers that it spans."""

    rows: Any
    start: Any
    end: Any


def plain_time(value: Any) -> Any:
    """A datetime, or a number without a needless fraction."""
    if isinstance(value, np.datetime64):
        return value.astype("M8[us]").item()
    return int(value) if float(value).is_integer() else float(value)


def cut_by_rows(times: np.ndarray, first: int, window: int) -> list[Cut]:
    """Windows of `window` rows from position `first` on."""
    check_count((len(times) - first) // window)
    parts = np.split(np.arange(first, len(times)), range(window, len(times) - first, window))
    return [Cut(rows, plain_time(times[rows[0]]), plain_time(times[rows[-1]])) for rows in parts]


class Periods:
    """Numbers the periods of a time column."""

    def __init__(self, period: Any, times: np.ndarray) -> None:
        self.unit: str | None = None
        self.length: Any
        if times.dtype.kind != "M":
            if not (isinstance(period, Real) and float(period) > 0):
                raise ValueError(
                    f"The time column holds numbers, so period must be one: {period!r}."
                )
            self.length, self.offset = period, 0
            return
        match = re.fullmatch(r"([1-9]\d* ?)?([a-z]+?)s?", str(period).lower())
        if not match or match[2] not in _PERIODS:
            raise ValueError(f'period must be one of {[*_PERIODS]}, or like "6 hours": {period!r}.')
        self.unit, count, self.offset = _PERIODS[match[2]]
        self.length = count * int(match[1] or 1)

    def number(self, times: np.ndarray) -> np.ndarray:
        if self.unit is None:
            # Rounded first, or 0.3 would fall short of the third period of 0.1.
            return np.floor(np.round((times + self.offset) / self.length, 9)).astype(np.int64)
        return (times.astype(f"M8[{self.unit}]").astype(np.int64) + self.offset) // self.length

    def start(self, number: int) -> Any:
        value = number * self.length - self.offset
        return plain_time(
            value if self.unit is None else np.int64(value).astype(f"M8[{self.unit}]")
        )

    def cut(self, times: np.ndarray, first: int) -> list[Cut]:
        """Every period from position `first` on, the empty ones too."""
        numbers = self.number(times[first:])
        low, high = int(numbers.min()), int(numbers.max())
        check_count(high - low)
        order = np.argsort(numbers, kind="stable")
        parts = np.split(first + order, numbers[order].searchsorted(np.arange(low, high) + 1))
        cuts = [Cut(rows, self.start(i), self.start(i + 1)) for i, rows in enumerate(parts, low)]
        if first and self.number(times[first - 1 : first])[0] == low:
            cuts[0].start = plain_time(times[first])  # The reference took the period's first part.
        return cuts


def read_reference(reference: Any, n_rows: int, times: np.ndarray) -> tuple[Any, bool]:
    """The reference's number of rows or the time that ends it, and whether it was a share."""
    reference = _REFERENCE_SHARE if reference is None else reference
    if isinstance(reference, Integral):
        return int(reference), False
    if isinstance(reference, float | np.floating):
        check_share(reference, "reference")
        return max(1, int(reference * n_rows)), True
    if isinstance(reference, str | dt.date | np.datetime64) and times.dtype.kind == "M":
        limit = dt.datetime.fromisoformat(str(reference)).replace(tzinfo=None)
        return np.datetime64(limit, "us"), False
    raise TypeError(
        "reference is a number of rows, a share of them, or a date of the time column. To "
        "compare with another table, fit the detector on it first."
    )


def check_split(first: Any, n_rows: int) -> int:
    if not 0 <= first < n_rows:
        raise ValueError(f"A reference of {first:,} rows leaves none of the {n_rows:,} to scan.")
    return int(first)


def usual_period(times: np.ndarray, n_rows: int) -> Any:
    """The shortest ordinary period whose windows are neither thin nor very many, if any is."""
    is_whole = times.dtype.kind != "M" and not (times % 1).any()
    periods: list[Any] = [*_PERIODS][1:] if times.dtype.kind == "M" else [1] * is_whole
    for period in periods:
        n_periods = np.ptp(Periods(period, times).number(times)) + 1
        if 5 <= n_periods <= min(n_rows / _USUAL_ROWS, 8 * _USUAL_WINDOWS):
            return period
    return None


def usual_window(n_rows: int) -> int:
    """A round number of rows that gives some dozens of windows."""
    return max(100, int(float(f"{n_rows / _USUAL_WINDOWS:.1g}")))


def check_count(n_windows: int) -> None:
    if n_windows > _MOST_WINDOWS:
        raise ValueError(
            f"That makes {n_windows:,} windows, and the limit is {_MOST_WINDOWS:,}. Use longer "
            "ones, or look for a stray time."
        )
