"""The arena and the timelines, with each part of the label-free estimate switched off in turn."""

from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.arena import cases
from benchmarks.arena.__main__ import figures as arena_figures
from benchmarks.common import arguments, build, show, spread
from benchmarks.timelines import methods, tables
from benchmarks.timelines.figures import figures, judged, true_scores
from driftsplit.gaussian_split import accounts, beliefs, neighbourhood, selection
from driftsplit.performance import label_free

WITHOUT = {
    "nothing": nullcontext,
    "the search for a selection": lambda: patch.object(selection, "_MOST_CONDITIONS", 0),
    "the charge for bending a column": lambda: patch.object(accounts, "_COST_OF_IMITATION", 0),
    "repair": lambda: patch.object(accounts.KnownRows, "repaired", lambda _, cells, *a, **k: cells),
    "strangeness": lambda: patch.object(neighbourhood.Neighbourhood, "strangeness", lambda *_: 0),
    "EM for moved classes": lambda: patch.object(
        beliefs.ClassBeliefs, "_moved", lambda _, chances, refit: chances
    ),
    "EM for class shares": lambda: patch.object(
        beliefs, "refit_shares", lambda _, shares: (np.ones_like(shares), True)
    ),
    "the allowance for wandering": lambda: patch.object(
        label_free, "_beyond_wandering", lambda loss, deviation: loss
    ),
}


def in_arena(folder, name, seed):
    task = cases.task(folder, name, seed)
    detector, rows = build("GaussianSplit", estimator=task.model).fit(task.X, task.y), []
    for part, switched_off in WITHOUT.items():
        with switched_off():
            for case in [case for case in task.cases if case.truth != "unscored"]:
                result = detector.detect(case.batch)
                known = {"family": case.family, "truth": case.truth, "loss": case.loss}
                rows.append(
                    {"part": part, "drift": result.drift, "estimate": result.estimated_loss} | known
                )
    return rows


def in_time(folder, name, seed):
    line = tables.timeline(folder, name, seed)
    detector, truths, rows = methods.fitted(line), true_scores(line), []
    for part, switched_off in WITHOUT.items():
        with switched_off():
            answers = [methods.answers(detector.detect(X)) for X, _ in line.windows]
        rows += [{"part": part, "seed": seed} | one for one in judged(line, truths, answers)]
    return rows


def main():
    parser = arguments(__doc__)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    def by_part(function, names):
        runs = spread(function, [(options.data, n, options.seed) for n in names], options.jobs)
        return dict(list(pd.DataFrame([row for run in runs for row in run]).groupby("part")))

    arena = by_part(in_arena, cases.TASKS)
    timelines = by_part(in_time, tables.CLASSIFICATION + tables.REGRESSION)
    rows = {}
    for part in WITHOUT:
        on_arena, on_timelines = arena_figures(arena[part]), figures(timelines[part])
        rows[part] = {f"Arena: {k.lower()}": on_arena[k] for k in ("Injected", "Loss error")}
        rows[part] |= {f"Timelines: {k.lower()}": on_timelines[k] for k in ("Error", "Verdict")}
    show(rows)


if __name__ == "__main__":
    main()
