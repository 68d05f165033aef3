"""Contenders that are whole Python processes."""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks import ROOT
from benchmarks.harness.model import Contender, Role, ready

_COMMAND = """import sys, resource; from hopmatch.cli import main
try: main(sys.argv[1:])
finally: print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)"""


def python(*arguments: str, folder: Path | None = None, **environment: str) -> str:
    """What the interpreter prints when it is run on this clone with `arguments`."""
    path = filter(None, [str(ROOT), str(ROOT / "kernels"), os.environ.get("PYTHONPATH")])
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(path)} | environment
    return subprocess.check_output(
        [sys.executable, *arguments], cwd=folder, env=environment, stderr=subprocess.DEVNULL, text=True
    )


def command_memory(*arguments: str, folder: Path) -> dict[str, float]:
    """Run a hopmatch command, and give the peak memory of its process."""
    return {"process MB": int(python("-c", _COMMAND, *arguments, folder=folder).split()[-1]) * 1.024e-3}


def process(name: str, role: Role, *arguments: str, folder: Path | None = None) -> Contender:
    return Contender(name, role, ready(lambda _: python(*arguments, folder=folder)))
