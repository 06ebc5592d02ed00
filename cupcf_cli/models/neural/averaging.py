"""Adam with a running average of the parameters."""

from collections.abc import Sequence

lazy import torch

from cupcf_cli.models.neural.runtime import create_adam


class AveragingAdam:
    """Adam with polynomial-decay averaging, which removes noise as a decaying rate does, but needs no total of epochs.

    Attributes:
        averages: The average of each parameter. Step t has the weight r / (r + t − 1), where r is `averaging_rate`,
            so the mean age of the averaged steps is about t / (r + 1).
    """

    def __init__(self, parameters: Sequence[torch.Tensor], learning_rate: float, averaging_rate: float) -> None:
        self.parameters = parameters
        self.averages = [parameter.detach().clone() for parameter in parameters]
        self.averaging_rate = averaging_rate
        self.step_count = 0
        self._adam = create_adam(parameters, learning_rate)

    def apply_gradients(self) -> None:
        """Take a step along each parameter's `grad`, clear it, and update `averages`."""
        self._adam.step()
        self._adam.zero_grad()
        weight = self.averaging_rate / (self.averaging_rate + self.step_count)
        for average, parameter in zip(self.averages, self.parameters, strict=True):
            average.lerp_(parameter.detach(), weight)
        self.step_count += 1
