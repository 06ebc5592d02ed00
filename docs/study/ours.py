from typing import Annotated

import numpy as np

from cupcf_cli import Range, measure


@measure("ours")
def ours(p, power: Annotated[float, Range(0.25, 4)] = 1.0, trust: Annotated[float, Range(1, 500)] = 10.0):
    """Agreement of mean-centred ratings, shrunk towards 0 when there are few co-rated items."""

    def gap(r):
        return np.abs((r.a - r.u.mean) - (r.b - r.v.mean)) / r.scale.span

    distance = (p.sum(lambda r: gap(r) ** power) / p.count) ** (1 / power)
    return np.exp(-8 * distance) * p.count / (p.count + trust)
