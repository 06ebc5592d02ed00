"""Tune one irspack model on two cores, refit it with the best hyperparameters, and print its test nDCG@10.

Usage: python peer_tuning.py MODEL SPLITS.npz TRIALS

This script runs in the peers' environment. SPLITS.npz has the user and item indices of cupcf's splits. The search
ranges, pruning and early stopping are irspack's defaults.
"""

import sys

import irspack
import numpy as np
from scipy.sparse import csr_matrix

LIST_LENGTH = 10
THREAD_COUNT = 2
SEED = 42


def load_matrix(splits, name):
    users, items = splits[name]
    return csr_matrix((np.ones(len(users)), (users, items)), tuple(splits["shape"]))


def create_evaluator(test):
    return irspack.Evaluator(test, cutoff=LIST_LENGTH, n_threads=THREAD_COUNT, mb_size=1024)


def main(model_name, splits_path, trial_count):
    model_class = getattr(irspack, f"{model_name}Recommender")
    splits = np.load(splits_path)
    best_params, _ = model_class.tune(
        load_matrix(splits, "tuning_train"),
        create_evaluator(load_matrix(splits, "validation")),
        n_trials=int(trial_count),
        tuning_random_seed=SEED,
    )
    model = model_class(load_matrix(splits, "train"), **best_params).learn()
    ndcg = create_evaluator(load_matrix(splits, "test")).get_score(model)["ndcg"]
    print(f"\n{ndcg}")  # irspack leaves its progress bar on the line.


if __name__ == "__main__":
    main(*sys.argv[1:])
