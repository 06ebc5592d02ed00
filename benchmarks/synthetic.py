"""Generate seeded ratings with the size and skew of real datasets. They are for timing: accuracy on them is arbitrary.

Usage: python synthetic.py {2m,10m,25m,continuous,sparse} OUT.csv
"""

import sys
from typing import NamedTuple

import numpy as np
import pandas as pd


class DatasetShape(NamedTuple):
    """The parameters of a synthetic dataset. An item's popularity is proportional to (rank + rank_offset)^-1.7."""

    user_count: int
    item_count: int
    rating_count: int
    min_ratings_per_user: int
    rank_offset: float
    rating_step: float


# The two largest have about 77 and 417 times ML-1M's sum of squared rater counts.
SHAPES = {
    "2m": DatasetShape(25_000, 18_000, 2_000_000, 5, 400, 0.5),
    "10m": DatasetShape(69_878, 10_677, 10_000_000, 20, 300, 0.5),
    "25m": DatasetShape(162_541, 59_047, 25_000_000, 20, 300, 0.5),
    "continuous": DatasetShape(5_000, 100, 360_000, 36, 500, 0.0113),
    "sparse": DatasetShape(50_000, 10_000, 100_000, 1, 100, 1),
}


def sample_pairs(shape, generator):
    """Sample distinct user-item pairs, with log-normal user activity and power-law item popularity."""
    activity = generator.lognormal(sigma=1.15, size=shape.user_count)
    extra_rating_count = shape.rating_count - shape.min_ratings_per_user * shape.user_count
    extra_counts = generator.poisson(activity / activity.sum() * extra_rating_count)
    rating_counts = np.minimum(shape.min_ratings_per_user + extra_counts, shape.item_count)
    inverse_popularity = (np.arange(shape.item_count, dtype=np.float32) + shape.rank_offset) ** 1.7
    items_by_user = []
    for count in rating_counts:
        # The items with the smallest exponential keys are a weighted sample without replacement.
        keys = generator.standard_exponential(shape.item_count, np.float32) * inverse_popularity
        items_by_user.append(np.argpartition(keys, count - 1)[:count].copy())
    return np.repeat(np.arange(shape.user_count), rating_counts), np.concatenate(items_by_user)


def generate_ratings(shape, seed=0):
    """Generate a DataFrame of ratings from biases, one latent factor and Gaussian noise."""
    generator = np.random.default_rng(seed)
    users, items = sample_pairs(shape, generator)
    user_biases, user_factors = generator.normal(0, 0.5, (2, shape.user_count))
    item_biases, item_factors = generator.normal(0, 0.5, (2, shape.item_count))
    means = 3.5 + user_biases[users] + item_biases[items] + user_factors[users] * item_factors[items]
    ratings = np.rint(generator.normal(means, 0.8) / shape.rating_step) * shape.rating_step
    ratings = ratings.clip(max(shape.rating_step, 0.5), 5).round(4)
    return pd.DataFrame({"user": users + 1, "item": items + 1, "rating": ratings})


if __name__ == "__main__":
    generate_ratings(SHAPES[sys.argv[1]]).to_csv(sys.argv[2], index=False)
