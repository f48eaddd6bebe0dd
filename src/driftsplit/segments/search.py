"""A beam search for the rule with the most evidence, less what it takes to name the rule.

Evidence is in nats. Charging each condition the log of the number of its like is Bonferroni's
correction over all rules, so what is left can be compared with log(1 / alpha).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from driftsplit._tables.vectors import Part
from driftsplit.segments.grid import Grid

MOST_CONDITIONS = 3
LEAST_ROWS = 20
_BEAM = 4
# A level's evidence for each row is damped as if it had this many rows more.
_PRIOR_ROWS = 10


@dataclass
class Clue:
    """What each row shows, as one of a few kinds.

    Attributes
    ----------
    kinds : ndarray of shape (n_rows,)
        The batch's rows have kinds under `n_kinds`, and the reference's as many more.
    nats : callable
        From counts of shape (n_rules, 2, n_kinds) to each rule's evidence.
    """

    kinds: np.ndarray
    n_kinds: int
    nats: Callable[[np.ndarray], np.ndarray]

    def of(self, rows: np.ndarray) -> float:
        """The evidence in some rows."""
        counts = np.bincount(self.kinds[rows], minlength=2 * self.n_kinds)
        return float(self.nats(counts.reshape(1, 2, -1))[0])


@dataclass(frozen=True)
class Rule:
    """Steps of a column of the grid, its allowed bins and their cost; and the evidence left."""

    steps: tuple[tuple[int, np.ndarray, float], ...]
    net: float

    def holds(self, grid: Grid) -> np.ndarray:
        """For each row."""
        holds = np.ones(len(grid.bins), dtype=bool)
        for i, allowed, _ in self.steps:
            holds &= allowed[grid.bins[:, i]]
        return holds

    def merged(self) -> dict[int, np.ndarray]:
        """The allowed bins of each column that it names."""
        found: dict[int, np.ndarray] = {}
        for i, allowed, _ in self.steps:
            found[i] = found.get(i, allowed) & allowed
        return found


class Search:
    """All conditions on a grid, each a run of its bins laid end to end."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.starts = np.cumsum([0, *grid.sizes])
        self.flat = grid.bins + self.starts[:-1]
        self.owner = np.repeat(np.arange(len(grid.sizes)), grid.sizes)
        runs = [_runs(*pair) for pair in zip(grid.sizes, grid.is_numeric, strict=True)]
        self.column = np.repeat(np.arange(len(runs)), [len(run) for run in runs])
        firsts, stops, costs = np.concatenate(runs).T
        self.first = firsts.astype(int) + self.starts[self.column]
        self.stop = stops.astype(int) + self.starts[self.column]
        self.cost = costs + np.log(len(runs))
        # A condition on one entry of a vector would tell a reader nothing.
        names = grid.schema.tested_names
        self.is_readable = np.array([not isinstance(names[j], Part) for j in grid.columns])[
            self.column
        ]

    def best(
        self,
        clue: Clue,
        rows: np.ndarray,
        banned: tuple[int, ...] = (),
        depth: int = MOST_CONDITIONS,
    ) -> Rule:
        """Among the `rows`, with no condition on the `banned` columns."""
        best = Rule((), clue.of(rows))
        beam = [best]
        for _ in range(depth):
            found = [new for rule in beam for new in self._longer(rule, clue, rows, banned)]
            distinct = {round(rule.net, 6): rule for rule in found}
            beam = sorted(distinct.values(), key=lambda rule: -rule.net)[:_BEAM]
            best = max([best, *beam], key=lambda rule: rule.net)
        # A first condition was chosen before the others were known.
        for _ in range(2 * len(best.steps) * (len(best.steps) > 1)):
            again = self._longer(Rule(best.steps[1:], 0.0), clue, rows, banned)[:1]
            turned = Rule((*best.steps[1:], best.steps[0]), best.net)
            best = max([turned, *again], key=lambda rule: rule.net)
        return best

    def _longer(
        self, rule: Rule, clue: Clue, rows: np.ndarray, banned: tuple[int, ...]
    ) -> list[Rule]:
        """The rule with each of the best further conditions, on different columns."""
        kept, width = np.flatnonzero(rows & rule.holds(self.grid)), 2 * clue.n_kinds
        entries = self.flat[kept] * width + clue.kinds[kept, None]
        counts = np.bincount(entries.ravel(), minlength=len(self.owner) * width)
        counts = counts.reshape(-1, 2, clue.n_kinds)
        # Levels have no order of their own, so the worst come first.
        is_level, badness = ~self.grid.is_numeric[self.owner], np.zeros(len(counts))
        sizes = counts[is_level, 0].sum(axis=1)
        badness[is_level] = clue.nats(counts[is_level]) / (sizes + _PRIOR_ROWS) - 1e6 * (sizes == 0)
        order = np.lexsort((-badness, self.owner))
        running = np.concatenate([counts[:1] * 0, counts[order].cumsum(axis=0)])
        n_batch = running[:, 0].sum(axis=1)
        n_batch = n_batch[self.stop] - n_batch[self.first]
        is_fit = (n_batch >= LEAST_ROWS) & (n_batch < np.sum(clue.kinds[kept] < clue.n_kinds))
        tried = np.flatnonzero(is_fit & self.is_readable & ~np.isin(self.column, banned))
        net = clue.nats(running[self.stop[tried]] - running[self.first[tried]]) - self.cost[tried]
        net -= sum(cost for _, _, cost in rule.steps)
        ranked = np.argsort(-net, kind="stable")
        leaders = ranked[np.sort(np.unique(self.column[tried[ranked]], return_index=True)[1])]
        found = []
        for place in leaders[:_BEAM]:
            k = tried[place]
            i = int(self.column[k])
            allowed = np.zeros(self.grid.sizes[i], dtype=bool)
            allowed[order[self.first[k] : self.stop[k]] - self.starts[i]] = True
            found.append(Rule((*rule.steps, (i, allowed, self.cost[k])), float(net[place])))
        return found


def _runs(n_bins: int, is_numeric: bool) -> np.ndarray:
    """A column's conditions: the first bin, the one past the last, and the cost."""
    ends = np.arange(1, n_bins)
    if not is_numeric:
        ways = gammaln(n_bins + 1) - gammaln(ends + 1) - gammaln(n_bins - ends + 1)
        return np.column_stack([0 * ends, ends, ways + np.log(np.minimum(ends, n_bins - ends) + 1)])
    gap = n_bins - 1
    runs = {(0, end) for end in range(1, n_bins)} | {(end, gap) for end in range(1, gap)}
    runs |= {(end, end + 1) for end in range(n_bins)}
    # Neighbouring cuts keep nearly the same rows, and are worth about half as many tries.
    return np.array([(*run, np.log(max(len(runs) / 2, 2))) for run in sorted(runs)])
