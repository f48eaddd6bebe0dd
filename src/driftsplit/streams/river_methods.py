"""river's change detectors on one number a row, with a false-alarm rate that holds."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from driftsplit._extras import require
from driftsplit._parameters import check_choice
from driftsplit._stats.means import shift_pvalues
from driftsplit._tables.rows import Rows
from driftsplit.result import DriftResult
from driftsplit.streams.episode import Episode
from driftsplit.streams.signals import DisagreementSignal, ErrorSignal, ProxySignal

if TYPE_CHECKING:
    from river.base import BinaryDriftDetector
    from river.base import DriftDetector as NumericDriftDetector

    DriftDetector: TypeAlias = BinaryDriftDetector | NumericDriftDetector

_BINARY = ("DDM", "EDDM")
_METHODS = ("ADWIN", "KSWIN", "PageHinkley", *_BINARY)
_HISTORY = 10_000
# In deviations. A fifth of a normal signal lies below it.
_LOW_VALUE = -0.84
_SPANS = (0.5, 1, 2, 4)


def method_spec(method: str | DriftDetector) -> tuple[str, dict[str, object]]:
    """The name and settings of a river detector, given as an object or by name."""
    name = method if isinstance(method, str) else type(method).__name__
    check_choice(name, "method", _METHODS)
    settings = [] if isinstance(method, str) else inspect.signature(type(method)).parameters
    return name, {key: getattr(method, key) for key in settings if key != "window"}


def build_method(name: str, settings: dict[str, object]) -> DriftDetector:
    """A new river detector."""
    check_choice(name, "method", _METHODS)
    kind = getattr(require("river.drift.binary" if name in _BINARY else "river.drift"), name)
    return kind(**settings)


@dataclass
class RiverMethod:
    """Feeds a signal to river, and confirms what river flags before it counts as an alarm.

    river's detectors have no common false-alarm setting, and EDDM flags nearly every stream.
    A flag is confirmed, within a window of rows, if the latest values' mean differs from the
    earlier ones' at `level`. The state is the values since the last alarm: river's own is
    rebuilt from them, which is how a saved stream resumes.
    """

    name: str
    settings: dict[str, object]
    signal: ErrorSignal | DisagreementSignal | ProxySignal
    values: list[float]
    window: int
    step: int
    level: float
    episode: Episode
    n_rows: int = 0
    scale: tuple[float, float, float] | None = None
    n_suspect: int = 0
    #: After an alarm the signal's new level is the norm, so no change lasts.
    in_drift = False

    def __post_init__(self) -> None:
        self._rivers: list[DriftDetector] = []

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_rivers": []}

    @property
    def width(self) -> int | None:
        return self.signal.width

    def add(self, rows: Rows) -> list[tuple[int, DriftResult]]:
        """Take rows, and return each alarm with the number of rows seen by then."""
        alarms = []
        for value in self.signal.values(rows).tolist():
            self.n_rows += 1
            if not np.isnan(value) and (result := self._add_value(value)):
                alarms.append((self.n_rows, result))
        return alarms

    def _add_value(self, value: float) -> DriftResult | None:
        if self.episode.lasts:
            self.episode.follow(self.n_rows, -1)
            return None
        if len(self.values) >= 2 * _HISTORY:
            self.values = self.values[-_HISTORY:]
            self._rivers = []
        if len(self.values) >= self.window:
            self._resume()
            if self._flags(value):
                self.n_suspect = self.window
        self.values.append(value)
        self.n_suspect = max(self.n_suspect - 1, 0)
        result = self._confirm() if self.n_suspect and len(self.values) % self.step == 0 else None
        if result is not None:
            # The new level becomes the norm, once the change has had a window to settle.
            self.episode.follow(self.n_rows, 0, {None: result.effect})
            self.values = []
            self.scale = None
            self._rivers = []
            self.n_suspect = 0
        return result

    def _resume(self) -> None:
        if self.scale is None:
            low, middle, upper, high = np.quantile(
                self.values, [0.01, 0.5, 0.8, 0.99], method="lower"
            )
            trimmed = np.clip(self.values, low, high)
            spread = float(trimmed.std() or np.std(self.values) or abs(middle) * 1e-9 or 0.1)
            # For DDM and EDDM, an error is a value above this.
            cut = upper if upper < max(self.values) else min(self.values)
            self.scale = float(trimmed.mean()), spread, float(cut)
        if not self._rivers:
            seed = {"seed": self.settings.get("seed") or 0} if self.name == "KSWIN" else {}
            # DDM and EDDM see only more errors, so a second one watches for a fall.
            sees_falls = self.name in _BINARY and not isinstance(self.signal, ErrorSignal)
            for _ in range(1 + sees_falls):
                self._rivers.append(build_method(self.name, self.settings | seed))
            for value in self.values:
                self._flags(value)

    def _standard(self, values: ArrayLike) -> np.ndarray:
        centre, spread, _ = self.scale or (0, 1, 0)
        return np.clip((np.asarray(values) - centre) / spread, -6, 6)

    def _flags(self, value: float) -> bool:
        standard = float(self._standard(value))
        # river's defaults suit a signal with the spread of an error bit, about a half.
        inputs: list[float] = [standard / 2]
        if self.name in _BINARY and self.scale:
            inputs = [value > self.scale[2], standard < _LOW_VALUE]
        for river, fed in zip(self._rivers, inputs, strict=False):
            river.update(fed)  # type: ignore[arg-type]
        return any(river.drift_detected for river in self._rivers)

    def _confirm(self) -> DriftResult | None:
        values, only_rises = self._standard(self.values), isinstance(self.signal, ErrorSignal)
        for span in (int(share * self.window) for share in _SPANS):
            old, new = values[:-span], values[-span:]
            if len(old) < self.window or (only_rises and new.mean() <= old.mean()):
                continue
            pvalue = len(_SPANS) * float(shift_pvalues(old, new))
            if pvalue <= self.level:
                before, after = np.mean(self.values[:-span]), np.mean(self.values[-span:])
                return DriftResult(
                    drift=True,
                    statistic=-np.log10(max(pvalue, 1e-300)),
                    threshold=-np.log10(self.level),
                    effect=abs(new.mean() - old.mean()),
                    pvalue=pvalue,
                    n_reference=len(old),
                    n_batch=span,
                    reason=f"The signal's mean went from {before:.3g} to {after:.3g}.",
                    detector=self.name,
                )
        return None
