"""Sampled and file-based negatives, and the inputs on which they could inflate a sampled metric."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import cupcf_cli as cf
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.evaluation.negative_sampling import SampledNegatives
from cupcf_cli.evaluation.test_set import TestSet
from support.samples import ROWS_STRATEGY, generate_rows, to_csv_text, to_dataframe, to_dataset

# User 0 has only item 0. Items 1 to 4 have 4, 3, 2 and 1 users.
TRAIN = to_dataframe([(0, 0, 1), *((user, item, 1) for item in range(1, 5) for user in range(1, 6 - item))])


def compute_sampled_hit_rates(method, test_pairs, negatives=3, **settings):
    """Return the sampled hit rate at list lengths 1, 2 and 3."""
    test = to_dataframe([(user, item, 1) for user, item in test_pairs])
    results = cf.evaluate(
        data=TRAIN, test=test, methods=method, negatives=negatives, top_n=[1, 2, 3], implicit=True, **settings
    )
    return results.metrics.query("metric == 'sampled_hit_rate'").value.tolist()


@given(rows=ROWS_STRATEGY, count=st.integers(1, 12), requires_full_count=st.booleans())
def test_sampled_negatives_are_distinct_unrated_training_items(rows, count, requires_full_count):
    dataset = to_dataset(rows)
    test_mask = np.arange(len(dataset)) % 3 == 1
    assume(test_mask.any())
    test = TestSet.from_dataset(dataset, test_mask, TrainingSet.from_dataset(dataset, ~test_mask))
    catalog = set(dataset.item_indices[~test_mask])
    candidate_sets = [catalog - set(dataset.item_indices[dataset.user_indices == user]) for user in test.users]
    negatives = SampledNegatives(count, 1, requires_full_count)
    if requires_full_count and max(map(len, candidate_sets)) < count:
        with pytest.raises(cf.DataError) as error_info:
            negatives.select_items(test, dataset)
        assert (error_info.value.parameter, error_info.value.value) == ("negatives", count)
        return

    indptr, items = negatives.select_items(test, dataset)
    for sample, candidates in zip(np.split(items, indptr[1:-1]), candidate_sets, strict=True):
        is_dropped = requires_full_count and len(candidates) < count
        expected_count = 0 if is_dropped else min(count, len(candidates))
        assert set(sample) <= candidates
        assert len(set(sample)) == len(sample) == expected_count


def test_cold_item_ranks_last_whatever_its_score():
    @cf.method("rarest")
    class RarestFirst:
        def __init__(self, train):
            self.item_scores = 1 / (1 + train.item.size)

        def score(self, users):
            return np.tile(self.item_scores, (len(users), 1))

    assert compute_sampled_hit_rates(RarestFirst, [(0, 4)]) == [1, 1, 1]
    assert compute_sampled_hit_rates(RarestFirst, [(0, 9)], unknown_users=True) == [0, 0, 0]
    Path("test.negative").write_text("(0,4) 1 2 9\n")
    assert compute_sampled_hit_rates(RarestFirst, [(0, 4)], "test.negative") == [1, 1, 1]


def test_users_with_too_few_candidates_are_dropped():
    # User 1 lacks only item 0, which has no negatives and would always be a hit. User 0's test item has three.
    assert compute_sampled_hit_rates("popular", [(0, 1), (1, 0)]) == [1, 1, 1]
    assert compute_sampled_hit_rates("popular", [(0, 2), (1, 0)]) == [0, 1, 1]
    with pytest.raises(cf.DataError, match="no test user has more than 3") as error_info:
        compute_sampled_hit_rates("popular", [(0, 2), (1, 0)], negatives=4)
    assert error_info.value.parameter == "negatives"


def test_tuning_by_a_sampled_metric_keeps_users_with_few_candidates(cupcf):
    rows = [(user, item, 1) for user, item, _ in generate_rows(40, 30, seed=3) if item < 12 or user % 5 == 0]
    Path("events.csv").write_text(to_csv_text(rows))
    command = "evaluate --data events.csv --implicit --split leave-one-out --negatives 5 --format csv --method"
    assert "chose beta=0" in cupcf(command, "rp3beta:beta=4/0,tune=sampled_ndcg@10").stderr


def test_negatives_file_that_lists_the_test_item_ignores_it():
    Path("test.negative").write_text("(0,1) 1 2 3\n")
    assert compute_sampled_hit_rates("popular", [(0, 1)], "test.negative") == [1, 1, 1]


@pytest.mark.parametrize(
    ("text", "test_pairs", "expected_text"),
    [
        ("0 1 2 3\n", [(0, 1)], "line 1"),
        ("(0,1) 7 8\n", [(0, 1)], "Most items"),
        ("(0,2) 3 4\n", [(0, 1)], "no line for 1 test pair"),
        ("(0,1) 3 4\n(0,2) 3 4\n", [(0, 1), (0, 2)], "only one test item"),
        ("(0,1) 1\n", [(0, 1)], "no negative items"),
    ],
)
def test_invalid_negatives_file_is_rejected(text, test_pairs, expected_text):
    Path("test.negative").write_text(text)
    with pytest.raises(cf.DataError, match=expected_text):
        compute_sampled_hit_rates("popular", test_pairs, "test.negative")
