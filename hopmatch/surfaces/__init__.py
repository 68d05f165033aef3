"""Matching the regions of a scene with those of a model."""
