"""Base classes for next-item recommendation."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.kernels.csr import CSRMatrix
from cupcf_cli.kernels.types import BoolArray, IntArray
from cupcf_cli.models.model import Model
from cupcf_cli.models.ranking import Ranker, create_positive_option


@dataclass(frozen=True, kw_only=True)
class SequentialRanker(Ranker):
    """A method that is fitted on item transitions. Every rating is a step in its user's sequence."""

    positive: Annotated[float | Literal["auto"] | None, create_positive_option("a next item")] = "auto"

    def validate_training_set(self, train: TrainingSet) -> None:
        super().validate_training_set(train)
        _ = train.chronological_ratings  # This raises if the data has no order.

    def get_target_mask(self, sequences: CSRMatrix) -> BoolArray:
        """Mark the steps that the method is trained to predict."""
        assert self.positive != "auto", "call resolve_defaults() first"
        min_rating = -np.inf if self.positive is None else self.positive
        return np.asarray(sequences.data >= min_rating)


class SequenceModel(Model):
    """A model that reads a user's ratings in time order."""

    def get_history(self, user: UserBatch) -> CSRMatrix:
        return user.chronological_ratings


def count_later_steps(sequences: CSRMatrix) -> IntArray:
    """For each step, count the steps that follow it in its sequence."""
    sequence_ends = np.repeat(sequences.indptr[1:], np.diff(sequences.indptr))
    return sequence_ends - 1 - np.arange(len(sequences.indices))
