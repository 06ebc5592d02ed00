"""The option `features`, by which a method also learns from user and item features."""

from typing import Annotated, Any

import numpy as np

from cupcf_cli.config.fields import OneOf, Option
from cupcf_cli.kernels.csr import CSRMatrix

FeatureUse = Annotated[str, Option(OneOf("ignore", "use"), "Whether to learn from side features too")]


def convert_from_scipy(matrix: Any, dtype: Any) -> CSRMatrix:
    """Copy a SciPy CSR array to the types that kernels take."""
    return CSRMatrix(matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), matrix.data.astype(dtype))
