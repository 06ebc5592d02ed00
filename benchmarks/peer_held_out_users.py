"""Time irspack's held-out-users protocol in a running process, and print the seconds and the nDCG@20.

Usage: python peer_held_out_users.py {ease,ials} INTERACTIONS.csv
"""

import sys

import numpy as np
import pandas as pd
from irspack import DenseSLIMRecommender, EvaluatorWithColdUser, IALSRecommender, split_dataframe_partial_user_holdout
from peer_lists import EPOCH_COUNT, FACTOR_COUNT, LIST_LENGTH, THREAD_COUNT, UNOBSERVED_WEIGHT
from warm_timing import measure_warm_seconds


def evaluate_held_out_users(model_name, frame):
    splits, _ = split_dataframe_partial_user_holdout(
        frame, "user", "item", val_user_ratio=0, test_user_ratio=0.1, heldout_ratio_test=0.2, random_state=42
    )
    train = splits["train"].X_all
    if model_name == "ease":
        model = DenseSLIMRecommender(train, reg=1320)
    else:
        penalty = 2.5 * np.sqrt(train.nnz) / np.prod(train.shape, dtype=float) ** 0.75
        model = IALSRecommender(
            train, FACTOR_COUNT, UNOBSERVED_WEIGHT, penalty, train_epochs=EPOCH_COUNT, n_threads=THREAD_COUNT
        )
    test = splits["test"]
    evaluator = EvaluatorWithColdUser(test.X_train, test.X_test, cutoff=LIST_LENGTH, n_threads=THREAD_COUNT)
    return evaluator.get_score(model.learn())["ndcg"]


def main(model_name, path):
    frame = pd.read_csv(path)
    seconds = measure_warm_seconds(lambda: evaluate_held_out_users(model_name, frame))
    print(f"\n{seconds} {evaluate_held_out_users(model_name, frame)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
