"""Matching sets of points."""
