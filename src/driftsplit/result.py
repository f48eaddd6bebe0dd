"""The verdict on one batch."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from html import escape
from typing import TypeVar

import numpy as np
from narwhals.stable.v2.typing import IntoDataFrame

from driftsplit._tables.containers import make_frame
from driftsplit._typing import Backend, FilePath

_K = TypeVar("_K")
_V = TypeVar("_V")
_COLUMNS_SHOWN = 10
_LONGEST_LEVEL = 60
#: The colours of a verdict.
RED, AMBER, GREEN = "#c4372d", "#a15c00", "#2c7a4b"


class NoVerdictError(ValueError):
    """The rows are sound, but the detector's statistic is not defined on them."""


class FrozenMap(Mapping[_K, _V]):
    """A read-only dict that, unlike a mapping proxy, can be pickled."""

    def __init__(self, items: Mapping[_K, _V]) -> None:
        self._items = dict(items)

    def __getitem__(self, key: _K) -> _V:
        return self._items[key]

    def __iter__(self) -> Iterator[_K]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return repr(self._items)


@dataclass(frozen=True)
class FeatureResult:
    """One column's part in a verdict.

    Attributes
    ----------
    drift : bool
        Whether the column is behind an alarm.
    statistic : float
        The value of the test that `test` names.
    pvalue : float or None
        Before the correction for the number of columns.
    effect : float
        The size of the change, which does not grow with the number of rows.
    test : str
    breaks_limit : bool
        Whether it broke a limit of the user's own, which no calibration may excuse.
    usual_change : bool
        Whether it changed, but no more than it does within a time-ordered reference.
    """

    drift: bool
    statistic: float
    pvalue: float | None
    effect: float
    test: str
    breaks_limit: bool = False
    usual_change: bool = False


@dataclass(frozen=True, kw_only=True, repr=False)
class DriftResult:
    """The verdict on one batch. Its truth value is `drift`.

    Attributes
    ----------
    drift : bool
    usual_change : bool
        Whether the rows changed, but no more than they do within a time-ordered reference.
    statistic, threshold : float
        The detector's measure, and the value that it had to pass. For column tests, the
        worst column's.
    effect : float
        The size of the change, on the scale of `min_effect`.
    pvalue : float or None
        For the whole batch, corrected for the number of columns.
    n_reference, n_batch : int
        The two sample sizes.
    features : mapping
        Column name (position, for an array) to `FeatureResult`.
    skipped : mapping
        Each column that was not tested, with the reason.
    unseen_levels : mapping
        For each column that has any, the commonest levels that the reference lacks, with counts.
    reason : str
        The verdict's grounds in plain words.
    columnwise : bool
        Whether the verdict is that of separate column tests, rather than of whole rows.
    detector : str
    """

    drift: bool
    usual_change: bool = False
    statistic: float
    threshold: float
    effect: float
    pvalue: float | None = None
    n_reference: int = 0
    n_batch: int = 0
    features: Mapping[Hashable, FeatureResult] = field(default_factory=dict)
    skipped: Mapping[Hashable, str] = field(default_factory=dict)
    unseen_levels: Mapping[Hashable, Mapping[str, int]] = field(default_factory=dict)
    reason: str = ""
    columnwise: bool = False
    detector: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "drift", bool(self.drift))
        for name in ("statistic", "threshold", "effect", "pvalue"):
            if (value := getattr(self, name)) is not None:
                if math.isnan(value):
                    raise ValueError(f"The {name} is NaN, so there is no verdict.")
                object.__setattr__(self, name, float(value))
        for name in ("features", "skipped", "unseen_levels"):
            object.__setattr__(self, name, FrozenMap(getattr(self, name)))

    def __bool__(self) -> bool:
        return self.drift

    @property
    def changed(self) -> bool:
        """Whether the rows differ from the reference, unusually or not."""
        return self.drift or self.usual_change

    @property
    def ranked_features(self) -> list[Hashable]:
        """Every tested column, worst first."""
        features = self.features
        return sorted(features, key=lambda name: (not features[name].drift, -features[name].effect))

    @property
    def drifted_features(self) -> list[Hashable]:
        """The columns behind the alarm, worst first."""
        return [name for name in self.ranked_features if self.features[name].drift]

    @property
    def changed_features(self) -> list[Hashable]:
        """Those columns, and then the ones that changed no more than usual."""
        usual = [name for name in self.ranked_features if self.features[name].usual_change]
        return self.drifted_features + usual

    def to_dict(self) -> dict[str, object]:
        """Export the whole result.

        Returns
        -------
        dict
            Plain values that strict JSON accepts.
        """
        plain = {part.name: to_plain(getattr(self, part.name)) for part in fields(self)}
        return plain | {"drifted_features": to_plain(self.drifted_features)}

    def to_frame(self, backend: Backend | None = None) -> IntoDataFrame:
        """Tabulate the columns' tests.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}, optional
            By default the first that is installed.

        Returns
        -------
        data frame of shape (n_tested_columns, 6)
            Worst first.
        """
        names = self.ranked_features
        columns = {
            part: [getattr(self.features[name], part) for name in names]
            for part in ("drift", "statistic", "pvalue", "effect", "test")
        }
        return make_frame({"feature": _of_one_type(names), **columns}, backend)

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
        from driftsplit.display.report import result_report

        return result_report(self, path)

    def _headline(self) -> str:
        verdict = "Drift" if self.drift else "No drift"
        if self.usual_change:
            verdict = "Changed, but no more than usual"
        return f"{verdict}. {self.reason}".strip()

    def _details(self) -> list[str]:
        pvalue = "" if self.pvalue is None else f", p = {self.pvalue:.2g}"
        lines = [
            f"{self.detector}: statistic {self.statistic:.3g}, threshold {self.threshold:.3g}"
            f"{pvalue}; {self.n_batch:,} rows against {self.n_reference:,}"
        ]
        listings: dict[str, Sequence[object]] = {
            "Columns behind it": [
                f"{name} ({self.features[name].effect:.2g})" for name in self.drifted_features
            ],
            "No more than usual": self.changed_features[len(self.drifted_features) :],
            "New levels": [
                f"{name} {[level[:_LONGEST_LEVEL] for level in [*new][:3]]}"
                for name, new in self.unseen_levels.items()
            ],
        }
        lines += [f"{title}: {abridge(items)}" for title, items in listings.items() if items]
        return lines + untested_lines(self.skipped)

    def __repr__(self) -> str:
        return "\n  ".join([self._headline(), *self._details()])

    def _repr_html_(self) -> str:
        return notebook_card(RED if self.drift else GREEN, self._headline(), self._details())


def _of_one_type(names: list[Hashable]) -> Sequence[object]:
    """Names that any frame library can hold in one column."""
    kinds = set(map(type, names))
    return names if kinds <= {str} or kinds == {int} else list(map(str, names))


def notebook_card(colour: str, headline: str, lines: list[str]) -> str:
    """A verdict as HTML, with all text escaped and hidden from the notebook's MathJax."""
    body = "".join(f"<div>{escape(line)}</div>" for line in lines)
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="padding:.4em .8em;line-height:1.5;'
        f'border-left:5px solid {colour}">'
        f"<b>{escape(headline)}</b>{body}</div>"
    )


def abridge(items: Sequence[object], limit: int = _COLUMNS_SHOWN) -> str:
    """A comma-separated list that stays short."""
    more = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(map(str, items[:limit])) + more


def untested_lines(skipped: Mapping[Hashable, str]) -> list[str]:
    """One line for each reason, with the columns that it applies to."""
    names = defaultdict(list)
    for name, why in skipped.items():
        names[why].append(name)
    return [f"Not tested: {abridge(columns)} ({why})" for why, columns in names.items()]


def to_plain(value: object) -> object:
    """Nested results as dicts, lists, text and finite numbers."""
    if is_dataclass(value) and not isinstance(value, type):
        return {part.name: to_plain(getattr(value, part.name)) for part in fields(value)}
    if isinstance(value, Mapping):
        return {str(key): to_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_plain(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if isinstance(value, str | int | float | None) else str(value)
