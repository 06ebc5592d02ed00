"""Files in which each line lists one user's items."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cupcf_cli.data.read_options import ReadOptions
from cupcf_cli.data.readers.reader import read_ratings
from support.samples import to_rows

RANDOM = np.random.RandomState(0)
BASKETS = [RANDOM.choice(list("abcdefgh"), 1 + index % 5, replace=False).tolist() for index in range(30)]


@pytest.mark.parametrize(
    ("prefix", "separator"), [("{}:", " "), ("{}: ", " "), ("{} : ", " "), ("{}:", ","), ("{}\t", " "), ("{} -> ", " ")]
)
def test_lists_separate_the_user_from_the_items(prefix, separator):
    lines = [prefix.format(f"u{index}") + separator.join(basket) for index, basket in enumerate(BASKETS)]
    Path("input.csv").write_text("\n".join(lines))
    expected = [(f"u{index}", item, 1) for index, basket in enumerate(BASKETS) for item in basket]
    assert to_rows(read_ratings("input.csv", ReadOptions(columns="lists"))[0]) == expected


def test_lists_may_rate_their_items():
    Path("input.txt").write_text("1 4:5 9:3.5\n2 4:2\n")
    expected = [("1", "4", 5), ("1", "9", 3.5), ("2", "4", 2)]
    assert to_rows(read_ratings("input.txt", ReadOptions(columns="lists"))[0]) == expected


@pytest.mark.parametrize("header", [False, True, [f"Product {n}" for n in range(1, 6)], ["v", "w", "x", "y", "z"]])
def test_baskets_skip_a_header(header):
    pd.DataFrame(list(map(pd.Series, BASKETS))).to_csv("input.csv", index=False, header=header)
    if header:
        Path("input.csv").write_text("Market data\n" * (header is True) + Path("input.csv").read_text())
    expected = [(str(index), item, 1) for index, basket in enumerate(BASKETS, 1) for item in basket]
    assert to_rows(read_ratings("input.csv", ReadOptions(columns="baskets"))[0]) == expected
