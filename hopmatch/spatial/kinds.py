"""The types of what callers give and get."""

from collections.abc import Sequence
from typing import TypeAlias, TypeVar

from hopmatch._arrays import Array

# The kind of a result's arrays. Unlike `ArrayT` it may be the union itself, as for Regions, whose type does not tell.
ArrayKind = TypeVar("ArrayKind", bound=Array, covariant=True)
Nested: TypeAlias = Sequence[Sequence[float]]  # Points or a matrix, written as lists. Results are then NumPy's.
