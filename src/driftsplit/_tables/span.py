"""How much time some rows cover, and how many rows usually come in that time."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from driftsplit._tables.rows import Rows


def row_times(rows: Rows) -> np.ndarray:
    """Of rows that have been timed, or else numbered."""
    return np.asarray(rows.beside["time"]) if "time" in rows.beside else rows.positions


def _ends(times: np.ndarray) -> np.ndarray:
    return times[[times.argmin(), times.argmax()]] if len(times) else times


@dataclass(frozen=True)
class Span:
    """A number of rows, and their first and last times."""

    n_rows: int
    ends: np.ndarray

    @classmethod
    def of(cls, rows: Rows) -> Span:
        """Of rows that have been timed or numbered."""
        return cls(len(rows), _ends(row_times(rows)))

    @classmethod
    def in_time(cls, rows: Rows) -> Span:
        """With no ends, unless the rows have been timed."""
        return cls(len(rows), _ends(np.asarray(rows.beside.get("time", []))))

    def __add__(self, other: Span) -> Span:
        if not (self.n_rows and other.n_rows):
            return self if self.n_rows else other
        return Span(self.n_rows + other.n_rows, _ends(np.append(self.ends, other.ends)))


@dataclass(frozen=True)
class Pace:
    """A reference's rows in a unit of time, and the usual step of its clock. Zero with no clock."""

    rate: float = 0.0
    tick: float = 0.0

    @classmethod
    def learn(cls, rows: Rows) -> Pace:
        """From a sample of the reference."""
        ticks = np.diff(np.unique(np.asarray(rows.beside.get("time", [])))).astype(float)
        if not ticks.size:
            return cls()
        tick = float(np.median(ticks))
        return cls(len(rows) / rows.share / (float(ticks.sum()) + tick), tick)

    def usual_rows(self, span: Span) -> float:
        """How many rows the reference has in as long a time, however traffic has changed."""
        if not (self.rate and span.ends.size):
            return span.n_rows
        return (np.ptp(span.ends.astype(float)).item() + self.tick) * self.rate
