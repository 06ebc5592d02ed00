"""The `@measure` decorator, and the evaluation and validation of a measure's formula."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, wraps
from types import SimpleNamespace
from typing import Any

import numpy as np

from cupcf_cli.config.declarations import Declaration, create_decorator, get_declaration
from cupcf_cli.errors import ConfigError
from cupcf_cli.kernels.csr import CSRMatrix
from cupcf_cli.kernels.jit import kernel
from cupcf_cli.kernels.neighbors import Similarities
from cupcf_cli.kernels.selection import round_to_40_bits
from cupcf_cli.kernels.types import Array, FloatArray, IndexArray, IntArray, unsigned
from cupcf_cli.similarity.functions import flatten
from cupcf_cli.similarity.pairs import Pairs, PairSet, StoredPairs, Transform
from cupcf_cli.text.formatting import quote_value

NON_FINITE_MESSAGE = "returned NaN or infinity. Divide with ratio(x, y), which gives 0 where y is 0"
_MATRIX_HINT = "Read a users × users matrix with p.lookup(matrix)"
_SPARSE_RULE = "With is_sparse=True, it must return p.lookup(matrix), and otherwise read only p.train and p.scale"


class _RestrictedPairs(SimpleNamespace):
    """The argument of a sparse measure, whose pairs are unknown until it calls `lookup`."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"p has no attribute '{name}'. {_SPARSE_RULE}")


@dataclass(frozen=True)
class DotTransforms:
    """The arguments of `Pairs.dot`: the transforms of u's and v's ratings whose inner product is the similarity."""

    of_u: Transform
    of_v: Transform


@dataclass(frozen=True, kw_only=True)
class Measure(Declaration):
    """A similarity formula with the values of its parameters. `measure` documents the fields."""

    kind = "measure"
    status: str = ""
    needs_overlap: bool = True
    needs_ratings: bool = False
    maximum: float = np.inf
    is_product: bool = False
    is_sparse: bool = False

    @property
    def pair_set(self) -> PairSet:
        """The pairs for which the similarity can be nonzero."""
        if self.is_sparse:
            return PairSet.STORED
        return PairSet.OVERLAPPING if self.needs_overlap else PairSet.ALL

    def evaluate_formula(self, pairs: Pairs) -> tuple[Pairs, FloatArray]:
        """Return a block and the formula's values for it. The block is `pairs`, unless the measure `is_sparse`."""
        with np.errstate(all="ignore"):
            if not self.is_sparse:
                return pairs, self._validate_output(np.asarray(self.call(pairs)), pairs.shape)
            lookup = partial(StoredPairs, pairs.users)
            stored_pairs = self.call(_RestrictedPairs(lookup=lookup, train=pairs.train, scale=pairs.scale))
        if not isinstance(stored_pairs, StoredPairs):
            raise self.create_error(f"returned {type(stored_pairs).__name__}. {_SPARSE_RULE}")
        return stored_pairs, stored_pairs.values

    def build_similarities(self, pairs: Pairs, values: FloatArray, min_overlap: int) -> Similarities:
        """Validate and round a block's `values`, with 0 below `min_overlap`."""
        users = pairs.users
        matrix = CSRMatrix(pairs.block.indptr, pairs.block.other_users, flatten(values))
        min_count = float(max(min_overlap, self.needs_overlap))
        counts = flatten(pairs.count) if min_count else np.zeros(len(matrix.indices))
        rounded = np.empty(len(matrix.indices))
        nonzero_counts = np.empty(len(users), np.int64)
        if _mask_and_round(users.training_indices, matrix, counts, min_count, rounded, nonzero_counts):
            raise self.create_error(NON_FINITE_MESSAGE)
        is_training_user = pairs.train.user.size.take(users.training_indices, mode="clip") > 0
        zero_counts = np.maximum(pairs.train.population - is_training_user - nonzero_counts, 0)
        return Similarities(matrix._replace(data=rounded), zero_counts)

    def get_dot_transforms(self) -> DotTransforms:
        """Return the transforms that the formula passes to `p.dot`. This requires `is_product`."""
        with self.wrap_exceptions(), suppress(AttributeError, TypeError):
            transforms = self.function(SimpleNamespace(dot=DotTransforms), **dict(self.arguments))
            if isinstance(transforms, DotTransforms):
                return transforms
        raise self.create_error(
            "has is_product=True, so it must return p.dot(of_u, of_v) and read no other attribute of p"
        )

    def _validate_output(self, values: Array, shape: tuple[int, ...]) -> FloatArray:
        """Check the formula's dtype and shape, and broadcast a row or a column to a dense block's `shape`."""
        if values.dtype.kind not in "fiub":
            raise self.create_error(f"must return an array of real numbers, one for each pair. {_MATRIX_HINT}")
        is_broadcastable = values.ndim == len(shape) == 2 and all(
            size in (1, expected_size) for size, expected_size in zip(values.shape, shape, strict=True)
        )
        if values.shape != shape and not is_broadcastable:
            raise self.create_error(
                f"returned the wrong shape, {values.shape}: it must match p.count, {shape}. {_MATRIX_HINT}"
            )
        return np.broadcast_to(values, shape)


def measure[Function: Callable[..., Any]](
    name: str,
    *,
    needs_overlap: bool = True,
    needs_ratings: bool = False,
    maximum: float = np.inf,
    is_product: bool = False,
    is_sparse: bool = False,
    status: str = "",
    side_inputs: Iterable[str] = (),
) -> Callable[[Function], Function]:
    """Declare a function of `Pairs` as a similarity measure. Its keyword arguments become options.

    Args:
        name: The name in a method specification, such as `manhattan` in `manhattan:k=50`.
        needs_overlap: Whether users with no co-rated item get similarity 0, whatever the formula returns.
            If false, users without ratings get neighbours too, and the cost is quadratic in the number of users.
        needs_ratings: Whether to reject implicit data, on which every rating is 1.
        maximum: The upper bound of the similarity. A higher `threshold` is rejected.
        is_product: Whether the formula is exactly `p.dot(of_u, of_v)`. Item-based ranking then finds the
            neighbours by a sparse matrix product, in half the time.
        is_sparse: Whether the formula is exactly `p.lookup(matrix)`, of a sparse matrix. Only the stored pairs are
            then visited, and they need no co-rated item.
        status: How far the formula is verified against its source: S, R or X, as `cupcf methods` explains.
        side_inputs: Those of "user_features", "item_features" and "trust" that it requires. Data that has none of
            them is rejected.

    Returns:
        A decorator that registers the function and returns it unchanged.

    Example:
        >>> @measure("overlap")
        ... def overlap(p):
        ...     return p.count / np.minimum(p.u.count, p.v.count)
    """
    declare = create_decorator(
        Measure,
        name,
        side_inputs,
        needs_overlap=needs_overlap and not is_sparse,
        needs_ratings=needs_ratings,
        maximum=maximum,
        is_product=is_product,
        is_sparse=is_sparse,
        status=status,
    )

    def declare_formula(formula: Any) -> Any:
        is_importable = needs_overlap and not is_sparse and formula.__module__.startswith("cupcf_cli.")
        return declare(_restrict_to_overlaps(formula) if is_importable else formula)

    return declare_formula


def _restrict_to_overlaps(formula: Callable[..., FloatArray]) -> Callable[..., FloatArray]:
    """Make a built-in formula return 0 without a co-rated item, so that a measure over all pairs can call it."""

    @wraps(formula)
    def call_formula(p: Pairs, *args: Any, **kwargs: Any) -> FloatArray:
        values = formula(p, *args, **kwargs)
        return np.where(p.count > 0, values, 0.0) if getattr(p, "pair_set", None) is PairSet.ALL else values

    return call_formula


def get_measure(value: object) -> Measure:
    """Return the `Measure` of a function decorated with `@measure`. A `Measure` is returned unchanged."""
    declaration = value if isinstance(value, Declaration) else get_declaration(value)
    if not isinstance(declaration, Measure):
        raise ConfigError(t'{quote_value(value)} is not a measure. Decorate the function with @measure("name").')
    return declaration


@kernel
def _mask_and_round(
    user_indices: IndexArray,
    similarities: CSRMatrix,
    overlap_counts: FloatArray,
    min_overlap: float,
    out: FloatArray,
    nonzero_counts: IntArray,
) -> int:
    """Round the similarities into `out`, with 0 for self-similarities and for pairs below `min_overlap`.

    Writes each row's number of nonzero values to `nonzero_counts`, and returns the number of non-finite values.
    """
    nonfinite_count = 0
    for row in range(len(user_indices)):
        nonzero_count = 0
        user = user_indices[row]
        for pair in range(unsigned(similarities.indptr[row]), unsigned(similarities.indptr[row + 1])):
            value = similarities.data[pair]
            is_eligible = (overlap_counts[pair] >= min_overlap) & (similarities.indices[pair] != user)
            value = round_to_40_bits(value if is_eligible else 0.0)
            out[pair] = value
            nonzero_count += value != 0.0
            nonfinite_count += value != value  # Rounding turns infinity into NaN.
        nonzero_counts[row] = nonzero_count
    return nonfinite_count
