"""How far a method's answers are from each window's true scores."""

import numpy as np

from benchmarks.timelines.tables import MAE

# Added to both sides of a ratio, so that a table on which nothing happens cannot dominate.
FLOOR = 0.01


def true_scores(line):
    """Those of the reference, and then of each window."""
    return [line.scores(*line.reference, rarest_class=1), *(line.scores(*w) for w in line.windows)]


def judged(line, truths, answers):
    """A record for each window and metric."""
    harmless, _, harmful = line.losses
    for truth, answer in zip(truths[1:], answers, strict=True):
        for name, true in truth.items():
            value, low, high, alarm = answer[name]
            unit = -truths[0][name] if name == MAE else 1
            loss = (truths[0][name] - true) / unit
            yield {
                "table": line.name,
                "scoring": name,
                "alarm": bool(alarm),
                "harmful": loss >= harmful,
                "harmless": loss <= harmless,
                "distance": abs(value - true) / unit,
                "no change": abs(loss),
                "covered": np.nan if np.isnan(low) else float(low <= true <= high),
                "half width": (high - low) / 2 / unit,
            }


def figures(rows):
    """The table's row for a frame of such records."""
    means = rows.groupby(["seed", "table", "scoring"])[["distance", "no change"]].mean() + FLOOR
    ratios = means["distance"] / means["no change"]
    caught, raised = (rows["alarm"][rows[kind]].mean() for kind in ("harmful", "harmless"))
    return {
        "Error": np.exp(np.log(ratios).mean()),
        "Worst": ratios.max(),
        "Verdict": (caught + 1 - raised) / 2,
        "Covered": rows["covered"].mean(),
        "Width": rows["half width"].mean() / rows["distance"].mean(),
        "Alarms": rows["alarm"].mean(),
    }
