from torch import Tensor


def remap(images: Tensor, corners: Tensor, fractions: Tensor) -> Tensor:
    width = images.shape[2]
    pixels = images.float().flatten(1, 2)
    across, down = fractions[..., None]

    def down_column(first: Tensor) -> Tensor:
        above = pixels[:, first]
        return above + down * (pixels[:, first + width] - above)

    before = down_column(corners)
    return before + across * (down_column(corners + 1) - before)
