"""One call and its peer."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from benchmarks.harness.model import Call, Case, Contender, Settings

Score = Callable[[Any], dict[str, float]]


@dataclass(frozen=True)
class Peer:
    name: str
    prepare: Callable[..., Any]  # Returns what is timed, which takes the seed if `seeded`.
    arguments: tuple[Any, ...]
    score: Score | None = None
    seeded: bool = False

    def call(self) -> Call:
        work = self.prepare(*self.arguments)
        return work if self.seeded else lambda _: work()


@dataclass(frozen=True)
class Entry:
    function: str
    name: str
    call: Callable[..., Any]
    arrays: tuple[Any, ...]  # What `call` takes. Without any, it has only one interface.
    peer: Peer
    score: Score | None = None
    channels_first: bool = False  # Whether tensors have their last axis moved before the rows.

    def case(self, settings: Settings) -> Case:
        ours = [
            Contender(name, "ours", partial(self._prepare, device), _unseeded(self.score), device or "cpu")
            for name, device in self._interfaces(settings).items()
        ]
        return Case(
            self.function,
            self.name,
            [*ours, Contender(self.peer.name, "peer", self.peer.call, _unseeded(self.peer.score))],
        )

    def _interfaces(self, settings: Settings) -> dict[str, str | None]:
        return (
            {"NumPy": None} | {f"tensors, {device}": device for device in settings.devices}
            if self.arrays
            else {"hopmatch": None}
        )

    def _prepare(self, device: str | None) -> Call:
        given = [torch.tensor(array, device=device) if device else array for array in self.arrays]
        if device and self.channels_first:
            given = [tensor.movedim(-1, -3).contiguous() for tensor in given]
        return lambda _: self.call(*given)


def on_host(array: Any) -> Any:
    return torch.as_tensor(array).numpy(force=True)


def _unseeded(score: Score | None) -> Any:
    return None if score is None else lambda result, _: score(result)
