"""From an alarm to the harmed segment, an audit, a new model, and the proof that it is better."""

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

import driftsplit

rng = np.random.default_rng(0)


def orders(n_rows, new_app=False):
    """Made-up orders, and which came back. A new app sends its basket in cents."""
    basket, days = rng.lognormal(3, 0.6, n_rows), rng.gamma(4, 0.7, n_rows)
    channel = pd.Categorical(rng.choice(["web", "phone", "app"], n_rows, p=[0.5, 0.25, 0.25]))
    returned = np.log(basket) - 3 + 0.15 * (days - 3) + rng.normal(0, 0.25, n_rows) > 0.2
    basket = np.where(new_app & (channel == "app"), 100 * basket, basket)
    return pd.DataFrame({"basket": basket, "days": days, "channel": channel}), returned


X_train, y_train = orders(3000)
model = HistGradientBoostingClassifier(max_iter=40, random_state=0).fit(X_train, y_train)
detector = driftsplit.PerformanceDetector(estimator=model, random_state=0).fit(*orders(3000))

X, y = orders(4000, new_app=True)  # Only the labels that we ask for are read.
watch = driftsplit.SegmentedDetector(by="channel").fit(X_train)
print(str(watch.detect(X)).splitlines()[0])

segment = detector.locate(X)[0]
print("Harmed:", segment)

audit = detector.audit(X, n_labels=150)
print("The audit's harm is", audit.judge(y[audit.rows]).harm)

bought = np.union1d(audit.rows, np.flatnonzero(segment.mask(X))[:400])
retrained = HistGradientBoostingClassifier(max_iter=40, random_state=0)
retrained.fit(pd.concat([X_train, X.iloc[bought]]), np.append(y_train, y[bought]))

X_next, y_next = orders(4000, new_app=True)
comparison = driftsplit.compare(model, retrained, X_next, n_labels=30, random_state=0)
print(comparison.judge(y_next[comparison.rows]))
