"""Built-in methods, restated from the manual with the documented plug-in API."""

import numpy as np

import cupcf_cli as cf


def binarize_ratings(matrix, train):
    """Return a dense 0/1 matrix of the interactions that `positive=auto` keeps: 4 and 5 on a scale of 1 to 5."""
    threshold = 1 if train.implicit else 4
    return (matrix.toarray() >= threshold).astype(float)


@cf.measure("restated-jaccard")
def compute_jaccard(p):
    return p.count / (p.u.count + p.v.count - p.count)


@cf.measure("restated-pearson", needs_ratings=True)
def compute_pearson(p):
    covariance = p.sum(lambda r: (r.a - r.u.mean) * (r.b - r.v.mean))
    variance_u = p.sum(lambda r: (r.a - r.u.mean) ** 2)
    variance_v = p.sum(lambda r: (r.b - r.v.mean) ** 2)
    return cf.ratio(covariance, np.sqrt(variance_u * variance_v))


@cf.predictor("restated-centred")
def predict_centered(p):
    return p.u.mean + cf.ratio(p.sum(lambda r: r.weight * (r.rating - r.v.mean)), p.sum(lambda r: np.abs(r.weight)))


@cf.method("restated-bias")
class RestatedBias:
    """Ten epochs of alternating least squares, with penalties 3 for items and 5 for users."""

    def __init__(self, train):
        residuals = train.values - train.mean
        user_counts = np.bincount(train.users, minlength=train.n_users)
        item_counts = np.bincount(train.items, minlength=train.n_items)
        self.mean = train.mean
        self.user_biases = np.zeros(train.n_users)
        for _ in range(10):
            self.item_biases = train.sum_by_item(residuals - self.user_biases[train.users]) / (item_counts + 3)
            self.user_biases = train.sum_by_user(residuals - self.item_biases[train.items]) / (user_counts + 5)

    def predict(self, users, items):
        return self.mean + self.user_biases[users] + self.item_biases[items]


@cf.method("restated-popular")
class RestatedPopular:
    def __init__(self, train):
        counts = binarize_ratings(train.matrix, train).sum(axis=0)
        self.scores = np.where(counts > 0, counts, np.nan)

    def score(self, users):
        return np.tile(self.scores, (users.matrix.shape[0], 1))


@cf.method("restated-ease")
class RestatedEase:
    def __init__(self, train, penalty: float = 10.0):
        interactions = binarize_ratings(train.matrix, train)
        precision = np.linalg.inv(interactions.T @ interactions + penalty * np.eye(train.n_items))
        self.train = train
        self.weights = -precision / np.diag(precision)
        np.fill_diagonal(self.weights, 0)

    def score(self, users):
        scores = binarize_ratings(users.matrix, self.train) @ self.weights
        return np.where(scores != 0, scores, np.nan)


@cf.method("restated-markov")
class RestatedMarkov:
    """Counts of transitions to a positive item. A small multiple of popularity breaks ties."""

    def __init__(self, train):
        is_positive = binarize_ratings(train.matrix, train)
        counts = np.zeros((train.n_items, train.n_items))
        for user, sequence in enumerate(train.sequences):
            np.add.at(counts, (sequence[:-1], sequence[1:]), is_positive[user, sequence[1:]])
        popularity = np.bincount(train.items, minlength=train.n_items)
        self.weights = np.where(counts > 0, counts + 1e-6 * popularity / popularity.max(), np.nan)

    def score(self, users):
        scores = np.full(users.matrix.shape, np.nan)
        for row, sequence in enumerate(users.sequences):
            if len(sequence):
                scores[row] = self.weights[sequence[-1]]
        return scores


@cf.method("restated-non-negative-mf")
class RestatedNonNegativeMF:
    """Multiplicative updates, for ratings from 1 to 5."""

    def __init__(self, train, factors: int = 15, penalty: float = 0.12, seed: int = 42):
        generator = np.random.default_rng(seed)
        self.ratings = train.matrix.toarray()
        self.penalty = penalty
        self.user_factors = np.zeros((train.n_users, factors))
        self.item_factors = np.zeros((train.n_items, factors))
        for side_factors, indices in ((self.user_factors, train.users), (self.item_factors, train.items)):
            known_rows = np.unique(indices)
            side_factors[known_rows] = generator.random((len(known_rows), factors))

    def train_epoch(self):
        self.update_factors(self.ratings, self.user_factors, self.item_factors)
        self.update_factors(self.ratings.T, self.item_factors, self.user_factors)

    def update_factors(self, ratings, factors, fixed_factors):
        is_rated = ratings > 0
        denominators = (is_rated * (factors @ fixed_factors.T)) @ fixed_factors
        denominators += self.penalty * is_rated.sum(axis=1, keepdims=True) * factors
        factors *= ratings @ fixed_factors / np.maximum(denominators, 1e-100)

    def predict(self, users, items):
        return np.sum(self.user_factors[users] * self.item_factors[items], axis=1)
