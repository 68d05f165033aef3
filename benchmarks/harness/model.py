"""What a suite is written in, and what comes of it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch

from hopmatch_kernels.backends import choose_backend, use_backend

Call = Callable[[int], Any]  # What is timed. It takes the seed.
Score = Callable[[Any, int], dict[str, float]]  # From a result and its seed.
Role = Literal["ours", "peer", "stage"]  # A stage is shown for comparison: a starting point, a baseline, a variant.


@dataclass(frozen=True)
class Settings:
    quick: bool
    devices: tuple[str, ...]
    data: Path | None
    time_limit: float  # Seconds for one call.
    memory_limit: float  # Bytes for the measuring process.


@dataclass(frozen=True)
class Contender:
    """One way to solve a case."""

    name: str
    role: Role
    prepare: Callable[[], Call]  # Not timed. An ImportError here skips the contender.
    score: Score | None = None
    device: str = "cpu"
    transfer: Callable[[Any], Any] | None = None  # Given a result, copies the inputs to the device and it back.
    traffic: float | None = None  # The bytes that its method must move through memory.
    curve: Callable[[Any], dict[str, list[float]]] | None = None  # "energy", "seconds" and maybe "error".


@dataclass(frozen=True)
class Case:
    """A problem, and those who solve it side by side."""

    group: str  # Cases of a group share a table and a line of the summary.
    name: str
    contenders: list[Contender]
    seeds: int = 1  # Results for this many seeds are scored. Seeds may pick instances or random starts.
    size: float | None = None  # The place on a sweep, in the unit that the group names.
    target: tuple[str, float] | None = None  # The best known energy, and where it comes from.


@dataclass
class Row:
    """What was measured for one contender in one case. Times are seconds."""

    suite: str
    group: str
    case: str
    contender: str
    role: Role
    device: str
    size: float | None = None
    target: tuple[str, float] | None = None
    problem: str | None = None  # Why there are no figures.
    median: float | None = None
    quartiles: tuple[float, float] | None = None
    repeats: int = 0
    first_call: float | None = None
    transfer: float | None = None
    memory: float | None = None  # Peak bytes beyond the inputs.
    traffic: float | None = None
    quality: dict[str, float | None] = field(default_factory=dict)
    curve: dict[str, list[float]] | None = None

    @property
    def key(self) -> tuple[str, str, str, str]:
        return self.suite, self.group, self.case, self.contender


def ready(call: Call) -> Callable[[], Call]:
    """`prepare` for a call that needs no preparation."""
    return lambda: call


def ours(settings: Settings, solve: Callable[..., Any], score: Score, name: str = "hopmatch") -> list[Contender]:
    """hopmatch on each device. `solve` takes the seed, and hands its keywords on to hopmatch."""
    return [
        Contender(f"{name}, {device}", "ours", ready(partial(solve, device=device)), score, device)
        for device in settings.devices
    ]


def on_threads(count: int, call: Call) -> Call:
    """`call` with torch set to `count` threads while it runs."""

    def limited(seed: int) -> Any:
        before = torch.get_num_threads()
        if count == before:
            return call(seed)
        torch.set_num_threads(count)
        try:
            return call(seed)
        finally:
            torch.set_num_threads(before)

    return limited


def on_each_device(
    settings: Settings,
    inputs: Callable[[], tuple[Any, ...]],
    solve: Callable[..., Any],
    answer: Callable[[Any], Any],
    score: Score,
    *,
    name: str = "hopmatch",
    reference: bool = False,
    traffic: dict[str, float] | None = None,
) -> Iterator[Contender]:
    """hopmatch on tensors that are already on each device and, with `reference`, its torch back end there too.

    `solve` takes the tensors made of `inputs()`. `answer` picks the tensor of its result that `score` gets as NumPy.
    """

    def contender(device: str, backend: Any) -> Contender:
        def upload() -> list[torch.Tensor]:
            return [torch.as_tensor(array).to(device) for array in inputs()]

        def prepare() -> Call:
            tensors = upload()

            def call(seed: int) -> Any:
                with use_backend(backend):
                    return answer(solve(*tensors))

            return call

        is_default = backend == choose_backend(torch.device(device))[0]
        return Contender(
            f"{name}, {device}" + ("" if is_default else ", torch reference"),
            "ours" if is_default else "stage",
            prepare,
            lambda result, seed: score(result.numpy(force=True), seed),
            device,
            transfer=None if device == "cpu" else lambda result: (upload(), result.cpu()),
            traffic=(traffic or {}).get(backend),
        )

    for device in settings.devices:
        for backend in dict.fromkeys([choose_backend(torch.device(device))[0], *["reference"] * reference]):
            yield contender(device, backend)
