import numpy as np

from cupcf_cli import measure


@measure("contemporary", needs_ratings=True)
def contemporary(p, days: float = 90.0):
    """Agreement of mean-centred ratings, with exponential decay in the time between the two ratings."""

    def agreement(r):
        gap = np.abs((r.a - r.u.mean) - (r.b - r.v.mean)) / r.scale.span
        return (1 - gap) * np.exp(-np.abs(r.time_a - r.time_b) / (days * 86_400))

    return p.sum(agreement) / np.sqrt(p.u.count * p.v.count)
