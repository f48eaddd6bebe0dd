"""Stay quiet on a clean batch of real data, and flag one that hurts the model."""

from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from driftsplit import GaussianSplitDetector
from driftsplit.datasets import inject_drift

data = load_breast_cancer()
X, clean, y, y_batch = train_test_split(data.data, data.target, test_size=0.35, random_state=0)

# A microscope is recalibrated, and every measure of size reads a deviation too large.
sizes = [
    j for j, name in enumerate(data.feature_names) if name.endswith(("radius", "perimeter", "area"))
]
batches = {"clean": clean, "drifted": inject_drift(clean, "shift", columns=sizes)}

detectors = {
    "Splits on learnt scores (the default)": GaussianSplitDetector(random_state=0),
    "Splits on features (the paper's form)": GaussianSplitDetector(
        split_on="features", random_state=0
    ),
}
for title, detector in detectors.items():
    detector.fit(X, y)
    print(title)
    for name, batch in batches.items():
        result = detector.detect(batch)  # no labels
        print(f"  {name} batch: {'DRIFT' if result.drift else 'no drift'}. {result.reason}")
        if result.drift:
            print("    behind it:", ", ".join(data.feature_names[result.drifted_features[:3]]))

model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
print("What the labels would have shown")
for name, batch in batches.items():
    print(f"  {name} batch: a model's accuracy is {model.score(batch, y_batch):.2f}")
