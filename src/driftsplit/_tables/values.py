"""What a single value is, however a file or a reader has spelt it."""

from __future__ import annotations

import datetime as dt
import re
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from numbers import Real

import numpy as np

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE_FORMS = (
    r"\d{4}[-/]\d\d?[-/]\d\d?",
    r"\d\d?[-/.]\d\d?[-/.]\d{4}",
    r"(19|20)\d\d[-/](0[1-9]|1[0-2])",
    rf"\d\d?[- ]{_MONTH}[- ]\d\d(\d\d)?",
    rf"{_MONTH} \d\d?, \d{{4}}",
)
_DATE_TEXT = re.compile(rf"({'|'.join(_DATE_FORMS)})([ T]\d.*)?", re.IGNORECASE)
_TIME_TEXT = re.compile(r"([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?")
_NUMBER_TEXT = re.compile(r" *[-+]?(\d{1,30}|(?P<fraction>(\d*\.)?\d+([eE][-+]?\d+)?)) *")


def level_name(value: object) -> str:
    """The text that identifies a level, so that 1, 1.0 and "1" are the same level."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def spelt_numbers(texts: Iterable[str]) -> dict[float, list[str]]:
    """The texts that a file reader would take for numbers, such as "01" and "1.10", by value."""
    spellings: dict[float, list[str]] = defaultdict(list)
    for match in filter(None, map(_NUMBER_TEXT.fullmatch, texts)):
        value = float(match[0]) if match["fraction"] else int(match[0])
        spellings[value].append(match[0])
    return dict(spellings)


def as_number(value: object) -> float | None:
    """A number as it is, a duration or a time of day in seconds, and anything else as None."""
    if isinstance(value, Real | Decimal | np.bool_):
        return float(value)
    if isinstance(value, dt.timedelta):
        return value.total_seconds()
    if isinstance(value, str) and _TIME_TEXT.fullmatch(value):
        value = dt.time.fromisoformat(value)
    if isinstance(value, dt.time):
        return 3600 * value.hour + 60 * value.minute + value.second + value.microsecond / 1e6
    return None


def is_quantity(value: object) -> bool:
    """Whether a value measures something, which a boolean does not."""
    return not isinstance(value, bool | np.bool_) and as_number(value) is not None


def is_date(value: object) -> bool:
    """Whether a value is a date or a period, or text that spells one."""
    if isinstance(value, str):
        return _DATE_TEXT.fullmatch(value) is not None
    is_period = hasattr(value, "to_timestamp")
    return is_period or isinstance(value, dt.date | np.datetime64)
