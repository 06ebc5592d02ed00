"""The standard rating transforms, which similarity measures compare and neighborhood predictors aggregate."""

from cupcf_cli.data.training_set import Rated
from cupcf_cli.kernels.types import FloatArray


def get_raw_ratings(r: Rated) -> FloatArray:
    """Return the ratings unchanged."""
    return r.rating


def subtract_user_mean(r: Rated) -> FloatArray:
    """Subtract the user's mean from each rating."""
    return r.rating - r.user.mean


def subtract_baseline(r: Rated) -> FloatArray:
    """Subtract the global mean and the user and item biases from each rating."""
    return r.rating - r.train.predict_baseline(r.train.users, r.train.items)
