"""The boundary between the caller's arrays and the tensors that hopmatch computes on."""

import copy
import warnings
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hopmatch_kernels.backends import gpu_is_usable, map_tensors

Array: TypeAlias = NDArray[Any] | Tensor  # Results are of the kind that came in ...
ArrayT = TypeVar("ArrayT", NDArray[Any], Tensor)  # ... and this says so, in a call that takes the arrays itself.
Floats: TypeAlias = NDArray[np.float64]
Device: TypeAlias = str | torch.device | None
T = TypeVar("T")

# Neurons. For fewer, launches and copies are expected to outweigh what a GPU saves. It is an estimate, not a timing.
_WORK_THAT_PAYS = 2_000_000
_CPU = torch.device("cpu")


@dataclass(frozen=True)
class Boundary:
    """Where a call computes, and in what form its results go back."""

    device: torch.device
    home: torch.device | None  # Where the caller's tensors are, or None for NumPy.

    @staticmethod
    def of(*inputs: Any, device: Device, work: float) -> "Boundary":
        """Tensors stay where they are. Anything else goes to a usable GPU if `work`, in neurons, pays for it."""
        homes = {value.device for value in inputs if isinstance(value, Tensor)}
        if len(homes) > 1 and device is None:
            raise ValueError(f"The inputs are on {sorted(map(str, homes))}. Move them to one device or pass `device`.")
        home = next((value.device for value in inputs if isinstance(value, Tensor)), None)
        if device is not None:
            return Boundary(find_device(device), home)
        if home is not None:
            return Boundary(home, home)
        return Boundary(find_device("cuda") if work >= _WORK_THAT_PAYS and gpu_is_usable() else _CPU, None)

    def take(self, value: Any, name: str) -> Tensor:
        """`value` as a real tensor on the computing device. It may share the caller's memory: never write to it."""
        return as_tensor(value, name).to(self.device)

    def give(self, tensor: Tensor) -> Any:
        """`tensor` in the caller's form."""
        if self.home is None:
            return tensor.numpy(force=True)[()]  # The empty index makes a scalar of an array with no axes.
        return tensor.to(self.home)


def as_tensor(value: Any, name: str) -> Tensor:
    """View a tensor, a NumPy array or nested lists as a tensor of real numbers, copying only where torch must."""
    if not isinstance(value, Tensor):
        if type(value).__name__ == "MaskedArray" and value.mask.any():
            raise TypeError(
                f"`{name}` has masked entries, which mean nothing here. Say what they are with `.filled(value)`."
            )
        try:
            array = np.asarray(value)
        except ValueError as error:
            raise ValueError(f"`{name}` must be a rectangular array of numbers: {error}") from None
        if array.dtype.kind not in "biuf":
            given = f"dtype {array.dtype}" if isinstance(value, np.ndarray) else type(value).__name__
            raise TypeError(f"`{name}` must be an array or tensor of real numbers, got {given}.")
        if array.itemsize > 8 or not array.dtype.isnative:
            array = array.astype(f"{array.dtype.kind}{min(array.itemsize, 8)}")
        if any(stride < 0 or stride % array.itemsize for stride in array.strides):
            array = array.copy()
        if array.flags.writeable:
            return torch.from_numpy(array)
        with warnings.catch_warnings(action="ignore"):  # torch warns that it could write, which nothing here does.
            return torch.from_numpy(array)
    if value.is_complex():
        raise TypeError(f"`{name}` must hold real numbers, got {value.dtype}.")
    return value


class SparseMatrix(Protocol):
    """A sparse array or matrix of SciPy's."""

    def tocoo(self) -> Any: ...


def is_sparse(value: Any) -> bool:
    """Whether it is a sparse tensor, or a sparse array or matrix of SciPy's, which is not imported to find out."""
    return value.layout is not torch.strided if isinstance(value, Tensor) else hasattr(value, "tocoo")


def densified(value: Any) -> Any:
    """A sparse matrix as a dense one of the same library, with zeros where entries are absent. Others stay."""
    if not is_sparse(value):
        return value
    return value.to_dense() if isinstance(value, Tensor) else value.toarray()


def shape_of(value: Any, name: str) -> tuple[int, ...]:
    """The shape of a tensor, an array or nested lists."""
    return tuple(value.shape if hasattr(value, "shape") else as_tensor(value, name).shape)


def find_device(device: str | torch.device) -> torch.device:
    """The device of that name, or an error if this machine has none."""
    try:
        found = torch.device(device)
    except (RuntimeError, TypeError):
        raise ValueError(f"{device!r} is not a device. Use 'cpu', 'cuda' or 'cuda:N'.") from None
    if found.type == "cpu":
        return _CPU
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    has_type = accelerator is not None and accelerator.type == found.type
    if not has_type or (found.index or 0) >= torch.accelerator.device_count():
        raise ValueError(f"The device '{found}' is not available to torch {torch.__version__} here. Use 'cpu'.")
    return found if found.index is not None else torch.device(found.type, torch.accelerator.current_device_index())


def moved(value: T, device: torch.device) -> T:
    """A copy of a tensor, a tuple or one of hopmatch's objects with every tensor on `device`."""
    source: Any = value
    result: Any = source
    if isinstance(source, Tensor | tuple):
        result = map_tensors(source, device)
    elif isinstance(source, Boundary):
        result = Boundary(device, source.home)
    elif type(source).__module__.startswith("hopmatch."):
        result = copy.copy(source)
        vars(result).update({name: moved(item, device) for name, item in vars(source).items()})
    return result
