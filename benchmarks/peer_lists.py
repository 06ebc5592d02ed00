"""Read interactions, fit a ranker of another library on two cores, and print the recall of its top-20 lists.

Usage: python peer_lists.py {once,warm} PEER_AND_MODEL TRAIN.csv TEST.csv

With `warm`, print the seconds that the job takes in a running process instead.
The files have the columns user and item, with small integers as ids. The hyperparameters match those of
`peer_comparison.LIST_JOBS`. This script runs on the peers' interpreter, which may predate `lazy import`, so each
function imports its library: a process must not pay for the others.
"""

import sys

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from warm_timing import measure_warm_seconds

LIST_LENGTH = 20
THREAD_COUNT = 2
FACTOR_COUNT = 64
EPOCH_COUNT = 10
UNOBSERVED_WEIGHT = 0.3
NEIGHBOR_COUNT = 101  # One is the item itself.


def compute_recall(users, items, test):
    """Return the mean recall of the recommended pairs, over the users with test items. A negative item is padding."""
    is_recommended = items >= 0
    users = users[is_recommended]
    items = items[is_recommended]
    hit_counts = np.bincount(users, test[users, items].A1, test.shape[0])
    relevant_counts = test.getnnz(axis=1)
    is_tested = relevant_counts > 0
    return np.mean(hit_counts[is_tested] / relevant_counts[is_tested])


def normalize_neighbor_weights(weights, rows, columns):
    """Zero the diagonal and scale each row to sum to 1, in place, as cupcf's `vote=share` does."""
    weights[rows == columns] = 0
    weights /= np.maximum(np.bincount(rows, weights), 1e-30)[rows]


def evaluate_similaripy_weights(item_weights, train, test):
    import similaripy

    scores = similaripy.dot_product(
        train, item_weights, k=LIST_LENGTH, filter_cols=train, verbose=False, num_threads=THREAD_COUNT
    )
    return compute_recall(scores.row, scores.col, test)


def evaluate_similaripy_rp3beta(train, test):
    import similaripy

    item_weights = similaripy.rp3beta(train.T, alpha=0.6, beta=0.3, k=500, verbose=False, num_threads=THREAD_COUNT)
    return evaluate_similaripy_weights(item_weights, train, test)


def evaluate_similaripy_cosine(train, test):
    import similaripy

    item_weights = similaripy.cosine(train.T, k=NEIGHBOR_COUNT, verbose=False, num_threads=THREAD_COUNT)
    normalize_neighbor_weights(item_weights.data, item_weights.row, item_weights.col)
    return evaluate_similaripy_weights(item_weights.T, train, test)


def evaluate_sparse_dot_topn_cosine(train, test):
    """Use the library for the two top-n products, which is all that it provides, and SciPy for the rest."""
    from scipy.sparse import diags, identity
    from sparse_dot_topn import sp_matmul_topn

    item_count = train.shape[1]
    normalized = train @ diags(np.maximum(train.getnnz(axis=0), 1).astype(np.float32) ** -0.5)
    item_weights = sp_matmul_topn(normalized.T.tocsr(), normalized, top_n=NEIGHBOR_COUNT, n_threads=THREAD_COUNT)
    rows = np.repeat(np.arange(item_count), np.diff(item_weights.indptr))
    normalize_neighbor_weights(item_weights.data, rows, item_weights.indices)
    # The library cannot exclude a user's training items, so the diagonal gets a large negative weight.
    item_weights = item_weights.T.tocsr() - 1e6 * identity(item_count, np.float32, "csr")
    scores = sp_matmul_topn(train, item_weights, top_n=LIST_LENGTH, threshold=0.0, n_threads=THREAD_COUNT).tocoo()
    return compute_recall(scores.row, scores.col, test)


def evaluate_implicit_model(model, train, test):
    model.fit(train, show_progress=False)
    users = np.arange(train.shape[0])
    items, _ = model.recommend(users, train, N=LIST_LENGTH)
    return compute_recall(users.repeat(LIST_LENGTH), items.ravel(), test)


def evaluate_implicit_cosine(train, test):
    from implicit.nearest_neighbours import CosineRecommender

    model = CosineRecommender(K=NEIGHBOR_COUNT, num_threads=THREAD_COUNT)
    return evaluate_implicit_model(model, train.astype(float), test)


def evaluate_implicit_ials(train, test):
    from implicit.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    threadpool_limits(1, "blas")  # implicit's documentation recommends this.
    confidence = 1 + 1 / UNOBSERVED_WEIGHT
    model = AlternatingLeastSquares(
        FACTOR_COUNT, regularization=10, alpha=confidence, iterations=EPOCH_COUNT, num_threads=THREAD_COUNT
    )
    return evaluate_implicit_model(model, train, test)


def evaluate_implicit_bpr(train, test):
    """Use implicit's default learning rate, regularization and 100 epochs."""
    from implicit.bpr import BayesianPersonalizedRanking
    from threadpoolctl import threadpool_limits

    threadpool_limits(1, "blas")
    model = BayesianPersonalizedRanking(FACTOR_COUNT, num_threads=THREAD_COUNT, random_state=42)
    return evaluate_implicit_model(model, train, test)


def evaluate_irspack_model(model, test):
    """Compute the recall with irspack's evaluator, which is its fastest way to rank."""
    from irspack import Evaluator

    evaluator = Evaluator(test, cutoff=LIST_LENGTH, n_threads=THREAD_COUNT, mb_size=1024)
    return evaluator.get_score(model.learn())["recall"]


def evaluate_irspack_ials(train, test):
    from irspack import IALSRecommender

    regularization = 2.5 * np.sqrt(train.nnz) / np.prod(train.shape, dtype=float) ** 0.75
    model = IALSRecommender(
        train, FACTOR_COUNT, UNOBSERVED_WEIGHT, regularization, train_epochs=EPOCH_COUNT, n_threads=THREAD_COUNT
    )
    return evaluate_irspack_model(model, test)


def evaluate_irspack_ease(train, test):
    from irspack import DenseSLIMRecommender

    return evaluate_irspack_model(DenseSLIMRecommender(train, reg=1320), test)


def evaluate_irspack_slim(train, test):
    from irspack import SLIMRecommender

    model = SLIMRecommender(train, alpha=0.0788, l1_ratio=0.001, top_k=500, n_threads=THREAD_COUNT)
    return evaluate_irspack_model(model, test)


PEERS = {
    "similaripy_rp3beta": evaluate_similaripy_rp3beta,
    "similaripy_cosine": evaluate_similaripy_cosine,
    "sparse_dot_topn_cosine": evaluate_sparse_dot_topn_cosine,
    "implicit_cosine": evaluate_implicit_cosine,
    "implicit_ials": evaluate_implicit_ials,
    "implicit_bpr": evaluate_implicit_bpr,
    "irspack_ials": evaluate_irspack_ials,
    "irspack_ease": evaluate_irspack_ease,
    "irspack_slim": evaluate_irspack_slim,
}


def evaluate_peer(peer, frames):
    """Convert the training and test DataFrames to matrices, and return the peer's recall."""
    shape = tuple(max(frame[column].max() for frame in frames) + 1 for column in ("user", "item"))
    train, test = (csr_matrix((np.ones(len(frame), np.float32), (frame.user, frame.item)), shape) for frame in frames)
    return PEERS[peer](train, test)


def main(mode, peer, *paths):
    frames = [pd.read_csv(path) for path in paths]
    value = measure_warm_seconds(lambda: evaluate_peer(peer, frames)) if mode == "warm" else evaluate_peer(peer, frames)
    print(f"\n{value}")  # irspack leaves its progress bar on the line.


if __name__ == "__main__":
    main(*sys.argv[1:])
