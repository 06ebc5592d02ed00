"""The columns of an explanation reproduce its prediction."""

import numpy as np
import pandas as pd
import pytest

PREDICTOR_FORMULAS = {
    "centred": lambda rows, norm: rows["mean"] + (rows.weight * (rows.rating - rows.neighbour_mean)).sum() / norm,
    "weighted": lambda rows, norm: (rows.weight * rows.rating).sum() / norm,
    "average": lambda rows, norm: rows.rating.sum() / rows.votes,
    "residual": lambda rows, norm: rows.baseline + (rows.weight * (rows.rating - rows.neighbour_baseline)).sum() / norm,
    "zscore": lambda rows, norm: (
        rows["mean"]
        + rows.deviation * (rows.weight * (rows.rating - rows.neighbour_mean) / rows.neighbour_deviation).sum() / norm
    ),
}


def read_ratings(path):
    return pd.read_csv(
        path, header=0, usecols=[0, 1, 2], names=["user", "item", "rating"], dtype={"user": str, "item": str}
    )


@pytest.mark.parametrize("side", ["user", "item"])
@pytest.mark.parametrize("predictor", [*PREDICTOR_FORMULAS, "centred,damping=2", "zscore,damping=2"])
def test_explanation_columns_reproduce_the_prediction(cupcf, ratings_file, predictor, side):
    line = (
        f"predict --data {ratings_file} --user 5 --item 3 --explain --method pearson:side={side},predictor={predictor}"
    )
    votes = cupcf.read_frame(line)
    value = PREDICTOR_FORMULAS[predictor.partition(",")[0]](votes, votes.weight_sum + votes.damping.fillna(0))
    assert len(votes) > 2
    assert np.clip(value, votes.scale_min, votes.scale_max).tolist() == pytest.approx(votes.prediction.tolist())
    assert ("damping" in votes.formula[0]) == ("damping" in predictor)
    assert votes.formula[0] in cupcf(line).stdout.replace("\n", " ")


@pytest.mark.parametrize(("side", "other", "target"), [("user", "item", "5"), ("item", "user", "3")])
def test_explanation_means_and_co_rated_counts_match_the_data(cupcf, ratings_file, side, other, target):
    votes = cupcf.read_frame(f"predict --data {ratings_file} --user 5 --item 3 --explain --method pearson:side={side}")
    grouped = read_ratings(ratings_file).groupby(side)
    rated = grouped[other].agg(set)
    means = grouped.rating.mean()
    assert votes.co_rated.tolist() == [len(rated[target] & rated[neighbor]) for neighbor in votes.neighbour]
    assert votes.neighbour_mean.tolist() == pytest.approx(means[votes.neighbour].tolist())
    assert votes["mean"][0] == pytest.approx(means[target])


@pytest.mark.parametrize(
    "name", ["cupcf", "cupcf-plus", "relativeness:threshold=60", "cupcf:k=3,select=raters,combine=available"]
)
def test_explanation_members_and_contributions_sum_to_the_prediction(cupcf, ratings_file, name):
    frame = cupcf.read_frame(f"predict --data {ratings_file} --user 5 --item 3 --explain --method {name}")
    parts = frame.groupby("part").agg(
        {"share": "first", "part_prediction": "first", "start": "first", "contribution": "sum"}
    )
    voted = parts.dropna()
    assert (parts.share * parts.part_prediction).sum() == pytest.approx(frame.prediction[0])
    assert np.clip(voted.start + voted.contribution, 1, 5).tolist() == pytest.approx(voted.part_prediction.tolist())
    assert len(voted) > 0
    assert "contribution" in cupcf(f"predict --data {ratings_file} --user 5 --top 2 --explain --method {name}").stdout
