"""The k-fold, given-N and predefined splitters, and splitters that are added to the registry."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import surprise

import cupcf_cli as cf
from cupcf_cli.splitting.base import Split, Splitter
from cupcf_cli.splitting.given_n import GivenNSplitter
from cupcf_cli.splitting.kfold import KFoldSplitter
from cupcf_cli.splitting.registry import SPLITTERS
from support.samples import generate_rows, to_csv_text, to_dataframe, to_dataset


def select_test_rows(splitter, dataset, split_index):
    return splitter.create_split(dataset, split_index, dataset.select_all()).test_mask


@pytest.mark.parametrize("seed", [0, 42])
def test_kfold_splitter_matches_surprise(seed):
    rows = generate_rows(13, 11, seed=0)
    surprise_dataset = surprise.Dataset.load_from_df(pd.DataFrame(rows), surprise.Reader())
    for split_index, (_, expected_rows) in enumerate(surprise.model_selection.KFold(5, seed).split(surprise_dataset)):
        test_mask = select_test_rows(KFoldSplitter(seed=seed), to_dataset(rows), split_index)
        assert {rows[row_index] for row_index in np.flatnonzero(test_mask)} == set(expected_rows)


def test_given_n_splitter_tests_each_user_once_and_keeps_n_ratings():
    dataset = to_dataset(generate_rows(20, 12, seed=1))
    rating_counts = np.bincount(dataset.user_indices)
    for splitter, labels in GivenNSplitter(fold_count=4, given_counts=(1, 4)).expand_variants():
        test_masks = [select_test_rows(splitter, dataset, split_index) for split_index in range(4)]
        test_counts = np.array([np.bincount(dataset.user_indices, test_mask) for test_mask in test_masks])
        assert np.array_equal((test_counts > 0).sum(axis=0), rating_counts > 4)
        assert np.array_equal(test_counts.sum(axis=0), np.where(rating_counts > 4, rating_counts - labels["given"], 0))


def test_official_split_rejects_data_sorted_by_user(cupcf, ratings_file):
    Path("sorted.csv").write_text(to_csv_text(sorted(generate_rows(30, 20, seed=1))))
    assert "sorted by user" in cupcf.read_error("evaluate --data sorted.csv --split official")
    cupcf(f"evaluate --data {ratings_file} --split official")


def test_predefined_split_rejects_a_test_file_without_known_users(cupcf, ratings_file):
    Path("test.csv").write_text(to_csv_text([(7.0, 1, 3), (8.0, 2, 4)]))
    assert "test.csv has '7.0'" in cupcf.read_error(f"evaluate --data {ratings_file} --test test.csv")


def test_evaluate_uses_a_splitter_added_to_the_registry(monkeypatch):
    class AlternatingSplitter(Splitter):
        name = "alternating"
        split_count = 2

        def create_split(self, dataset, split_index, row_mask):
            return Split.from_test_mask(row_mask, row_mask & (np.arange(len(dataset)) % 2 == split_index))

        def describe(self, data):
            return "alternating rows"

    monkeypatch.setitem(SPLITTERS, AlternatingSplitter.name, AlternatingSplitter)
    frame = to_dataframe(generate_rows(20, 15, seed=1))

    metrics = cf.evaluate(data=frame, split="alternating", methods="global-mean").metrics

    even_ratings = frame.rating[::2]
    odd_ratings = frame.rating[1::2]
    expected = [abs(even_ratings - odd_ratings.mean()).mean(), abs(odd_ratings - even_ratings.mean()).mean()]
    assert metrics.query("metric == 'mae'").value.tolist() == pytest.approx(expected)
