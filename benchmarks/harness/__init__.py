"""Runs suites, and reports on them."""
