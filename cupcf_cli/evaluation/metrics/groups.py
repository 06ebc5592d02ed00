"""The groups of users or items that a metric can be restricted to, as in `ndcg[6-10]` and `catalogue_recall[tail]`."""

import math
import re
from enum import StrEnum, auto
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.evaluation.test_set import TestSet
from cupcf_cli.kernels.types import BoolArray

type Group = ActivityRange | PopularityGroup

ACTIVITY_BIN_EDGES = (0, 1, 3, 6, 11, 21, 51, 101, 201, math.inf)
_RANGE_PATTERN = re.compile(r"(?P<low>[0-9]{1,9})(-(?P<high>[0-9]{1,9})|(?P<unbounded>\+))?")


class ActivityRange(NamedTuple):
    """The users whose activity is from `low` to `high`, inclusive. `high` may be infinite."""

    low: float
    high: float

    def __str__(self) -> str:
        if self.high == math.inf:
            return f"{self.low}+"
        return str(self.low) if self.low == self.high else f"{self.low}-{self.high}"

    def get_user_mask(self, test: TestSet) -> BoolArray:
        """Return which of `test.users` are in the range."""
        activity = test.history_sizes
        return (activity >= self.low) & (activity <= self.high)

    def get_pair_mask(self, test: TestSet) -> BoolArray:
        """Return which test pairs are of a user in the range."""
        return self.get_user_mask(test).take(test.pair_user_positions)


class PopularityGroup(StrEnum):
    """The head is the most popular fifth of the training items, rounded up. The tail is every other item."""

    HEAD = auto()
    TAIL = auto()

    def get_item_mask(self, train: TrainingSet) -> BoolArray:
        """Return which items are in the group."""
        head_size = math.ceil(len(train.items_by_popularity) / 5)
        is_in_head = np.zeros(train.n_items, bool)
        is_in_head[train.items_by_popularity[:head_size]] = True
        return is_in_head if self is PopularityGroup.HEAD else ~is_in_head

    def get_pair_mask(self, test: TestSet) -> BoolArray:
        """Return which test pairs are of an item in the group."""
        return self.get_item_mask(test.train).take(test.queries.items)


def list_activity_ranges(test: TestSet, is_exact: bool) -> list[ActivityRange]:
    """List the standard ranges or, with `is_exact`, a range for each distinct activity of the test users."""
    if is_exact:
        return [ActivityRange(count, count) for count in np.unique(test.history_sizes).astype(int).tolist()]
    return [ActivityRange(start, stop - 1) for start, stop in pairwise(ACTIVITY_BIN_EDGES)]


def parse_group(text: str) -> Group | None:
    """Parse `6-10`, `3`, `201+`, `head` or `tail`. Return None for any other text."""
    if text in PopularityGroup:
        return PopularityGroup(text)
    match = _RANGE_PATTERN.fullmatch(text)
    if match is None:
        return None
    low = int(match["low"])
    high = math.inf if match["unbounded"] else int(match["high"] or low)
    return ActivityRange(low, high) if low <= high else None
