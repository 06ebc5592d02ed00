"""Cross-validate the rating predictions of another library on two cores, and print the RMSE.

Usage: python peer_ratings.py {once,warm} PEER RATINGS.csv

With `warm`, print the seconds that the job takes in a running process instead.
Every peer gets the five folds that cupcf creates for seed 42. myFM fits a Bayesian factorization machine, Surprise's
SVD++ and NMF have their defaults, and the others run mean-centred user-based kNN with k = 300. This script runs on the
peers' interpreter, which may predate `lazy import`, so each function imports its library: a process must not pay for
the others.
"""

import importlib
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from warm_timing import measure_warm_seconds

NEIGHBOR_COUNT = 300
FOLD_COUNT = 5
SEED = 42
CORE_COUNT = 2


def get_matrix_shape(train, test):
    return max(train.user.max(), test.user.max()) + 1, max(train.item.max(), test.item.max()) + 1


def predict_with_surprise(class_name, options, train, test):
    import surprise

    reader = surprise.Reader(rating_scale=(train.rating.min(), train.rating.max()))
    dataset = surprise.Dataset.load_from_df(train, reader)
    model = getattr(surprise, class_name)(verbose=False, **options)
    model.fit(dataset.build_full_trainset())
    return np.array([prediction.est for prediction in model.test(test.itertuples(index=False, name=None))])


def predict_with_cornac(train, test):
    from cornac.data import Dataset
    from cornac.models import UserKNN

    dataset = Dataset.from_uir(list(train.itertuples(index=False, name=None)), seed=SEED)
    model = UserKNN(k=NEIGHBOR_COUNT, similarity="pearson", num_threads=1, verbose=False).fit(dataset)
    user_indices = test.user.map(dataset.uid_map)
    item_indices = test.item.map(dataset.iid_map)
    predictions = np.full(len(test), np.nan)
    for row_index, (user, item) in enumerate(zip(user_indices, item_indices, strict=True)):
        if not np.isnan(user + item):
            predictions[row_index] = float(np.squeeze(model.rate(int(user), int(item))))
    return predictions


def predict_with_similaripy(train, test):
    """Select global neighbours by centred cosine, and compute two sparse products over the test pairs alone."""
    import similaripy
    from scipy.sparse import csr_array

    shape = get_matrix_shape(train, test)
    user_means = train.groupby("user").rating.mean().reindex(range(shape[0])).to_numpy()
    centered_ratings = (train.rating - user_means[train.user]).to_numpy(np.float32)
    deviations = csr_array((centered_ratings, (train.user, train.item)), shape)
    train_pattern = csr_array((np.ones(len(train), np.float32), (train.user, train.item)), shape)
    test_pattern = csr_array((np.ones(len(test), np.float32), (test.user, test.item)), shape)
    options = {"verbose": False, "num_threads": CORE_COUNT, "format_output": "csr"}
    weights = similaripy.cosine(deviations.copy(), k=NEIGHBOR_COUNT + 1, **options)
    weights.setdiag(0)
    max_test_count = int(np.diff(test_pattern.indptr).max())

    def multiply_at_test_pairs(left, right):
        product = similaripy.dot_product(
            left, right, k=max_test_count, target_cols=test_pattern.copy(), threshold=-1e30, **options
        )
        return product[test.user.to_numpy(), test.item.to_numpy()]

    weighted_sums = multiply_at_test_pairs(weights.copy(), deviations)
    weight_sums = multiply_at_test_pairs(abs(weights), train_pattern)
    return user_means[test.user] + weighted_sums / np.where(weight_sums > 0, weight_sums, 1)


def predict_with_myfm(train, test):
    """Use implicit feedback as relation blocks, with the ranks and iteration counts of myFM's MovieLens examples."""
    from myfm import MyFMRegressor, RelationBlock
    from scipy.sparse import csr_matrix, diags, hstack, identity

    def create_features(pattern):
        normalized = diags(np.maximum(pattern.getnnz(axis=1), 1) ** -0.5) @ pattern
        return hstack([identity(pattern.shape[0]), normalized], "csr")

    shape = get_matrix_shape(train, test)
    train_pattern = csr_matrix((np.ones(len(train)), (train.user, train.item)), shape)
    user_features = create_features(train_pattern)
    item_features = create_features(train_pattern.T.tocsr())

    def create_blocks(pairs):
        return [
            RelationBlock(pairs.user.to_numpy(), user_features),
            RelationBlock(pairs.item.to_numpy(), item_features),
        ]

    rank, iteration_count = (10, 200) if len(train) < 500_000 else (24, 100)
    model = MyFMRegressor(rank=rank).fit(
        None,
        train.rating.to_numpy(float),
        X_rel=create_blocks(train),
        n_iter=iteration_count,
        group_shapes=[*shape, *reversed(shape)],
    )
    return model.predict(None, create_blocks(test))


PEERS = {
    "surprise": partial(
        predict_with_surprise, "KNNWithMeans", {"k": NEIGHBOR_COUNT, "sim_options": {"name": "pearson"}}
    ),
    "surprise_svdpp": partial(predict_with_surprise, "SVDpp", {"cache_ratings": True, "random_state": SEED}),
    "surprise_non-negative-mf": partial(predict_with_surprise, "NMF", {"random_state": SEED}),
    "cornac": predict_with_cornac,
    "similaripy": predict_with_similaripy,
    "myfm": predict_with_myfm,
}


def compute_fold_rmse(peer, train, test):
    """Return the RMSE of the clipped predictions. A missing one falls back to the user's mean, then the global mean."""
    predictions = PEERS[peer](train, test)
    if np.isnan(predictions).any():
        fallback = test.user.map(train.groupby("user").rating.mean()).fillna(train.rating.mean())
        predictions = np.where(np.isnan(predictions), fallback, predictions)
    errors = predictions.clip(train.rating.min(), train.rating.max()) - test.rating.to_numpy()
    return np.sqrt(np.mean(errors**2))


def cross_validate(peer, ratings):
    """Return the mean RMSE over the folds."""
    permutation = np.random.RandomState(SEED).permutation(len(ratings))
    test_sets = [ratings.iloc[row_indices] for row_indices in np.array_split(permutation, FOLD_COUNT)]
    training_sets = (ratings.drop(test.index) for test in test_sets)
    evaluate_fold = partial(compute_fold_rmse, peer)
    if peer == "similaripy":  # It is multithreaded.
        return np.mean([evaluate_fold(train, test) for train, test in zip(training_sets, test_sets, strict=True)])
    with ProcessPoolExecutor(CORE_COUNT) as pool:
        return np.mean(list(pool.map(evaluate_fold, training_sets, test_sets)))


def main(mode, peer, path):
    importlib.import_module(peer.partition("_")[0])
    ratings = pd.read_csv(path, usecols=[0, 1, 2], header=0, names=["user", "item", "rating"])
    run_job = partial(cross_validate, peer, ratings)
    print(measure_warm_seconds(run_job) if mode == "warm" else run_job())


if __name__ == "__main__":
    main(*sys.argv[1:])
