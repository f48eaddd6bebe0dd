"""The labels that `compare` saves, and how often its interval holds, on pairs of real models."""

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, f1_score, mean_absolute_error, r2_score, roc_auc_score

import driftsplit as ds
from benchmarks.common import arguments, labelled_table, show, spread, table_model
from benchmarks.timelines.tables import MAE, NOT_FEATURES

TABLES = ["adult", "magic", "electricity", "noaa_weather", "credit_default"]
REGRESSION = ["california_housing", "gas_turbine_nox"]
N_LABELS, N_TRIALS, N_ROWS = 50, 100, 5000
SCORES = {
    "accuracy": lambda y, chance: accuracy_score(y, chance > 0.5),
    "f1": lambda y, chance: f1_score(y, chance > 0.5),
    "roc_auc": roc_auc_score,
    MAE: lambda y, said: -mean_absolute_error(y, said),
    "r2": r2_score,
}


def trials(folder, name):
    X, y = labelled_table(folder, name)
    is_regression = name in REGRESSION
    order = np.random.default_rng(0).permutation(len(y))
    X = X.drop(columns=NOT_FEATURES, errors="ignore").iloc[order]
    y = y[order] if is_regression else pd.factorize(y[order], sort=True)[0]
    log, truth = pd.DataFrame(), y[-N_ROWS:]
    for column, kind, n in (("old", 0, 1000), ("new", 1, 5000)):
        model = table_model(X, kind, is_regression).fit(X[:n], y[:n])
        rows = X[-N_ROWS:]
        log[column] = model.predict(rows) if is_regression else model.predict_proba(rows)[:, 1]
    models = [ds.LoggedPredictions(**{"prediction" if is_regression else "proba": c}) for c in log]
    # What one random row tells of the gain in accuracy.
    gains = ((log["new"] > 0.5) == truth) * 1 - ((log["old"] > 0.5) == truth)
    records = []
    for scoring in [*SCORES][3:] if is_regression else [*SCORES][:3]:
        true = SCORES[scoring](truth, log["new"]) - SCORES[scoring](truth, log["old"])
        for seed in range(N_TRIALS):
            asked = ds.compare(*models, log, N_LABELS, scoring=scoring, random_state=seed)
            low, high = asked.judge(truth[asked.rows]).interval
            record = {"metric": scoring, "table": name, "Covered": low <= true <= high}
            if scoring == "accuracy":
                alike = gains.var() * (2 * 1.645 / (high - low)) ** 2
                record |= {"Disagreement": (gains != 0).mean(), "Random rows": alike}
            records.append(record)
    return records


def main():
    options = arguments(__doc__).parse_args()
    runs = spread(trials, [(options.data, name) for name in TABLES + REGRESSION], options.jobs)
    table = pd.DataFrame([record for run in runs for record in run])
    accuracy = table[table["metric"] == "accuracy"].groupby("table")
    found = accuracy.agg({"Disagreement": "mean", "Covered": "mean", "Random rows": "median"})
    show(found.assign(**{"Share of the labels": N_LABELS / found.pop("Random rows")}), "{:.2f}")
    show(table.groupby("metric")[["Covered"]].mean())


if __name__ == "__main__":
    main()
