"""A split that is given as separate files."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from cupcf_cli.config.schema import SPLIT_FILE_KEYS, Config
from cupcf_cli.data.dataset import Dataset, FileRole
from cupcf_cli.errors import DataError, Parameter
from cupcf_cli.kernels.types import BoolArray
from cupcf_cli.splitting.base import PreparedData, Split, Splitter
from cupcf_cli.splitting.inference import infer_held_out_items, infer_splitter
from cupcf_cli.splitting.known_users import (
    drop_unknown_users,
    has_only_new_items,
    require_known_users,
    select_sharing_rows,
)
from cupcf_cli.splitting.last_target import describe_last_targets, hold_out_last_rows
from cupcf_cli.text.formatting import quote_value


@dataclass(frozen=True, kw_only=True)
class _FileSplitter(Splitter):
    """Test the rows of the file `test_role`, with those of the file `history_role` as input."""

    test_role: ClassVar[FileRole]
    history_role: ClassVar[FileRole]
    targets_last: bool = False
    allows_unknown_users: bool = False

    def has_new_items(self, dataset: Dataset, split: Split) -> bool:
        """Only item features can rank a file of new items. Without them, such items are misses as usual."""
        is_allowed = self.allows_unknown_users and dataset.item_features is not None
        return is_allowed and has_only_new_items(dataset, split)

    def splits_events(self, dataset: Dataset) -> bool:
        return True

    def create_split(self, dataset: Dataset, split_index: int, row_mask: BoolArray) -> Split:
        return Split._make(mask & row_mask for mask in Split.from_files(dataset, self.test_role, self.history_role))

    def validate_split(self, dataset: Dataset, split: Split) -> None:
        users = dataset.user_indices
        role = self.test_role.key
        if split.history_mask.any() and not (split.test_mask & select_sharing_rows(users, split.history_mask)).any():
            history_id = dataset.user_ids[users[split.history_mask.argmax()]]
            test_id = dataset.user_ids[users[split.test_mask.argmax()]]
            raise DataError(
                t"{Parameter(self.history_role.key)} has none of the users of {Parameter(role)}: it has "
                t"{quote_value(history_id)}, and the other {quote_value(test_id)}. Pass the {role} users' input rows."
            )
        if self.allows_unknown_users:
            return
        require_known_users(dataset, self._assign_input(dataset, split), role)
        if not (split.test_mask & select_sharing_rows(dataset.item_indices, split.train_mask)).any():
            raise DataError(
                t"No item in the {role} set has a training rating. Check that both files have the same columns. If the "
                t"items are new, pass {Parameter('unknown_users', True)}, and {Parameter('item_features')} to draw the "
                t"lists from them."
            )

    def select_targets(self, dataset: Dataset, split: Split) -> Split:
        split = super().select_targets(dataset, self._assign_input(dataset, split))
        return drop_unknown_users(dataset, split) if self.targets_last and not self.allows_unknown_users else split

    def _assign_input(self, dataset: Dataset, split: Split) -> Split:
        return hold_out_last_rows(dataset, split, self.seed) if self.targets_last else split


@dataclass(frozen=True, kw_only=True)
class ValidationFileSplitter(_FileSplitter):
    """Validate on the rows of the validation file. `follows_training` is whether the test file's shape is temporal."""

    name = "files"
    validation_rule = "the rows of the validation file"
    test_role = FileRole.VALIDATION
    history_role = FileRole.VALIDATION_HISTORY
    follows_training: bool = False

    def is_temporal(self, dataset: Dataset) -> bool:
        return self.follows_training

    def validate_split(self, dataset: Dataset, split: Split) -> None:
        if split.test_mask.any():
            super().validate_split(dataset, split)
        if not self.select_targets(dataset, split).test_mask.any():
            raise DataError(
                t"{Parameter('validation')} has no row left to score: each repeats a training row or is filtered out. "
                t"Pass rows that {Parameter('data')} lacks."
            )

    def select_targets(self, dataset: Dataset, split: Split) -> Split:
        split = super().select_targets(dataset, split)
        return split if self.allows_unknown_users else drop_unknown_users(dataset, split)

    def describe(self, data: PreparedData) -> str:
        return "own validation file"


@dataclass(frozen=True, kw_only=True)
class PredefinedSplitter(_FileSplitter):
    """Test the rows of the test file. The rows of the validation files are training rows, until they are held out.

    Attributes:
        has_events: Whether the config treats rows as events, which can recur, and not as ratings.
        file_keys: The config keys of the files that are given.
    """

    name = "files"
    config_keys = (*SPLIT_FILE_KEYS, "target", "unknown_users")
    implied_by = SPLIT_FILE_KEYS
    test_role = FileRole.TEST
    history_role = FileRole.HISTORY
    has_events: bool = False
    allows_repeats: bool = False
    file_keys: frozenset[str] = frozenset()

    @classmethod
    def from_config(cls, config: Config) -> Self:
        targets_last = config.split.target == "last"
        return cls(
            seed=config.training.seeds[0],
            targets_last=targets_last,
            allows_unknown_users=config.split.unknown_users,
            has_events=config.data.discards_ratings or config.data.allow_repeats or targets_last,
            allows_repeats=config.data.allow_repeats,
            file_keys=frozenset(key for key in SPLIT_FILE_KEYS if config.get_value(key) is not None),
        )

    @property
    def has_histories(self) -> bool:
        return self.targets_last or not self.file_keys.isdisjoint({"history", "validation_history"})

    def is_temporal(self, dataset: Dataset) -> bool:
        """A test file of events is the future, unless every row of it only copies a row of the data."""
        test_mask = dataset.test_file_mask
        if test_mask is None or not (dataset.implicit or self.has_events):
            return False
        # The rows of a pair are in their original order, so a test row follows the data's last row of that pair.
        rows, pair_keys = dataset.duplicate_rows
        is_copy = test_mask[rows[1:]] & (pair_keys[1:] == pair_keys[:-1])
        if dataset.global_timestamps is not None:
            is_copy &= ~(np.diff(dataset.global_timestamps[rows]) > 0)
        elif self.allows_repeats:
            return True
        return bool(is_copy.sum() < test_mask.sum())

    def validate_split(self, dataset: Dataset, split: Split) -> None:
        if split.test_mask.any():
            super().validate_split(dataset, split)
        if "validation" in self.file_keys:
            splitter = self.get_validation_splitter(dataset)
            splitter.validate_split(dataset, splitter.create_split(dataset, 0, split.train_mask))

    def get_validation_splitter(self, dataset: Dataset) -> Splitter:
        if dataset.file_roles is None:  # A model that is fitted to all the data has no test file to imitate.
            return super().get_validation_splitter(dataset)
        split = self._assign_input(dataset, Split.from_files(dataset))
        if self.has_new_items(dataset, split):
            inferred_splitter = infer_held_out_items(dataset, split, self.seed)
        else:
            inferred_splitter = infer_splitter(dataset, split, self.seed, self.allows_unknown_users)
        if "validation" not in self.file_keys:
            return inferred_splitter
        return ValidationFileSplitter(
            seed=self.seed,
            targets_last=self.targets_last,
            allows_unknown_users=self.allows_unknown_users,
            follows_training=inferred_splitter.is_temporal(dataset),
        )

    def describe(self, data: PreparedData) -> str:
        roles = "training, validation" if "validation" in self.file_keys else "training"
        description = f"own {roles} and test files"
        if "history" in self.file_keys:
            description += ", with the test users' input in a history file"
        if self.has_new_items(data.dataset, data.splits[0]):
            description += ", with the new items as the candidates"
        if self.targets_last:
            targets = describe_last_targets(data.dataset, data.splits, [data.create_split(self, 0)], self.seed)
            description += f", with {targets}"
        return description
