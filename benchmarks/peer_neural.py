"""Time `mult-vae` or `lightgcn` and its peers until they reach the same validation nDCG@10.

Usage: python peer_neural.py {mult-vae,lightgcn} TRAIN.tsv [MAX_SECONDS]

The file's first two columns are a user and an item, and a tenth of its rows validate. Each peer has the paper's
architecture, and runs twice: with its own batch size and learning rate, and with cupcf's. It trains until it stops
improving, or for MAX_SECONDS. Times are CPU seconds in epochs on one thread, without setup, compilation
and validation.

The interpreter needs cupcf-cli[neural], lenskit, cornac and recbole. RecBole's pinned Ray has no current build, so
install recbole with --no-deps, and then colorama, colorlog, scikit-learn, tensorboard and texttable.
"""

import inspect
import sys
import tempfile
import time
from contextlib import chdir, suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from markdown_table import print_header, print_row
from scipy.sparse import csr_matrix, dok_matrix
from threadpoolctl import threadpool_limits

from cupcf_cli.data.read_options import ReadOptions
from cupcf_cli.data.readers.reader import read_ratings
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.models.neural.lightgcn import LightGCN
from cupcf_cli.models.neural.mult_vae import MultVAE

LIST_LENGTH = 10
EARLY_STOPPING_EPOCHS = 20
MODEL_CLASSES = {"mult-vae": MultVAE, "lightgcn": LightGCN}


class StopTraining(Exception):
    """Ends a library's training loop."""


class LearningCurve:
    """Records the training seconds and the validation nDCG after each epoch, and stops the training."""

    def __init__(self, train, validation, max_seconds, target=np.inf):
        self.train = train
        self.validation = validation
        self.max_seconds = max_seconds
        self.target = target
        self.seconds = []
        self.values = []

    def start_timer(self):
        self.start_time = time.process_time()

    def record_epoch(self, compute_scores):
        self.seconds.append(time.process_time() - self.start_time)
        with torch.no_grad():
            self.values.append(self.compute_ndcg(torch.as_tensor(compute_scores())))
        has_converged = len(self.values) - np.argmax(self.values) > EARLY_STOPPING_EPOCHS
        if has_converged or sum(self.seconds) > self.max_seconds or self.values[-1] >= self.target:
            raise StopTraining
        self.start_timer()

    def compute_ndcg(self, scores):
        scores[self.train.nonzero()] = -np.inf
        lists = scores.topk(LIST_LENGTH).indices.numpy().copy()
        discounts = 1 / np.log2(np.arange(LIST_LENGTH) + 2)
        gains = self.validation[np.indices(lists.shape)[0], lists].toarray() @ discounts
        relevant_counts = self.validation.getnnz(axis=1)
        ideal_gains = discounts.cumsum()[np.minimum(relevant_counts, LIST_LENGTH) - 1]
        return np.mean((gains / ideal_gains)[relevant_counts > 0])

    def estimate_seconds(self, target):
        """Return the median epoch's seconds times the epochs until a value of at least `target`, or NaN."""
        epoch_count = next((epoch for epoch, value in enumerate(self.values, 1) if value >= target), np.nan)
        return epoch_count * np.median(self.seconds)


def to_dataframe(matrix):
    return pd.DataFrame(dict(zip(["user_id", "item_id"], matrix.nonzero(), strict=True)))


def train_cupcf(name, curve):
    user_count, item_count = curve.train.shape
    dataset, _ = read_ratings(to_dataframe(curve.train), ReadOptions())
    train = TrainingSet.from_dataset(dataset)
    assert (train.matrix[:user_count, :item_count] != curve.train).nnz == 0, "ids must equal indices"
    users = UserBatch(train, np.arange(user_count, dtype=np.uint32))
    model = MODEL_CLASSES[name](train)
    curve.start_timer()
    while True:
        model.train_epoch()
        curve.record_epoch(lambda: model.score(users)[:, :item_count])


def train_recbole(name, curve, **optimizer_settings):
    # RecBole 1.2.1 uses names that NumPy and SciPy have removed.
    vars(np).update(float_=np.float64, complex_=np.complex128, unicode_=np.str_)
    dok_matrix._update = lambda self, entries: self._dict.update(entries)
    from recbole.config import Config
    from recbole.data import create_dataset, data_preparation
    from recbole.trainer import Trainer
    from recbole.utils import get_model, init_seed

    Path("data").mkdir(exist_ok=True)
    to_dataframe(curve.train).add_suffix(":token").to_csv("data/data.inter", sep="\t", index=False)
    model_name, settings = {
        "mult-vae": ("MultiVAE", {"latent_dimension": 400, "train_neg_sample_args": None}),  # It counts μ and σ.
        "lightgcn": ("LightGCN", {"n_layers": 3, "reg_weight": 1e-4, "require_pow": True}),
    }[name]
    settings |= {"data_path": ".", "use_gpu": False, "eval_args": {"split": {"RS": [1, 0, 0]}}}
    if optimizer_settings:
        settings["train_batch_size"] = optimizer_settings["batch_size"]
        settings["learning_rate"] = optimizer_settings["learning_rate"]
    config = Config(model_name, "data", config_dict=settings)
    init_seed(0, False)
    dataset = create_dataset(config)
    loader, _, _ = data_preparation(config, dataset)
    model = get_model(model_name)(config, loader.dataset)
    trainer = Trainer(config, model)
    users = torch.as_tensor(dataset.token2id("user_id", np.arange(curve.train.shape[0]).astype(str)))
    items = dataset.token2id("item_id", np.arange(curve.train.shape[1]).astype(str))
    curve.start_timer()
    while True:
        trainer._train_epoch(loader, len(curve.values))
        curve.record_epoch(lambda: model.eval().full_sort_predict({"user_id": users}).view(len(users), -1)[:, items])


def train_cornac(name, curve, **optimizer_settings):
    from cornac.data import Dataset
    from cornac.models import VAECF

    user_count, item_count = curve.train.shape
    users, items = curve.train.nonzero()
    user_indices = {index: index for index in range(user_count)}
    item_indices = {index: index for index in range(item_count)}
    dataset = Dataset(user_count, item_count, user_indices, item_indices, (users, items, curve.train.data))
    model = VAECF(k=200, autoencoder_structure=[600], beta=0.2, n_epochs=10_000, seed=0, **optimizer_settings)
    inputs = torch.as_tensor(curve.train.toarray())

    def iterate_users(*args, **kwargs):  # Cornac has no callback, but calls this once an epoch.
        curve.start_timer()
        yield from Dataset.user_iter(dataset, *args, **kwargs)
        curve.record_epoch(lambda: model.vae.decode(model.vae.encode(inputs)[0]))

    dataset.user_iter = iterate_users
    model.fit(dataset)


def train_lenskit(name, curve, **optimizer_settings):
    from lenskit.data import from_interactions_df
    from lenskit.flexmf import FlexMFImplicitScorer
    from lenskit.training import TrainingOptions

    scorer = FlexMFImplicitScorer(preset="lightgcn", **optimizer_settings)
    trainer = scorer.create_trainer(from_interactions_df(to_dataframe(curve.train)), TrainingOptions(rng=0))
    torch.set_num_threads(1)
    curve.start_timer()
    while True:
        trainer.train_epoch()
        curve.record_epoch(lambda: scorer.model.u_layers.mean(0) @ scorer.model.i_layers.mean(0).T)


PEERS = {
    "mult-vae": {"RecBole": train_recbole, "Cornac": train_cornac},
    "lightgcn": {"RecBole": train_recbole, "LensKit": train_lenskit},
}


def read_split(path):
    """Return the training and validation matrices, for the users and items that have a training row."""
    pairs = pd.read_csv(path, sep="\t", header=None, usecols=[0, 1]).drop_duplicates().to_numpy()
    users, items = (np.unique(column, return_inverse=True)[1] for column in pairs.T)
    is_validation = np.random.default_rng(1).random(len(pairs)) < 0.1
    matrices = [
        csr_matrix((np.ones(mask.sum(), np.float32), (users[mask], items[mask])), (users.max() + 1, items.max() + 1))
        for mask in (~is_validation, is_validation)
    ]
    return [matrix[matrices[0].getnnz(axis=1) > 0][:, matrices[0].getnnz(axis=0) > 0] for matrix in matrices]


def compare_with_peers(name, train, validation, max_seconds):
    defaults = {key: value.default for key, value in inspect.signature(MODEL_CLASSES[name]).parameters.items()}
    batch_size = defaults.get("batch_size") or -(-train.nnz // defaults["batches"])
    cupcf_settings = {"batch_size": batch_size, "learning_rate": defaults["learning_rate"]}

    def measure_curve(train_model, target=np.inf):
        curve = LearningCurve(train, validation, max_seconds, target)
        with suppress(StopTraining):
            train_model(name, curve)
        return curve

    peer_curves = {
        (peer, label): measure_curve(partial(train_peer, **settings))
        for peer, train_peer in PEERS[name].items()
        for label, settings in (("its own", {}), ("cupcf's", cupcf_settings))
    }
    cupcf_curve = measure_curve(train_cupcf, max(max(curve.values) for curve in peer_curves.values()))
    print_header(name, "Library", "Settings", "Seconds an epoch", "Best nDCG@10", "Seconds to it", "cupcf's seconds")
    for labels, curve in (peer_curves | {("cupcf", "its own"): cupcf_curve}).items():
        best_value = max(curve.values)
        times = (f"{contender.estimate_seconds(best_value):.1f}" for contender in (curve, cupcf_curve))
        print_row(*labels, f"{np.median(curve.seconds):.3f}", f"{best_value:.4f}", *times)


if __name__ == "__main__":
    name, path, *limit = sys.argv[1:]
    del sys.argv[1:]  # RecBole parses the command line.
    split = read_split(path)
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as directory, chdir(directory), threadpool_limits(1):
        compare_with_peers(name, *split, float(limit[0]) if limit else 120)
