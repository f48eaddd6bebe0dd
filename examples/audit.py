"""From a log of a model's scores, to an alarm with no labels, to an audit that settles it."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.utils import shuffle

from driftsplit import LoggedPredictions, PerformanceDetector

digits = load_digits()
images, is_odd = shuffle(digits.images, digits.target % 2, random_state=0)
model = RandomForestClassifier(random_state=0).fit(images[:500].reshape(500, -1), is_odd[:500])


def logged(images):
    """What another service would write down: 64 pixels, and the model's score in column 64."""
    pixels = images.reshape(len(images), -1)
    return np.column_stack([pixels, model.predict_proba(pixels)[:, 1]])


detector = PerformanceDetector(
    estimator=LoggedPredictions(proba=64), scoring=["accuracy", "roc_auc"], random_state=0
)
detector.fit(logged(images[500:1200]), is_odd[500:1200])

# The scanner slips, and every digit lands one pixel to the right.
clean, labels = images[1200:], is_odd[1200:]
batches = {"clean": logged(clean), "slipped": logged(np.roll(clean, 1, axis=2))}
for name, batch in batches.items():
    result = detector.detect(batch)  # no labels
    print(f"{name}: {'DRIFT' if result.drift else 'no drift'}. {result.reason}")

audit = detector.audit(batches["slipped"], n_labels=50)
result = audit.judge(labels[audit.rows])
while result.harm == "open" and result.labels_needed:
    audit.more(result.labels_needed)
    result = audit.judge(labels[audit.rows])
print(f"After {result.n_labels} labels, harm is {result.harm}. {result.reason}")

truth = detector.detect(batches["slipped"], labels)
print(f"With every label, the accuracy is {truth.scores['accuracy'].value:.3f}")
