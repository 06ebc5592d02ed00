import numpy as np
from sklearn.decomposition import NMF

from cupcf_cli import method


@method("nmf")
class Nmf:
    """scikit-learn's non-negative factorisation of the binary interaction matrix."""

    def __init__(self, train, factors: int = 16):
        self.model = NMF(factors, init="nndsvd", tol=0.01, random_state=0).fit(train.matrix != 0)

    def score(self, users):
        return np.asarray(self.model.transform(users.matrix != 0) @ self.model.components_)
