"""Find test rows whose user or item has no training or input row. Every method can only fall back for them."""

import numpy as np

from cupcf_cli.data.dataset import Dataset
from cupcf_cli.errors import DataError, Parameter
from cupcf_cli.kernels.types import BoolArray, IndexArray
from cupcf_cli.splitting.base import Split
from cupcf_cli.text.formatting import quote_value


def select_sharing_rows(entity_indices: IndexArray, row_mask: BoolArray) -> BoolArray:
    """Return every row whose entry of `entity_indices`, a user or an item, occurs in a row of `row_mask`."""
    is_present = np.zeros(entity_indices.max() + 1, bool)
    is_present[entity_indices[row_mask]] = True
    return is_present[entity_indices]


def select_known_rows(entity_indices: IndexArray, split: Split) -> BoolArray:
    """Return the test rows whose user or item also occurs in a training row or a history row."""
    return split.test_mask & select_sharing_rows(entity_indices, split.train_mask | split.history_mask)


def has_only_new_items(dataset: Dataset, split: Split) -> bool:
    """Whether there are test rows, and none of their items has a training row or a history row."""
    return bool(split.test_mask.any()) and not select_known_rows(dataset.item_indices, split).any()


def drop_unknown_users(dataset: Dataset, split: Split) -> Split:
    """Test only the users who have a training row or a history row."""
    return split._replace(test_mask=select_known_rows(dataset.user_indices, split))


def require_known_users(dataset: Dataset, split: Split, role: str = "test") -> None:
    """Raise DataError if no tested user has a training row or a history row. `role` names the tested rows."""
    if not select_known_rows(dataset.user_indices, split).any():
        test_id = dataset.user_ids[dataset.user_indices[split.test_mask.argmax()]]
        training_id = dataset.user_ids[dataset.user_indices[split.train_mask.argmax()]]
        raise DataError(
            t"No user in the {role} set has a training rating, so only the fallback would be measured. If they are new "
            t"users or sessions, pass {Parameter('target', 'last')}, which gives each one's earlier rows as input, "
            t"or give their input in {Parameter('history' if role == 'test' else 'validation_history', 'FILE')}. "
            t"Otherwise check the ids, which are matched as text: the {role} set has {quote_value(test_id)}, and the "
            t"training set {quote_value(training_id)}. {Parameter('unknown_users', True)} tests them anyway."
        )
