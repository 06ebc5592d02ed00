"""Typed descriptions of the data and the split that a condition was evaluated on."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from cupcf_cli.kernels.grouping import group_by


@dataclass(frozen=True, kw_only=True)
class DataInfo:
    """A data set after filtering.

    Attributes:
        step: The distance between adjacent rating levels, if the scale has one.
        core_of: If a k-core was taken, which rows counted toward it: "training" or "all".
        side_fingerprints: The fingerprint of each side input that a method or a metric read.
    """

    name: str
    fingerprint: str
    user_count: int
    item_count: int
    rating_count: int
    scale: tuple[float, float]
    step: float | None
    is_implicit: bool
    core_of: str | None = None
    side_fingerprints: Mapping[str, str] = frozendict()


class FoldId(NamedTuple):
    """A fold's seed, and its number in a run of that seed alone."""

    seed: int
    number: int


class TestSize(NamedTuple):
    """The users and pairs that one seed's folds test, averaged over the seeds."""

    user_count: int
    pair_count: int


class NegativesInfo(NamedTuple):
    """The negative items of sampled ranking. `identifier` is their count, or the hash of the file that lists them."""

    description: str
    identifier: str


@dataclass(frozen=True, kw_only=True)
class SplitInfo:
    """The folds of one condition, under every seed.

    Attributes:
        folds: Each fold's fingerprint, which is empty in format 1.
        fingerprint: The fingerprint of all folds together.
        validation_rule: What the validation split holds out.
        test_size: None in formats 1 and 2.
        retest_rate: How often the other seeds' splits test a rating, on average.
    """

    description: str
    folds: Mapping[FoldId, str]
    fingerprint: str
    validation_rule: str
    test_size: TestSize | None = None
    negatives: NegativesInfo | None = None
    retest_rate: float = 0.0

    @property
    def seeds(self) -> list[int]:
        """The distinct seeds, in the order in which they were run."""
        return list(dict.fromkeys(fold.seed for fold in self.folds))

    @property
    def fold_count(self) -> int:
        """The number of folds of one seed."""
        return len(self.folds) // len(self.seeds)

    @property
    def fits(self) -> list[list[FoldId]]:
        """The units over which the significance test measures the randomness of training.

        Each fold of each seed is one. If the seeds repeat the same several folds, a fold's repetitions are one unit.
        """
        if self.fold_count > 1 and not self.retest_rate:
            return list(group_by(self.folds, lambda fold: fold.number).values())
        return [[fold] for fold in self.folds]


def combine_fingerprints(fold_fingerprints: Iterable[str]) -> str:
    """Combine the fingerprints of a split's folds into one."""
    return hashlib.sha256(b"".join(map(bytes.fromhex, fold_fingerprints))).hexdigest()
