"""The rule that one change is one alarm."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field

# A change that lasts also wavers. One that grows to this many times its size is another.
_WORSE = 2.5


@dataclass
class Episode:
    """The change that still lasts, if any.

    An alarm opens it with some credit, in rows. Later rows add to that or use it up.

    Attributes
    ----------
    first_credit, most_credit : float
    settling : int
        The rows after an alarm in which a change may still grow to its own size.
    sizes : dict
        The size that the change settled at: for each column, or under None for whole rows.
    """

    first_credit: float
    most_credit: float
    settling: int
    credit: float = 0.0
    last_alarm_row: int = 0
    sizes: dict[Hashable, float] = field(default_factory=dict)

    @property
    def lasts(self) -> bool:
        return self.credit > 0

    def follow(
        self,
        row: int,
        support: float,
        sizes: Mapping[Hashable, float] | None = None,
        clear: Collection[Hashable] = (None,),
    ) -> bool:
        """Take in the state at a row, and say whether it is a new alarm.

        `support` is the credit that it adds. `sizes` is None unless it shows drift, and then only
        its `clear` parts, which are beyond doubt, can start another alarm within an episode.
        """
        is_new = sizes is not None and (not self.lasts or self._is_worse(row, sizes, clear))
        if self.lasts:
            self.credit = min(self.credit + support, self.most_credit)
        elif is_new:
            self.sizes = {}
        if is_new:
            self.last_alarm_row = row
            self.credit = max(self.credit, self.first_credit)
        if sizes is not None and not self._is_settled(row):
            for key, size in sizes.items():
                self.sizes[key] = max(size, self.sizes.get(key, 0))
        return is_new

    def _is_settled(self, row: int) -> bool:
        return row - self.last_alarm_row > self.settling

    def _is_worse(
        self, row: int, sizes: Mapping[Hashable, float], clear: Collection[Hashable]
    ) -> bool:
        grown = [key for key in sizes if sizes[key] > _WORSE * self.sizes.get(key, 0)]
        return self._is_settled(row) and any(key in clear for key in grown)
