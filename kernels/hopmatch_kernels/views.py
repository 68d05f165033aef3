"""When the views of a stereo pair go through an operation together."""

from collections.abc import Sequence

from torch import Tensor

from hopmatch_kernels.backends import choose_backend


def share_a_launch(images: Sequence[Tensor]) -> bool:
    """Whether one Triton launch serves all the images: one or two, of one shape and dtype, on one device."""
    first, last = images[0], images[-1]
    return first.shape == last.shape and first.dtype == last.dtype and choose_backend(first.device)[0] == "cuda"
