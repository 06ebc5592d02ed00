"""Load datasets, and write the files that the benchmarks read."""

import numpy as np
import pandas as pd
from synthetic import SHAPES, generate_ratings

from cupcf_cli.experiment.data_loading import load_unsplit_data
from cupcf_cli.experiment.loaded_config import LoadedConfig
from cupcf_cli.parallel.progress import Reporter


def load_dataset(source, **settings):
    """Load a built-in dataset or a file, as a run with these settings does."""
    config = LoadedConfig.load(None, {"data": str(source), **settings}).config
    return load_unsplit_data(config, Reporter()).dataset


def load_frame(source, **settings):
    """Load a built-in dataset or a file as a DataFrame with the columns user, item and rating."""
    dataset = load_dataset(source, **settings)
    users = np.array(dataset.user_ids)[dataset.user_indices]
    items = np.array(dataset.item_ids)[dataset.item_indices]
    return pd.DataFrame({"user": users, "item": items, "rating": dataset.ratings})


def export_dataset(name, directory):
    """Write a built-in or synthetic dataset to `directory` unless it is there, and return the file name."""
    path = directory / f"{name}.csv"
    if not path.exists():
        frame = generate_ratings(SHAPES[name]) if name in SHAPES else load_frame(name)
        frame.to_csv(path, index=False)
    return path.name


def write_uniform_ratings(directory, user_count, item_count, ratings_per_user, rating_step=1, has_dense_user=False):
    """Write uniformly random ratings of random items, and return the file name.

    With `has_dense_user`, the first user rates every item.
    """
    generator = np.random.default_rng(0)
    rating_counts = np.full(user_count, ratings_per_user)
    if has_dense_user:
        rating_counts[0] = item_count
    users = np.repeat(np.arange(user_count), rating_counts)
    items = np.concatenate([generator.choice(item_count, count, replace=False) for count in rating_counts])
    ratings = np.rint(generator.uniform(1, 5, len(items)) / rating_step) * rating_step
    file_name = f"uniform-{user_count}-{item_count}-{ratings_per_user}-{rating_step}-{has_dense_user}.csv"
    pd.DataFrame({"user": users, "item": items, "rating": ratings.round(4)}).to_csv(directory / file_name, index=False)
    return file_name
