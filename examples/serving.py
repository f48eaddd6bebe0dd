"""Serve one row at a time, fall back on an alarm, and retrain when labels have come."""

from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from driftsplit import DriftMonitor, GaussianSplitDetector
from driftsplit.datasets import make_stream

X, y, _ = make_stream("real", n_rows=5000, start=0.5, random_state=0)

alarms = []
monitor = DriftMonitor(GaussianSplitDetector(random_state=0), on_drift=alarms.append, min_rows=250)
model = make_pipeline(monitor, LogisticRegression()).fit(X[:2000], y[:2000])

reviewed, right = [], []
for i in range(2000, len(X)):
    if not alarms:
        right.append(model.predict(X[[i]])[0] == y[i])
        if alarms:
            print(f"Row {i}: {alarms[0].reason} Falling back to manual review.")
        continue
    reviewed.append(i)  # The fallback is slow, but it gives labels.
    if len(reviewed) == 1000:
        model = clone(model).fit(X[reviewed], y[reviewed])
        print(f"Row {i}: retrained on {len(reviewed)} reviewed rows.")
        alarms.clear()
        reviewed, right = [], []
print(f"Accuracy since retraining: {sum(right) / len(right):.2f}")
