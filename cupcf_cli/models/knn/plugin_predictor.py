"""`@predictor`: a user-defined prediction formula, written in NumPy."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cupcf_cli.config.declarations import Declaration, create_decorator, get_declaration
from cupcf_cli.config.fields import OneOf, Option
from cupcf_cli.data.transforms import get_raw_ratings
from cupcf_cli.errors import Message
from cupcf_cli.kernels.arrays import partition_by_cost, sum_by_key
from cupcf_cli.kernels.csr import CSRMatrix, CSRPattern, build_indptr, expand_indptr
from cupcf_cli.kernels.types import FloatArray, IndexArray
from cupcf_cli.models.knn.predictors import PREDICTORS, Neighborhoods
from cupcf_cli.models.prediction import Contributions
from cupcf_cli.similarity.measure import NON_FINITE_MESSAGE

MAX_BATCH_VOTES = 500_000


class Votes:
    """The argument of a predictor: some user-item pairs, each with its neighbours' ratings of the item.

    With `side=item`, users and items swap roles.

    Attributes:
        count: Each pair's number of votes.
        u: The user's statistics: `count`, `mean`, `std` and `of`.
        item: The item's statistics.
        scale: The rating scale.
    """

    def __init__(self, neighborhoods: Neighborhoods, users: IndexArray, items: IndexArray, votes: CSRMatrix) -> None:
        self._neighborhoods = neighborhoods
        self._users = users
        self._items = items
        self._votes = votes
        self.count = np.diff(votes.indptr).astype(np.float64)
        self.u = neighborhoods.target_data.get_statistics("user", users)
        self.item = neighborhoods.neighbor_data.get_statistics("item", items)
        self.scale = neighborhoods.neighbor_data.scale

    @property
    def baseline(self) -> FloatArray:
        """The prediction of the method `bias` for each pair."""
        return self._neighborhoods.target_data.predict_baseline(self._users, self._items)

    def sum(self, term: Callable[[Vote], FloatArray | float]) -> FloatArray:
        """Sum a term over each pair's votes.

        Args:
            term: A function of a `Vote`, such as `lambda r: r.weight * r.rating`.

        Returns:
            The sum for each pair.
        """
        pair_indices = expand_indptr(self._votes.indptr)
        vote = Vote(self._neighborhoods, self._users.take(pair_indices), self._items.take(pair_indices), self._votes)
        return sum_by_key(pair_indices, np.broadcast_to(term(vote), pair_indices.shape), len(self.count))


class Vote:
    """The argument of a predictor's term: the rating of an item by a neighbour v of a user u, vectorized over votes.

    Attributes:
        weight: The similarity of u and v.
        rating: v's rating of the item.
        u: The user's statistics: `count`, `mean`, `std` and `of`.
        v: The neighbour's statistics.
        item: The item's statistics.
        scale: The rating scale.
    """

    def __init__(self, neighborhoods: Neighborhoods, users: IndexArray, items: IndexArray, votes: CSRMatrix) -> None:
        train = neighborhoods.neighbor_data
        self._train = train
        self._entry_indices = votes.indices
        self._items = items
        self._neighbor_indices = train.by_item.indices.take(votes.indices)
        self.weight = votes.data
        self.rating = train.transform_ratings(get_raw_ratings, by_item=True).take(votes.indices)
        self.u = neighborhoods.target_data.get_statistics("user", users)
        self.v = train.get_statistics("user", self._neighbor_indices)
        self.item = train.get_statistics("item", items)
        self.scale = train.scale

    @property
    def baseline(self) -> FloatArray:
        """The prediction of the method `bias` for v's rating."""
        return self._train.predict_baseline(self._neighbor_indices, self._items)

    @property
    def time(self) -> FloatArray:
        """The timestamp of v's rating. Dates are in seconds."""
        return self._train.require_timestamps().take(self._train.rating_indices_by_item.take(self._entry_indices))


@dataclass(frozen=True, kw_only=True)
class Predictor(Declaration):
    """A function under `@predictor`, with the values of its options."""

    kind = "predictor"

    def predict(self, neighborhoods: Neighborhoods) -> tuple[FloatArray, FloatArray]:
        """Return each query's unclipped prediction and vote count. The votes are materialized in batches."""
        queries = neighborhoods.query_items
        users = neighborhoods.query_users
        predictions = np.empty(len(users))
        vote_counts = np.empty(len(users))
        for span in partition_by_cost(neighborhoods.neighbor_data.item.size.take(queries.indices) + 1, MAX_BATCH_VOTES):
            batch = CSRPattern(np.clip(queries.indptr, span.start, span.stop) - span.start, queries.indices[span])
            votes = neighborhoods._replace(query_items=batch).list_contributors()
            predictions[span] = self._evaluate_formula(Votes(neighborhoods, users[span], batch.indices, votes))
            vote_counts[span] = np.diff(votes.indptr)
        return predictions, vote_counts

    def compute_contributions(self, neighborhoods: Neighborhoods, votes: CSRMatrix) -> Contributions:
        """Explain a single query. A vote's contribution is the decrease in the prediction when it is omitted."""
        vote_count = len(votes.indices)
        keep_mask = np.arange(vote_count + 1)[:, None] != np.arange(vote_count)  # The last row omits no vote.
        _, entries = np.nonzero(keep_mask)
        ablated_votes = CSRMatrix(build_indptr(keep_mask.sum(axis=1)), votes.indices[entries], votes.data[entries])
        users = neighborhoods.query_users.repeat(vote_count + 1)
        items = neighborhoods.query_items.indices.repeat(vote_count + 1)
        predictions = self._evaluate_formula(Votes(neighborhoods, users, items, ablated_votes))
        contributions = predictions[-1] - predictions[:-1]
        return neighborhoods.build_contributions(votes, float(predictions[-1] - contributions.sum()), contributions)

    def _evaluate_formula(self, votes: Votes) -> FloatArray:
        with np.errstate(all="ignore"):
            predictions = np.asarray(self.call(votes))
        if predictions.dtype.kind not in "fiub" or predictions.shape != votes.count.shape:
            raise self.create_error("must return an array of real numbers with the shape of p.count, one for each pair")
        predictions = np.where(votes.count > 0, predictions, votes.u.mean)
        if not np.isfinite(predictions).all():
            raise self.create_error(NON_FINITE_MESSAGE)
        return predictions


def predictor[F: Callable[..., Any]](name: str) -> Callable[[F], F]:
    """Declare a function of `Votes` as a prediction formula. Its keyword arguments become options.

    A pair without votes gets the user's mean, whatever the formula returns.

    Args:
        name: Its name in a method specification, such as `plain` in `pearson:predictor=plain`.

    Returns:
        A decorator that returns the function itself.

    Example:
        >>> @predictor("plain")
        ... def plain(p):
        ...     return p.sum(lambda r: r.weight * r.rating) / p.sum(lambda r: abs(r.weight))
    """
    return create_decorator(Predictor, name)


class _PredictorOption(Option):
    """An option that accepts the name of a built-in formula, or a function under `@predictor`."""

    def parse_value(self, value: Any, name: Message) -> Any:
        declaration = get_declaration(value) or value
        return declaration if isinstance(declaration, Predictor) else super().parse_value(value, name)

    def format_value(self, value: Any) -> str:
        return str(getattr(value, "name", value))


PREDICTOR_OPTION = _PredictorOption(
    OneOf(*PREDICTORS),
    "The prediction formula: centred on means, the plain average, the weighted one, residual or zscore",
)
