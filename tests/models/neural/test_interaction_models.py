import numpy as np
import pytest

from cupcf_cli.data.scale import Scale
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.errors import ConfigError
from cupcf_cli.models.neural.lightgcn import LightGCN
from cupcf_cli.models.neural.mult_vae import MultVAE
from support.dense_scores import ROWS, R
from support.samples import to_dataset

pytest.importorskip("torch")
pytestmark = pytest.mark.parametrize("model_class", [MultVAE, LightGCN])


def compute_scores(model_class, rows, row_mask=None, epochs=2, **options):
    train = TrainingSet.from_dataset(to_dataset(rows, declared_scale=Scale(1, 5)), row_mask)
    model = model_class(train, factors=8, **options)
    for _ in range(epochs):
        model.train_epoch()
    return model.score(UserBatch(train, np.arange(train.n_users - 1, dtype=np.uint32)))[:, :-1]


def test_positive_selects_the_interactions(model_class):
    binary_rows = [(user, item, 5 if rating >= 3 else 1) for user, item, rating in ROWS]
    scores = compute_scores(model_class, ROWS, positive=3.0)
    np.testing.assert_array_equal(scores, compute_scores(model_class, binary_rows, positive=5.0))
    assert not np.allclose(scores, compute_scores(model_class, ROWS, positive=None), equal_nan=True)


def test_users_without_interactions_have_no_scores(model_class):
    has_scores = np.isfinite(compute_scores(model_class, ROWS, positive=5.0))
    assert not has_scores.all()
    assert (has_scores == (R == 5).any(axis=1, keepdims=True)).all()


def test_users_and_items_without_training_rows_do_not_affect_scores(model_class):
    rows = [*ROWS, (0, 3, 5), (3, 0, 5)]
    scores = compute_scores(model_class, rows, np.arange(len(rows)) < len(ROWS))
    assert np.isnan(scores[0]).all()
    assert np.isnan(scores[:, 0]).all()
    assert scores[1:, 1:] == pytest.approx(compute_scores(model_class, ROWS), abs=1e-6, nan_ok=True)


def test_held_out_item_of_a_cluster_outranks_the_other_cluster(model_class):
    rows = [(user, item, 5) for user in range(20) for item in range(20) if item % 2 == user % 2 and item != user]
    scores = compute_scores(model_class, rows, epochs=20)
    other_cluster_scores = np.where(np.indices(scores.shape).sum(axis=0) % 2, scores, -np.inf)
    assert (scores.diagonal() > other_cluster_scores.max(axis=1)).all()


def test_complete_matrix_has_finite_scores(model_class):
    assert np.isfinite(compute_scores(model_class, [(1, 1, 5), (1, 2, 5), (2, 1, 5), (2, 2, 5)])).all()


def test_training_set_without_interactions_is_rejected(model_class):
    with pytest.raises(ConfigError, match="No training rating reaches positive=5"):
        compute_scores(model_class, ROWS, np.array([rating < 5 for _, _, rating in ROWS]), positive=5.0)
