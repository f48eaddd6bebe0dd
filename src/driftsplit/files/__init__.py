"""Saving and loading without pickle."""

from driftsplit.files.archive import load, save

__all__ = ["load", "save"]
