"""The outputs of a method that metrics are computed from."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NamedTuple

from cupcf_cli.kernels.csr import CSRPattern
from cupcf_cli.kernels.types import FloatArray
from cupcf_cli.models.model_cache import TopNLists
from cupcf_cli.models.prediction import Prediction


class OutputKind(StrEnum):
    """The name of a field of `MethodOutput`."""

    PREDICTION = auto()
    LISTS = auto()
    SAMPLED = auto()


class SampledScores(NamedTuple):
    """A method's scores of the test items, and of the negative items that they are ranked against."""

    test_scores: FloatArray
    negative_items: CSRPattern
    negative_scores: FloatArray


@dataclass(frozen=True)
class MethodOutput:
    """One method's output for a test set. A field is None unless a protocol of the run needs it."""

    prediction: Prediction | None = None
    lists: TopNLists | None = None
    sampled: SampledScores | None = None
