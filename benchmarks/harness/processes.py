"""Contenders that are whole Python processes."""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks import ROOT
from benchmarks.harness.model import Contender, Role, ready


def python(*arguments: str, folder: Path | None = None, **environment: str) -> str:
    """What the interpreter prints when it is run on this clone with `arguments`."""
    path = filter(None, [str(ROOT), str(ROOT / "kernels"), os.environ.get("PYTHONPATH")])
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(path)} | environment
    return subprocess.check_output(
        [sys.executable, *arguments], cwd=folder, env=environment, stderr=subprocess.DEVNULL, text=True
    )


def process(name: str, role: Role, *arguments: str, folder: Path | None = None) -> Contender:
    return Contender(name, role, ready(lambda _: python(*arguments, folder=folder)))
