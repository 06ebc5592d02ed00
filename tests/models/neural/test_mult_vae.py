import copy

import numpy as np
import pytest

from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.models.neural.mult_vae import AVERAGING_RATE, MultVAE, Weights
from support.dense_scores import ROWS, X
from support.samples import to_dataset

torch = pytest.importorskip("torch")

TRAIN = TrainingSet.from_dataset(to_dataset(ROWS))
HAS_INTERACTIONS = X.any(axis=1)
DENSE_X = torch.tensor(X[HAS_INTERACTIONS])


def compute_reference_outputs(weights, x, keep_scales=1, noise=0):
    """Return the logits, μ and σ of the dense rows `x`."""
    hidden = torch.tanh(x / x.norm(dim=1, keepdim=True) * keep_scales @ weights.input + weights.input_bias)
    mean, log_variance = (hidden @ weights.posterior.T + weights.posterior_bias).chunk(2, dim=1)
    std = log_variance.exp().sqrt()
    hidden = torch.tanh((mean + std * noise) @ weights.hidden.T + weights.hidden_bias)
    return hidden @ weights.output.T + weights.output_bias, mean, std


def compute_reference_loss(weights, x, beta, dropout, rng):
    keep_scales = torch.zeros_like(x)
    keep_scales[x > 0] = torch.tensor((rng.random(int(x.sum())) >= dropout) / (1 - dropout))
    noise = torch.tensor(rng.standard_normal((len(x), weights.hidden.shape[1]), np.float32))
    logits, mean, std = compute_reference_outputs(weights, x, keep_scales, noise)
    normal = torch.distributions.Normal
    kl_divergence = torch.distributions.kl_divergence(normal(mean, std), normal(0, 1)).sum(dim=1)
    return (beta * kl_divergence - (x * logits.softmax(dim=1).log()).sum(dim=1)).mean()


def copy_weights(model):
    return Weights(*(tensor.detach().double().requires_grad_() for tensor in model.weights))


@pytest.mark.parametrize("dropout", [0, 0.6])
def test_loss_and_gradients_match_dense_reference(dropout):
    model = MultVAE(TRAIN, width=7, factors=3, dropout=dropout)
    weights = copy_weights(model)
    expected = compute_reference_loss(weights, DENSE_X, 0.3, dropout, copy.deepcopy(model.random))
    loss = model.compute_loss(model.interactions, 0.3)
    assert loss.item() == pytest.approx(expected.item(), rel=1e-5)
    gradients = torch.autograd.grad(loss, model.weights)
    torch.testing.assert_close(gradients, torch.autograd.grad(expected, weights), atol=1e-5, rtol=0, check_dtype=False)


def test_scores_match_dense_training_with_annealing_and_averaging():
    model = MultVAE(TRAIN, width=7, factors=3, beta=2, annealing_epochs=2, learning_rate=0.05, batch_size=30)
    rng = copy.deepcopy(model.random)
    weights = copy_weights(model)
    optimizer = torch.optim.Adam(weights, 0.05)
    batch_rows = (rows for _ in range(3) for rows in np.array_split(rng.permutation(len(DENSE_X)), 2))
    averages = weights
    for step, (rows, beta) in enumerate(zip(batch_rows, [0.5, 1, 1.5, 2, 2, 2], strict=True)):
        optimizer.zero_grad()
        compute_reference_loss(weights, DENSE_X[rows], beta, 0.5, rng).backward()
        optimizer.step()
        rate = AVERAGING_RATE / (step + AVERAGING_RATE)
        averages = Weights(*((1 - rate) * old + rate * new for old, new in zip(averages, weights, strict=True)))
    expected, _, _ = compute_reference_outputs(averages, DENSE_X)

    for _ in range(3):
        model.train_epoch()
    scores = model.score(UserBatch(TRAIN, np.arange(len(X), dtype=np.uint32)))
    assert scores[HAS_INTERACTIONS, :-1] == pytest.approx(expected.detach().numpy(), abs=1e-4)
