"""The fast path for discrete ratings: the co-rating count, the three sums of PCC and one term, in a single pass.

With ratings measured in steps of the scale, c, Σab, Σa, Σa², Σb and Σb² are integers. Two of them pack exactly into
one float64, as low + RADIX · high, so the six take three lanes of a SIMD vector. The fourth lane carries a tabulated
term. The vector depends only on the two ratings, so every rater in a rating group adds the same one, and the inner
loop is a single vector addition.
"""

from typing import Any, NamedTuple

import numpy as np

from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.kernels.arrays import group_by_key
from cupcf_cli.kernels.csr import CSRPattern, expand_indptr
from cupcf_cli.kernels.jit import kernel, subroutine
from cupcf_cli.kernels.overlaps import TILE_SIZE, PairBlock, allocate_tile, flush_tile
from cupcf_cli.kernels.simd import add_in_place, pack_vector, prefetch
from cupcf_cli.kernels.types import Array, FloatArray, IndexArray, IntArray, unsigned
from cupcf_cli.similarity.rating_groups import RatingGroups, get_rating_groups
from cupcf_cli.similarity.term_tables import TermTable

RADIX = 2.0**24
MAX_STEP_COUNT = 20


class MomentIndex(NamedTuple):
    """The raters of the rating groups, in buckets sorted by tile of users and then by group.

    Attributes:
        levels: Each group's rating, in steps above the lowest.
        bucket_indptr: The offset of each bucket in `tile_offsets`.
        tile_offsets: The offset of each rater's sums in the tile.
        user_statistics: Three rows: each user's rating count, their sum in steps, and the step divided by the count.
    """

    levels: FloatArray
    bucket_indptr: IntArray
    tile_offsets: Array
    user_statistics: FloatArray


def get_moment_index(train: TrainingSet) -> MomentIndex | None:
    """Return the cached index, or None if the ratings have no coarse step, or it would overflow or be too large."""
    return train.cached("moment index", lambda: _build_moment_index(train))


def _build_moment_index(train: TrainingSet) -> MomentIndex | None:
    groups = get_rating_groups(train)
    scale = train.scale
    rating_counts = train.user.size
    step = scale.compute_exact_step(np.append(groups.ratings, scale.low))
    if not step or scale.span / step > MAX_STEP_COUNT or rating_counts.max() * MAX_STEP_COUNT >= RADIX:
        return None
    levels = np.rint((groups.ratings - scale.low) / step)
    bucket_count = len(levels) * (train.n_users // TILE_SIZE + 1)
    if bucket_count > 4 * len(train.values) + 1e6 or abs(scale.low + levels * step - groups.ratings).max() > 1e-12:
        return None
    buckets = groups.raters // TILE_SIZE * len(levels) + expand_indptr(groups.rater_indptr)
    order, bucket_indptr = group_by_key(buckets, bucket_count)
    tile_offsets = (groups.raters % TILE_SIZE * 4).astype(np.uint16).take(order)
    level_sums = train.sum_by_user(levels.take(groups.group_indices))
    user_statistics = np.array([rating_counts, level_sums, step / np.maximum(rating_counts, 1)])
    return MomentIndex(levels, bucket_indptr, tile_offsets, user_statistics)


def sum_moments(train: TrainingSet, block: PairBlock, table: TermTable) -> FloatArray:
    """Return five rows: Σxy, Σx² and Σy² of the mean-centred ratings, the term's sums, and the co-rating counts."""
    index = get_moment_index(train)
    assert index is not None
    out = np.empty((5, len(block.other_users)))
    is_dense = len(block.other_users) == len(block.users) * train.n_users
    v_statistics = index.user_statistics if is_dense else index.user_statistics.take(block.other_users, axis=1)
    _sum_moments(
        block, train.by_user, get_rating_groups(train), index, table, v_statistics, is_dense, allocate_tile(), out
    )
    return out


@kernel
def _sum_moments(
    block: PairBlock,
    by_user: CSRPattern,
    groups: RatingGroups,
    index: MomentIndex,
    table: TermTable,
    v_statistics: FloatArray,
    is_dense: bool,
    tile: FloatArray,
    out: FloatArray,
) -> None:
    """`v_statistics` has the `user_statistics` column of each pair's user v, or of every user if `is_dense`."""
    for row in range(len(block.users)):
        user = block.users[row]
        start = unsigned(block.indptr[row])
        end = unsigned(block.indptr[row + 1])
        pair = start
        while pair < end:
            tile_index = block.other_users[pair] // TILE_SIZE
            _accumulate_moments(by_user, user, groups, index, table, tile_index, tile)
            pair = flush_tile(tile, unsigned(tile_index * TILE_SIZE), block.other_users, pair, end, out)
        # The row is unpacked immediately, while it is still in the CPU cache.
        v_offset = start if is_dense else unsigned(0)
        _center_moments(index.user_statistics[:, user], v_statistics, v_offset, start, end, out)


@subroutine
def _accumulate_moments(
    by_user: CSRPattern,
    user: int,
    groups: RatingGroups,
    index: MomentIndex,
    table: TermTable,
    tile_index: int,
    tile: FloatArray,
) -> None:
    """Add the three packed moments and the term to `tile`, for each of its users who rated an item of `user`."""
    last_rating_index = by_user.indptr[user + 1] - 1
    for rating_index in range(by_user.indptr[user], last_rating_index + 1):
        u_group = groups.group_indices[rating_index]
        item = by_user.indices[rating_index]
        first_group = unsigned(groups.item_indptr[item])
        a = index.levels[u_group]
        row_offset = unsigned(table.row_offsets[u_group]) - first_group
        _prefetch_rating(by_user.indices, min(rating_index + 1, last_rating_index), groups, index, table, tile_index)
        for v_group in range(first_group, unsigned(groups.item_indptr[item + 1])):
            b = index.levels[v_group]
            bucket = unsigned(tile_index * len(index.levels)) + v_group
            term = table.values[row_offset + v_group]
            moments = pack_vector((1.0 + RADIX * a * b, a + RADIX * a * a, b + RADIX * b * b, term))
            bucket_start = unsigned(index.bucket_indptr[bucket])
            for entry in range(bucket_start, unsigned(index.bucket_indptr[bucket + unsigned(1)])):
                add_in_place(tile, unsigned(index.tile_offsets[entry]), moments)


@subroutine
def _prefetch_rating(
    items: IndexArray, rating_index: int, groups: RatingGroups, index: MomentIndex, table: TermTable, tile_index: int
) -> None:
    """Prefetch a rating's row of `table`, and the first raters of its item."""
    prefetch(table.values, table.row_offsets[groups.group_indices[rating_index]])
    start = index.bucket_indptr[tile_index * len(index.levels) + groups.item_indptr[items[rating_index]]]
    for offset in range(0, 256, 32):  # A cache line holds 32 tile offsets.
        prefetch(index.tile_offsets, start + offset)


@subroutine
def _center_moments(
    u_statistics: FloatArray, v_statistics: FloatArray, v_offset: Any, start: Any, end: Any, out: FloatArray
) -> None:
    """Unpack the moments of the pairs from `start` to `end` into mean-centred sums and counts, in place."""
    xy = out[0]
    xx = out[1]
    yy = out[2]
    counts = out[4]
    # u has n ratings that sum to s, and v has m that sum to t. n·a − s is n times a deviation from the mean.
    # It is an integer, so cancellation loses no precision.
    n = u_statistics[0]
    s = u_statistics[1]
    u_unit = u_statistics[2]
    for pair in range(start, end):
        m = v_statistics[0, pair - v_offset]
        t = v_statistics[1, pair - v_offset]
        v_unit = v_statistics[2, pair - v_offset]
        ab = np.floor(xy[pair] / RADIX)
        aa = np.floor(xx[pair] / RADIX)
        bb = np.floor(yy[pair] / RADIX)
        c = xy[pair] - RADIX * ab
        a = xx[pair] - RADIX * aa
        b = yy[pair] - RADIX * bb
        x = n * a - s * c
        xy[pair] = (m * (n * ab - s * b) - t * x) * (u_unit * v_unit)
        xx[pair] = abs(n * (n * aa - s * a) - s * x) * (u_unit * u_unit)
        yy[pair] = abs(m * (m * bb - t * b) - t * (m * b - t * c)) * (v_unit * v_unit)
        counts[pair] = c
