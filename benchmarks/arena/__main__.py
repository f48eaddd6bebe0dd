"""Score detectors on harmful against harmless drift."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from benchmarks.arena import cases
from benchmarks.arena.rivals import ATC, CalibratedConfidence
from benchmarks.common import DETECTORS, arguments, build, show, spread


def with_model(name):
    return lambda model: build(name, estimator=model)


ENTRANTS = {
    "GaussianSplit, with the model": with_model("GaussianSplit"),
    **{
        name: lambda model, name=name: build(name)
        for name in DETECTORS
        # The arena's tables are all numbers, and its batches have no labels.
        if name not in ("ChiSquared", "Performance", "ConceptShift")
    },
    "StudentTeacher, with the model": with_model("StudentTeacher"),
    "PredictionDrift, with the model": with_model("PredictionDrift"),
    "GaussianSplit, the paper's rule": lambda model: build(
        "GaussianSplit, features", thresholds="paper"
    ),
    "ATC, with the model": ATC,
    "Calibrated confidence, with the model": CalibratedConfidence,
}
# Reference and batch rows, for the small-sample rows of the table.
SMALL = {
    "batches of 100": (None, 100),
    "batches of 300": (None, 300),
    "reference of 300": (300, None),
}


def entrant_for(task, name):
    entrant = ENTRANTS[name](task.model)
    return entrant if task.scoring == "accuracy" else entrant.set_params(scoring=task.scoring)


def verdicts(folder, task_name, seed, names, small, scoring):
    warnings.simplefilter("ignore", ConvergenceWarning)
    task, rows = cases.task(folder, task_name, seed), []
    if scoring:
        task.measure_harm_in(scoring)
    for name in names:
        sizes = {"": (None, None)}
        if small and name in ("GaussianSplit", "GaussianSplit, with the model"):
            sizes |= SMALL
        fitted = {
            n: entrant_for(task, name).fit(task.X[:n], task.y[:n])
            for n in {n for n, _ in sizes.values()}
        }
        for label, (n_reference, n_batch) in sizes.items():
            entrant = f"{name}, {label}" if label else name
            for case in [case for case in task.cases if case.truth != "unscored"]:
                result = fitted[n_reference].detect(case.batch[:n_batch])
                low, high = getattr(result, "loss_interval", None) or (np.nan, np.nan)
                estimate = getattr(result, "estimated_loss", None)
                known = entrant, task.name, seed, case.family, case.name, case.truth, case.loss
                rows.append((*known, bool(result.drift), estimate, low, high))
    return rows


def balanced(table):
    """The mean of the share of harmful batches caught and of harmless batches ignored."""
    alarms = table.groupby("truth")["drift"].mean().reindex(["harmful", "harmless"])
    return (alarms["harmful"] + 1 - alarms["harmless"]) / 2


def figures(table):
    is_natural = table["family"] == "natural"
    return {
        "False alarms": table.loc[table["truth"] == "none", "drift"].mean(),
        "Injected": balanced(table[~is_natural]),
        "Natural": balanced(table[is_natural]),
        "Loss error": (table["estimate"] - table["loss"]).abs().mean(),
    }


def coverage(table):
    table = table.assign(covered=table["loss"].between(table["low"], table["high"]))
    kinds = table["family"].where(table["family"].isin(["none", "natural"]), "injected")
    width = (table["high"] - table["low"]).median()
    return {**table.groupby(kinds)["covered"].mean(), "median width": width}


def main():
    parser = arguments(__doc__, detectors=ENTRANTS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--other", action="store_true", help="other data sets and corruptions")
    parser.add_argument("--small", action="store_true", help="also small batches and references")
    parser.add_argument("--scoring", choices=["roc_auc", "f1"], help="for the Gaussian splits")
    parser.add_argument("--cases", type=Path, help="write every verdict to this CSV file")
    options = parser.parse_args()
    jobs = [
        (options.data, name, seed, options.detectors, options.small, options.scoring)
        for seed in options.seeds
        for name in (cases.OTHER_TASKS if options.other else cases.TASKS)
        # Windows in time can lack a class, and then these metrics are not defined.
        if not (options.scoring and name.endswith("in time"))
    ]
    columns = ["entrant", "task", "seed", "family", "case", "truth", "loss"]
    table = pd.DataFrame(
        [row for rows in spread(verdicts, jobs, options.jobs) for row in rows],
        columns=[*columns, "drift", "estimate", "low", "high"],
    ).astype({"estimate": float})
    entrants = dict(list(table.groupby("entrant", sort=False)))
    show({name: figures(rows) for name, rows in entrants.items()})
    print("The share of batches whose true loss lies in the interval:\n")
    show({name: coverage(rows) for name, rows in entrants.items() if rows["low"].notna().any()})
    if options.cases:
        table.to_csv(options.cases, index=False)


if __name__ == "__main__":
    main()
