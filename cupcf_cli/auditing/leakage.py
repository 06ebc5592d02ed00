"""kNN methods that leak test ratings into training, as some papers' code does. Only the audit uses them."""

from collections.abc import Hashable
from dataclasses import dataclass, field, fields

import numpy as np

from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import Queries, UserBatch
from cupcf_cli.errors import ConfigError, Parameter
from cupcf_cli.evaluation.test_set import TestSet
from cupcf_cli.kernels.arrays import encode_pairs
from cupcf_cli.kernels.types import FloatArray, IndexArray
from cupcf_cli.models.base import Method
from cupcf_cli.models.knn.method import Neighbours
from cupcf_cli.models.knn.models import KNNModel, KNNOptions, OrientedQueries
from cupcf_cli.models.model import Model
from cupcf_cli.parallel.context import Context


def apply_training_choice(training: str, method: Method, test: TestSet) -> Method:
    """Return `method` under a value of the choice `training`, which affects only kNN methods."""
    if training == "held-out" or not isinstance(method, Neighbours):
        return method
    if training == "others-whole" and method.side == "item":
        raise ConfigError(t"training=others-whole does not support side=item. Leave it out of {Parameter('vary')}.")
    params = {param.name: getattr(method, param.name) for param in fields(Neighbours)}
    return _LeakyKNN(**params, training=training, test_rows=(test.pair_users, test.queries.items, test.ratings))


@dataclass(frozen=True, kw_only=True)
class _LeakyKNN(Neighbours):
    training: str
    test_rows: tuple[IndexArray, IndexArray, FloatArray] = field(compare=False)

    @property
    def batch_key(self) -> Hashable:
        return super().batch_key, self.training

    def fit(self, train: TrainingSet, context: Context) -> Model:
        model = super().fit(train, context)
        assert isinstance(model, KNNModel)
        all_ratings = train.cached("with the test ratings", lambda: self._add_test_rows(train))
        model_class = _LeakedSimilarityModel if self.training == "leak" else _FullProfileModel
        return model_class(train, model.options, all_ratings)

    def _add_test_rows(self, train: TrainingSet) -> TrainingSet:
        test_users, test_items, test_ratings = self.test_rows
        users = np.append(train.users, test_users)
        items = np.append(train.items, test_items)
        ratings = np.append(train.values, test_ratings)
        order = np.argsort(encode_pairs(users, items))
        shape = (train.n_users, train.n_items)
        return TrainingSet.from_sorted_rows(
            users[order],
            items[order],
            ratings[order],
            shape,
            train.scale,
            train.implicit,
            None,
            train.entities,
        )


class _LeakedSimilarityModel(KNNModel):
    """Computes similarities from all the ratings. Means and the neighbors' ratings come from the training set."""

    def __init__(self, train: TrainingSet, options: KNNOptions, all_ratings: TrainingSet) -> None:
        super().__init__(train, options)
        self.all_ratings = all_ratings

    def orient_queries(self, users: UserBatch, queries: Queries) -> OrientedQueries:
        oriented = super().orient_queries(users, queries)
        oriented.search_data = self.all_ratings.transposed if self.options.side == "item" else self.all_ratings
        oriented.targets = UserBatch(oriented.search_data, oriented.targets.indices)
        return oriented


class _FullProfileModel(_LeakedSimilarityModel):
    """Compares each target's training ratings, as a new user's history, with the other users' full profiles."""

    def orient_queries(self, users: UserBatch, queries: Queries) -> OrientedQueries:
        targets = UserBatch.from_histories(self.all_ratings, self.train, users.indices)
        return OrientedQueries(self.all_ratings, "user", targets, queries)
