import numpy as np

from cupcf_cli import predictor, ratio


@predictor("amplified")
def amplified(p, power: float = 2.5):
    """Resnick's formula with case amplification: each similarity is raised to `power`."""
    total = p.sum(lambda r: np.sign(r.weight) * np.abs(r.weight) ** power * (r.rating - r.v.mean))
    return p.u.mean + ratio(total, p.sum(lambda r: np.abs(r.weight) ** power))
