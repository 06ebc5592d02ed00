"""`file:path=...`: another tool's predictions or lists, evaluated like the output of any method.

An `OutputFile` is a source of output and is never run. Before each fold, `bind_external_outputs` replaces it with that
fold's rows. Those are served through the `Model` interface, so that a blend can combine them with fitted members.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated

import numpy as np

from cupcf_cli.config.fields import STRING, Option
from cupcf_cli.data.dataset import Dataset
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import Queries, UserBatch
from cupcf_cli.errors import ConfigError, Parameter
from cupcf_cli.evaluation.output_matching import FoldMatcher
from cupcf_cli.evaluation.test_set import TestSet
from cupcf_cli.kernels.arrays import encode_pairs, find_sorted
from cupcf_cli.kernels.csr import CSRMatrix, build_indptr
from cupcf_cli.kernels.scores import Scores, SparseScores
from cupcf_cli.kernels.top_k import TieOrder, TopK
from cupcf_cli.kernels.types import BoolArray, FloatArray, IntArray
from cupcf_cli.models.base import Capabilities, Method, NamedMethod, Task, Validator
from cupcf_cli.models.composite import get_base_methods, map_base_methods
from cupcf_cli.models.model import Model
from cupcf_cli.models.prediction import Prediction
from cupcf_cli.models.registry import register
from cupcf_cli.parallel.context import Context
from cupcf_cli.splitting.base import Labels
lazy from cupcf_cli.data.readers import output_file


@register("file")
@dataclass(frozen=True, kw_only=True)
class OutputFile(Method):
    """Another tool's predictions or lists for the folds of `cupcf split`, as in file:path=theirs.csv.

    The columns are fold,user,item and then prediction, or rank or score for lists.
    Predictions are clipped to the scale, as every method's are.
    """

    path: Annotated[str, Option(STRING, "The file")] = ""
    method: Annotated[
        str | None, Option(STRING, "Which rows to use, if the file has a column method", none_keyword="only")
    ] = None
    encoding: Annotated[str, Option(STRING, "The file's encoding")] = "utf-8"

    @cached_property
    def output(self) -> output_file.OutputFileRows:
        """The file's rows."""
        if not self.path:
            raise ConfigError("The method 'file' needs the option path, as in file:path=theirs.csv.")
        return output_file.read_output_file(Path(self.path), self.encoding, self.method)

    @property
    def capabilities(self) -> Capabilities:
        if not self.path or self.output.max_list_length is not None:
            return Capabilities()
        return Capabilities(predicts_ratings=True, ranks_items=False, needs_ratings=True)

    def select_params(self, validator: Validator) -> tuple[Method, list[str]]:
        raise ConfigError("The method 'file' has results for test folds alone. Use it in evaluate or compare.")


def find_output_files(methods: Sequence[NamedMethod]) -> list[OutputFile]:
    """Return the output files among `methods` and their members."""
    base_methods = get_base_methods((named.method for named in methods), Task.RATING_PREDICTION)
    return [method for method in base_methods if isinstance(method, OutputFile)]


def bind_external_outputs(
    methods: Sequence[NamedMethod],
    dataset: Dataset,
    test: TestSet,
    labels: Labels,
    fold_count: int,
    varying_labels: Sequence[str],
    list_length: int,
) -> Sequence[NamedMethod]:
    """Replace each file among `methods` and their members with its output for a fold. See `FoldMatcher`."""
    matcher = FoldMatcher(dataset, test, labels, fold_count, varying_labels, list_length)

    def bind_file(method: Method) -> Method:
        if not isinstance(method, OutputFile):
            return method
        keys, values = matcher.extract_output(method.output, method.path)
        return _FoldOutput(
            digest=method.output.digest,
            labels=labels,
            file_capabilities=method.capabilities,
            training_size=len(test.train.values),
            keys=keys,
            values=values,
        )

    return [map_base_methods(bind_file, named) for named in methods]


@dataclass(frozen=True, kw_only=True)
class _FoldOutput(Method):
    """The result of `FoldMatcher.extract_output`. The file's `digest` and the fold's `labels` identify it."""

    digest: str
    labels: Labels
    file_capabilities: Capabilities
    training_size: int
    keys: IntArray = field(compare=False)
    values: FloatArray = field(compare=False)

    @property
    def capabilities(self) -> Capabilities:
        return self.file_capabilities

    def fit(self, train: TrainingSet, context: Context) -> Model:
        if len(train.values) != self.training_size:
            raise ConfigError(
                t"A file has results for test folds alone, so it cannot be tuned, given a learned weight, or used "
                t"with {Parameter('refit', False)}."
            )
        return _LookupModel(train, self.keys, self.values)


class _LookupModel(Model):
    def __init__(self, train: TrainingSet, keys: IntArray, values: FloatArray) -> None:
        super().__init__(train)
        self._keys = keys
        self._values = values

    def predict(self, users: UserBatch, queries: Queries) -> Prediction:
        positions, is_present = find_sorted(
            self._keys, encode_pairs(users.indices.take(queries.row_indices), queries.items)
        )
        return Prediction.from_unclipped(self._values[positions], is_present, self.train.scale)

    def score(self, users: UserBatch) -> Scores:
        indptr = build_indptr(np.bincount(self._keys >> 32, minlength=self.train.n_users))
        matrix = CSRMatrix(indptr, self._keys.astype(np.uint32), self._values)
        return _ExternalLists(matrix.take(users.indices), self.train.n_items)

    def estimate_score_counts(self, users: UserBatch) -> FloatArray:
        return np.ones(len(users))


class _ExternalLists(SparseScores):
    """Lists that get no popularity backfill, and may contain items without training ratings."""

    disables_backfill = True

    def select_top_k(self, n: int, rated: CSRMatrix, candidate_mask: BoolArray, ties: TieOrder) -> TopK:
        return super().select_top_k(n, rated, np.ones_like(candidate_mask), ties)
