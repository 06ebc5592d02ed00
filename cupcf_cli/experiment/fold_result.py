"""What the evaluation of one fold returns."""

import hashlib
from dataclasses import dataclass

import numpy as np

from cupcf_cli.evaluation.method_output import MethodOutput
from cupcf_cli.evaluation.metrics.base import MetricKey, PerUserRatio
from cupcf_cli.evaluation.test_set import TestSet
from cupcf_cli.experiment.fold import Fold
from cupcf_cli.experiment.validator import Selection
from cupcf_cli.kernels.types import IndexArray
from cupcf_cli.splitting.fold_spec import FoldSpec


@dataclass(frozen=True, kw_only=True)
class FoldResult:
    """One fold's results. The lists have an entry for each method of the plan.

    Attributes:
        user_indices: The tested users, to whom the entries of each `PerUserRatio` belong.
        outputs: The test set and each method's output by label, if they are to be exported.
    """

    spec: FoldSpec
    fingerprint: str
    user_indices: IndexArray
    pair_count: int
    selections: list[Selection]
    metrics: list[dict[MetricKey, PerUserRatio | float]]
    outputs: tuple[TestSet, dict[str, MethodOutput]] | None


def compute_fold_fingerprint(fold: Fold) -> str:
    """Hash the test rows, the history rows and any subsampling of the training rows. Run directories store this."""
    spec = fold.spec
    digest = hashlib.sha256(fold.test.row_numbers.astype("<u4").data)
    digest.update(np.flatnonzero(fold.split.history_mask).astype("<u4").data)
    if spec.train_fraction < 1:
        digest.update(f"{spec.train_fraction} {spec.splitter.seed}".encode())
    return digest.hexdigest()
