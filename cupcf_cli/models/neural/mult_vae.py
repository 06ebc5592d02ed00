"""Mult-VAE: a variational autoencoder with a multinomial likelihood (Liang et al. 2018)."""

from typing import Annotated, Any, NamedTuple

import numpy as np
lazy import torch
lazy from torch.nn import functional

from cupcf_cli.config.fields import Integer, Number, Option, Range
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.kernels.types import Array
from cupcf_cli.models.model_adapter import method
from cupcf_cli.models.neural.averaging import AveragingAdam
from cupcf_cli.models.neural.interactions import InteractionModel, Positive, normalize_rows
from cupcf_cli.models.neural.runtime import Device, Seed, Tensor, configure_thread

AVERAGING_RATE = 5


class Weights(NamedTuple):
    """The encoder's two layers, φ, and the decoder's two, θ. `input` has a row for each item, and so has `output`."""

    input: Tensor
    input_bias: Tensor
    posterior: Tensor
    posterior_bias: Tensor
    hidden: Tensor
    hidden_bias: Tensor
    output: Tensor
    output_bias: Tensor


@method("mult-vae")
class MultVAE(InteractionModel):
    """A variational autoencoder with a multinomial likelihood (Liang et al. 2018). Needs PyTorch.

    The encoder maps a user's L2-normalized row x of X, after dropout, to q(z|x) = N(μ, σ²), and the decoder f maps z
    to a logit for each item. Adam minimizes −Σ_i x_i ln softmax(f(z))_i + β·KL(q(z|x) ‖ N(0, I)), with β rising
    linearly to `beta`. The scores are f(μ), under a running average of the weights.
    """

    @configure_thread()
    def __init__(
        self,
        train: TrainingSet,
        width: Annotated[int, Option(Integer(1, 8192), "Width of the two hidden layers")] = 600,
        factors: Annotated[int, Option(Integer(1, 2048), "Dimension of z", search_domain=Range(32, 256))] = 200,
        dropout: Annotated[
            float, Option(Number(0, 0.99), "Dropout rate of the input", search_domain=Range(0.2, 0.8))
        ] = 0.5,
        beta: Annotated[float, Option(Number(0, 100), "Weight of the KL term", search_domain=Range(0.05, 1))] = 0.2,
        annealing_epochs: Annotated[int, Option(Integer(1, 100_000), "Epochs until β reaches beta")] = 10,
        learning_rate: Annotated[
            float, Option(Number(0, 1, min_open=True), "Learning rate of Adam", search_domain=Range(0.0005, 0.005))
        ] = 0.002,
        batch_size: Annotated[int, Option(Integer(1, 100_000), "Maximum number of users in a batch")] = 256,
        positive: Positive = "auto",
        seed: Seed = 42,
        device: Device = "cpu",
    ) -> None:
        super().__init__(train, positive, seed, device)
        self.dropout = dropout
        self.beta = beta
        self.batch_count = -(-len(self.users) // batch_size)
        self.annealing_steps = annealing_epochs * self.batch_count
        self.weights = self._create_weights(width, factors)
        self.optimizer = AveragingAdam(self.weights, learning_rate, AVERAGING_RATE)

    def _create_weights(self, width: int, factors: int) -> Weights:
        def create_xavier(row_count: int, column_count: int) -> torch.Tensor:
            return self.create_parameter(row_count, column_count, std=(2 / (row_count + column_count)) ** 0.5)

        # Starting from the popularity distribution saves the epochs that would learn it.
        item_counts = np.bincount(self.interactions.indices, minlength=len(self.items))
        return Weights(
            input=create_xavier(len(self.items), width),
            input_bias=self.create_parameter(width),
            posterior=create_xavier(2 * factors, width),
            posterior_bias=self.create_parameter(2 * factors),
            hidden=create_xavier(width, factors),
            hidden_bias=self.create_parameter(width),
            output=create_xavier(len(self.items), width),
            output_bias=self.to_tensor(np.log1p(item_counts, dtype=np.float32)).requires_grad_(),
        )

    def encode(self, weights: Weights, inputs: Any) -> tuple[torch.Tensor, ...]:
        """Return μ and ln σ² for each row of the SciPy CSR matrix `inputs`."""
        hidden = torch.tanh(self.to_sparse_tensor(inputs).multiply(weights.input) + weights.input_bias)
        return functional.linear(hidden, weights.posterior, weights.posterior_bias).chunk(2, dim=1)

    def decode(self, weights: Weights, z: torch.Tensor) -> torch.Tensor:
        """Return f(z), the logits of the items."""
        hidden = torch.tanh(functional.linear(z, weights.hidden, weights.hidden_bias))
        return functional.linear(hidden, weights.output, weights.output_bias)

    def compute_loss(self, batch: Any, beta: float) -> torch.Tensor:
        """Estimate the mean of −L_β, the paper's equation 7, over `batch`, which has rows of X."""
        inputs = normalize_rows(batch)
        inputs.data *= (self.random.random(inputs.nnz) >= self.dropout) / (1 - self.dropout)
        inputs.eliminate_zeros()
        mean, log_variance = self.encode(self.weights, inputs)
        noise = self.to_tensor(self.random.standard_normal(tuple(mean.shape), np.float32))
        log_probabilities = self.decode(self.weights, mean + noise * torch.exp(log_variance / 2)).log_softmax(dim=1)
        rows, columns = map(self.to_tensor, batch.nonzero())
        log_likelihood = log_probabilities[rows, columns].sum()
        kl_divergence = (log_variance.exp() + mean.square() - 1 - log_variance).sum() / 2
        return (beta * kl_divergence - log_likelihood) / len(mean)

    @configure_thread()
    def train_epoch(self) -> None:
        """Visit each user once, in random batches."""
        for rows in np.array_split(self.random.permutation(len(self.users)), self.batch_count):
            beta = self.beta * min((self.optimizer.step_count + 1) / self.annealing_steps, 1)
            self.compute_loss(self.interactions[rows], beta).backward()
            self.optimizer.apply_gradients()

    @configure_thread()
    def score(self, users: UserBatch) -> Array:
        """Score every item from each user's history alone."""
        weights = Weights(*self.optimizer.averages)
        histories = self.binarize(users.matrix)
        mean, _ = self.encode(weights, normalize_rows(histories))
        return self.expand_scores(self.decode(weights, mean), histories)
