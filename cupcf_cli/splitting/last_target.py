"""`target: last`, which tests each user's last test row and gives the earlier ones as input (Gusak et al. 2025)."""

import numpy as np

from cupcf_cli.data.dataset import Dataset
from cupcf_cli.data.row_order import sort_rows_by_user
from cupcf_cli.errors import DataError, Parameter
from cupcf_cli.splitting.base import Split
from cupcf_cli.splitting.known_users import select_known_rows
from cupcf_cli.splitting.per_user import select_last_rows
from cupcf_cli.text.formatting import format_count


def hold_out_last_rows(dataset: Dataset, split: Split, seed: int) -> Split:
    """Move every test row but each user's last to the history. The seed breaks ties in time."""
    is_unordered = dataset.timestamps is None or np.isnan(dataset.timestamps[split.test_mask]).any()
    if is_unordered and not dataset.timestamp_error:
        raise DataError(
            t"{Parameter('target', 'last')} needs the order of the test rows. Give every file timestamps, or add "
            t"{Parameter('ordered', True)} if each user's rows are in time order."
        )
    rows = sort_rows_by_user(dataset, split.test_mask, seed, use_timestamps=True)
    test_mask = select_last_rows(dataset, rows, np.ones(len(dataset.user_ids)))
    return Split(split.train_mask, test_mask, split.history_mask | (split.test_mask & ~test_mask))


def describe_last_targets(dataset: Dataset, splits: list[Split], final_splits: list[Split], seed: int) -> str:
    """Describe the targets of `final_splits`, and count the users of `splits` who have none."""
    no_history_count = 0
    repeat_count = 0
    for split, final_split in zip(splits, final_splits, strict=True):
        last_split = hold_out_last_rows(dataset, split, seed)
        dropped_mask = last_split.test_mask & ~final_split.test_mask
        known_mask = select_known_rows(dataset.user_indices, last_split)
        no_history_count += int((dropped_mask & ~known_mask).sum())
        repeat_count += int((dropped_mask & known_mask).sum())
    dropped_users = [
        f"{format_count(count, 'user')} {reason}"
        for count, reason in ((no_history_count, "without an earlier row"), (repeat_count, "whose target is a repeat"))
        if count
    ]
    description = "each user's last test row as the target"
    return f"{description}, less {' and '.join(dropped_users)}" if dropped_users else description
