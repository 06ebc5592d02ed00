"""The public interface of a method that is fitted on a whole data set."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
lazy import pandas as pd

from cupcf_cli.api import inputs
from cupcf_cli.api.tables import StreamingResult, TableBuilder, drop_columns
from cupcf_cli.config.fields import Integer, OneOf, Option
from cupcf_cli.data.dataset import Dataset
from cupcf_cli.data.read_options import ReadOptions
from cupcf_cli.errors import ConfigError, Parameter
from cupcf_cli.experiment.checkpoint import compute_code_fingerprint
from cupcf_cli.experiment.data_loading import create_read_options
from cupcf_cli.experiment.serving import InferenceEngine, UserInput
from cupcf_cli.experiment.work_items import ListRequest
from cupcf_cli.kernels.arrays import encode_pairs, find_sorted
from cupcf_cli.kernels.csr import CSRMatrix
from cupcf_cli.kernels.grouping import group_by
from cupcf_cli.models.base import Task
from cupcf_cli.reporting.table import Table
from cupcf_cli.text.formatting import format_count, quote_value
from cupcf_cli.version import __version__
lazy from cupcf_cli.api.explanations import PairExplanation, create_explanation_result

NEW_USER_ID = "new"
MAX_MATRIX_SIZE = 2000
_LIST_LENGTH = Option(Integer(1, 10**9), "")
_SIDE = Option(OneOf("user", "item"), "")


class Recommender[Result = pd.DataFrame]:
    """A fitted method, as `fit` returns it. Its queries return DataFrames, with ids as they were given.

    It can be copied, and pickled for the same version of cupcf.
    """

    def __init__(self, engine: InferenceEngine, convert_result: Callable[[StreamingResult], Result]) -> None:
        self._engine = engine
        self._convert_result = convert_result

    def to_streaming(self) -> Recommender[StreamingResult]:
        """Return a view of this model for results that are too large for memory. The commands use it.

        Returns:
            A model whose queries return a `StreamingResult`, which computes its rows batch by batch.
        """
        return Recommender(self._engine, _return_unchanged)

    @property
    def predicts_ratings(self) -> bool:
        """Whether the data has ratings, and the method can predict them."""
        return Task.RATING_PREDICTION in self._engine.tasks

    @property
    def side(self) -> str:
        """`"item"` for an item-based neighborhood method, and otherwise `"user"`."""
        return next((method.side for _, method in self._engine.get_knn_members()), "user")

    def prepare(self) -> None:
        """Do all the work that does not depend on a query. `fit` calls this, unless `lazy` is true."""
        self._engine.fit_models()
        self.recommend(self._dataset.user_ids[0], n=1)  # This builds the indexes, so that the first query is fast.

    def predict(self, pairs: Any, explain: bool = False, pairs_columns: str | None = None) -> Result:
        """Predict ratings.

        Args:
            pairs: A DataFrame or a file with a user and an item column, or a list of (user, item) tuples. A pair
                with an unknown id gets a marked fallback. A single tuple is one pair, whose ids must be known.
            explain: Whether to return a row for each neighbor of each prediction instead.
            pairs_columns: The columns' roles, such as `"-,user,item"`, if their names do not give them.

        Returns:
            The columns of `cupcf predict --format csv`.

        Raises:
            UnknownIdError: An id of the single pair is not in the data.
        """
        if not self.predicts_ratings:
            cause = f"{quote_value(self._engine.named_method.label)} ranks items, and cannot predict ratings"
            if self._dataset.implicit:
                cause = "Implicit data has no ratings to predict"
            raise ConfigError(f"{cause}. Ask for a Top-N list or for scores instead.")
        parsed_pairs = inputs.parse_pairs(self._dataset, pairs, self._get_read_options(pairs_columns))
        prediction = self._engine.predict_pairs(
            parsed_pairs.user_indices, parsed_pairs.item_indices, parsed_pairs.timestamps
        )
        if fallback_count := int((prediction.votes == 0).sum()):
            counts = f"{format_count(fallback_count, 'pair')} of {len(prediction.votes):,}"
            self._engine.reporter.note(f"{counts} got a fallback; the output says why.")
        self._report_training_pairs(parsed_pairs)
        table = self._tables.create_prediction_table(parsed_pairs, prediction)
        if not explain:
            return self._convert_result(StreamingResult(table, [table]))
        explanations = self._explain_predictions(parsed_pairs, prediction.value.tolist())
        return self._convert_result(create_explanation_result(self._dataset, table, explanations))

    def score(self, pairs: Any, pairs_columns: str | None = None) -> Result:
        """Compute the scores by which lists are ordered.

        Args:
            pairs: As for `predict`.
            pairs_columns: As for `predict`.

        Returns:
            The columns `user`, `item` and `score`. The score is NaN where the method has none.
        """
        parsed_pairs = inputs.parse_pairs(self._dataset, pairs, self._get_read_options(pairs_columns))
        scores = self._engine.score_pairs(parsed_pairs.user_indices, parsed_pairs.item_indices)
        self._report_training_pairs(parsed_pairs)
        table = self._tables.create_score_table(parsed_pairs, scores)
        return self._convert_result(StreamingResult(table, [table]))

    def recommend(
        self,
        users: Any = None,
        n: int = 10,
        *,
        ratings: Mapping[Any, float] | Any = None,
        items: Any = None,
        explain: bool = False,
        ratings_columns: str | None = None,
    ) -> Result:
        """Recommend Top-N lists of unrated items.

        Args:
            users: One user's id, or several. Among several, an unknown one gets a marked fallback. By default,
                all users.
            n: The length of each list.
            ratings: Instead of `users`, a user who is not in the data: a mapping from item to rating, a DataFrame
                or a file of `item,rating`. On implicit data, a list of items is enough.
            items: The only items to recommend: ids or titles, a DataFrame, or the `Path` of a file. They may
                include items that have features but no ratings.
            explain: Whether to return a row for each neighbor of each recommended item instead.
            ratings_columns: The roles of the columns of `ratings`, if their names do not give them.

        Returns:
            The columns of `cupcf predict --top N --format csv`.

        Raises:
            UnknownIdError: The single user is not in the data.
        """
        dataset = self._dataset
        reporter = self._engine.reporter
        n = _LIST_LENGTH.parse_value(n, t"{Parameter('n')}")
        user_input, user_ids = self._parse_users(users, ratings, ratings_columns)
        is_unknown = np.zeros(1, bool) if isinstance(user_input, CSRMatrix) else user_input == len(dataset.user_ids)
        if is_unknown.any():
            reporter.note(f"{format_count(int(is_unknown.sum()), 'unknown user')} got a fallback.")
        item_mask = None
        if items is not None:
            item_mask = inputs.parse_candidate_items(dataset, items, self._get_read_options(), reporter)
        request = ListRequest(n, candidate_mask=item_mask, with_predictions=self.predicts_ratings)
        has_candidates = item_mask is None or item_mask.any()
        chunks = self._engine.iterate_lists(user_input, request) if has_candidates else ()
        table = self._tables.create_list_table(n, user_ids, is_unknown, chunks)
        if explain:  # The rows are then read twice.
            table = Table.from_rows(table.title, table.columns, table.rows, table.notes, table.formats)
        display_table = table
        if not self.predicts_ratings:
            display_table = drop_columns(table, [table.columns.index(name) for name in ("prediction", "votes")])
        if not explain:
            return self._convert_result(StreamingResult(table, [display_table]))
        return self._convert_result(
            create_explanation_result(dataset, display_table, self._explain_lists(table, user_input))
        )

    def similar(self, user: Any = None, item: Any = None, n: int = 10, *, side: str = "user") -> Result:
        """List the nearest users or items.

        Args:
            user: One user's id, or several.
            item: One item's id or title, or several.
            n: The number of neighbors of each.
            side: Without `user` and `item`, whether to list the neighbors of every `"user"` or of every `"item"`.

        Returns:
            The columns of `cupcf similarity --format csv`.

        Raises:
            UnknownIdError: An id is not in the data.
        """
        if user is not None and item is not None:
            raise ConfigError(t"Give either {Parameter('user')} or {Parameter('item')}, not both.")
        side = _SIDE.parse_value(side, t"{Parameter('side')}")
        ids = None
        if user is not None:
            side = "user"
            ids = inputs.to_list(user)
        elif item is not None:
            side = "item"
            ids = inputs.to_list(item)
        indices = inputs.get_known_indices(self._dataset, side, ids)
        chunks = self._engine.iterate_neighbors(side, indices, _LIST_LENGTH.parse_value(n, t"{Parameter('n')}"))
        return self._convert_result(
            self._tables.create_neighbor_result(side, indices, self._get_measure_labels(), chunks)
        )

    def compute_similarity_matrix(self) -> Result:
        """Compute the similarity of all pairs of users, or of items for an item-based method, for up to 2,000.

        Returns:
            A column of ids, and then a column for each id. A blend gives the matrix of its first measure.
        """
        side = self.side
        indices = inputs.get_known_indices(self._dataset, side, None)
        if len(indices) > MAX_MATRIX_SIZE:
            raise ConfigError(
                t"A similarity matrix is for up to {MAX_MATRIX_SIZE:,} {side}s, not {len(indices):,}. "
                t"List the nearest neighbours with {Parameter('n')}."
            )
        chunks = self._engine.iterate_neighbors(side, indices, len(indices))
        tables = self._tables.create_matrix_tables(side, self._get_measure_labels(), chunks)
        return self._convert_result(StreamingResult(tables[0], tables))

    def __repr__(self) -> str:
        counts = f"{len(self._dataset.user_ids):,} users, {len(self._dataset.item_ids):,} items"
        return f"<Recommender {self._engine.named_method.label}: {counts}>"

    def __reduce__(self) -> tuple[Any, ...]:
        # The version precedes the state, so that it is checked before pickle looks up any other class.
        return _of_version, (_get_code_version(),), vars(self)

    @property
    def _dataset(self) -> Dataset:
        return self._engine.fold.data.dataset

    @property
    def _tables(self) -> TableBuilder:
        return TableBuilder(self._dataset, self._engine.named_method)

    def _get_measure_labels(self) -> list[str]:
        return [label for label, _ in self._engine.get_knn_members()]

    def _get_read_options(self, columns: str | None = None) -> ReadOptions:
        """Return the options for a query's file, which has the data's encoding and codes but its own columns."""
        return replace(create_read_options(self._engine.config.data), columns=columns, skip_column=())

    def _parse_users(self, users: Any, ratings: Any, ratings_columns: str | None) -> tuple[UserInput, list[Any]]:
        """Return the engine's input for `users` or for a new user's `ratings`, and the ids to show."""
        dataset = self._dataset
        known_ids = dataset.original_ids["user"]
        if ratings is not None:
            if users is not None:
                raise ConfigError(t"Give either {Parameter('users')} or {Parameter('ratings')}, not both.")
            options = self._get_read_options(ratings_columns)
            return inputs.parse_new_user(dataset, ratings, options, self._engine.reporter), [NEW_USER_ID]
        if users is None:
            return inputs.get_known_indices(dataset, "user", None), known_ids
        user_ids = inputs.to_list(users)
        if inputs.is_collection(users):
            indices = dataset.get_indices("user", user_ids)
        else:
            indices = inputs.get_known_indices(dataset, "user", user_ids)
        return indices, [
            known_ids[index] if index < len(known_ids) else user_id
            for index, user_id in zip(indices.tolist(), user_ids, strict=True)
        ]

    def _report_training_pairs(self, pairs: inputs.UserItemPairs) -> None:
        """Note which pairs are in the training set, since their predictions say nothing about accuracy."""
        train = self._engine.fold.train
        pair_keys = encode_pairs(pairs.user_indices, pairs.item_indices)
        positions, is_rated = find_sorted(encode_pairs(train.users, train.items), pair_keys)
        if not is_rated.any():
            return
        if len(is_rated) > 1:
            summary = f"Already in the data: {format_count(int(is_rated.sum()), 'pair')} of {len(is_rated):,}"
        elif train.implicit:
            summary = f"User {pairs.user_ids[0]} already has item {pairs.item_ids[0]}"
        else:
            rating = train.values[positions[0]]
            summary = f"User {pairs.user_ids[0]} has already rated item {pairs.item_ids[0]} as {rating:g}"
        self._engine.reporter.note(f"{summary}. The method was trained on that, so this is no test of its accuracy.")

    def _explain_predictions(self, pairs: inputs.UserItemPairs, predictions: list[float]) -> Iterator[PairExplanation]:
        for index, prediction in enumerate(predictions):
            row = slice(index, index + 1)
            [members] = self._engine.explain_outputs(
                pairs.user_indices[row], pairs.item_indices[row], Task.RATING_PREDICTION
            )
            yield PairExplanation(pairs.user_ids[index], pairs.item_ids[index], prediction, None, members)

    def _explain_lists(self, table: Table, user_input: UserInput) -> Iterator[PairExplanation]:
        all_records: list[dict[str, Any]] = [dict(zip(table.columns, row, strict=True)) for row in table.rows]
        for user_id, records in group_by(all_records, lambda record: record["user"]).items():
            user = user_input if isinstance(user_input, CSRMatrix) else self._dataset.get_indices("user", [user_id])
            items = self._dataset.get_indices("item", [record["item"] for record in records])
            for record, members in zip(records, self._engine.explain_outputs(user, items, Task.RANKING), strict=True):
                yield PairExplanation(
                    user_id,
                    record["item"],
                    record["prediction"],
                    record["score"],
                    [] if record["fallback"] else members,
                )


def _return_unchanged(result: StreamingResult) -> StreamingResult:
    return result


def _get_code_version() -> str:
    return f"{__version__} ({compute_code_fingerprint()[:8]})"


def _of_version(version: str) -> Recommender[Any]:
    """Create an empty `Recommender` for pickle, if `version` is this code's.

    The pickles of every release refer to this function, so it must keep its name and its module.
    """
    if version != _get_code_version():
        raise ConfigError(
            f"This model was pickled by cupcf {version}, and this is {_get_code_version()}. Fit it again."
        )
    return object.__new__(Recommender)
