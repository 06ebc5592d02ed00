"""The step and the relevance thresholds that are inferred from the ratings, and their robustness to outliers."""

from pathlib import Path

import numpy as np
import pytest

from cupcf_cli.data.scale import RatingLevels, Scale
from support.samples import LEVELS, generate_rows, to_csv_text


@pytest.mark.parametrize(
    ("scale_name", "expected"),
    [
        ("stars", (3, 4)),
        ("halves", (3, 4)),
        ("with zero", (5, 8)),
        ("negative", (0, 1)),
        ("continuous", (-0.025, 4.9375)),
    ],
)
def test_relevance_thresholds_follow_the_scale(scale_name, expected):
    assert RatingLevels.from_ratings(np.array(LEVELS[scale_name], float)).relevance_thresholds == expected


@pytest.mark.parametrize("outlier", [3.5, 4.01, 0.5, 0, 6, 5.5])
@pytest.mark.parametrize("rating_count", [300, 100_000])
def test_outlier_changes_neither_step_nor_thresholds(outlier, rating_count):
    levels = RatingLevels.from_ratings(np.append(np.arange(rating_count) % 5 + 1, outlier))
    assert (levels.step, levels.relevance_thresholds, levels.outlier_count) == (1, (3, 4), 1)


def test_rare_level_is_not_an_outlier():
    assert RatingLevels.from_ratings(np.repeat([1, 2, 3, 3.5, 4, 5], [200, 200, 200, 30, 200, 200])).step == 0.5
    assert RatingLevels.from_ratings(np.repeat(np.arange(11.0), [12, *[10_000] * 10])).inlier_scale == Scale(0, 10)


def test_outlier_barely_changes_the_metrics_and_is_reported(cupcf):
    rows = generate_rows(60, 40, seed=1)
    Path("clean.csv").write_text(to_csv_text(rows))
    user, item, _ = rows[0]
    rows[0] = (user, item, 3.5)
    Path("outlier.csv").write_text(to_csv_text(rows))
    expected = cupcf.read_frame("evaluate --data clean.csv").value.tolist()
    assert cupcf.read_frame("evaluate --data outlier.csv").value.tolist() == pytest.approx(expected, abs=0.03)
    assert "1 rating off the usual 1 to 5 in steps of 1" in cupcf("evaluate --data outlier.csv").stderr
