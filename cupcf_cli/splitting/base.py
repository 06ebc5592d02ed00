"""The `Splitter` interface, the `Split` values that it creates, and the filtered data that it is applied to."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Self

import numpy as np

from cupcf_cli.config.schema import DEFAULT_SEED, Config, SplitConfig
from cupcf_cli.data.dataset import Dataset, FileRole
from cupcf_cli.data.repeats import select_distinct_pairs, select_interactions, select_same_pairs
from cupcf_cli.errors import DataError, Parameter
from cupcf_cli.kernels.types import BoolArray

type Labels = frozendict[str, int | float | str]
"""Values that identify a fold in the results, such as its data set, seed and number."""

VALIDATION_FRACTION = 0.1
VALIDATION_STREAM = 1
"""With the seed, this selects a random stream that is independent of the test split's."""


class Split(NamedTuple):
    """Disjoint row masks over a data set.

    Attributes:
        train_mask: The rows that models are fitted on. They are also their users' input at inference.
        test_mask: The rows that are predicted.
        history_mask: Further input at inference, on which no model is fitted.
    """

    train_mask: BoolArray
    test_mask: BoolArray
    history_mask: BoolArray

    @classmethod
    def from_test_mask(cls, row_mask: BoolArray, test_mask: BoolArray) -> Self:
        """Create the split in which all other rows of `row_mask` are training rows."""
        return cls(row_mask & ~test_mask, test_mask, np.zeros(len(row_mask), bool))

    @classmethod
    def from_files(
        cls, dataset: Dataset, test_role: FileRole = FileRole.TEST, history_role: FileRole = FileRole.HISTORY
    ) -> Self:
        """Create the split that holds out the rows of two files. Without files, all rows are training rows."""
        roles = np.full(len(dataset), FileRole.TRAIN, np.uint8) if dataset.file_roles is None else dataset.file_roles
        return cls((roles != test_role) & (roles != history_role), roles == test_role, roles == history_role)


@dataclass(frozen=True, kw_only=True)
class Splitter(ABC):
    """A rule that divides rows into training and test rows. Subclasses implement `create_split` and `describe`.

    Attributes:
        name: Its value of the config key `split`.
        config_keys: The keys of `SplitConfig` that it reads.
        implied_by: Those keys that select it when the config names no splitter that reads them.
        default_fold_count: The value of the key `folds` if it is not set. If that is 1, the splitter also allows 1.
        is_per_user: Whether it holds out a number of each user's rows.
        is_random: Whether its splits depend on the seed, which table titles then state.
        fixes_history_size: Whether test users have a set number of training rows, so that errors by user activity
            are grouped by exact size.
        validation_rule: What it holds out when it serves as a validation splitter, for the protocol paragraph.
    """

    name: ClassVar[str]
    config_keys: ClassVar[tuple[str, ...]] = ()
    implied_by: ClassVar[tuple[str, ...]] = ()
    default_fold_count: ClassVar[int] = SplitConfig.folds
    is_per_user: ClassVar[bool] = False
    is_random: ClassVar[bool] = False
    fixes_history_size: ClassVar[bool] = False
    validation_rule: ClassVar[str] = ""
    seed: int = DEFAULT_SEED

    @classmethod
    def from_config(cls, config: Config) -> Self:
        """Create the splitter from its `config_keys` and the config's first seed."""
        return cls(seed=config.training.seeds[0])

    @abstractmethod
    def create_split(self, dataset: Dataset, split_index: int, row_mask: BoolArray) -> Split:
        """Divide the rows in `row_mask`. `split_index` is below `split_count`."""

    @abstractmethod
    def describe(self, data: PreparedData) -> str:
        """Describe the split for table titles."""

    @property
    def split_count(self) -> int:
        """The number of folds."""
        return 1

    def expand_variants(self) -> list[tuple[Splitter, Labels]]:
        """Return the splitters that this one stands for, each with the labels that distinguish its results."""
        return [(self, frozendict())]

    @property
    def has_histories(self) -> bool:
        """Whether users are scored from history rows, on which no model is fitted."""
        return False

    @property
    def drops_rows(self) -> bool:
        """Whether it may drop held-out rows. Its description counts them, so CSV output shows that as a note."""
        return self.has_histories

    def is_temporal(self, dataset: Dataset) -> bool:
        """Whether each user's test rows follow their training rows."""
        return False

    def has_new_items(self, dataset: Dataset, split: Split) -> bool:
        """Whether `split` holds out whole items, so that lists are drawn from its test items."""
        return False

    def splits_events(self, dataset: Dataset) -> bool:
        """Whether it divides the rows as they were read, before any filter. Otherwise it divides distinct pairs."""
        return self.is_temporal(dataset)

    def split_rows(self, dataset: Dataset, split_index: int, row_mask: BoolArray) -> Split:
        """Call `create_split`. If that divides distinct pairs, each revisit goes where its pair goes."""
        if self.splits_events(dataset) or dataset.allows_repeats:
            return self.create_split(dataset, split_index, row_mask)
        split = self.create_split(dataset, split_index, select_distinct_pairs(dataset, row_mask))
        return Split._make(row_mask & select_same_pairs(dataset, mask) for mask in split)

    def validate_split(self, dataset: Dataset, split: Split) -> None:
        """Raise DataError if a split of the filtered data cannot be evaluated."""
        if not self.splits_events(dataset):
            require_rows(self, split)

    def select_targets(self, dataset: Dataset, split: Split) -> Split:
        """Keep the test rows that are evaluated: one of each pair that is new to its user, or that may be repeated."""
        test_mask = split.test_mask
        if not dataset.allows_repeats:
            test_mask = test_mask & ~select_same_pairs(dataset, split.train_mask | split.history_mask)
        return split._replace(test_mask=select_interactions(dataset, test_mask))

    def get_validation_splitter(self, dataset: Dataset) -> Splitter:
        """Return the splitter that divides the training rows for hyperparameter selection."""
        return RandomHoldoutSplitter(seed=self.seed)


@dataclass(frozen=True, kw_only=True)
class RandomHoldoutSplitter(Splitter):
    """Hold out a random tenth of the rows. This is the default validation splitter."""

    is_random = True
    validation_rule = "a random tenth of the training ratings"

    def create_split(self, dataset: Dataset, split_index: int, row_mask: BoolArray) -> Split:
        rows = np.random.RandomState([self.seed, VALIDATION_STREAM]).permutation(np.flatnonzero(row_mask))
        test_mask = np.zeros(len(dataset), bool)
        test_mask[rows[: max(1, round(VALIDATION_FRACTION * len(rows)))]] = True
        return Split.from_test_mask(row_mask, test_mask)

    def describe(self, data: PreparedData) -> str:
        return "a random tenth held out"


@dataclass(frozen=True, eq=False)
class PreparedData:
    """A filtered data set, with the splits that preceded the filters.

    Attributes:
        dataset: The rows that passed the filters in some fold. A pair recurs only as a revisit or an allowed repeat.
        splits: Each fold's split, if the splitter divides events.
        had_duplicates: Whether rows that repeat a pair count as one.
        core_of: If a k-core was taken, which rows counted toward it: "training" or "all".
    """

    dataset: Dataset
    splits: list[Split] = field(default_factory=list)
    had_duplicates: bool = False
    core_of: str | None = None

    def create_split(self, splitter: Splitter, split_index: int) -> Split:
        """Return one fold's split. If it preceded the filters, they may have left it no test rows."""
        if self.splits:
            split = self.splits[split_index]
        else:
            split = splitter.split_rows(self.dataset, split_index, self.dataset.select_all())
        splitter.validate_split(self.dataset, split)
        return splitter.select_targets(self.dataset, split)


def format_label(value: float | str) -> str:
    """Format a label's value as CSV files have it."""
    return f"{value:g}" if isinstance(value, float) else str(value)


def require_rows(splitter: Splitter, split: Split) -> None:
    """Raise DataError if `split` has no training rows or no test rows."""
    for role, row_mask in (("training", split.train_mask), ("test", split.test_mask)):
        if not row_mask.any():
            raise DataError(
                t"The split '{splitter.name}' leaves no {role} ratings. Choose another with {Parameter('split')}."
            )
