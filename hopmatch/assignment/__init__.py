"""Exact linear assignment, for users and for rounding the networks' graded outputs."""
