"""NannyML's estimates for a file of windows. It runs in NannyML's own environment."""

import json
import sys
import time

import nannyml
import pandas as pd

# NannyML cannot take the text type of pandas 3.
pd.set_option("future.infer_string", False)
job = json.load(sys.stdin)
rows = pd.read_parquet(job["file"])
rows = rows.astype(dict.fromkeys(rows.select_dtypes(exclude="number"), object))
reference, windows = rows[: job["n_reference"]], rows[job["n_reference"] :].reset_index(drop=True)
common = {"y_pred": "prediction", "y_true": "target", "chunk_size": job["size"]}
if job["classes"]:
    is_binary = len(job["classes"]) == 2
    estimator = nannyml.CBPE(
        y_pred_proba="p1" if is_binary else {k: f"p{k}" for k in job["classes"]},
        problem_type="classification_binary" if is_binary else "classification_multiclass",
        metrics=job["metrics"],
        **common,
    )
else:
    estimator = nannyml.DLE(feature_column_names=job["features"], metrics=["mae"], **common)
start = time.perf_counter()
estimator.fit(reference)
fitted = time.perf_counter()
result = estimator.estimate(windows).filter(period="analysis").to_df()
seconds = {"fit": fitted - start, "window": (time.perf_counter() - fitted) / len(result)}
ends = ["value", "lower_confidence_boundary", "upper_confidence_boundary"]
found = {name: result[name][ends].to_numpy().tolist() for name in job["metrics"]}
print(json.dumps({"estimates": found, "seconds": seconds}))
