"""Transformers that put images in front of a detector."""
