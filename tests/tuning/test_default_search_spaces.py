"""The spaces that `--trials` searches by default."""

import pytest

from cupcf_cli.config.fields import Range
from cupcf_cli.models.base import Task
from cupcf_cli.models.knn.method import Neighbours
from cupcf_cli.similarity import classic


def test_range_relative_to_auto_has_round_bounds_and_values():
    scaled_range = Range(0.3, 10, is_relative_to_auto=True, is_coarse=True).scale_bounds(125)
    assert (scaled_range.low, scaled_range.high) == (50, 1000)
    assert [scaled_range.round_value(value) for value in (1, 140, 143, 330, 9000)] == [50, 100, 200, 500, 1000]


@pytest.mark.parametrize(
    ("task", "side", "expected"),
    [
        (Task.RATING_PREDICTION, "user", {"k", "shrinkage", "negatives", "damping"}),
        (Task.RANKING, "user", {"k", "shrinkage"}),
        (Task.RANKING, "item", {"k", "shrinkage", "vote"}),
    ],
)
def test_search_space_has_only_the_options_that_affect_the_task(task, side, expected):
    assert set(Neighbours(measure=classic.jaccard, side=side).get_search_space(task)) == expected


def test_methods_command_shows_the_search_space(cupcf):
    assert "For lists, --trials searches " in cupcf("methods ease").stdout
    assert "searches" not in cupcf("methods bias").stdout
