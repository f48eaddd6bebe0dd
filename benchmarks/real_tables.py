"""Raw frames as they are: damage to adult, a monitor in its pipeline, and four scans."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import driftsplit as ds
from benchmarks.common import arguments, build, labelled_table, show, spread
from driftsplit.datasets import inject_drift

TIME_COLUMNS = {
    "bank_marketing": None,
    "electricity": "date",
    "airlines_h2o": "Year",
    "ozone_8hr": "Date",
}


def adult_model():
    levels = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan)
    text = make_column_selector(dtype_exclude="number")
    columns = make_column_transformer((levels, text), remainder="passthrough")
    return make_pipeline(columns, HistGradientBoostingClassifier(max_iter=50, random_state=0))


def damage(folder, seed, with_model):
    """Whether each kind of damage is caught, and how often `explain` blames the right column."""
    X, y = labelled_table(folder, "adult")
    rows = np.random.default_rng(seed).permutation(len(y))
    train, reference, pool = rows[:5000], rows[5000:10_000], rows[10_000:13_000]
    model, batch = adult_model().fit(X.iloc[train], y[train]), X.iloc[pool]
    estimator = FrozenEstimator(model) if with_model else None
    detector = build("GaussianSplit", seed, estimator=estimator).fit(
        X.iloc[reference], y[reference]
    )
    drops = permutation_importance(model, batch, y[pool], n_repeats=2, random_state=seed)
    ranked = list(X.columns[np.argsort(-drops.importances_mean)])
    numeric = [name for name in ranked if name in X.select_dtypes("number")]
    batch = batch[:1000]
    found = {
        "Clean": detector.detect(batch).drift,
        "Clean, polars": detector.detect(pl.from_pandas(batch)).drift if not with_model else None,
        "Top 3 missing": detector.detect(inject_drift(batch, "missing", columns=ranked[:3])).drift,
        "Top 2 numbers × 12": detector.detect(batch.assign(**batch[numeric[:2]] * 12)).drift,
    }
    firsts = []
    for kind in ("shift", "scale", "noise", "missing", "stuck", "shuffle"):
        columns = numeric if kind in ("shift", "scale", "noise") else ranked
        for important, idle in zip(columns[:2], columns[::-1], strict=False):
            damaged = inject_drift(batch, kind, columns=[important, idle], random_state=seed)
            parts = detector.explain(damaged)
            firsts.append(parts[important] > parts[idle])
    return found | {"Important column ranked first": np.mean(firsts)}


def monitor_changes_nothing(folder):
    X, y = (part[:4000] for part in labelled_table(folder, "adult"))
    plain = adult_model()
    watched = Pipeline([("monitor", ds.DriftMonitor(on_drift=id)), *adult_model().steps])

    def outcomes(model):
        search = GridSearchCV(
            model, {"histgradientboostingclassifier__max_depth": [3]}, cv=2, n_jobs=2
        )
        framed = pickle.loads(pickle.dumps(model.set_output(transform="pandas").fit(X, y)))
        scores = cross_val_score(model, X, y, cv=2)
        return scores, search.fit(X, y).predict_proba(X), framed.predict_proba(X)

    return all(map(np.array_equal, outcomes(plain), outcomes(watched)))


def scan(folder, name, detector, reports):
    frame = pd.read_parquet(folder / f"{name}.parquet")
    history = ds.scan(build(detector), frame, "target", time=TIME_COLUMNS[name], progress=False)
    history.to_html(reports and reports / f"{name}-{detector}.html")
    return {"Verdict": history.headline(), "Columns": tuple(history.drifted_features[:3])}


def main():
    parser = arguments(__doc__)
    parser.add_argument("--reports", type=Path, help="a folder for the scans' reports")
    options, found = parser.parse_args(), {}
    for with_model in (False, True):
        runs = spread(
            damage, [(options.data, seed, with_model) for seed in range(10)], options.jobs
        )
        found["With the model" if with_model else "Default"] = pd.DataFrame(
            runs, dtype=float
        ).mean()
    show(pd.DataFrame(found), "{:.2f}")
    print("A monitor changes no prediction:", monitor_changes_nothing(options.data), end="\n\n")
    jobs = [(options.data, name, "Tabular", options.reports) for name in TIME_COLUMNS]
    show(dict(zip(TIME_COLUMNS, spread(scan, jobs, options.jobs), strict=True)))


if __name__ == "__main__":
    main()
