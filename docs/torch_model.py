import torch

import cupcf_cli as cf


@cf.method("autoencoder", max_epochs=100, early_stopping_epochs=5)
class Autoencoder:
    """A denoising autoencoder with one hidden layer and a multinomial likelihood."""

    def __init__(self, train, width: int = 100, learning_rate: float = 0.01, seed: int = 42):
        self.matrix = train.matrix[train.user.size > 0]
        self.generator = torch.Generator().manual_seed(seed)  # Folds run on threads, so avoid the global one.
        self.encoder = torch.nn.Parameter(0.1 * torch.randn(train.n_items, width, generator=self.generator))
        self.decoder = torch.nn.Parameter(torch.zeros(width, train.n_items))
        self.optimizer = torch.optim.Adam([self.encoder, self.decoder], learning_rate)

    def compute_logits(self, inputs):
        return torch.tanh(torch.nn.functional.normalize(inputs) @ self.encoder) @ self.decoder

    def train_epoch(self):
        for rows in torch.randperm(self.matrix.shape[0], generator=self.generator).split(128):
            targets = to_tensor(self.matrix[rows.numpy()])
            inputs = targets * (torch.rand(targets.shape, generator=self.generator) < 0.5)
            loss = -(targets * self.compute_logits(inputs).log_softmax(1)).sum(1).mean()
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()

    @torch.no_grad()
    def score(self, users):
        return self.compute_logits(to_tensor(users.matrix)).numpy()


def to_tensor(matrix):
    return torch.from_numpy((matrix != 0).toarray()).float()
