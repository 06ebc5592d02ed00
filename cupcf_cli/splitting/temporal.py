"""A global temporal split: train on the past and test on the future."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Self

import numpy as np

from cupcf_cli.config.schema import Config
from cupcf_cli.data.dataset import Dataset
from cupcf_cli.data.repeats import count_interactions
from cupcf_cli.errors import ConfigError, DataError, Message, Parameter
from cupcf_cli.kernels.types import BoolArray, FloatArray
from cupcf_cli.splitting.base import VALIDATION_FRACTION, PreparedData, Split, Splitter
from cupcf_cli.splitting.known_users import drop_unknown_users, require_known_users
from cupcf_cli.splitting.last_target import describe_last_targets, hold_out_last_rows
from cupcf_cli.text.formatting import format_count, quote_value
lazy from cupcf_cli.data.readers.timestamps import parse_timestamp


@dataclass(frozen=True, kw_only=True)
class TemporalSplitter(Splitter):
    """Test adjacent time windows, each of which is a fold that trains on everything before it.

    Attributes:
        window_count: The number of windows, counted back from the end, that each have `test_fraction` of the rows.
        cuts: In place of those, the time at which each window starts.
        date_order: The order of the data's dates, which also applies to a numeric cut such as 31012024.
        targets_last: Whether only each user's last row in a window is tested, with the earlier ones as input.
        allows_unknown_users: Whether to test users without an earlier row. They can be most of the test rows, and
            every method falls back for them.
    """

    name = "time"
    config_keys = ("holdout", "cut", "folds", "target", "unknown_users")
    implied_by = ("holdout", "cut", "target")
    default_fold_count = 1
    validation_rule = "the latest tenth of the training ratings"
    test_fraction: float = 0.2
    window_count: int = 1
    cuts: tuple[str, ...] = ()
    date_order: str | None = None
    targets_last: bool = False
    allows_unknown_users: bool = False

    @classmethod
    def from_config(cls, config: Config) -> Self:
        split = config.split
        if not split.cut and round(split.folds * split.holdout, 9) >= 1:
            raise ConfigError(
                t"{split.folds} windows of {split.holdout:.0%} each leave no training rows. "
                t"Lower {Parameter('holdout')} or {Parameter('folds')}."
            )
        return cls(
            seed=config.training.seeds[0],
            test_fraction=split.holdout,
            window_count=split.folds,
            cuts=split.cut,
            date_order=config.data.dates,
            targets_last=split.target == "last",
            allows_unknown_users=split.unknown_users,
        )

    @property
    def split_count(self) -> int:
        return len(self.cuts) or self.window_count

    @property
    def has_histories(self) -> bool:
        return self.targets_last

    @property
    def drops_rows(self) -> bool:
        return True

    def is_temporal(self, dataset: Dataset) -> bool:
        return True

    def create_split(self, dataset: Dataset, split_index: int, row_mask: BoolArray) -> Split:
        timestamps = _require_global_timestamps(dataset)
        if self.cuts:
            starts = np.sort([self._resolve_cut(cut, timestamps.min(), timestamps.max()) for cut in self.cuts])
        else:
            # Rows with equal timestamps stay together, so all training rows precede all test rows.
            fractions = 1 - self.test_fraction * np.arange(self.window_count, 0, -1)
            ends = np.quantile(timestamps[row_mask], fractions.round(12), method="inverted_cdf")
            starts = np.nextafter(ends, np.inf)
        start, end = np.append(starts, np.inf)[split_index : split_index + 2]
        row_mask = row_mask & (timestamps < end)
        test_mask = row_mask & (timestamps >= start)
        if self.split_count > 1 and not test_mask.any():
            raise DataError(
                t"Window {split_index + 1} of {self.split_count} has no rows. "
                t"Change {Parameter('cut' if self.cuts else 'holdout')}."
            )
        return Split.from_test_mask(row_mask, test_mask)

    def validate_split(self, dataset: Dataset, split: Split) -> None:
        if split.test_mask.any() and not (self.allows_unknown_users or self.targets_last):
            require_known_users(dataset, split)

    def select_targets(self, dataset: Dataset, split: Split) -> Split:
        if self.targets_last:
            split = hold_out_last_rows(dataset, split, self.seed)
        split = super().select_targets(dataset, split)
        return split if self.allows_unknown_users else drop_unknown_users(dataset, split)

    def get_validation_splitter(self, dataset: Dataset) -> Splitter:
        return replace(self, test_fraction=VALIDATION_FRACTION, window_count=1, cuts=())

    def describe(self, data: PreparedData) -> str:
        dataset = data.dataset
        final_splits = [data.create_split(self, index) for index in range(self.split_count)]
        past_mask = data.splits[0].train_mask | data.splits[0].history_mask
        fraction = 1 - count_interactions(dataset, past_mask) / count_interactions(dataset)
        population = " of distinct user-item pairs" if data.had_duplicates else ""
        description = f"the latest {100 * fraction:.3g}%{population} held out"
        if self.split_count > 1:
            description += f" in {self.split_count} adjacent windows"
        if self.cuts:
            description += f", from {', '.join(self.cuts)} on"
        if self.targets_last:
            return f"{description}, with {describe_last_targets(dataset, data.splits, final_splits, self.seed)}"
        dropped_count = sum(
            int(Splitter.select_targets(self, dataset, split).test_mask.sum() - final_split.test_mask.sum())
            for split, final_split in zip(data.splits, final_splits, strict=True)
        )
        if dropped_count:
            description += f", less {format_count(dropped_count, 'rating')} of users unknown in training"
        return description

    def _resolve_cut(self, text: str, earliest: float, latest: float) -> float:
        cut = parse_cut(text, t"{Parameter('cut')}")
        if not earliest < cut <= latest:
            cut = parse_timestamp(cut, self.date_order)  # The number may be in the file's unit, such as milliseconds.
        if not earliest < cut <= latest:
            raise DataError(
                t"The cut {text} leaves no {'test' if cut > latest else 'training'} ratings: the timestamps run from "
                t"{earliest:.15g} to {latest:.15g}, and the cut is at {cut:.15g}. Dates and Unix times are in seconds "
                t"since 1970. Move {Parameter('cut')}."
            )
        return cut


def parse_cut(text: str, source: Message) -> float:
    """Parse a number, or an ISO date as Unix time. A date without a zone is in UTC. `source` starts the error."""
    with suppress(ValueError):
        return float(text)
    try:
        date = datetime.fromisoformat(text)
    except ValueError:
        raise ConfigError(t"{source}: {quote_value(text)} is neither a number nor a date such as 2020-01-31.") from None
    return date.replace(tzinfo=date.tzinfo or UTC).timestamp()


def _require_global_timestamps(dataset: Dataset) -> FloatArray:
    if dataset.has_positional_timestamps:
        raise DataError(
            t"Cannot split by time: {Parameter('ordered', True)} orders only each user's own rows. Use "
            t"{Parameter('split', 'per-user-time')} or {Parameter('split', 'leave-one-out')}."
        )
    if dataset.timestamps is None:
        cause = dataset.timestamp_error or "the data has no timestamps"
        raise DataError(t"Cannot split by time: {cause}. Correct the timestamps or change {Parameter('split')}.")
    return dataset.timestamps
