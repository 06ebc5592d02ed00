"""Data caches of earlier releases still open. Never regenerate a released format in `stored/`."""

import shutil
from dataclasses import replace

import pytest

from cupcf_cli.data.datasets import cache
from cupcf_cli.data.datasets.catalog import NAMED_DATASETS
from support.samples import ROOT, to_rows


@pytest.fixture(autouse=True)
def _copy_stored_files():
    shutil.copytree(ROOT / "tests" / "stored", "stored")


def test_cache_loads_format_1():
    shutil.copytree("stored/format-1", "cache")
    dataset = cache.read_dataset(replace(NAMED_DATASETS["ml-100k"], name="tiny"))
    assert (to_rows(dataset), dataset.titles) == ([("1", "7", 4.5), ("2", "7", 1)], {"7": "Seven"})
    assert dataset.timestamps.tolist() == [5, 6]
    assert dataset.user_features.to_matrix(["1", "2"]).toarray().tolist() == [[-1, 1, 0, 1], [1, 0, 1, 1]]


def test_cache_loads_format_2():
    shutil.copytree("stored/format-2", "cache")
    dataset = cache.read_dataset(replace(NAMED_DATASETS["ncf-ml-1m"], name="tiny"))
    assert to_rows(dataset) == [("1", "7", 4), ("2", "8", 1), ("1", "8", 5)]
    assert (dataset.test_file_mask.tolist(), dataset.negatives_text) == ([False, False, True], "(1,8)\t7\n")


def test_cache_loads_format_3():
    shutil.copytree("stored/format-3", "cache")
    dataset = cache.read_dataset(replace(NAMED_DATASETS["ml-100k"], name="tiny"))
    assert to_rows(dataset) == [("1", "7", 4), ("2", "8", 1)]
    assert dataset.user_features.to_matrix(["1", "2"]).toarray().tolist() == [[-1], [1]]
    assert dataset.item_features.to_matrix(["7", "8"]).toarray().tolist() == [[1, 0], [1, 1]]
    assert dataset.trust.to_matrix(["1", "3"]).toarray().tolist() == [[0, 0.5], [0, 0]]
