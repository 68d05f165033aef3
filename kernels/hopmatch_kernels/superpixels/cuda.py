import torch
import triton
import triton.language as tl
from torch import Tensor

from hopmatch_kernels import superpixels as interface
from hopmatch_kernels.triton_tools import INF, kernel, launch, row_tile

SIDE, MEMBERS, NOBODY = map(tl.constexpr, (interface.SIDE, interface.MEMBERS, interface.NOBODY))
FEATURES = tl.constexpr(interface.FEATURES)
EMPTY = tl.constexpr(interface.EMPTY)
WINDOW = tl.constexpr(2**interface.WINDOW_SHIFT)
_BLOCK = 128


def assign(features: Tensor, centres: Tensor, weights: tuple[float, ...]) -> Tensor:
    batch, _, height, width = features.shape
    owner = features.new_empty((batch, height, width), dtype=torch.int32)
    programs = batch * height * triton.cdiv(width, _BLOCK)
    launch(_assign, programs, features, centres, owner, height, width, WEIGHTS=weights, BLOCK=_BLOCK)
    return owner


def tally(features: Tensor, owner: Tensor) -> tuple[Tensor, Tensor]:
    batch, height, width = owner.shape
    rows, columns = interface.sites_of(height, width)
    members = owner.new_full((batch, rows, columns, interface.MEMBERS), interface.NOBODY, dtype=torch.uint8)
    centres = features.new_empty((batch, interface.FEATURES, rows, columns))
    launch(_tally, batch * rows * columns, features, owner, members, centres, height, width, warps=1)
    return members, centres


@triton.jit
def program_site(height: tl.tensor, width: tl.tensor) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """This program's batch item, row and column, when there is one program per site of a map of cells."""
    rows, columns = tl.cdiv(height, SIDE), tl.cdiv(width, SIDE)
    line = tl.program_id(0) // columns
    return (line // rows).to(tl.int64), line % rows, tl.program_id(0) % columns


@triton.jit
def cell_of(member: tl.tensor, row: tl.tensor, column: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """The cells that members of the site (row, column) stand for."""
    return (row - 1) * SIDE + member // WINDOW, (column - 1) * SIDE + member % WINDOW


@kernel
def _assign(
    features: tl.tensor, centres: tl.tensor, owner: tl.tensor, height: int, width: int,
    WEIGHTS: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    b, y, x = row_tile(height, width, BLOCK)
    rows, columns = tl.cdiv(height, SIDE), tl.cdiv(width, SIDE)
    least = tl.full((BLOCK,), INF, tl.float32)
    nearest = tl.zeros((BLOCK,), tl.int32)
    for place in tl.static_range(9):
        row = tl.minimum(tl.maximum(y // SIDE + (place // 3 - 1), 0), rows - 1)
        site = row * columns + tl.minimum(tl.maximum(x // SIDE + (place % 3 - 1), 0), columns - 1)
        distance = tl.zeros((BLOCK,), tl.float32)
        for feature in tl.static_range(FEATURES):
            layer = b * FEATURES + feature
            cell = tl.load(features + (layer * height + y) * width + x, mask=x < width, other=0.0)
            gap = cell - tl.load(centres + layer * rows * columns + site)
            distance += gap * gap * WEIGHTS[feature]
        nearest = tl.where(distance < least, site, nearest)
        least = tl.minimum(distance, least)
    tl.store(owner + (b * height + y) * width + x, nearest, mask=x < width)


@kernel
def _tally(
    features: tl.tensor, owner: tl.tensor, members: tl.tensor, centres: tl.tensor, height: int, width: int
) -> None:
    b, row, column = program_site(height, width)
    rows, columns = tl.cdiv(height, SIDE), tl.cdiv(width, SIDE)
    site = row * columns + column
    place = tl.arange(0, WINDOW * WINDOW)
    y, x = cell_of(place, row, column)
    inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
    is_member = tl.load(owner + (b * height + y) * width + x, mask=inside, other=-1) == site
    rank = tl.cumsum(is_member.to(tl.int32), 0) - 1
    tl.store(members + (b * rows * columns + site) * MEMBERS + rank, place, mask=is_member & (rank < MEMBERS))
    count = tl.sum(is_member.to(tl.float32), 0)
    for feature in tl.static_range(FEATURES):
        layer = b * FEATURES + feature
        total = tl.sum(tl.load(features + (layer * height + y) * width + x, mask=is_member, other=0.0), 0)
        mean = tl.div_rn(total, tl.maximum(count, 1.0))
        tl.store(centres + layer * rows * columns + site, tl.where(count > 0, mean, EMPTY))
