"""Products of latent factors, which all factorization models share."""

import numpy as np

from cupcf_cli.kernels.jit import kernel
from cupcf_cli.kernels.scores import DenseScores, Scores
from cupcf_cli.kernels.simd import broadcast_scalar, get_lane_count, load, sum_lanes
from cupcf_cli.kernels.types import Array, FloatArray, IndexArray


def compute_factor_cosines(item_factors: Array, items: IndexArray) -> Scores:
    """Compute the cosine similarity between the factors of `items` and those of every item."""
    unit_vectors = item_factors / np.maximum(np.linalg.norm(item_factors, axis=1, keepdims=True), 1e-30)
    return DenseScores(unit_vectors[items] @ unit_vectors.T)


@kernel
def compute_pair_products(user_factors: Array, item_factors: Array, users: IndexArray, items: IndexArray) -> FloatArray:
    """Compute p_u·q_i for each pair, without gathering rows. Rows must be padded to whole SIMD vectors."""
    width = item_factors.shape[1]
    lane_count = get_lane_count(item_factors)
    products = np.empty(len(users))
    for pair in range(len(users)):
        user_start = np.int64(users[pair]) * width
        item_start = np.int64(items[pair]) * width
        sums = broadcast_scalar(item_factors.dtype.type(0))
        for block in range(width // lane_count):
            offset = lane_count * block
            sums = sums + load(item_factors, item_start + offset) * load(user_factors, user_start + offset)
        products[pair] = sum_lanes(sums)
    return products
