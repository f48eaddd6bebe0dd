"""Rows as they come."""
