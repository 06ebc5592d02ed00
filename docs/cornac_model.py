import cornac
import numpy as np

import cupcf_cli as cf


@cf.method("mmmf")
class MaximumMarginMF:
    """Cornac's maximum-margin matrix factorization, with every rating as an interaction."""

    def __init__(self, train, factors: int = 32, iterations: int = 50, seed: int = 42):
        user_map = {index: index for index in range(train.n_users)}
        item_map = {index: index for index in range(train.n_items)}
        rows = train.users.astype(int), train.items.astype(int), np.ones(len(train.values))
        dataset = cornac.data.Dataset(train.n_users, train.n_items, user_map, item_map, rows, seed=seed)
        self.model = cornac.models.MMMF(k=factors, max_iter=iterations, learning_rate=0.01, seed=seed).fit(dataset)

    def score(self, users):
        return np.array([self.model.score(user) for user in users.codes.tolist()])
