import numpy as np

from cupcf_cli import method


@method("gradient-biases", max_epochs=500)
class GradientBiases:
    """User and item biases, fitted by gradient descent."""

    def __init__(self, train, learning_rate: float = 0.002):
        self.train = train
        self.learning_rate = learning_rate
        self.user_biases = np.zeros(train.n_users)
        self.item_biases = np.zeros(train.n_items)

    def train_epoch(self):
        errors = self.train.values - self.predict(self.train.users, self.train.items)
        self.user_biases += self.learning_rate * self.train.sum_by_user(errors)
        self.item_biases += self.learning_rate * self.train.sum_by_item(errors)

    def predict(self, users, items):
        return self.train.mean + self.user_biases[users] + self.item_biases[items]
