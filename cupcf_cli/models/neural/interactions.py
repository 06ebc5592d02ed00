"""What the neural models of the binary interaction matrix X share: its construction, and sparse products."""

from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
lazy import torch
lazy from torch.nn import functional

from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.errors import ConfigError
from cupcf_cli.kernels.types import Array
from cupcf_cli.models.neural.runtime import NeuralModel, Tensor, resolve_min_rating
from cupcf_cli.models.ranking import create_positive_option

Positive = Annotated[float | Literal["auto"] | None, create_positive_option("an interaction")]


class SparseTensor(NamedTuple):
    """A CSR matrix on a device, with SciPy's three arrays."""

    indptr: Tensor
    indices: Tensor
    data: Tensor

    def multiply(self, dense: torch.Tensor) -> torch.Tensor:
        """Compute self @ dense. On the CPU, embedding_bag takes about half the time of torch.sparse or SciPy."""
        return functional.embedding_bag(
            self.indices, dense, self.indptr, mode="sum", per_sample_weights=self.data, include_last_offset=True
        )


class InteractionModel(NeuralModel):
    """A model of X. Users and items without training rows are not in X, so they cannot affect the others' scores.

    Attributes:
        interactions: X, as a SciPy CSR matrix.
        users: The training index of each row: the users who have an interaction.
        items: The training index of each column: the items that have a rating.
    """

    def __init__(self, train: TrainingSet, positive: Positive, seed: int, device: str) -> None:
        super().__init__(seed, device)
        self.min_rating = resolve_min_rating(train, positive)
        self.item_count = train.n_items
        self.items = np.flatnonzero(train.item.size)
        interactions = self.binarize(train.matrix)
        if not interactions.nnz:
            raise ConfigError(f"No training rating reaches positive={self.min_rating:g}. Lower it.")
        self.users = np.flatnonzero(np.diff(interactions.indptr))
        self.interactions = interactions[self.users]

    def binarize(self, ratings: Any) -> Any:
        """Convert a SciPy CSR matrix of ratings to rows of X."""
        matrix = ratings[:, self.items]
        matrix.data = (matrix.data >= self.min_rating).astype(np.float32)
        matrix.eliminate_zeros()
        return matrix

    def to_sparse_tensor(self, matrix: Any) -> SparseTensor:
        """Convert a SciPy CSR matrix to tensors on `device`."""
        return SparseTensor(*map(self.to_tensor, (matrix.indptr, matrix.indices, matrix.data)))

    def expand_scores(self, scores: torch.Tensor, histories: Any) -> Array:
        """Expand the `scores` of X's columns to all items, with NaN for the others and for empty `histories`."""
        columns = np.full(self.item_count, -1)
        columns[self.items] = np.arange(len(self.items))
        expanded = scores.numpy(force=True).take(columns, axis=1)
        expanded[:, columns < 0] = np.nan
        expanded[np.diff(histories.indptr) == 0] = np.nan
        return np.asarray(expanded)


def normalize_rows(matrix: Any) -> Any:
    """Return a copy of a SciPy CSR matrix with each row divided by the square root of its number of entries."""
    degrees = np.diff(matrix.indptr)
    normalized = matrix.copy()
    normalized.data /= np.sqrt(np.repeat(degrees, degrees))
    return normalized
