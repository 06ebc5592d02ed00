"""Kernels that sum over co-rated items, independently of any similarity measure.

For each user u of a `PairBlock`, they iterate over u's items and each item's raters v, and accumulate one sum
for each v. The cost is therefore the number of co-ratings, not users².
"""

from typing import Any, NamedTuple

import numpy as np

from cupcf_cli.kernels.csr import CSRMatrix, CSRPattern
from cupcf_cli.kernels.jit import kernel, subroutine
from cupcf_cli.kernels.simd import add_in_place, pack_vector
from cupcf_cli.kernels.types import BoolArray, FloatArray, IndexArray, IntArray, unsigned

TILE_SIZE = 8192
"""The number of other users that are accumulated at a time, so that their four sums each stay in the CPU cache."""


class PairBlock(NamedTuple):
    """Pairs of users: `users[r]` is paired with each of `other_users[indptr[r]:indptr[r + 1]]`, in ascending order."""

    users: IndexArray
    indptr: IntArray
    other_users: IndexArray

    def slice_rows(self, row_slice: slice) -> PairBlock:
        """Return a view of the pairs of consecutive users. Each pair keeps its index."""
        return PairBlock(self.users[row_slice], self.indptr[row_slice.start : row_slice.stop + 1], self.other_users)


def allocate_tile() -> FloatArray:
    """Allocate four zeroed sums for each user of a tile, aligned so that no user's sums span two cache lines."""
    tile = np.zeros(4 * TILE_SIZE + 8)
    return tile[-tile.ctypes.data % 64 // 8 :]


@subroutine
def flush_tile(
    tile: FloatArray, first_user: Any, other_users: IndexArray, first_pair: Any, end_pair: Any, out: FloatArray
) -> Any:
    """Move the sums of the tile that starts at `first_user` to `out`, from `first_pair` on. Return the next pair."""
    pair = first_pair
    size = min(end_pair - first_pair, unsigned(TILE_SIZE))
    if other_users[first_pair + size - unsigned(1)] + unsigned(1) == first_user + size:
        for index in range(size):  # The users are consecutive, so this loop vectorizes.
            for lane in range(4):
                out[lane, first_pair + index] = tile[index * unsigned(4) + unsigned(lane)]
        for index in range(size * unsigned(4)):
            tile[index] = 0.0
        return first_pair + size
    while pair < end_pair and other_users[pair] < first_user + unsigned(TILE_SIZE):
        offset = (other_users[pair] - first_user) * unsigned(4)
        for lane in range(4):
            out[lane, pair] = tile[offset + unsigned(lane)]
        for lane in range(4):
            tile[offset + unsigned(lane)] = 0.0
        pair += unsigned(1)
    return pair


@subroutine
def _bisect_left(raters: IndexArray, start: int, stop: int, user: Any) -> int:
    """Return the first index in `range(start, stop)` whose rater is at least `user`, or `stop`."""
    while start < stop:
        middle = (start + stop) >> 1
        if raters[middle] < user:
            start = middle + 1
        else:
            stop = middle
    return start


@kernel
def sum_products(
    block: PairBlock, by_user: CSRMatrix, by_item: CSRMatrix, cursors: IntArray, tile: FloatArray, out: FloatArray
) -> None:
    """Fill the four rows of `out` with Σxy, Σx², Σy² and the count, where x is from `by_user` and y from `by_item`.

    `tile` is zero before and after. `cursors` is scratch space for the next unread rater of each of a user's items.
    """
    for row in range(len(block.users)):
        first_entry = by_user.indptr[block.users[row]]
        end_entry = by_user.indptr[block.users[row] + 1]
        for entry in range(first_entry, end_entry):
            cursors[entry - first_entry] = by_item.indptr[by_user.indices[entry]]
        pair = unsigned(block.indptr[row])
        end_pair = unsigned(block.indptr[row + 1])
        while pair < end_pair:
            first_user = unsigned(block.other_users[pair])
            for entry in range(first_entry, end_entry):
                start = cursors[entry - first_entry]
                stop = by_item.indptr[by_user.indices[entry] + 1]
                if start < stop and by_item.indices[stop - 1] >= first_user + unsigned(TILE_SIZE):
                    stop = _bisect_left(by_item.indices, start, stop, first_user + unsigned(TILE_SIZE))
                x = by_user.data[entry]
                cursors[entry - first_entry] = stop
                for rater_entry in range(unsigned(start), unsigned(stop)):
                    y = by_item.data[rater_entry]
                    products = pack_vector((x, x, y, 1.0)) * pack_vector((y, x, y, 1.0))
                    add_in_place(tile, (by_item.indices[rater_entry] - first_user) * unsigned(4), products)
            pair = flush_tile(tile, first_user, block.other_users, pair, end_pair, out)


@kernel
def list_overlaps(
    block: PairBlock, by_user: CSRPattern, by_item: CSRPattern, overlap_mask: BoolArray, mask_words: IntArray
) -> None:
    """Fill `block.indptr` and `block.other_users` with the users who share an item with each of `block.users`.

    `overlap_mask` is scratch space, which is zero before and after. `mask_words` is an int64 view of it, which lets
    the scan skip eight users at a time.
    """
    pair_count = 0
    for row in range(len(block.users)):
        for entry in range(by_user.indptr[block.users[row]], by_user.indptr[block.users[row] + 1]):
            item = by_user.indices[entry]
            for rater_entry in range(unsigned(by_item.indptr[item]), unsigned(by_item.indptr[item + 1])):
                overlap_mask[by_item.indices[rater_entry]] = True
        for word in range(len(mask_words)):
            if mask_words[word]:
                for other_user in range(8 * word, 8 * word + 8):
                    block.other_users[unsigned(pair_count)] = other_user
                    pair_count += overlap_mask[unsigned(other_user)]
                mask_words[word] = 0
        block.indptr[row + 1] = pair_count
