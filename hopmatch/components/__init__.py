"""Matching the parts of an object with those of a model, by belief and disbelief (Khan and Jain, 1984)."""
