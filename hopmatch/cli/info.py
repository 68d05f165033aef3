"""hopmatch info"""

import platform
from importlib import metadata

import torch

import hopmatch
from hopmatch._arrays import find_device
from hopmatch.cli.common import DeviceOption, JsonOption, report
from hopmatch_kernels.backends import choose_backend, gpu_is_usable

_NAMES = {"cpu": "Numba", "cuda": "Triton", "reference": "torch reference"}
_PACKAGES = "torch", "numpy", "scipy", "numba", "triton", "rasterio", "distributed"


def info(device: DeviceOption = None, as_json: JsonOption = False) -> None:
    """Show the versions, and which back end runs on each device and why."""
    names = [device] if device else ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    devices = {}
    for found in map(find_device, names):
        backend, reason = choose_backend(found)
        name = torch.cuda.get_device_name(found) if found.type == "cuda" else f"{torch.get_num_threads()} threads"
        devices[str(found)] = {"name": name, "backend": _NAMES[backend], "reason": reason}
    installed = {str(package.name).lower(): package.version for package in metadata.distributions()}
    versions = {"hopmatch": hopmatch.__version__, "python": platform.python_version()}
    versions |= {name: installed.get(name, "absent") for name in _PACKAGES}
    lines = [", ".join(f"{name} {version}" for name, version in versions.items())]
    for place, facts in devices.items():
        lines.append(f"{place} ({facts['name']}): {facts['backend']}, because {facts['reason']}")
    if not torch.cuda.is_available():
        reason = "torch finds no GPU" if torch.version.cuda else "this torch is built without CUDA"
        lines.append(f"cuda: absent, because {reason}")
    elif not device:
        lines.append("Large NumPy inputs " + ("go to the GPU" if gpu_is_usable() else "stay on the CPU"))
    report(as_json, {"versions": versions, "devices": devices}, "\n".join(lines))
