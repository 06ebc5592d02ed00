"""Biases for time bins: a user's offset in one session, an item's drift, and the global trend."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.kernels.arrays import encode_pairs, find_sorted
from cupcf_cli.kernels.types import FloatArray, IndexArray, IntArray

USER_BIN_SIZES = (1, 8, 64, 512)
"""A user has a bias for each bin of this many consecutive training ratings, counted over all users.
Counting ratings instead of seconds suits timestamps in any unit."""
ITEM_BIN_COUNTS = (4, 16, 64)
GLOBAL_BIN_COUNT = 20
MIN_BINS_PER_ENTITY = 1.25
"""With about one occupied bin per user or item, a binning would only repeat the static bias."""

type Scope = Literal["user", "item", "global"]


@dataclass(frozen=True)
class Binning:
    """One partition of time into bins, and its biases.

    Attributes:
        scope: Whether a bin has a bias for each user, one for each item, or a single one.
        bin_size: The number of training ratings in a bin.
        keys: Each (entity, bin) that has training ratings, in ascending order.
        biases: The posterior mean for each key. The last entry, 0, is for any other key.
        variances: The posterior variance for each key. The last entry is the prior variance.
    """

    scope: Scope
    bin_size: int
    keys: IntArray
    biases: FloatArray
    variances: FloatArray


def _encode_keys(scope: Scope, users: IndexArray, items: IndexArray, bins: IntArray) -> IntArray:
    entities = {"user": users, "item": items, "global": np.zeros_like(users)}[scope]
    return encode_pairs(entities, bins)


class TimeBiases:
    """All the binnings of a training set.

    Attributes:
        user_means: The mean time bias of each user's ratings.
        item_means: The mean time bias of each item's ratings, less their users' means.
    """

    def __init__(self, train: TrainingSet) -> None:
        self.binnings: list[Binning] = []
        self.user_means = np.zeros(train.n_users)
        self.item_means = np.zeros(train.n_items)
        self._sorted_times = np.empty(0) if train.times is None else np.sort(train.times)

    def initialize_binnings(self, train: TrainingSet) -> list[IndexArray]:
        """Fill `binnings` if `train` has timestamps. Return, for each, the index of every training rating's key."""
        if train.times is None:
            return []
        ranks = self._rank_times(train.times)
        bin_sizes: list[tuple[Scope, int]] = [
            *(("user", bin_size) for bin_size in USER_BIN_SIZES),
            *(("item", -(-len(ranks) // bin_count)) for bin_count in ITEM_BIN_COUNTS),
            ("global", -(-len(ranks) // GLOBAL_BIN_COUNT)),
        ]
        entity_counts = {"user": train.population, "item": train.catalogue_size, "global": 1}
        groupings = []
        for scope, bin_size in bin_sizes:
            keys, key_indices = np.unique(
                _encode_keys(scope, train.users, train.items, ranks // bin_size), return_inverse=True
            )
            if len(keys) >= MIN_BINS_PER_ENTITY * entity_counts[scope]:
                self.binnings.append(Binning(scope, bin_size, keys, np.zeros(len(keys) + 1), np.zeros(len(keys) + 1)))
                groupings.append(key_indices.astype(np.uint32))
        return groupings

    def fit_means(self, train: TrainingSet, groupings: list[IndexArray]) -> None:
        """Set `user_means` and `item_means` from the fitted biases. `groupings` comes from `initialize_binnings`."""
        biases = np.zeros(len(train.values))
        for binning, key_indices in zip(self.binnings, groupings, strict=True):
            biases += binning.biases.take(key_indices)
        self.user_means = train.sum_by_user(biases) / np.maximum(train.user.size, 1)
        self.item_means = train.sum_by_item(biases - self.user_means.take(train.users)) / np.maximum(train.item.size, 1)

    def predict_offsets_and_variances(
        self, users: IndexArray, items: IndexArray, times: FloatArray | None
    ) -> tuple[FloatArray, FloatArray]:
        """Return each pair's mean-centred time bias and its variance. Without `times`, these are the prior's."""
        offsets = np.zeros(len(users))
        variances = np.zeros(len(users))
        if times is None or not self.binnings:
            return offsets, variances + sum(binning.variances[-1] for binning in self.binnings)

        # A new user's index is past the end, and so is clipped to that of the unknown user.
        offsets -= self.user_means.take(users, mode="clip") + self.item_means.take(items)
        ranks = self._rank_times(times)
        for binning in self.binnings:
            keys = _encode_keys(binning.scope, users, items, ranks // binning.bin_size)
            key_indices, is_known = find_sorted(binning.keys, keys)
            key_indices = np.where(is_known, key_indices, -1)
            offsets += binning.biases[key_indices]
            variances += binning.variances[key_indices]
        return offsets, variances

    def _rank_times(self, times: FloatArray) -> IntArray:
        """Return the rank of the last training timestamp that is no later than each of `times`, and at least 0."""
        return np.maximum(np.searchsorted(self._sorted_times, times, "right") - 1, 0)
