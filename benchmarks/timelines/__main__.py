"""Score PerformanceDetector on real tables in their own order, beside rivals with its labels."""

from pathlib import Path

import pandas as pd

from benchmarks.common import arguments, show, spread
from benchmarks.speed.workload import seconds
from benchmarks.timelines import methods
from benchmarks.timelines.figures import figures, judged, true_scores
from benchmarks.timelines.tables import CLASSIFICATION, REGRESSION, timeline
from driftsplit import LoggedPredictions


def own_times(line):
    """Seconds from logged answers, which is what NannyML is given."""

    def logged(X):
        if line.is_regression:
            return X.assign(answer=line.model.predict(X))
        return X.assign(**dict(zip(columns.values(), line.model.predict_proba(X).T, strict=True)))

    columns = {} if line.is_regression else {k: f"p{k}" for k in line.model.classes_}
    source = LoggedPredictions(proba=columns) if columns else LoggedPredictions(prediction="answer")
    detector = methods.build("Performance", estimator=source, scoring=line.scorings)
    reference, window = logged(line.reference[0]), logged(line.windows[-1][0])
    fit = seconds(lambda: detector.fit(reference, line.reference[1]), 0)[0]
    return {"fit": fit, "window": seconds(lambda: detector.detect(window), 0.1)[0]}


def replay(options, name):
    line = timeline(options.data, name, options.seed, options.shuffled)
    runs, times = {}, {}
    for mode in options.modes:
        runs[mode, "driftsplit"] = methods.driftsplit(line, mode)
        if mode != "none":
            runs[mode, "the labels alone"] = methods.labels_alone(line, mode)
        elif options.peers:
            times = {"driftsplit": own_times(line), "NannyML": {}}
            python = options.peers / "nannyml/bin/python"
            runs[mode, "NannyML"] = methods.nannyml(line, python, times["NannyML"])
    truths = true_scores(line)
    rows = [
        {"mode": mode, "method": method, "seed": options.seed, **record}
        for (mode, method), answers in runs.items()
        for record in judged(line, truths, answers)
    ]
    kind = "regressors" if line.is_regression else "classifiers"
    return rows, [{"kind": kind, "method": method, **one} for method, one in times.items()]


def main():
    parser = arguments(__doc__)
    parser.add_argument("--seed", type=int, default=0, help="picks the rows and the kind of model")
    parser.add_argument("--modes", nargs="+", choices=methods.MODES, default=methods.MODES)
    parser.add_argument("--shuffled", action="store_true", help="shuffle the rows first: no drift")
    parser.add_argument("--peers", type=Path, help="a folder with an environment named nannyml")
    parser.add_argument("--cases", type=Path, help="write every window to this CSV file")
    options = parser.parse_args()
    runs = spread(replay, [(options, name) for name in CLASSIFICATION + REGRESSION], options.jobs)
    rows, times = (pd.DataFrame([one for run in runs for one in run[i]]) for i in range(2))
    show({key: figures(part) for key, part in rows.groupby(["mode", "method"], sort=False)})
    if len(times):
        print("Median milliseconds:\n")
        show(1000 * times.groupby(["kind", "method"]).median(), "{:.0f}")
    if options.cases:
        rows.to_csv(options.cases, index=False)


if __name__ == "__main__":
    main()
