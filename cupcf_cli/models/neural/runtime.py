"""What the neural models share: the device, random numbers, the optimizer, thread settings and pickling.

The registry imports every model to list its options, so nothing in this package may use PyTorch at import time.
"""

import io
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal

import numpy as np
lazy import torch

from cupcf_cli.config.fields import SEED, OneOf, Option
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.errors import ConfigError, Parameter
from cupcf_cli.kernels.types import Array
from cupcf_cli.models.ranking import Ranker

type Tensor = torch.Tensor
"""For the fields of a `NamedTuple`, which evaluates its annotations. The alias defers the import."""

Seed = Annotated[int, Option(SEED, "Random seed")]
Device = Annotated[Literal["cpu", "cuda"], Option(OneOf("cpu", "cuda"), "Device that trains and scores")]

_import_lock = threading.Lock()


@contextmanager
def configure_thread() -> Iterator[None]:
    """Run PyTorch on the calling thread alone, with denormals flushed to zero. Decorate each public method with this.

    PyTorch's own threads would oversubscribe the cores when folds run concurrently, and their number would change the
    last digits. Denormals arise in softmax gradients and in Adam's moments, and make arithmetic several times slower.
    Both settings are restored, since the thread also runs other methods.
    """
    thread_count = torch.get_num_threads()
    was_flushing = np.finfo(np.float32).smallest_subnormal.item() == 0
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)
        torch.set_num_threads(thread_count)


class NeuralModel:
    """The base class of the neural models. A subclass must not store its `TrainingSet`, which each copy would repeat.

    Attributes:
        device: The device of all tensors. It becomes the CPU when the model is unpickled on a machine without CUDA.
        random: The source of all random numbers. Concurrent folds would share PyTorch's global generator.
    """

    def __init__(self, seed: int, device: str) -> None:
        if device == "cuda" and not torch.cuda.is_available():
            raise ConfigError(t"PyTorch {torch.__version__} finds no CUDA device. Use {Parameter('device', 'cpu')}.")
        self.device = torch.device(device)
        self.random = np.random.default_rng(seed)
        # Freeing a block raises glibc's mmap threshold to its size, up to 32 MiB. Tensors then reuse their pages.
        np.empty(31 << 20, np.uint8)

    def to_tensor(self, array: Array) -> torch.Tensor:
        """Convert an array to a tensor on `device`. On the CPU they share their memory."""
        return torch.as_tensor(array, device=self.device)

    def create_parameter(self, *shape: int, mean: float = 0.0, std: float = 0.0) -> torch.Tensor:
        """Create a trainable float32 tensor with normally distributed entries."""
        return self.to_tensor(mean + std * self.random.standard_normal(shape, np.float32)).requires_grad_()

    def create_generator(self) -> torch.Generator:
        """Create a generator on `device`, seeded from `random`. Do not store it: it unpickles only on that device."""
        return torch.Generator(self.device).manual_seed(int(self.random.integers(2**63)))

    def __getstate__(self) -> bytes:
        buffer = io.BytesIO()
        torch.save(vars(self), buffer)
        return buffer.getvalue()

    def __setstate__(self, state: bytes) -> None:
        fallback_device = None if torch.cuda.is_available() else torch.device("cpu")
        vars(self).update(torch.load(io.BytesIO(state), map_location=fallback_device, weights_only=False))
        self.device = fallback_device or self.device


def create_adam(parameters: Iterable[Any], learning_rate: float, **options: Any) -> torch.optim.Adam:
    """Create a fused Adam optimizer. `options` are further keywords of `torch.optim.Adam`."""
    with _import_lock:  # The first optimizer imports torch._dynamo, whose circular imports are not thread-safe.
        return torch.optim.Adam(parameters, learning_rate, fused=True, **options)


def resolve_min_rating(train: TrainingSet, positive: float | Literal["auto"] | None) -> float:
    """Validate the option `positive` as a `Ranker` does, and return the lowest rating that counts."""
    ranker = Ranker(positive=positive)
    if train.implicit and ranker.capabilities.needs_ratings:
        raise ConfigError(f"positive={positive} needs ratings, and the data is implicit. Use positive=auto.")
    ranker.validate_training_set(train)
    min_rating = ranker.resolve_defaults(train).positive
    return -np.inf if min_rating is None else float(min_rating)
