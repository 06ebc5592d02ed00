"""Nearest-neighbour lists of small data sets."""

import numpy as np

from cupcf_cli.models.knn.neighbor_lists import list_neighbors
from cupcf_cli.parallel.context import Context
from cupcf_cli.similarity import TrainingSet
from support.samples import build_method


def find_nearest_users(spec, dataset, user_ids, n):
    """List the `n` nearest neighbours of `user_ids`. Ids count from 1, and the returned indices from 0."""
    user_indices = np.array(user_ids, np.uint32) - 1
    return list_neighbors([build_method(spec).weighting], TrainingSet.from_dataset(dataset), user_indices, n, Context())
