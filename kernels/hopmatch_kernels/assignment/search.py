"""The CPU's solver in float64: rows bid for columns, and those left over find shortest augmenting paths."""

import numpy as np

from hopmatch_kernels.assignment import dense, sparse
from hopmatch_kernels.assignment.dense import Matching, Matrix
from hopmatch_kernels.assignment.sparse import GROUPS, SLOTS, Memory
from hopmatch_kernels.numba_tools import Array, helper, inline, kernel
from hopmatch_kernels.numba_tools.vector import WORDS

_BIDS = 2  # Per row. Bidding settles most rows at one scan each, but its last ones would take very long.
_LARGE = 900  # From this many rows and columns on, the sparse search is tried.

# It goes on while it saves more than it costs, in dense scans of a row. These are estimates, and change only the time.
_CREDIT = 4.0  # Per row, to start with.
_VISIT = 600  # A visit to a row's remembered columns takes as long as scanning this many.
_WHOLE_READ = 2  # Reading a whole row, and remembering its best columns.

# (5, length) float64, (6, length) int32, and the sparse search's columns, costs and lines. Only helpers take views of
# them, because in a kernel each view costs two atomic operations.
Workspace = tuple[Array, Array, Array, Array, Array]
GATE, PRICE = 3, 4  # Rows of the floats ...
HOLDER, COLUMN, _FREE = 3, 4, 5  # ... and of the integers. The first three of each are scratch.


@kernel
def allocate(n: int, m: int) -> Workspace:
    """Room for the rows' gates, and all that `match` writes to."""
    length = (max(n, m) + WORDS) // WORDS * WORDS
    floats = np.empty((5, length))
    integers = np.empty((6, length), np.int32)
    if min(n, m) < _LARGE:
        return floats, integers, integers, floats, floats[0]  # The last three are never used.
    return floats, integers, np.empty((n, SLOTS), np.int32), np.empty((n, SLOTS)), np.empty(2 * (length + GROUPS))


@inline
def matching_in(workspace: Workspace) -> Matching:
    """For helpers only."""
    floats, integers = workspace[:2]
    return floats[PRICE], integers[HOLDER], integers[COLUMN], integers[_FREE]


@inline
def _memory_in(workspace: Workspace, n: int, m: int) -> Memory:
    floats, _, known_columns, known_costs, lines = workspace
    rows, length = (n, floats.shape[1]) if min(n, m) >= _LARGE else (0, 0)
    return known_columns[:rows], known_costs, lines[:length], lines[length : length + GROUPS], lines[length + GROUPS :]


@helper
def match(matrix: Matrix, square: bool, most: float, workspace: Workspace, stop: Array) -> bool:
    """Solve from scratch, and say whether every row found a place. A bid lowers a price by at most `most`.

    If `square`, every column will be taken, and the prices hold their least costs. Once `stop` holds anything but zero,
    the remaining rows stay unmatched.
    """
    _, n, m, _, _ = matrix
    matching = matching_in(workspace)
    scratch = workspace[:2]
    memory = _memory_in(workspace, n, m)
    price, holder, column, free = matching
    for k in range(m):
        holder[k] = -1
        price[k] = price[k] if square and price[k] < np.inf else 0.0
    for k in range(m, len(price)):
        price[k] = -np.inf
    for block in range(len(price) // WORDS):
        free[block] = (1 << WORDS) - 1
    for i in range(n):
        column[i] = -1

    waiting = scratch[1][2]
    count = 0
    bids = _BIDS * n
    for row in range(n):
        i = row
        while i >= 0:
            displaced = dense.bid(matrix, matching, i, most, scratch[0][0])
            bids -= 1
            if displaced == i or (displaced >= 0 and bids < n - row):
                waiting[count] = displaced
                count += 1
                break
            i = displaced
    sparse.forget(matching, memory)
    credit = _CREDIT * len(memory[0])
    for at in range(count):
        if len(stop) and stop[0]:
            break
        if credit > 0:
            found, visited, whole = sparse.augment(matrix, matching, np.int64(waiting[at]), scratch, memory)
            credit += visited * max(0.0, 1 - _VISIT / m) - _WHOLE_READ * whole
        else:
            found = dense.augment(matrix, matching, np.int64(waiting[at]), scratch)
        if not found:
            return False
    return True
