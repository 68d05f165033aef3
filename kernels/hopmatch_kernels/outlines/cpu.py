import numpy as np

from hopmatch_kernels.nearby import MASK, SAMPLES
from hopmatch_kernels.numba_tools import Array, inline, kernel
from hopmatch_kernels.numba_tools import vector as v

# These two are rough choices.
_FEWEST_CELLS = 12  # A mask with fewer says too little, and the ellipse of the region's moments stands in for it.
_THIN_CELLS = 100  # A third of those of a convex region. A mask with fewer is so thin that a copy might miss it.
_GOLDEN = 0.618034  # The golden ratio less 1, whose multiples spread evenly over a line of the mask.
_ROUNDING = 2.0**-52  # Of a float64, as a share of it.


@inline
def _centre_of(cell: int) -> float:
    return (cell + 0.5) * (2 / MASK) - 1


@kernel
def label_masks(labels: Array, ids: Array, centroids: Array, axes: Array) -> Array:
    """(n, MASK) int64: the masks of the regions `ids` of a label image."""
    masks = np.zeros((len(ids), MASK), np.int64)
    for i in range(len(ids)):
        for row in range(MASK):
            word = 0
            for cell in range(MASK):
                x = centroids[i, 0] + axes[i, 0, 0] * _centre_of(cell) + axes[i, 0, 1] * _centre_of(row) + 0.5
                y = centroids[i, 1] + axes[i, 1, 0] * _centre_of(cell) + axes[i, 1, 1] * _centre_of(row) + 0.5
                if 0 <= x < labels.shape[1] and 0 <= y < labels.shape[0]:
                    word |= np.int64(labels[np.uint64(y), np.uint64(x)] == ids[i]) << cell
            masks[i, row] = word
    return masks


@kernel
def polygon_masks(starts: Array, ends: Array, owners: Array, centroids: Array, inverses: Array) -> Array:
    """The same from edges (V, 2), by the even-odd rule. `inverses` are those of the axes."""
    masks = np.zeros((len(centroids), MASK), np.int64)
    for edge in range(len(starts)):
        i = owners[edge]
        x0, y0 = _in_cells(starts[edge], centroids[i], inverses[i])
        x1, y1 = _in_cells(ends[edge], centroids[i], inverses[i])
        for row in range(_cells_before(min(y0, y1)), _cells_before(max(y0, y1))):
            masks[i, row] ^= (1 << _cells_before(x0 + (row - y0) * (x1 - x0) / (y1 - y0))) - 1
    return masks


@inline
def _in_cells(point: Array, centroid: Array, inverse: Array) -> tuple[float, float]:
    """Coordinates in which the centres of a mask's cells are whole numbers."""
    x, y = point[0] - centroid[0], point[1] - centroid[1]
    across = inverse[0, 0] * x + inverse[0, 1] * y
    down = inverse[1, 0] * x + inverse[1, 1] * y
    return (across + 1) * (MASK / 2) - 0.5, (down + 1) * (MASK / 2) - 0.5


@inline
def _cells_before(coordinate: float) -> int:
    return int(np.ceil(min(max(coordinate, 0), MASK)))


@kernel
def samples(masks: Array, ellipse: Array) -> Array:
    """(n, 2 * SAMPLES) points spread evenly over each mask. One that is nearly empty is first set to `ellipse`,
    and a thin one is widened.
    """
    points = np.empty((len(masks), 2 * SAMPLES), np.float32)
    for i in range(len(masks)):
        if _count_cells(masks[i]) < _FEWEST_CELLS:
            for row in range(MASK):
                masks[i, row] = ellipse[row]
        elif _count_cells(masks[i]) < _THIN_CELLS:
            _widen(masks[i])
        cells = _count_cells(masks[i])
        row = 0
        passed = 0  # The cells that are set in earlier rows.
        for sample in range(SAMPLES):
            rank = int((sample + 0.5) * cells / SAMPLES)
            while passed + v.count_bits(masks[i, row]) <= rank:
                passed += v.count_bits(masks[i, row])
                row += 1
            word = masks[i, row]
            for _ in range(int((sample * _GOLDEN + 0.5) % 1 * v.count_bits(word))):
                word &= word - 1
            points[i, sample] = _centre_of(v.first_bit(word))
            points[i, SAMPLES + sample] = _centre_of(row)
    return points


@inline
def _widen(mask: Array) -> None:
    """By one cell in all four directions."""
    above = 0
    for row in range(MASK):
        word = mask[row]
        below = mask[row + 1] if row + 1 < MASK else 0
        mask[row] = (word | word << 1 | word >> 1 | above | below) & (2**MASK - 1)
        above = word


@inline
def _count_cells(mask: Array) -> int:
    cells = 0
    for word in mask:
        cells += v.count_bits(word)
    return cells


@kernel
def fill(masks: Array, maps: Array, offsets: Array) -> Array:
    """(n, R, T) whether each mask is set at `offsets` (R, T, 2), after its linear map (n, 2, 2)."""
    filled = np.zeros((len(masks), offsets.shape[0], offsets.shape[1]), np.float32)
    origin = np.zeros(2)
    for i in range(len(masks)):
        for ring in range(offsets.shape[0]):
            for turn in range(offsets.shape[1]):
                x, y = _in_cells(offsets[ring, turn], origin, maps[i])
                if -0.5 < x < MASK - 0.5 and -0.5 < y < MASK - 0.5:
                    filled[i, ring, turn] = masks[i, int(y + 0.5)] >> int(x + 0.5) & 1
    return filled


@kernel
def label_edges(labels: Array, step: int) -> Array:
    """The length of the outlines in each square of `step` pixels, over `step`."""
    height, width = labels.shape
    edges = np.zeros((-(-height // step), -(-width // step)))
    for y in range(height):
        for x in range(width):
            across = labels[y, x] != labels[y, max(x - 1, 0)]
            down = labels[y, x] != labels[max(y - 1, 0), x]
            if across or down:
                edges[y // step, x // step] += (1.4 if across and down else 1.0) / step
    return edges


@kernel
def polygon_edges(starts: Array, ends: Array, height: int, width: int) -> Array:
    """The length of the edges (V, 2) in each unit square."""
    edges = np.zeros((height, width))
    for edge in range(len(starts)):
        dx, dy = ends[edge, 0] - starts[edge, 0], ends[edge, 1] - starts[edge, 1]
        length = np.hypot(dx, dy)
        steps = int(min(2 * length, 4 * (height + width))) + 1
        for step in range(steps):
            x = starts[edge, 0] + dx * (step + 0.5) / steps
            y = starts[edge, 1] + dy * (step + 0.5) / steps
            if 0 <= x < width and 0 <= y < height:
                edges[int(y), int(x)] += length / steps
    return edges


@kernel
def block_sums(image: Array, step: int) -> Array:
    """(h, w, 1 + C) the number of finite pixels of (H, W, C) in each square of `step` pixels, and their sums."""
    height, width, bands = image.shape
    sums = np.zeros((-(-height // step), -(-width // step), 1 + bands))
    for y in range(height):
        for x in range(width):
            cell = sums[y // step, x // step]
            total = 0.0
            for band in range(bands):
                total += image[y, x, band]
            if total - total == 0:  # It is finite.
                cell[0] += 1
                for band in range(bands):
                    cell[1 + band] += image[y, x, band]
    return sums


@kernel
def summed_area(picture: Array) -> Array:
    """(h + 1, w + 1, C) the sums of (h, w, C) above and to the left of each corner of its cells."""
    height, width, bands = picture.shape
    table = np.empty((height + 1, width + 1, bands))
    table[0] = 0
    table[:, 0] = 0
    for y in range(height):
        cells = picture[y]
        above = table[y, 1:]
        below = table[y + 1, 1:]
        for band in range(bands):
            in_row = 0.0
            for x in range(width):
                in_row += cells[x, band]
                below[x, band] = above[x, band] + in_row
    return table


@kernel
def rings(integral: Array, centroids: Array, axes: Array, offsets: Array, blur: Array) -> Array:
    """(n, C, R, T) the sums of a picture over boxes around each region.

    Args:
        integral: (h + 1, w + 1, C) the picture's summed-area table.
        centroids: (n, 2), where its cells are unit squares.
        axes: (n, 2, 2).
        offsets: (R, T, 2) the centres of the boxes along those axes.
        blur: (R,) their half widths along those axes.
    """
    height, width, bands = integral.shape
    sums = np.empty((len(axes), bands, offsets.shape[0], offsets.shape[1]))
    for i in range(len(axes)):
        for ring in range(offsets.shape[0]):
            across = max(blur[ring] * np.hypot(axes[i, 0, 0], axes[i, 0, 1]), 0.5)
            down = max(blur[ring] * np.hypot(axes[i, 1, 0], axes[i, 1, 1]), 0.5)
            for turn in range(offsets.shape[1]):
                x = centroids[i, 0] + axes[i, 0, 0] * offsets[ring, turn, 0] + axes[i, 0, 1] * offsets[ring, turn, 1]
                y = centroids[i, 1] + axes[i, 1, 0] * offsets[ring, turn, 0] + axes[i, 1, 1] * offsets[ring, turn, 1]
                left, right = _corner(x - across, width), _corner(x + across, width)
                top, bottom = _corner(y - down, height), _corner(y + down, height)
                for band in range(bands):
                    below = integral[bottom, right, band] - integral[bottom, left, band]
                    sums[i, band, ring, turn] = below - integral[top, right, band] + integral[top, left, band]
    return sums


@inline
def _corner(coordinate: float, corners: int) -> int:
    return np.uint64(min(max(coordinate + 0.5, 0), corners - 1))


@kernel
def polygon_moments(vertices: Array, starts: Array, owners: Array, signs: Array, count: int) -> tuple[Array, ...]:
    """The areas, centroids and covariances of `count` regions. An area is 0 if rounding could explain it.

    Each edge makes a triangle with its region's first vertex. Their signed areas stay right where a ring crosses
    itself.
    """
    sums = np.zeros((count, 6))  # The integrals of 1, x, y, xx, xy and yy.
    origins = np.zeros((count, 2))
    noise = np.zeros(count)
    for ring, i in enumerate(owners):
        first = starts[ring]
        end = starts[ring + 1]
        if ring == 0 or owners[ring - 1] != i:
            origins[i, 0], origins[i, 1] = vertices[first, 0], vertices[first, 1]
        area = x = y = xx = xy = yy = perimeter = 0.0
        ax, ay = vertices[end - 1, 0] - origins[i, 0], vertices[end - 1, 1] - origins[i, 1]
        for at in range(first, end):
            bx, by = vertices[at, 0] - origins[i, 0], vertices[at, 1] - origins[i, 1]
            cross = ax * by - ay * bx
            area += cross / 2
            x += cross * (ax + bx)
            y += cross * (ay + by)
            xx += cross * (ax * ax + ax * bx + bx * bx)
            xy += cross * (2 * ax * ay + ax * by + bx * ay + 2 * bx * by)
            yy += cross * (ay * ay + ay * by + by * by)
            perimeter += abs(bx - ax) + abs(by - ay)
            ax, ay = bx, by
        for moment, value in enumerate((area, x / 6, y / 6, xx / 12, xy / 24, yy / 12)):
            sums[i, moment] += np.sign(area) * signs[ring] * value
        noise[i] += _ROUNDING * perimeter * (perimeter + abs(vertices[first, 0]) + abs(vertices[first, 1]))
    areas = np.zeros(count)
    centroids = np.zeros((count, 2))
    covariances = np.zeros((count, 2, 2))
    for i in range(count):
        if sums[i, 0] > noise[i]:
            areas[i] = area = sums[i, 0]
            x, y = sums[i, 1] / area, sums[i, 2] / area
            centroids[i, 0], centroids[i, 1] = origins[i, 0] + x, origins[i, 1] + y
            covariances[i, 0, 0] = sums[i, 3] / area - x * x
            covariances[i, 0, 1] = covariances[i, 1, 0] = sums[i, 4] / area - x * y
            covariances[i, 1, 1] = sums[i, 5] / area - y * y
    return areas, centroids, covariances


@kernel
def open_rings(vertices: Array, counts: Array) -> tuple[Array, Array, Array]:
    """Rings of `counts` vertices without a last one that repeats the first: the vertices, their rings, the starts."""
    kept = np.empty_like(vertices)
    rings = np.empty(len(vertices), np.int64)
    starts = np.zeros(len(counts) + 1, np.int64)
    first = 0
    for ring, count in enumerate(counts):
        last = first + count - 1
        is_closed = vertices[first, 0] == vertices[last, 0] and vertices[first, 1] == vertices[last, 1]
        starts[ring + 1] = starts[ring] + count - is_closed
        for at in range(starts[ring], starts[ring + 1]):
            source = first + at - starts[ring]
            kept[at, 0], kept[at, 1] = vertices[source, 0], vertices[source, 1]
            rings[at] = ring
        first += count
    return kept[: starts[-1]], rings[: starts[-1]], starts
