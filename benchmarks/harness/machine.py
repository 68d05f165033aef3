"""What is known of the machine, and its gauges."""

import ctypes
import gc
import os
import platform
import re
import subprocess
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from benchmarks import ROOT
from hopmatch_kernels.backends import choose_backend
from hopmatch_kernels.numba_tools import buffers, vector

_PACKAGES = re.compile(
    r"torch|triton|numpy|scipy|numba|opencv.*|pygmtools|lap|lapjv|pylibmgm|openjij|dwave-samplers|astroalign|pymaxflow"
    r"|kiss.matcher|pycpd|open3d"
)


def describe(devices: Iterable[str]) -> dict[str, Any]:
    """Hardware, versions, threads and commit."""
    processor = _field("/proc/cpuinfo", r"model name\s*: (.*)") or platform.processor()
    names = {"cpu": f"{processor}, {8 * vector.BYTES}-bit vectors"}
    installed = {str(package.name).lower(): package.version for package in metadata.distributions()}
    commit = "unknown"
    with suppress(OSError, subprocess.CalledProcessError):
        command = ["git", "-C", str(ROOT), "describe", "--always", "--dirty"]
        commit = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()
    return {
        "date": time.strftime("%Y-%m-%d %H:%M"),
        "commit": commit,
        "system": f"{platform.system()} {platform.machine()}",
        "cores": os.cpu_count(),
        "threads": torch.get_num_threads(),
        "devices": {
            device: {
                "name": names.get(device) or (torch.cuda.get_device_name(device) if "cuda" in device else device),
                "backend": choose_backend(torch.device(device))[0],
                "bandwidth": _bandwidth(device),
            }
            for device in devices
        },
        "versions": {"python": platform.python_version()}
        | {name: version for name, version in sorted(installed.items()) if _PACKAGES.fullmatch(name)},
    }


def timed(call: Callable[[], Any], device: str) -> tuple[Any, float]:
    """The result of `call`, and the seconds until the device has finished it."""
    wait = (lambda: None) if device == "cpu" else lambda: torch.accelerator.synchronize(device)
    wait()
    started = time.perf_counter()
    result = call()
    wait()
    return result, time.perf_counter() - started


def resident(process: int | str = "self", gauge: str = "VmRSS") -> float | None:
    """The bytes that a process holds, where the system tells."""
    kibibytes = _field(f"/proc/{process}/status", gauge + r":\s*(\d+)")
    return None if kibibytes is None else 1024 * float(kibibytes)


def start_memory_gauge(device: str) -> Callable[[], float | None]:
    """Returns a function that gives the most memory taken on `device` since now, or None where that is not known."""
    if device.startswith("cuda"):
        torch.cuda.reset_peak_memory_stats(device)
        allocated = torch.cuda.memory_allocated(device)
        return lambda: torch.cuda.max_memory_allocated(device) - allocated
    buffers.release()  # Memory that waits for reuse would hide what a call needs.
    gc.collect(0)
    try:
        ctypes.CDLL("libc.so.6").malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    except OSError:
        return lambda: None
    before = resident() or 0
    return lambda: max(0, (resident(gauge="VmHWM") or 0) - before)


def _bandwidth(device: str) -> float:
    """Bytes per second, read plus written, when one array far larger than the caches is copied to another."""
    source, target = torch.ones((2, 2**26), device=device)
    return 2 * source.nbytes / min(timed(lambda: target.copy_(source), device)[1] for _ in range(5))


def _field(path: str, pattern: str) -> str | None:
    with suppress(OSError):
        if found := re.search(pattern, Path(path).read_text()):
            return found[1]
    return None
