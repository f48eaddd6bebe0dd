"""Detectors at work: in pipelines, over time and on streams."""
