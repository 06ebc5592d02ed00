"""Plug-ins that fail on request. Marker files in the working directory control them, so their source never changes."""

from pathlib import Path

import numpy as np

import cupcf_cli as cf


@cf.method("memory-limited")
class MemoryLimited:
    """Raise MemoryError for size=2 while the file `low-memory` exists, and log each fit to `fits.log`."""

    def __init__(self, train, size: int = 1):
        with Path("fits.log").open("a") as log:
            print(size, file=log)
        if size == 2 and Path("low-memory").exists():
            raise MemoryError("Simulated allocation failure for size=2.")
        self.scores = np.random.default_rng(size).random(train.n_items)

    def score(self, users):
        return np.tile(self.scores, (users.matrix.shape[0], 1))


@cf.method("interrupting")
class Interrupting:
    """Raise KeyboardInterrupt while the file `interrupt` exists."""

    def __init__(self, train):
        if Path("interrupt").exists():
            raise KeyboardInterrupt

    def score(self, users):
        return np.ones(users.matrix.shape)
