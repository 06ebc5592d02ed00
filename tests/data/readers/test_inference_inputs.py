"""Files of pairs and of one user's ratings."""

from pathlib import Path

import pandas as pd
import pytest

from cupcf_cli.data.read_options import ReadOptions
from cupcf_cli.data.readers.inference_inputs import read_pairs, read_profile


@pytest.mark.parametrize(
    "content", ["1,10\n007,x\n", "item;user\r\n10;1\r\nx;007\r\n", "Wanted\n1\t10\t4\n007\tx\t3\n", "1 10\n007 x"]
)
def test_read_pairs_keeps_the_text_of_ids(content):
    Path("pairs.csv").write_text(content, newline="")
    assert read_pairs(Path("pairs.csv"), ReadOptions())[:2] == (["1", "007"], ["10", "x"])


@pytest.mark.parametrize("header", ["", "item\n"])
@pytest.mark.parametrize("titles", [["Star Wars (1977)", "Toy Story (1995)"], ["Up", "Apollo 13", "The Big Sleep"]])
def test_read_profile_does_not_split_titles(header, titles):
    Path("me.txt").write_text(header + "\n".join(titles))
    assert read_profile("me.txt", ReadOptions(implicit=True))[0] == titles


def test_read_profile_sorts_by_timestamp():
    frame = pd.DataFrame({"item": list("abc"), "rating": [1, 2, 3], "timestamp": [30, 10, 20]})
    frame.to_csv("profile.csv", index=False)
    for source in (frame, "profile.csv"):
        items, values = read_profile(source, ReadOptions())
        assert (items, values.tolist()) == (list("bca"), [2, 3, 1])


@pytest.mark.parametrize(("allows_repeats", "expected_items"), [(False, "aba"), (True, "abaa")])
def test_copied_rows_of_a_profile_count_once_unless_repeats_are_allowed(allows_repeats, expected_items):
    profile = pd.DataFrame({"item": list("aaba"), "timestamp": [10**9 + step for step in (3, 1, 2, 3)]})
    assert read_profile(profile, ReadOptions(implicit=True), allows_repeats)[0] == list(expected_items)
