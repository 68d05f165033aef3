"""The search of dense.py on a bipartite graph, whose rows list their edges. It touches only what it reaches."""

import numpy as np

from hopmatch_kernels.numba_tools import Array, helper, inline, kernel

# Where each row's edges start (n + 1,). Each edge's column and cost, which +inf forbids. Each row's gate.
Graph = tuple[Array, Array, Array, Array]
# Per column: its price, its row or -1. Per row: its column or -1, and that edge's cost.
Matching = tuple[Array, Array, Array, Array]
# Per column: its distance, the row and the edge that lead there, and its place in the heap. Then lists of columns:
# all that were reached, and those whose distance is final. Last, the heap's distances and columns.
Scratch = tuple[Array, Array, Array, Array, Array, Array, Array, Array]

# These decide only the speed. They were chosen on the harness's sparse costs, whose times change little around them.
_BIDS = 8  # Per row, before the rest seek augmenting paths.
_PATIENCE = 1.0  # Scans per row, after which auctions pay.
_AUCTIONS = 6
_AUCTION_BIDS = 30  # Per row. An auction with no full matching would never end.
_STRAGGLERS = 5000  # An auction ends when one row of this many still waits.
_STEP_RATIO = 4  # From the mean price to the first step, and from each step to the next.
_MOST_STEPS = 64  # First steps by which one bid may lower a price.
_LEAST_WHOLE_STEP = 0.05  # Smaller steps change few prices once they are rounded.

_CHILDREN = 4  # Of a node of the heap. Their distances share a cache line.
_MATCHED, _INFEASIBLE, _TOO_SLOW = range(3)
_UNQUEUED = -1  # The place of a column that never entered the heap.


@kernel
def match(graph: Graph, m: int, most: float, is_whole: bool, is_square: bool, stop: Array) -> tuple[bool, Array, Array]:
    """Whether every row found a place, each row's column or -1, and the prices. The rest is as in `search.match`.

    `is_square` promises that every column will be taken. Any prices are then a valid start, and an auction may find
    good ones. If the costs are whole numbers and `is_whole` says so, the prices stay whole.
    """
    n = len(graph[3])
    price = np.zeros(m)
    column = np.empty(n, np.int32)
    waiting = np.empty(n, np.int32)
    matching = price, np.empty(m, np.int32), column, np.empty(n)
    lists = np.empty((4, m), np.int32)
    place = np.full(m, _UNQUEUED, np.int32)
    scratch = np.full(m, np.inf), lists[0], np.empty(m, np.int64), place, lists[1], lists[2], np.empty(m), lists[3]
    outcome = _settle(graph, matching, most, _PATIENCE * n if is_square else np.inf, waiting, scratch, stop)
    if outcome == _TOO_SLOW:
        most = _approach_prices(graph, matching, is_whole, waiting, stop)
        outcome = _settle(graph, matching, most, np.inf, waiting, scratch, stop)
    return outcome == _MATCHED, column, price


@helper
def _settle(
    graph: Graph, matching: Matching, most: float, patience: float, waiting: Array, scratch: Scratch, stop: Array
) -> int:
    """Match all rows anew from the present prices, unless that takes more than `patience` scans."""
    for root in waiting[: _auction(graph, matching, most, 0.0, _BIDS * len(waiting), 0, waiting)]:
        is_found, scans = _augment(graph, matching, np.int64(root), scratch)
        patience -= scans
        if stop[0] or not is_found:
            return _INFEASIBLE
        if patience < 0:
            return _TOO_SLOW
    return _MATCHED


@helper
def _approach_prices(graph: Graph, matching: Matching, is_whole: bool, waiting: Array, stop: Array) -> float:
    """Bring the prices near their optimum by auctions with ever smaller steps (Bertsekas' epsilon scaling).

    Returns the most that a later bid may lower a price.
    """
    price = matching[0]
    n = len(waiting)
    step = 0.0
    for value in price:
        step -= value / n / _STEP_RATIO
    most = _MOST_STEPS * step
    for _ in range(_AUCTIONS):
        if stop[0] or step <= _LEAST_WHOLE_STEP * is_whole:
            break
        _auction(graph, matching, most, step, _AUCTION_BIDS * n, n // _STRAGGLERS, waiting)
        step /= _STEP_RATIO
    highest = -np.inf
    for value in price:
        highest = max(highest, value)
    for k in range(n):
        price[k] = np.floor(price[k] - highest) if is_whole else price[k] - highest
    return np.ceil(most) if is_whole else most


@helper
def _auction(graph: Graph, matching: Matching, most: float, step: float, bids: int, few: int, waiting: Array) -> int:
    """Free all rows and let them bid, until `few` wait or `bids` are made. Returns how many lead `waiting`."""
    _, holder, column, _ = matching
    for k in range(len(holder)):
        holder[k] = -1
    for i in range(len(column)):
        column[i] = -1
        waiting[i] = i
    count = len(waiting)
    stuck = 0
    while count - stuck > few and bids > 0:
        bidders = waiting[stuck:count]
        count = stuck
        bids -= len(bidders)
        for i in bidders:  # Rows that bid in turn, not along a chain, let the CPU overlap their cache misses.
            displaced = _bid(graph, matching, np.int64(i), most, step)
            if displaced >= 0:
                waiting[count] = displaced
                count += 1
            if displaced == i:
                waiting[count - 1] = waiting[stuck]
                waiting[stuck] = i
                stuck += 1
    return count


@inline
def _bid(graph: Graph, matching: Matching, i: int, most: float, step: float) -> int:
    """As `dense.bid`, but the price falls by a further `step`."""
    starts, columns, costs, gate = graph
    price, holder, column, paid = matching
    least = np.inf
    runner_up = np.inf
    best = 0
    for edge in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
        value = costs[edge] - price[np.uint64(columns[edge])]
        runner_up = min(runner_up, max(value, least))
        best = np.int64(edge) if value < least else best
        least = min(least, value)
    if not least <= gate[i] or least == np.inf:
        return -1 if gate[i] < np.inf else i
    if runner_up == least:
        for other in range(best, starts[i + 1]):
            if holder[columns[other]] < 0 and costs[other] - price[columns[other]] == least:
                best = other
                break
    k = columns[best]
    lowered = price[k] - min(min(runner_up, gate[i]) - least, most) - step
    displaced = np.int64(holder[k])
    if displaced >= 0:
        if lowered == price[k]:
            return i
        column[displaced] = -1
    price[k] = lowered
    holder[k] = i
    column[i] = k
    paid[i] = costs[best]
    return displaced


@helper
def _augment(graph: Graph, matching: Matching, root: int, scratch: Scratch) -> tuple[bool, int]:
    """As `dense.augment`, and how many columns it scanned. Those that tie skip the heap, and go breadth first."""
    starts, columns, costs, gate = graph
    price, holder, column, paid = matching
    distance, before, through, place, reached, final, keys, heap = scratch
    reached_count = final_count = scanned_count = size = 0
    end_distance = np.inf
    end_column = -1  # The chain ends in a free column ...
    end_row = -1  # ... or else at a row's gate.
    i = root
    base = 0.0
    least = -np.inf
    while True:
        if base + gate[i] < end_distance:
            end_distance = base + gate[i]
            end_column = -1
            end_row = i
        for edge in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            k = np.uint64(columns[edge])
            length = max(costs[edge] - price[k] + base, least)  # Rounding must not reopen a final column.
            if length < min(distance[k], end_distance):
                if distance[k] == np.inf:
                    reached[reached_count] = k
                    reached_count += 1
                distance[k] = length
                before[k] = i
                through[k] = edge
                if holder[k] < 0:
                    end_distance = length
                    end_column = np.int64(k)
                elif place[k] != _UNQUEUED:
                    _rise(keys, heap, place, np.int64(place[k]), length, np.int64(k))
                elif length > least:
                    _rise(keys, heap, place, size, length, np.int64(k))
                    size += 1
                else:
                    final[final_count] = k
                    final_count += 1
        if scanned_count == final_count:
            if size == 0:
                break
            least = keys[0]
            final[final_count] = heap[0]
            final_count += 1
            size -= 1
            _remove_first(keys, heap, place, size)
        if least >= end_distance:
            break
        nearest = final[scanned_count]
        scanned_count += 1
        i = np.int64(holder[nearest])
        base = least - (paid[i] - price[nearest])

    is_found = end_distance < np.inf
    for scanned in final[: scanned_count * is_found]:
        price[scanned] -= end_distance - distance[scanned]
    for touched in reached[:reached_count]:
        distance[touched] = np.inf
        place[touched] = _UNQUEUED
    if is_found and end_column < 0:
        end_column = np.int64(column[end_row])
        column[end_row] = -1
    while end_column >= 0:
        i = np.int64(before[end_column])
        left = np.int64(column[i])
        holder[end_column] = i
        column[i] = end_column
        paid[i] = costs[through[end_column]]
        end_column = left
    return is_found, scanned_count


@inline
def _rise(keys: Array, heap: Array, place: Array, at: int, key: float, k: int) -> None:
    """Put column k into the heap, at `at` or above."""
    while at > 0:
        parent = (at - 1) // _CHILDREN
        if keys[parent] <= key:
            break
        keys[at] = keys[parent]
        heap[at] = heap[parent]
        place[heap[parent]] = at
        at = parent
    keys[at] = key
    heap[at] = k
    place[k] = at


@inline
def _remove_first(keys: Array, heap: Array, place: Array, size: int) -> None:
    """Leave a heap of `size` columns."""
    key = keys[size]
    k = heap[size]
    at = 0
    while _CHILDREN * at + 1 < size:
        first = _CHILDREN * at + 1
        child = first
        least = keys[first]
        for other in range(first + 1, min(first + _CHILDREN, size)):
            child = other if keys[np.uint64(other)] < least else child
            least = min(least, keys[np.uint64(other)])
        if least >= key:
            break
        keys[at] = least
        heap[at] = heap[child]
        place[heap[child]] = at
        at = child
    keys[at] = key
    heap[at] = k
    place[k] = at
