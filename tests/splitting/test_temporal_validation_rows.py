"""The rows that the time-ordered splitters hold out for validation."""

from dataclasses import replace

import numpy as np
import pytest

from cupcf_cli.splitting.registry import SPLITTERS
from support.dense_scores import SEQUENCE_ROWS
from support.samples import prepare_fold, to_dataset


@pytest.mark.parametrize(("is_validation", "expected_rows"), [(False, [1, 5]), (True, [0, 3])])
def test_leave_one_out_tests_the_last_row_and_validates_on_the_previous(is_validation, expected_rows):
    rows = [(user, item, 1) for user in (1, 2) for item in (1, 2, 3)] + [(3, 1, 1)]
    dataset = to_dataset(rows, timestamps=np.array([5.0, 9, 1, 3, 2, 4, 7]))
    fold = prepare_fold(dataset, SPLITTERS["leave-one-out"](), is_validation=is_validation)
    assert fold.test.row_numbers.tolist() == expected_rows


def test_temporal_split_validates_on_the_latest_training_rows():
    dataset = to_dataset([(item % 2, item, 1) for item in range(25)], timestamps=np.arange(25.0))
    assert prepare_fold(dataset, SPLITTERS["time"](), is_validation=True).test.row_numbers.tolist() == [18, 19]


def test_training_set_breaks_timestamp_ties_as_leave_one_out_does():
    dataset = to_dataset(SEQUENCE_ROWS, timestamps=np.zeros(len(SEQUENCE_ROWS)))
    orders = []
    for seed in (1, 2):
        fold = prepare_fold(dataset, SPLITTERS["leave-one-out"](seed=seed))
        indptr, items, _ = fold.train.chronological_ratings
        validation_mask = replace(fold.spec, is_validation=True).create_split(fold.data).test_mask
        validation_items = dataset.item_indices[validation_mask][np.argsort(dataset.user_indices[validation_mask])]
        assert items[indptr[1:-1] - 1].tolist() == validation_items.tolist()
        assert (np.diff(items[: indptr[1]].astype(int)) < 0).any()
        orders.append(items.tolist())
    assert orders[0] != orders[1]
