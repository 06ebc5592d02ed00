import numpy as np
import pytest

from cupcf_cli.data.dataset import Dataset
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.models.neural.lightgcn import LightGCN
from support.dense_scores import ROWS, X
from support.samples import to_dataset

torch = pytest.importorskip("torch")

TRAIN = TrainingSet.from_dataset(to_dataset(ROWS))
HAS_INTERACTIONS = X.any(axis=1)
GRAPH_X = X[HAS_INTERACTIONS]
USER_COUNT, ITEM_COUNT = GRAPH_X.shape
ADJACENCY = np.block([[np.zeros((USER_COUNT, USER_COUNT)), GRAPH_X], [GRAPH_X.T, np.zeros((ITEM_COUNT, ITEM_COUNT))]])


def compute_reference_embeddings(initial, layer_count):
    degrees = ADJACENCY.sum(axis=1).clip(1)
    normalized = torch.tensor(ADJACENCY / np.sqrt(np.outer(degrees, degrees)))
    return torch.stack([normalized.matrix_power(layer) @ initial for layer in range(layer_count + 1)]).mean(dim=0)


@pytest.mark.parametrize("layer_count", [1, 3])
def test_gradient_matches_autograd_of_dense_loss(layer_count):
    model = LightGCN(TRAIN, factors=5, layers=layer_count, penalty=0.1)
    model.embeddings.detach().mul_(20)
    triples = model.sample_triples(200)
    initial = model.embeddings.detach().double().requires_grad_()
    e_u, e_i, e_j = compute_reference_embeddings(initial, layer_count)[torch.tensor(triples)]
    bpr_loss = -torch.sigmoid((e_u * e_i).sum(dim=1) - (e_u * e_j).sum(dim=1)).log().mean()
    (bpr_loss + 0.1 / 2 * initial[torch.tensor(triples)].square().sum() / len(e_u)).backward()
    assert model.compute_gradient(triples).numpy() == pytest.approx(initial.grad.numpy(), abs=1e-6)


def test_triples_cover_every_interaction_and_only_valid_negatives():
    users, positives, negatives = LightGCN(TRAIN, factors=1).sample_triples(50_000)
    for items, expected_mask in ((positives, GRAPH_X == 1), (negatives, GRAPH_X == 0)):
        is_sampled = np.zeros(GRAPH_X.shape, bool)
        is_sampled[users, items - USER_COUNT] = True
        assert (is_sampled == expected_mask).all()


@pytest.mark.parametrize("layer_count", [1, 3])
def test_scores_match_dense_propagation(layer_count):
    model = LightGCN(TRAIN, factors=5, layers=layer_count, learning_rate=0.1)
    users = UserBatch(TRAIN, np.flatnonzero(HAS_INTERACTIONS).astype(np.uint32))
    for _ in range(2):  # The second pass would reveal vectors that are cached from the first.
        model.train_epoch()
        final = compute_reference_embeddings(model.optimizer.averages[0].double(), layer_count).numpy()
        assert model.score(users)[:, :-1] == pytest.approx(final[:USER_COUNT] @ final[USER_COUNT:].T, abs=1e-5)


def test_new_user_is_propagated_from_a_zero_embedding():
    model = LightGCN(TRAIN, factors=5, layers=2)
    users = UserBatch(TRAIN, np.flatnonzero(HAS_INTERACTIONS).astype(np.uint32))
    initial = model.optimizer.averages[0].double()
    final = compute_reference_embeddings(initial, 2)
    expected = (final - initial / 3)[:USER_COUNT] @ final[USER_COUNT:].T
    scores = model.score(UserBatch.from_new_users(TRAIN, users.ratings))
    assert scores[:, :-1] == pytest.approx(expected.numpy(), abs=1e-6)


@pytest.mark.parametrize(("interaction_count", "expected"), [(1000, 1e-3), (100_000, 5e-4), (600_000, 1e-4)])
def test_default_penalty_decreases_with_the_interaction_count(interaction_count, expected):
    users, items = np.divmod(np.arange(interaction_count, dtype=np.uint32), 1000)
    ids = np.arange(1000).astype(str)
    train = TrainingSet.from_dataset(Dataset(users, items, np.ones(interaction_count), ids, ids))
    assert LightGCN(train, factors=1).penalty == pytest.approx(expected)
