"""LightGCN: linear propagation of embeddings over the user-item graph, with the BPR loss (He et al. 2020).

The graph's nodes are the rows of X, followed by its columns.
"""

from typing import Annotated

import numpy as np
lazy import torch
lazy from scipy.sparse import block_array

from cupcf_cli.config.fields import Integer, Number, Option, Range
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.kernels.arrays import find_sorted
from cupcf_cli.kernels.types import Array, IntArray
from cupcf_cli.models.model_adapter import method
from cupcf_cli.models.neural.averaging import AveragingAdam
from cupcf_cli.models.neural.interactions import InteractionModel, Positive, normalize_rows
from cupcf_cli.models.neural.runtime import Device, Seed, configure_thread

INITIAL_STD = 0.1
AVERAGING_RATE = 5


@method("lightgcn", max_epochs=400, early_stopping_epochs=30, validation_interval=10)
class LightGCN(InteractionModel):
    """Embeddings that are propagated over the user-item graph (He et al. 2020). Needs PyTorch.

    s_ui = e_u·e_i, where E is the mean of Ã^k E⁰ for k from 0 to `layers`, and Ã is the symmetrically normalized
    adjacency matrix. Adam minimizes the mean of −ln σ(s_ui − s_uj) + ½ penalty · (|e⁰_u|² + |e⁰_i|² + |e⁰_j|²) over
    sampled triples. A user is scored by propagating to their history, with e⁰_u = 0 if they were not in training.
    """

    @configure_thread()
    def __init__(
        self,
        train: TrainingSet,
        factors: Annotated[int, Option(Integer(1, 2048), "Embedding size", search_domain=Range(32, 256))] = 64,
        layers: Annotated[int, Option(Integer(1, 16), "Number of propagations", search_domain=Range(1, 4))] = 3,
        penalty: Annotated[
            float | None,
            Option(
                Number(0, 1), "L2 regularization; auto is larger on small data", "auto", search_domain=Range(1e-5, 1e-2)
            ),
        ] = None,
        learning_rate: Annotated[
            float, Option(Number(0, 1, min_open=True), "Learning rate of Adam", search_domain=Range(0.005, 0.05))
        ] = 0.02,
        batches: Annotated[int, Option(Integer(1, 10**6), "Number of batches in an epoch")] = 12,
        positive: Positive = "auto",
        seed: Seed = 42,
        device: Device = "cpu",
    ) -> None:
        super().__init__(train, positive, seed, device)
        self.layer_count = layers
        # The paper's 1e-4 suits its data sets, which have about a million interactions. It overfits small ones.
        self.penalty = min(max(50 / self.interactions.nnz, 1e-4), 1e-3) if penalty is None else penalty
        self.batch_count = batches
        adjacency = block_array([[None, self.interactions], [self.interactions.T, None]], format="csr")
        self.adjacency = self.to_sparse_tensor(normalize_rows(normalize_rows(adjacency).T.tocsr()))
        self.embeddings = self.create_parameter(adjacency.shape[0], factors, std=INITIAL_STD)
        self.optimizer = AveragingAdam([self.embeddings], learning_rate, AVERAGING_RATE)
        self.item_vectors: tuple[torch.Tensor, torch.Tensor] | None = None

    def sum_layers(self, embeddings: torch.Tensor, layer_count: int) -> torch.Tensor:
        """Compute Σ Ã^k `embeddings` for k from 0 to `layer_count`, by Horner's rule."""
        total = embeddings
        for _ in range(layer_count):
            total = self.adjacency.multiply(total).add_(embeddings)
        return total

    def propagate(self, embeddings: torch.Tensor) -> torch.Tensor:
        """Compute the final embeddings E from E⁰: the paper's equation 8."""
        return self.sum_layers(embeddings, self.layer_count).div_(self.layer_count + 1)

    def sample_triples(self, count: int) -> IntArray:
        """Draw the nodes u, i and j: a uniform user, one of their items, and an item that is not theirs."""
        interactions = self.interactions
        users = self.random.integers(len(self.users), size=count)
        users.sort()  # Gathers and lookups then read the users' rows in order.
        entries = self.random.integers(interactions.indptr[users], interactions.indptr[users + 1])
        negatives = self.random.integers(len(self.items), size=count)
        is_negative = np.asarray(interactions[users, negatives]).ravel() == 0
        triples = np.stack([users, interactions.indices[entries] + len(self.users), negatives + len(self.users)])
        return triples.compress(is_negative, axis=1)

    def compute_gradient(self, triples: IntArray) -> torch.Tensor:
        """Compute the gradient of the mean loss of `triples` by E⁰."""
        initial = self.embeddings.detach()
        final = self.propagate(initial)
        users, positives, negatives = self.to_tensor(triples)
        e_u = final.index_select(0, users)
        difference = final.index_select(0, positives).sub_(final.index_select(0, negatives))
        slopes = -torch.sigmoid(-(e_u * difference).sum(dim=1, keepdim=True))
        gradient = final.zero_()
        gradient.index_add_(0, users, difference.mul_(slopes))
        gradient.index_add_(0, positives, e_u.mul_(slopes))
        gradient.index_add_(0, negatives, e_u.neg_())
        node_counts = self.to_tensor(np.bincount(triples.ravel(), minlength=len(initial)).astype(np.float32))
        # Propagation is linear and Ã is symmetric, so the backward pass is the same product.
        gradient = self.propagate(gradient).addcmul_(node_counts[:, None], initial, value=self.penalty)
        return gradient.div_(max(len(users), 1))

    @configure_thread()
    def train_epoch(self) -> None:
        """Draw about one triple for each interaction. A step propagates over the whole graph, so batches are large."""
        self.item_vectors = None
        for _ in range(self.batch_count):
            triples = self.sample_triples(-(-self.interactions.nnz // self.batch_count))
            self.embeddings.grad = self.compute_gradient(triples)
            self.optimizer.apply_gradients()

    def compute_item_vectors(self, initial: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return what each item propagates to a user over all layers, and the items' final embeddings."""
        degrees = self.adjacency.indptr.diff()[:, None]
        messages = self.sum_layers(initial, self.layer_count - 1) * torch.where(degrees > 0, degrees.rsqrt(), 0)
        return messages[len(self.users) :], self.propagate(initial)[len(self.users) :]

    @configure_thread()
    def score(self, users: UserBatch) -> Array:
        """Score every item, by propagating from each user's history. For a training history that equals equation 8."""
        (initial,) = self.optimizer.averages
        self.item_vectors = self.item_vectors or self.compute_item_vectors(initial)
        messages, e_i = self.item_vectors
        histories = self.binarize(users.matrix)
        nodes, is_trained = map(self.to_tensor, find_sorted(self.users, users.training_indices.astype(np.int64)))
        neighbor_sums = self.to_sparse_tensor(normalize_rows(histories)).multiply(messages)
        e_u = (initial[nodes] * is_trained[:, None] + neighbor_sums) / (self.layer_count + 1)
        return self.expand_scores(e_u @ e_i.T, histories)
