"""Measures hopmatch beside its peers. Run `python -m benchmarks --help` in a clone."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "kernels"))  # So that a bare clone runs, and measures its own kernels.
