"""Train one library's SASRec on one thread, and print its validation nDCG@10 against the CPU seconds of training.

Usage: python peer_sasrec.py {cupcf,cornac,recbole} SEQUENCES.txt --seconds 30 60 [--length 50]

Each line of the file has a user and then their items in order. The last item is never read, the one before it is the
validation item, and the rest are training data. All models have width 64, two blocks, one head and a softmax loss.
The interpreter needs PyTorch and the library. LensKit has no SASRec.
"""

import argparse
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

WIDTH = 64
BATCH_SIZE = 512
"""The peers' targets in a batch, and the users in a batch of validation scores."""


def prepare_cupcf(sequences, item_count, arguments):
    """Return a function that trains until it is interrupted, and one that scores histories. So do the other two."""
    import pandas as pd

    from cupcf_cli.data.loading import load_dataset
    from cupcf_cli.data.read_options import ReadOptions
    from cupcf_cli.data.training_set import TrainingSet
    from cupcf_cli.data.user_batch import UserBatch
    from cupcf_cli.kernels.csr import CSRMatrix, build_indptr
    from cupcf_cli.models.neural.sasrec import SASRec
    from cupcf_cli.parallel.progress import Reporter

    rows = [(user, item) for user, items in enumerate(sequences) for item in items]
    dataset, _ = load_dataset(pd.DataFrame(rows, columns=["user", "item"]), ReadOptions(ordered=True), Reporter())
    training_set = TrainingSet.from_dataset(dataset)
    index_by_id = {item_id: index for index, item_id in enumerate(training_set.item_ids)}
    indices = np.array([index_by_id[str(item)] for item in range(item_count)], np.uint32)
    model = SASRec(training_set)

    def train():
        while True:
            model.train_epoch()

    def score(histories):
        items = indices[np.concatenate(histories)]
        ratings = CSRMatrix(build_indptr(list(map(len, histories))), items, np.ones(len(items)))
        return model.score(UserBatch.from_new_users(training_set, ratings))[:, indices]

    return train, score


def prepare_cornac(sequences, item_count, arguments):
    from cornac.data import SequentialDataset
    from cornac.models import SASRec

    rows = [(user, item, step) for user, items in enumerate(sequences) for step, item in enumerate(items)]
    dataset = SequentialDataset.from_sit(rows, seed=0)
    indices = np.array([dataset.iid_map[item] for item in range(item_count)])
    model = SASRec(
        embedding_dim=WIDTH,
        batch_size=BATCH_SIZE,
        learning_rate=arguments.learning_rate,
        n_epochs=10_000,
        max_len=arguments.length,
        dropout=arguments.dropout,
        seed=0,
    )

    def score(histories):
        scores = model.score_batch(None, [indices[history] for history in histories])
        model.model.train()
        return scores[:, indices]

    return lambda: model.fit(dataset), score


def prepare_recbole(sequences, item_count, arguments):
    """Train RecBole's model on every prefix, as its trainer does. A dict replaces its `Config`."""
    from recbole.model.sequential_recommender.sasrec import SASRec

    config = {
        **dict.fromkeys(["USER_ID_FIELD", "NEG_PREFIX"], "unused"),
        **{"ITEM_ID_FIELD": "item", "LIST_SUFFIX": "_list", "ITEM_LIST_LENGTH_FIELD": "length", "device": "cpu"},
        **{"n_layers": 2, "n_heads": 1, "hidden_size": WIDTH, "inner_size": WIDTH, "hidden_act": "gelu"},
        **dict.fromkeys(["hidden_dropout_prob", "attn_dropout_prob"], arguments.dropout),
        **{"layer_norm_eps": 1e-12, "initializer_range": 0.02, "loss_type": "CE"},
        "MAX_ITEM_LIST_LENGTH": arguments.length,
    }
    model = SASRec(config, SimpleNamespace(num=lambda field: item_count + 1))
    optimizer = torch.optim.Adam(model.parameters(), arguments.learning_rate)

    def build_inputs(histories):
        items = np.zeros((len(histories), arguments.length), np.int64)
        for row, history in zip(items, histories, strict=True):
            row[: len(history)] = history[-arguments.length :] + 1  # Item 0 is padding.
        return {"item_list": torch.as_tensor(items), "length": torch.as_tensor(np.count_nonzero(items, axis=1))}

    examples = build_inputs([items[:step] for items in sequences for step in range(1, len(items))])
    examples["item"] = torch.as_tensor(np.concatenate([items[1:] for items in sequences]) + 1)

    def train():
        while True:
            for rows in torch.randperm(len(examples["item"])).split(BATCH_SIZE):
                optimizer.zero_grad()
                model.calculate_loss({name: values[rows] for name, values in examples.items()}).backward()
                optimizer.step()

    def score(histories):
        with torch.no_grad():
            scores = model.eval().full_sort_predict(build_inputs(histories))
        model.train()
        return scores[:, 1:].numpy()

    return train, score


def compute_ndcg(score, sequences, targets):
    """Return the mean nDCG@10 among the items that each user lacks. A target of -1 is not in the training data."""
    total = 0.0
    for start in range(0, len(sequences), BATCH_SIZE):
        histories = sequences[start : start + BATCH_SIZE]
        for scores, history, target in zip(score(histories), histories, targets[start:], strict=False):
            scores[history] = -np.inf
            rank = np.count_nonzero(scores >= scores[target])
            total += (target >= 0 and rank <= 10) / np.log2(rank + 1)
    return total / len(sequences)


def main():
    libraries = {"cupcf": prepare_cupcf, "cornac": prepare_cornac, "recbole": prepare_recbole}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=libraries)
    parser.add_argument("path", type=Path)
    parser.add_argument("--seconds", type=float, nargs="+", required=True, help="when to validate, in ascending order")
    parser.add_argument("--length", type=int, default=50, help="for the peers; cupcf keeps its defaults")
    parser.add_argument("--dropout", type=float, default=0.5, help="likewise")
    parser.add_argument("--learning-rate", type=float, default=0.001, help="likewise")
    arguments = parser.parse_args()

    torch.set_num_threads(1)
    torch.manual_seed(0)
    torch.set_flush_denormal(True)  # cupcf sets this and the allocator's threshold, so the peers get both too.
    np.empty(31 << 20, np.uint8)
    lines = [line.split()[1:-1] for line in arguments.path.read_text().splitlines()]
    indices = {item: index for index, item in enumerate(sorted({item for line in lines for item in line[:-1]}))}
    sequences = [np.array([indices[item] for item in line[:-1]]) for line in lines]
    targets = [indices.get(line[-1], -1) for line in lines]
    train, score = libraries[arguments.library](sequences, len(indices), arguments)
    torch.optim.Adam([torch.zeros(1)])  # The first optimizer imports modules, which is not training.
    start_time = time.process_time()

    def validate_when_due(*_):
        nonlocal start_time
        seconds = time.process_time() - start_time
        if seconds >= arguments.seconds[0]:
            print(f"{arguments.library}: {seconds:.1f} s, {compute_ndcg(score, sequences, targets):.4f}", flush=True)
            start_time = time.process_time() - seconds
            del arguments.seconds[0]
            if not arguments.seconds:
                sys.exit()

    register_optimizer_step_post_hook(validate_when_due)
    train()


if __name__ == "__main__":
    main()
