"""Lay out a `Recommender`'s output as tables. The rows of lists and neighbors are computed as they are consumed."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
lazy import pandas as pd

from cupcf_cli.api.inputs import UserItemPairs
from cupcf_cli.data.dataset import Dataset
from cupcf_cli.experiment.work_items import Recommendations
from cupcf_cli.kernels.types import Array, BoolArray, FloatArray
from cupcf_cli.models.base import NamedMethod
from cupcf_cli.models.knn.neighbor_lists import RankedNeighbors
from cupcf_cli.models.prediction import Prediction
from cupcf_cli.reporting.captions import RECONSTRUCTION_NOTE, mark_reconstruction
from cupcf_cli.reporting.table import Batch, CategoricalColumn, Table

INTERVAL_COLUMNS = ("lower", "upper")
SCORE_FORMAT = "#.4g"


@dataclass(frozen=True)
class StreamingResult:
    """The result of a query, computed batch by batch. Its two views share one iterator, so consume only one, once.

    Attributes:
        table: The rows of the DataFrame, and of CSV and JSON output.
        display_tables: The same result for reading: without redundant columns, or as several tables with notes.
    """

    table: Table
    display_tables: Iterable[Table]

    def to_frame(self) -> pd.DataFrame:
        """Collect all rows of `table` in a DataFrame."""
        return self.table.to_frame()


def drop_columns(table: Table, column_indices: Collection[int]) -> Table:
    """Return `table` without these columns, and without consuming its batches."""
    remaining = [index for index in range(len(table.columns)) if index not in column_indices]
    batches = ([batch[index] for index in remaining] for batch in table.batches)
    return replace(table, columns=[table.columns[index] for index in remaining], batches=batches)


@dataclass(frozen=True)
class TableBuilder:
    """Creates the tables of one method on one data set."""

    dataset: Dataset
    named_method: NamedMethod

    def create_prediction_table(self, pairs: UserItemPairs, prediction: Prediction) -> Table:
        """Tabulate each pair's prediction, with the reason for each fallback."""
        fallback_masks = [
            pairs.user_indices == len(self.dataset.user_ids),
            pairs.item_indices == len(self.dataset.item_ids),
            prediction.votes == 0,
        ]
        columns = {
            "user": list(pairs.user_ids),
            "item": list(pairs.item_ids),
            "prediction": prediction.value,
            "votes": prediction.votes.astype(np.int64),
            "fallback": CategoricalColumn(
                np.select(fallback_masks, [1, 2, 3]), [None, "unknown user", "unknown item", "no votes"]
            ),
            **self._get_title_column(pairs.item_indices),
            **dict(zip(INTERVAL_COLUMNS, prediction.compute_interval(self.dataset.scale), strict=False)),
        }
        notes = self._get_notes(has_intervals=prediction.deviation is not None)
        return Table(f"Predictions by {self._label}", list(columns), [list(columns.values())], notes)

    def create_score_table(self, pairs: UserItemPairs, scores: FloatArray) -> Table:
        """Tabulate each pair's ranking score."""
        columns = {
            "user": list(pairs.user_ids),
            "item": list(pairs.item_ids),
            "score": scores,
            **self._get_title_column(pairs.item_indices),
        }
        notes = ["The score is empty where the method cannot score the pair.", *self._get_notes()]
        formats = {"score": SCORE_FORMAT}
        return Table(f"Scores by {self._label}", list(columns), [list(columns.values())], notes, formats)

    def create_list_table(
        self, n: int, user_ids: Sequence[Any], is_unknown: BoolArray, chunks: Iterable[Recommendations]
    ) -> Table:
        """Tabulate the top-`n` lists of `user_ids`, which `chunks` yields in the same order."""
        has_intervals = self.named_method.method.capabilities.has_intervals and not self.dataset.implicit
        names = ["user", "item", "prediction", "votes", "rank", *self._title_names, "score", "fallback"]
        if has_intervals:
            names += INTERVAL_COLUMNS

        def iterate_batches() -> Iterator[Batch]:
            first_user = 0
            for chunk in chunks:
                entry_mask = chunk.lists.valid_mask
                rows, positions = np.nonzero(entry_mask)
                users = first_user + rows
                first_user += len(entry_mask)
                items = chunk.items[entry_mask]
                scores = chunk.scores[entry_mask]
                fallbacks = np.select([is_unknown[users], np.isnan(scores)], [1, 2])
                columns = {
                    "user": CategoricalColumn(users, user_ids),
                    "item": CategoricalColumn(items, self.dataset.original_ids["item"]),
                    "rank": positions + 1,
                    "score": scores,
                    "fallback": CategoricalColumn(fallbacks, [None, "unknown user", "popular"]),
                    **self._get_title_column(items),
                }
                votes = None if chunk.votes is None else chunk.votes.astype(np.int64)
                optional = {"prediction": chunk.prediction, "votes": votes, "lower": chunk.lower, "upper": chunk.upper}
                for name, values in optional.items():
                    columns[name] = np.full(len(items), np.nan) if values is None else values[entry_mask.ravel()]
                yield [columns[name] for name in names]

        notes = self._get_notes(has_intervals)
        return Table(f"Top {n} by {self._label}", names, iterate_batches(), notes, {"score": SCORE_FORMAT})

    def create_neighbor_result(
        self, side: str, indices: Array, measure_labels: Sequence[str], chunks: Iterable[RankedNeighbors]
    ) -> StreamingResult:
        """Tabulate the nearest users or items. With several measures, `similarity` repeats the first one's column."""
        ids = self.dataset.original_ids[side]
        is_blend = len(measure_labels) > 1
        names = [side, "neighbour", "similarity"]
        notes = self._get_notes()
        if is_blend:
            names += [*(label, f"{label}_rank") for label in measure_labels]
            notes.insert(0, f"In the order of {measure_labels[0]}. Equal similarities share a rank.")
        else:
            names.append("rank")
        subject = ""
        if side == "item":
            names += self._title_names
            if len(indices) == 1 and (item_title := self.dataset.item_titles[indices[0]]):
                subject = f" of {item_title}"

        def iterate_batches() -> Iterator[Batch]:
            for chunk in chunks:
                batch = [
                    CategoricalColumn(chunk.users, ids),
                    CategoricalColumn(chunk.neighbors, ids),
                    chunk.similarities[0],
                ]
                if is_blend:
                    batch += [*columns for columns in zip(chunk.similarities, chunk.ranks, strict=True)]
                else:
                    batch.append(chunk.ranks[0])
                if side == "item":
                    batch += self._get_title_column(chunk.neighbors).values()
                yield batch

        title = f"Nearest neighbours{subject} by {self._label}"
        table = Table(title, names, iterate_batches(), notes, dict.fromkeys(names, SCORE_FORMAT))
        return StreamingResult(table, [drop_columns(table, [names.index("similarity")]) if is_blend else table])

    def create_matrix_tables(
        self, side: str, measure_labels: Sequence[str], chunks: Iterable[RankedNeighbors]
    ) -> list[Table]:
        """Tabulate the similarity of all pairs of users or items, in one table for each measure."""
        ids = self.dataset.original_ids[side]
        labels = measure_labels or [self.named_method.label]
        matrices = np.full((len(labels), len(ids), len(ids)), np.nan)
        for chunk in chunks:
            matrices[:, chunk.neighbors, chunk.users] = chunk.similarities
        return [
            Table(
                f"Similarity by {mark_reconstruction(label, self.named_method.is_reconstruction)}",
                [side, *ids],
                [[list(ids), *matrix]],
                self._get_notes(),
                dict.fromkeys(ids, SCORE_FORMAT),
            )
            for label, matrix in zip(labels, matrices, strict=True)
        ]

    @property
    def _label(self) -> str:
        return mark_reconstruction(self.named_method.label, self.named_method.is_reconstruction)

    @property
    def _title_names(self) -> list[str]:
        return ["title"] if self.dataset.titles else []

    def _get_title_column(self, items: Array) -> dict[str, Any]:
        return {name: CategoricalColumn(items, self.dataset.item_titles) for name in self._title_names}

    def _get_notes(self, has_intervals: bool = False) -> list[str]:
        notes = ["The true rating is between lower and upper about 80% of the time."] if has_intervals else []
        if self.named_method.is_reconstruction:
            notes.append(RECONSTRUCTION_NOTE)
        return notes
