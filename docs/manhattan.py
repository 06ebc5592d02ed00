import numpy as np

from cupcf_cli.similarity import measure


@measure("manhattan")
def manhattan(p):
    """Inverse mean absolute difference, shrunk towards 0 when there are few co-rated items."""
    distance = p.sum(lambda r: np.abs(r.a - r.b)) / p.count
    return p.count / (p.count + 10) / (1 + distance)
