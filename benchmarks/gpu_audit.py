"""Compiles the Triton kernels that each task would launch, with no GPU: `python -m benchmarks.gpu_audit`.

Each task runs on the CPU. Beside every operation, its CUDA launcher runs too, with launches turned into compilations.
"""

import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any
from unittest.mock import patch

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.jit import JITFunction, mangle_type

import hopmatch as hm
from benchmarks.problems import poses, regions, stereo
from hopmatch_kernels import backends

ARCHITECTURES = 80, 90


@dataclass(frozen=True)
class Launch:
    kernel: str
    registers: tuple[int, ...]  # Per thread, for each architecture.
    spilled: tuple[int, ...]  # Bytes of stack per thread.


def tasks() -> Iterator[tuple[str, Callable[[], Any]]]:
    """Calls that reach every kernel between them."""
    pair, floor = stereo.generated(440, 1024, 128), regions.generated("floor plan", 100, 0)
    random = torch.Generator().manual_seed(0)
    cost, flow = torch.rand((30, 40, 64), generator=random), torch.rand((20, 20), generator=random)
    briefly = hm.Annealing(sweeps=4)
    yield "stereo, fast", lambda: hm.match_stereo(pair.left, pair.right, pair.disparities)
    yield "stereo, accurate", lambda: hm.match_stereo(pair.left, pair.right, pair.disparities, "accurate")
    yield "grid energy", lambda: hm.minimize(hm.GridEnergy(cost), hm.Hopfield(iterations=1))
    yield "surfaces", lambda: hm.match_surfaces(floor.scene, floor.model)
    shot = poses.generated(20, 0)
    yield "pose", lambda: hm.match_pose(shot.model, shot.image, shot.intrinsics)
    yield "assignment", lambda: hm.linear_assignment(torch.rand((16, 300, 300), generator=random))
    yield "assignment, gated", lambda: hm.linear_assignment((cost * 9).int(), unmatched_cost=2, rows=torch.arange(30))
    yield (
        "QAP, Annealing",
        lambda: hm.minimize(hm.MatchingEnergy.from_qap(*cost.view(-1)[:20_000].view(2, 100, 100)), briefly),
    )
    yield "spins, Annealing", lambda: hm.minimize(hm.BinaryEnergy(cost.view(-1)[:62_500].view(250, 250) - 0.5), briefly)
    yield "QAP, Hopfield", lambda: hm.minimize(hm.MatchingEnergy.from_qap(flow, flow), hm.Hopfield(iterations=1))


def audit(task: Callable[[], Any]) -> list[Launch]:
    """The launches that `task` would make on a GPU."""
    launches, implementation = [], backends.implementation

    def compile_instead(function: Any, *args: Any, grid: Any, warmup: bool, **options: Any) -> None:
        values = dict(zip(function.arg_names, args, strict=False)) | options
        signature = tuple(
            (parameter.name, _type_of(parameter, values[parameter.name])) for parameter in function.params
        )
        constants = tuple((name, values[name]) for name, kind in signature if kind == "constexpr")
        launches.append(_compile(function, signature, constants, options["num_warps"]))

    def both(package: str, backend: backends.Backend, name: str) -> Callable[..., Any]:
        def run(*args: Any) -> Any:
            with backends.use_backend("cuda"):
                implementation(package, "cuda", name)(*args)
            return implementation(package, "cpu", name)(*args)

        within_a_launcher = backends.choose_backend(torch.device("cpu"))[0] == "cuda"
        return implementation(package, backend, name) if within_a_launcher else run

    with patch.object(JITFunction, "run", compile_instead), patch.object(backends, "implementation", both):
        task()
    return launches


def _type_of(parameter: Any, value: Any) -> str:
    if parameter.is_constexpr or value is None:
        return "constexpr"
    return parameter.annotation_type or ("i32" if isinstance(value, int) and abs(value) < 2**31 else mangle_type(value))


@cache
def _compile(function: Any, signature: Any, constants: Any, warps: int) -> Launch:
    aligned = {(place,): [["tt.divisibility", 16]] for place, (_, kind) in enumerate(signature) if kind[0] == "*"}
    usage = []
    for architecture in ARCHITECTURES:
        source = ASTSource(function, dict(signature), dict(constants), aligned)
        options = {"num_warps": warps, "enable_fp_fusion": False}
        compiled = triton.compile(source, target=GPUTarget("cuda", architecture, 32), options=options)
        with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
            file.write(compiled.asm["cubin"])
            file.flush()
            text = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True)
        usage.append([int(number) for number in re.findall(r"(?:REG|STACK):(\d+)", text)])
    return Launch(function.__name__, *zip(*usage, strict=True))


def main() -> None:
    print(f"Registers and spilled bytes per thread, for sm_{' and sm_'.join(map(str, ARCHITECTURES))}")
    for name, task in tasks():
        launches = audit(task)
        print(f"{name}: {len(launches)} Triton launches")
        for launch in dict.fromkeys(launches):
            print(f"  {launches.count(launch):3} x {launch.kernel:18} {launch.registers} {launch.spilled}")


if __name__ == "__main__":
    main()
