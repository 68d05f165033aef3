"""Checks of the caller's plain arguments."""

from collections.abc import Collection
from importlib.util import find_spec
from numbers import Integral, Real
from typing import Any


def whole_number(value: Any, name: str, least: int, most: float = float("inf")) -> int:
    """`value` as an int, or an error if it is none or out of range."""
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        bounds = f"of at least {least}" if most == float("inf") else f"from {least} to {most}"
        raise ValueError(f"`{name}` must be a whole number {bounds}, got {value!r}.")
    return int(value)


def positive_number(value: Any, name: str) -> float:
    """`value` as a float, or an error if it is not finite and above zero."""
    if not isinstance(value, Real) or not 0 < float(value) < float("inf"):
        raise ValueError(f"`{name}` must be a finite number above 0, got {value!r}.")
    return float(value)


def require_one_of(value: Any, name: str, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"`{name}` must be one of {list(choices)}, got {value!r}.")


def require_geo_extra(job: str, on_cluster: bool) -> None:
    """Raise an ImportError that names the kind of `job` if a package for it is missing."""
    for package in ["rasterio", "distributed"] if on_cluster else ["rasterio"]:
        if not find_spec(package):
            raise ImportError(f"{job} need {package}. Install hopmatch's `geo` extra.")


def require_square(shape: tuple[int, ...], name: str) -> None:
    if len(shape) < 2 or shape[-1] != shape[-2]:
        raise ValueError(f"`{name}` must be square in its last two axes, got the shape {tuple(shape)}.")
