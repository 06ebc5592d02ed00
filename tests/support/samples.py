"""Small generated datasets, conversions between their formats, and functions that run methods on them."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from cupcf_cli.config.data_entry import DataEntry
from cupcf_cli.config.method_spec import parse_method_spec
from cupcf_cli.config.schema import SETTINGS, Config, DataConfig
from cupcf_cli.data.dataset import Dataset, reindex_by_id
from cupcf_cli.data.side_information import FeatureColumn, FeatureTable, TrustGraph
from cupcf_cli.data.user_batch import Queries, UserBatch
from cupcf_cli.experiment.built_in import create_built_in_registry
from cupcf_cli.experiment.data_loading import load_unsplit_data
from cupcf_cli.experiment.fold import Fold
from cupcf_cli.experiment.method_builder import MethodBuilder
from cupcf_cli.models import model_cache
from cupcf_cli.models.base import Task
from cupcf_cli.models.composite import get_base_methods
from cupcf_cli.models.ensemble.base import combine_base_predictions, combine_base_scores
from cupcf_cli.models.model_cache import ModelCache, score_all
from cupcf_cli.parallel.context import Context
from cupcf_cli.parallel.progress import Reporter
from cupcf_cli.similarity import TrainingSet
from cupcf_cli.splitting.fold_spec import FoldSpec
from cupcf_cli.splitting.preparation import prepare_data

NEURAL_NAMES = [name for name, entry in create_built_in_registry().items() if entry.needs_torch]
# The neural models are optional and slow, so they have their own contracts in test_neural_contract.py.
CORE_NAMES = [name for name in create_built_in_registry() if name not in NEURAL_NAMES]
ALL_METHOD_SPECS = [
    *(name for name in CORE_NAMES if name not in ("blend", "file")),
    "cupcf:k=1/3/300,tune=mae",
    "cupcf:side=item,k=4",
    "relativeness:clusters=2",
    "pearson:predictor=zscore",
    "mf:factors=2/4,epochs=auto,max_epochs=3,tune=mae",
    "blend:of=pip+mf(factors=1/4,tune=rmse),weights=learned",
]
ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "cupcf_cli"]
LEVELS = {
    "stars": [1, 2, 3, 4, 5],
    "halves": [0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4, 4.5, 5],
    "with zero": list(range(11)),
    "negative": [-2, -1, 0, 1, 2],
    "continuous": np.linspace(-9.95, 9.9, 211).round(2).tolist(),
}


def generate_rows(users, items, seed, levels=LEVELS["stars"], density=0.5):
    """Generate shuffled (user, item, rating) rows for `users` users and `items` items, with ratings from `levels`.

    Ids start at 1. Every user has at least one rating, and user 1 gives a constant rating.
    """
    generator = np.random.RandomState(seed)
    affinity = generator.normal(size=(users, 2)) @ generator.normal(size=(2, items))
    affinity += generator.normal(size=(users, items))
    ranks = np.argsort(np.argsort(affinity.ravel())).reshape(affinity.shape)
    level_indices = ranks * len(levels) // affinity.size
    level_indices[0] = level_indices[0, 0]
    is_rated = generator.rand(users, items) < density
    is_rated[np.arange(users), generator.randint(items, size=users)] = True
    pairs = generator.permutation(np.argwhere(is_rated)).tolist()
    return [(user + 1, item + 1, levels[level_indices[user, item]]) for user, item in pairs]


ROWS_STRATEGY = st.builds(
    generate_rows,
    users=st.integers(3, 12),
    items=st.integers(3, 12),
    seed=st.integers(0, 10**6),
    levels=st.sampled_from(list(LEVELS.values())),
    density=st.sampled_from([0.05, 0.3, 0.8]),
).filter(lambda rows: len({rating for *_, rating in rows}) > 1)


def matrix_to_rows(matrix):
    """Convert nested lists, with None for a missing rating, to (user, item, rating) rows. Ids start at 1."""
    return [
        (user, item, rating)
        for user, ratings in enumerate(matrix, 1)
        for item, rating in enumerate(ratings, 1)
        if rating is not None
    ]


def to_csv_text(rows):
    return "user,item,rating\n" + "".join(f"{user},{item},{rating}\n" for user, item, rating in rows)


def to_dataset(rows, **dataset_fields):
    row_indices = np.arange(len(rows))
    user_indices, user_ids = reindex_by_id(row_indices, [str(row[0]) for row in rows])
    item_indices, item_ids = reindex_by_id(row_indices, [str(row[1]) for row in rows])
    ratings = np.array([row[2] for row in rows], float)
    users = np.arange(len(user_ids))
    side_information = {
        "user_features": create_feature_table(user_ids),
        "item_features": create_feature_table(item_ids),
        "trust": TrustGraph(user_ids, users[:-1], users[1:], 1 / (1 + users[1:] % 3)),
    }
    return Dataset(user_indices, item_indices, ratings, user_ids, item_ids, **side_information | dataset_fields)


def create_feature_table(ids):
    rows = np.arange(len(ids))
    return FeatureTable(
        ids, [FeatureColumn("size", True, rows, np.sin(rows)), FeatureColumn("group", False, rows, rows % 3)]
    )


def create_side_information(user_ids=range(1, 13), item_ids=range(1, 13)):
    """Create the keywords `user_features`, `item_features` and `trust`. The user `relay` has only trust links."""
    generator = np.random.default_rng(0)
    users = list(map(str, user_ids))
    items = list(map(str, item_ids))
    user_features = {
        "user": users,
        "age": generator.normal(40, 12, len(users)).round(3),
        "group": np.resize(list("abc"), len(users)),
    }
    genres = np.resize(["Action", "Action|Comedy", "Drama", "Comedy|Drama", "Comedy"], len(items))
    item_features = {"item": items, "price": generator.uniform(1, 50, len(items)).round(3), "genres": genres}
    nodes = [*users, "relay"]
    links = [(nodes[index - offset], node) for index, node in enumerate(nodes) for offset in (1, 3, len(nodes) - 2)]
    trust = pd.DataFrame(list(dict.fromkeys(links)), columns=["truster", "trustee"])
    return {
        "user_features": pd.DataFrame(user_features),
        "item_features": pd.DataFrame(item_features),
        "trust": trust.assign(weight=generator.uniform(0.6, 1, len(trust)).round(3)),
    }


def to_rows(dataset):
    triples = zip(dataset.user_indices, dataset.item_indices, dataset.ratings.tolist(), strict=True)
    return [(dataset.user_ids[user], dataset.item_ids[item], rating) for user, item, rating in triples]


def to_dataframe(rows):
    return pd.DataFrame(rows, columns=["user", "item", "rating"])


def build_method(spec):
    return MethodBuilder().build([parse_method_spec(spec)])[0].method


def predict_all(spec, dataset):
    """Return the matrices of predictions and of neighbour counts. The unknown user and item come last."""
    train = TrainingSet.from_dataset(dataset)
    method = build_method(spec)
    shape = train.n_users, train.n_items
    users, items = np.indices(shape, np.uint32)
    models = ModelCache(train).get_or_fit(get_base_methods([method], Task.RATING_PREDICTION), Context())
    batch = UserBatch(train, users[:, 0].copy())
    base_predictions = model_cache.predict_all(models, batch, Queries.from_matrix(items), Context())
    prediction = combine_base_predictions(method, base_predictions, train.scale)
    return prediction.value.reshape(shape), prediction.votes.reshape(shape)


def score_users(method, users):
    """Fit `method` to the histories of the batch `users`, and return their scores as a dense matrix."""
    models = ModelCache(users.histories).get_or_fit(get_base_methods([method], Task.RANKING), Context())
    return combine_base_scores(method, score_all(models, users), users).to_dense()


def load_file(path, options, test=None):
    """Read and filter a file as a run with these `ReadOptions` does, and log the same note."""
    values = {key: value for key, value in vars(options).items() if key in SETTINGS}
    values |= {"scale": options.scale and (options.scale.low, options.scale.high), "test": test}
    config = Config().with_values(data=(DataEntry(path, {}),), **values)
    return load_unsplit_data(config, Reporter()).dataset


def prepare_fold(dataset, splitter, split_index=0, **spec_fields):
    data, _ = prepare_data(dataset, DataConfig(), splitter)
    return Fold(data, FoldSpec(splitter, split_index, **spec_fields))
