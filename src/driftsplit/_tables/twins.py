"""Rows that are not independent: copies, near copies, and neighbours in the order of the rows.

They make a sample worth fewer rows than it has, and flatter any learner that is tested on the
twins of its training rows.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import NearestNeighbors

from driftsplit._tables.batch import Batch, deal_folds, row_hashes
from driftsplit._tables.labels import MOST_CLASSES, Labels
from driftsplit._typing import ColumnLike
from driftsplit.summary import sample_positions

_LEAST_ROWS = 50
# Below this, a design effect is within the noise of its own estimate.
_LEAST_DESIGN_EFFECT = 1.25
_ROWS_PROBED_FOR_COPIES = 5000
# Copies are rows that independent columns would give less often than this in the whole table.
_CHANCE_OF_A_COPY = 0.05
# A row that fills more of a table than this is a common value, and batches will hold it too.
_LARGEST_GROUP_SHARE = 0.02
_LARGEST_SMALL_GROUP = 20
# Twins are looked for in this many columns, which is enough to tell any two rows apart.
_COLUMNS_COMPARED = 32
_PROBES = 48
_NEIGHBOURS = 24
_BLOCK_ROWS = 8000
# Near copies lie this many times nearer than the next row, and must be this common to count.
_JUMP = 2.5
_LEAST_TWIN_SHARE = 0.25
# Runs are measured on blocks of a fortieth of the rows, within these bounds.
_BLOCK_LENGTHS = (5, 200)
_ROWS_MEASURED = 8000
_COLUMNS_AT_ONCE = 256
_LEVELS_FOLLOWED = 10
# Short blocks miss the tail of the dependence, and their estimate is noisy.
_RUN_MARGIN = 1.6
_RUNS_IN_A_BATCH = 6
# Oversampling leaves the largest class alone, and fills others with copies.
_UNTOUCHED_SHARE = 0.05
_OVERSAMPLED_SHARE = 0.2


def study_reference(reference: Batch, given: ColumnLike | None) -> tuple[Batch, np.ndarray]:
    """The reference with its groups, less any oversampling; and each column's design effect."""
    width = reference.numbers.shape[1] + reference.codes.shape[1]
    effects = np.ones(width)
    if len(reference) < _LEAST_ROWS or not width:
        return reference, effects
    groups = twin_groups(reference.numbers, reference.codes)
    if groups is not None and _is_oversampled(groups, reference.y):
        kept = np.sort(np.unique(groups, return_index=True)[1])
        reference = reference.take(kept)
        given = None if given is None else np.asarray(given)[kept]
        groups = None
    if given is not None:
        groups = _merged(groups, _group_numbers(given))
    if groups is not None:
        effects = _group_effects(reference, groups)
    run_effects = _run_effects(reference)
    if run_effects.max() > 1.5 * effects.max():
        length = int(min(5 * run_effects.max(), len(reference) / 20))
        runs = np.arange(len(reference)) // max(length, 1)
        groups = _in_runs(groups, runs)
    effects = np.maximum(effects, run_effects)
    effects[effects < _LEAST_DESIGN_EFFECT] = 1
    return replace(reference, groups=groups), effects


def twin_groups(numbers: np.ndarray, codes: np.ndarray) -> np.ndarray | None:
    """A number that copies and near copies share, or None if there are hardly any."""
    if len(numbers) < _LEAST_ROWS:
        return None
    copies = _copies(numbers, codes)
    if copies is None:
        return _near_copies(numbers, codes)
    _, first, group = np.unique(copies, return_index=True, return_inverse=True)
    near = _near_copies(numbers[first], codes[first])
    return copies if near is None else near[group]


def batch_halves(cells: np.ndarray, n_numeric: int, has_twins: bool, seed: int) -> np.ndarray:
    """Deal a batch's rows into halves. If the reference had twins, so may the batch."""
    groups = None
    if has_twins:
        codes = np.nan_to_num(cells[:, n_numeric:] + 1).astype(int)
        groups = twin_groups(cells[:, :n_numeric].astype(float), codes)
        groups = _in_runs(groups, np.arange(len(cells)) * _RUNS_IN_A_BATCH // len(cells))
    halves = deal_folds(groups, len(cells), 2, seed)
    is_lopsided = abs(halves.mean() - 0.5) > 0.3
    return deal_folds(None, len(cells), 2, seed) if is_lopsided else halves


def _group_numbers(given: ColumnLike) -> np.ndarray:
    labels = Labels(given, allow_gaps=True)
    if len(labels.distinct) < 2:
        raise ValueError("groups has only one value, so no rows could be held out.")
    alone = len(labels.distinct) + np.arange(len(labels.codes))
    return np.where(labels.is_known, labels.codes, alone)


def _merged(first: np.ndarray | None, second: np.ndarray) -> np.ndarray:
    """The smallest groups that keep those of both together."""
    if first is None:
        return second
    offset = first.max() + 1
    size = offset + second.max() + 1
    links = coo_array((np.ones(len(first)), (first, offset + second)), shape=(size, size))
    return connected_components(links, directed=False)[1][first]


def _in_runs(groups: np.ndarray | None, runs: np.ndarray) -> np.ndarray:
    """Each group joins the run of its first row. Merging would chain all runs together."""
    if groups is None:
        return runs
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    return runs[first][group]


def _copies(numbers: np.ndarray, codes: np.ndarray) -> np.ndarray | None:
    n_rows = len(numbers)
    probed = sample_positions(n_rows, _ROWS_PROBED_FOR_COPIES, 0)
    some = np.sort(row_hashes(numbers[probed, :_COLUMNS_COMPARED], codes[probed]))
    if (some[1:] != some[:-1]).all():
        return None
    _, first, group, sizes = np.unique(
        row_hashes(numbers, codes), return_index=True, return_inverse=True, return_counts=True
    )
    log_chance = np.zeros(len(first))
    for column in (*numbers[first, :_COLUMNS_COMPARED].T, *codes[first].T):
        _, value, counts = np.unique(column, return_inverse=True, return_counts=True)
        log_chance += np.log(counts / len(first))[value]
    is_unlikely = log_chance + np.log(n_rows) < np.log(_CHANCE_OF_A_COPY)
    is_small = sizes <= max(_LARGEST_SMALL_GROUP, _LARGEST_GROUP_SHARE * n_rows)
    is_copy = (is_unlikely & is_small & (sizes > 1))[group]
    if not is_copy.any():
        return None
    return np.where(is_copy, first[group], np.arange(n_rows))


def _signals(numbers: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Each column as bounded, standardised numbers, in which a level has a random value."""
    with np.errstate(over="ignore", invalid="ignore"):
        probe = np.sort(np.nan_to_num(numbers[:: 1 + len(numbers) // 200]), axis=0)
        low, high = probe[len(probe) // 50], probe[-1 - len(probe) // 50]
        bounded = ((numbers - low) / np.maximum(high - low, 1e-300)).clip(0, 1)
    signals = np.empty((len(numbers), numbers.shape[1] + codes.shape[1]), np.float32)
    signals[:, : numbers.shape[1]] = np.where(np.isnan(bounded), 0.5, bounded)
    if codes.size:
        values = np.random.default_rng(0).random(codes.max() + 1)
        signals[:, numbers.shape[1] :] = values[codes]
    signals -= signals.mean(axis=0)
    signals /= np.maximum(signals.std(axis=0), 1e-6)
    return signals


def _near_copies(numbers: np.ndarray, codes: np.ndarray) -> np.ndarray | None:
    if len(numbers) < 2 * _NEIGHBOURS or numbers.shape[1] < 3:
        return None
    numbers = numbers[:, :_COLUMNS_COMPARED]
    codes = codes[:, :_COLUMNS_COMPARED]
    probed = sample_positions(len(numbers), _BLOCK_ROWS, 0)
    points = _signals(numbers[probed], codes[probed])
    probes = points[:: len(points) // _PROBES]
    squares = (points**2).sum(axis=1) - 2 * probes @ points.T + (probes**2).sum(axis=1)[:, None]
    nearest = np.sort(np.partition(squares, _NEIGHBOURS, axis=1)[:, : _NEIGHBOURS + 1], axis=1)
    if np.mean(_n_twins(np.sqrt(nearest[:, 1:].clip(min=0))) > 0) < _LEAST_TWIN_SHARE:
        return None
    points = _signals(numbers, codes)
    # Twins are next to each other along any direction, so blocks along one are searched.
    order = np.argsort(points.sum(axis=1))
    sources, targets = [], []
    for block in np.array_split(order, 1 + len(order) // _BLOCK_ROWS):
        search = NearestNeighbors(n_neighbors=_NEIGHBOURS, algorithm="brute").fit(points[block])
        distances, neighbours = search.kneighbors()
        rows, ranks = np.nonzero(np.arange(_NEIGHBOURS) < _n_twins(distances)[:, None])
        sources.append(block[rows])
        targets.append(block[neighbours[rows, ranks]])
    pairs = np.concatenate(sources), np.concatenate(targets)
    links = coo_array((np.ones(len(pairs[0])), pairs), shape=(len(points), len(points)))
    return connected_components(links, directed=False)[1]


def _n_twins(distances: np.ndarray) -> np.ndarray:
    """For each row of sorted distances, how many come before a jump that chance does not give."""
    distances = distances + 1e-3
    outer = np.log(distances[:, -1:] / distances[:, _NEIGHBOURS // 2 : -1]).mean(axis=1)
    # The number of rows within a distance grows with this power of it.
    dimension = 0.3 / np.maximum(np.median(outer), 1e-3)
    jumps = np.log(distances[:, 1:] / distances[:, :-1])
    ranks = np.arange(1, _NEIGHBOURS)
    is_jump = (jumps > np.log(_JUMP)) & (dimension * ranks * jumps > np.log(100))
    # Equal rows that are no copies are chance ties of a coarse table.
    is_jump &= distances[:, :-1] > 2e-3
    return (is_jump * ranks).max(axis=1)


def _is_oversampled(groups: np.ndarray, y: ColumnLike | None) -> bool:
    if y is None or np.ndim(y) > 1:  # type: ignore[arg-type]
        return False
    labels = Labels(y, allow_gaps=True)
    if not (2 <= len(labels.distinct) <= MOST_CLASSES and labels.is_known.all()):
        return False
    first = np.unique(groups, return_index=True)[1]
    originals = np.bincount(labels.codes[first], minlength=len(labels.distinct))
    copied = 1 - originals / np.bincount(labels.codes)
    return bool(copied[originals.argmax()] < _UNTOUCHED_SHARE and copied.max() > _OVERSAMPLED_SHARE)


def _group_effects(reference: Batch, groups: np.ndarray) -> np.ndarray:
    """The variance of the groups' sums, over that of independent rows."""
    signals = _signals(reference.numbers, reference.codes)
    members = coo_array((np.ones(len(groups), np.float32), (groups, np.arange(len(groups)))))
    sums = members.tocsr() @ signals
    return (sums.astype(float) ** 2).sum(axis=0) / len(groups)


def _most_lasting(codes: np.ndarray) -> np.ndarray:
    """Values for the common levels under which a row is most like the next."""
    rank = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
    slots = rank.clip(max=_LEVELS_FOLLOWED - 1)[codes]
    n_slots = slots.max() + 1
    steps = np.bincount(slots[:-1] * n_slots + slots[1:], minlength=n_slots**2).reshape(n_slots, -1)
    steps = steps + steps.T
    totals = steps.sum(axis=0) + 1e-9
    excess = steps - np.outer(totals, totals) / totals.sum()
    values = np.linalg.eigh(excess / np.sqrt(np.outer(totals, totals)))[1][:, -1]
    return (values / np.sqrt(totals))[slots]


def _run_effects(reference: Batch) -> np.ndarray:
    """The variance of the means of runs of rows, over that of independent rows.

    It compares each run with the next, so a table that is merely sorted shows none.
    """
    numbers, codes = reference.numbers[:_ROWS_MEASURED], reference.codes[:_ROWS_MEASURED]
    step = _COLUMNS_AT_ONCE
    blocks = [numbers[:, first : first + step] for first in range(0, numbers.shape[1], step)]
    if codes.size:
        blocks.append(np.column_stack(list(map(_most_lasting, codes.T))))
    return np.concatenate([_block_run_effects(_signals(one, codes[:, :0])) for one in blocks])


def _block_run_effects(signals: np.ndarray) -> np.ndarray:
    length = int(np.clip(len(signals) // 40, *_BLOCK_LENGTHS))
    n_blocks = len(signals) // length
    blocks = signals[: n_blocks * length].reshape(n_blocks, length, -1)
    means = blocks.mean(axis=1)
    local = blocks - means[:, None]
    products = np.einsum("ijk,ijk->k", local[:, 1:], local[:, :-1])
    correlation = products / (np.einsum("ijk,ijk->k", local, local) + 1e-6) + 1 / length
    # The median of a squared normal is 0.455, and a difference has twice the variance.
    from_blocks = length * np.median(np.diff(means, axis=0) ** 2, axis=0) / (2 * 0.455)
    is_dependent = (correlation > 0.05 + 5 / np.sqrt(len(signals))) & (from_blocks > 0.5)
    from_next_row = (1 + correlation) / np.maximum(1 - correlation, 2 / length)
    effects = np.maximum(_RUN_MARGIN * from_blocks, from_next_row)
    return np.where(is_dependent, effects, 1.0)
