"""The name under which each of our classes is stored. They hold data and run nothing on loading.

A name belongs to the format. A class may move or be renamed as long as its entry here follows.
"""

from __future__ import annotations

from functools import cache
from pkgutil import resolve_name

_PLACES = {
    "Scale": "_models.encoding:Scale",
    "RowEncoder": "_models.encoding:RowEncoder",
    "ModelInputs": "_models.inputs:ModelInputs",
    "Forest": "_models.learners:Forest",
    "Network": "_models.learners:Network",
    "LoggedPredictions": "_models.logged:LoggedPredictions",
    "LoggedSource": "_models.logged:LoggedSource",
    "Outputs": "_models.outputs:Outputs",
    "Outcomes": "_models.outputs:Outcomes",
    "Target": "_models.outputs:Target",
    "ModelSource": "_models.sources:ModelSource",
    "StandIn": "_models.stand_in:StandIn",
    "Marginals": "_stats.marginals:Marginals",
    "Signal": "_stats.means:Signal",
    "Ranked": "_stats.slots:Ranked",
    "Levels": "_tables.levels:Levels",
    "Numbers": "_tables.numbers:Numbers",
    "ColumnProfile": "_tables.profile:ColumnProfile",
    "Schema": "_tables.schema:Schema",
    "VariationalAutoencoder": "compose.autoencoder:VariationalAutoencoder",
    "Tally": "compose.feed_faults:Tally",
    "FeedFaults": "compose.feed_faults:FeedFaults",
    "DriftMonitor": "compose.monitor:DriftMonitor",
    "TimeCalibratedDetector": "compose.time_calibrated:TimeCalibratedDetector",
    "TransformedDetector": "compose.transformed:TransformedDetector",
    "ChiSquaredDetector": "detectors.chi_squared:ChiSquaredDetector",
    "ConceptShiftDetector": "detectors.concept_shift:ConceptShiftDetector",
    "D3Detector": "detectors.d3:D3Detector",
    "EnclosingBallDetector": "detectors.enclosing_ball:EnclosingBallDetector",
    "KSDetector": "detectors.ks:KSDetector",
    "MMDDetector": "detectors.mmd:MMDDetector",
    "PredictionDriftDetector": "detectors.prediction:PredictionDriftDetector",
    "PSIDetector": "detectors.psi:PSIDetector",
    "TailCut": "detectors.quant_tree:TailCut",
    "QuantTreeDetector": "detectors.quant_tree:QuantTreeDetector",
    "ReconstructionErrorDetector": "detectors.reconstruction:ReconstructionErrorDetector",
    "StudentTeacherDetector": "detectors.student_teacher:StudentTeacherDetector",
    "Limit": "detectors.summary_statistic:Limit",
    "SummaryStatisticDetector": "detectors.summary_statistic:SummaryStatisticDetector",
    "TabularDetector": "detectors.tabular:TabularDetector",
    "TaskSensitiveDetector": "detectors.task_sensitive:TaskSensitiveDetector",
    "KnownRows": "gaussian_split.accounts:KnownRows",
    "Axes": "gaussian_split.axes:Axes",
    "ClassBeliefs": "gaussian_split.beliefs:ClassBeliefs",
    "Gaussians": "gaussian_split.boundary:Gaussians",
    "Calibration": "gaussian_split.chances:Calibration",
    "GaussianSplitDetector": "gaussian_split.detector:GaussianSplitDetector",
    "Embedding": "gaussian_split.embedding:Embedding",
    "FeatureSplits": "gaussian_split.feature_splits:FeatureSplits",
    "Neighbourhood": "gaussian_split.neighbourhood:Neighbourhood",
    "Mixture": "gaussian_split.result:Mixture",
    "Split": "gaussian_split.result:Split",
    "SplitResult": "gaussian_split.result:SplitResult",
    "GaussianSplitResult": "gaussian_split.result:GaussianSplitResult",
    "ScoreSplits": "gaussian_split.score_splits:ScoreSplits",
    "Learner": "gaussian_split.scores:Learner",
    "Fold": "gaussian_split.scores:Fold",
    "Scores": "gaussian_split.scores:Scores",
    "Survey": "gaussian_split.survey:Survey",
    "Thresholds": "gaussian_split.vote:Thresholds",
    "Yardstick": "gaussian_split.yardstick:Yardstick",
    "Window": "over_time.history:Window",
    "DriftHistory": "over_time.history:DriftHistory",
    "Audit": "performance.audit:Audit",
    "PerformanceDetector": "performance.detector:PerformanceDetector",
    "Imitator": "performance.error_beliefs:Imitator",
    "ErrorBeliefs": "performance.error_beliefs:ErrorBeliefs",
    "ScoreEstimator": "performance.estimator:ScoreEstimator",
    "AnswerBeliefs": "performance.label_free:AnswerBeliefs",
    "LabelFree": "performance.label_free:LabelFree",
    "Record": "performance.memory:Record",
    "Forecast": "performance.memory:Forecast",
    "Memory": "performance.memory:Memory",
    "ReferenceScore": "performance.reference:ReferenceScore",
    "ResidualModel": "performance.residual_model:ResidualModel",
    "ClassResiduals": "performance.residuals:ClassResiduals",
    "QuantityResiduals": "performance.residuals:QuantityResiduals",
    "Score": "performance.result:Score",
    "PerformanceResult": "performance.result:PerformanceResult",
    "KeptRows": "performance.rows:KeptRows",
    "ScoredRows": "performance.rows:ScoredRows",
    "Design": "performance.sampling:Design",
    "Baseline": "performance.verdict:Baseline",
    "FeatureResult": "result:FeatureResult",
    "DriftResult": "result:DriftResult",
    "Episode": "streams.episode:Episode",
    "MovingBins": "streams.qt_ewma:MovingBins",
    "RiverMethod": "streams.river_methods:RiverMethod",
    "ProxySignal": "streams.signals:ProxySignal",
    "DisagreementSignal": "streams.signals:DisagreementSignal",
    "ErrorSignal": "streams.signals:ErrorSignal",
    "StreamAlarm": "streams.stream:StreamAlarm",
    "DriftStream": "streams.stream:DriftStream",
    "WindowedTest": "streams.windowed:WindowedTest",
    "Summary": "summary:Summary",
    "RowSample": "summary:RowSample",
}
_NAMES = {f"driftsplit.{place}": name for name, place in _PLACES.items()}


@cache
def class_named(name: str) -> type:
    """The class that a file means by a name."""
    return resolve_name(f"driftsplit.{_PLACES[name]}")


def name_of(kind: type) -> str | None:
    """The name under which a class is stored, if it is one of ours."""
    return _NAMES.get(f"{kind.__module__}:{kind.__qualname__}")
