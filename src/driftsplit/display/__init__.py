"""Pictures and the HTML report, drawn from results (matplotlib extra)."""

from driftsplit.display.batch import ColumnDisplay, RankingDisplay, SplitDisplay
from driftsplit.display.over_time import HeatmapDisplay, TimelineDisplay

__all__ = ["ColumnDisplay", "HeatmapDisplay", "RankingDisplay", "SplitDisplay", "TimelineDisplay"]
