"""A time column: its values on its own clock and in real time, and its periods."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Hashable
from dataclasses import dataclass, replace
from numbers import Real
from typing import TypeAlias, cast

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.dependencies import is_pandas_dataframe
from narwhals.stable.v2.typing import IntoSeries

from driftsplit._tables.rows import Rows
from driftsplit._tables.table import STORED_NUMBERS, Table

#: A window's start or end.
Time: TypeAlias = dt.datetime | float
#: Each period as a NumPy unit, a count of them, and the offset that starts weeks on Monday.
PERIODS = {
    "minute": ("m", 1, 0),
    "hour": ("h", 1, 0),
    "day": ("D", 1, 0),
    "week": ("D", 7, 3),
    "month": ("M", 1, 0),
    "quarter": ("M", 3, 0),
    "year": ("Y", 1, 0),
}


def as_datetime(value: object) -> dt.datetime:
    """A date, a period or ISO text, such as "2024-01-31" or "2024-01"."""
    text = str(getattr(value, "start_time", value))
    return dt.datetime.fromisoformat(f"{text}-01" if re.fullmatch(r"\d{4}-\d\d", text) else text)


def plain_time(value: np.generic | float) -> Time:
    """A datetime, or a number without a needless fraction."""
    if isinstance(value, np.datetime64):
        return cast("dt.datetime", value.astype("M8[us]").item())
    number = float(cast("float", value))
    return int(number) if number.is_integer() else number


def with_times(name: Hashable, rows: Rows) -> Rows:
    """Put each row's "time" on the column's own clock beside it, and its "instant" if zoned."""
    X = rows.X
    if is_pandas_dataframe(X) and name not in X.columns:
        is_unnamed_index = name == "index" and X.index.names == [None]
        if not (is_unnamed_index or name in X.index.names):
            raise ValueError(f"time names {name!r}, but the columns are {list(X.columns)}.")
        index = X.index if is_unnamed_index else X.index.get_level_values(name)
        table = Table.of(index.to_frame(name=name))
    else:
        table = Table.of(X)
        if name not in table.names:
            raise ValueError(f"time names {name!r}, but the columns are {table.names}.")
        rows = replace(rows, not_features={**rows.not_features, name: "the time column"})
    times, instants = _read_times(table, name)
    n_missing = np.count_nonzero(~np.isfinite(times))
    if n_missing:
        raise ValueError(f"The time column {name!r} is missing in {n_missing} rows.")
    if instants is None:
        return rows.with_values(time=times)
    return rows.with_values(time=times, instant=instants)


def _read_times(table: Table, name: Hashable) -> tuple[np.ndarray, np.ndarray | None]:
    if table.storage[name] in STORED_NUMBERS:
        return table.numbers([name])[:, 0], None
    if table.is_named and table.storage[name] == "date":
        column = nw.from_native(cast("IntoSeries", table.column(name)), series_only=True)
        if column.dtype == nw.Date:
            column = column.cast(nw.Datetime)
        if not getattr(column.dtype, "time_zone", None):
            return _clock(column), None
        return _clock(column), _clock(column.dt.convert_time_zone("UTC"))
    codes, distinct = table.factorize(name)
    stamps = [_parsed(value, name) for value in distinct]
    clock = np.array([*(stamp.replace(tzinfo=None) for stamp in stamps), None], "M8[us]")
    if not any(stamp.tzinfo for stamp in stamps):
        return clock[codes], None
    offsets = np.array([*(stamp.utcoffset() or 0 for stamp in stamps), 0], "m8[us]")
    return clock[codes], (clock - offsets)[codes]


def _clock(column: nw.Series[IntoSeries]) -> np.ndarray:
    return column.dt.replace_time_zone(None).to_numpy().astype("M8[us]")


def _parsed(value: object, name: Hashable) -> dt.datetime:
    try:
        return as_datetime(value)
    except ValueError:
        raise ValueError(
            f"The time column {name!r} holds {value!r}, which is not an ISO date such as "
            "2024-01-31. Convert it to dates first."
        ) from None


@dataclass
class Periods:
    """Numbers the periods of a time column: of `length` NumPy units, or of a plain length."""

    length: float
    unit: str | None = None
    offset: int = 0

    @classmethod
    def of(cls, period: str | float, are_dates: bool, name: str = "period") -> Periods:
        """From the parameter of `scan` that has this name."""
        if not are_dates:
            if not (isinstance(period, Real) and float(period) > 0):
                raise ValueError(
                    f"The time column holds numbers, so {name} must be one: {period!r}."
                )
            return cls(cast("float", period))
        match = re.fullmatch(r"([1-9]\d* ?)?([a-z]+?)s?", str(period).lower())
        if not match or match[2] not in PERIODS:
            raise ValueError(f'{name} must be one of {[*PERIODS]}, or like "6 hours": {period!r}.')
        unit, count, offset = PERIODS[match[2]]
        return cls(count * int(match[1] or 1), unit, offset)

    def number(self, times: np.ndarray) -> np.ndarray:
        """The period of each time."""
        if self.unit is None:
            # Rounded first, or 0.3 would fall short of the third period of 0.1.
            return np.floor(np.round(times / self.length, 9)).astype(np.int64)
        units = times.astype(f"M8[{self.unit}]").astype(np.int64)
        return (units + self.offset) // int(self.length)

    def after(self, times: np.ndarray) -> np.ndarray:
        """The times one period later. A month after 31 January is the end of February."""
        if self.unit is None:
            return times + self.length
        starts = times.astype(f"M8[{self.unit}]")
        unit = np.ones((), f"m8[{self.unit}]")
        moved = starts + int(self.length) * unit
        latest = (moved + unit).astype("M8[us]") - np.timedelta64(1, "us")
        return np.minimum(moved + (times - starts), latest)

    def start(self, number: int) -> Time:
        """The time at which a period starts."""
        value = number * self.length - self.offset
        if self.unit is None:
            return plain_time(value)
        return plain_time(np.int64(value).astype(f"M8[{self.unit}]"))
