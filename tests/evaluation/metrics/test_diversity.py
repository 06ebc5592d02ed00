"""The metric `diversity`, against SciPy's pairwise distances."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

import cupcf_cli as cf
from support.samples import generate_rows, to_dataframe

RATINGS = to_dataframe(generate_rows(20, 15, seed=2))
GENRES = ["Action|Comedy", "Comedy", "Drama", "Action|Drama|War"]
FEATURES = pd.DataFrame({"item": range(1, 13), "genres": GENRES * 3})
SETTINGS = {"data": RATINGS, "methods": ["ease"], "split": "per-user", "top_n": 4}


def test_diversity_is_the_mean_pairwise_cosine_distance_of_the_items_with_features():
    metrics = cf.evaluate(item_features=FEATURES, metric="diversity@4", lists="lists.csv", **SETTINGS).metrics
    vectors = FEATURES.set_index("item").genres.str.get_dummies()
    lists = pd.read_csv("lists.csv").query("item <= 12").groupby("user").item
    expected = np.mean([pdist(vectors.loc[items], "cosine").mean() for _, items in lists if len(items) > 1])
    assert metrics.query("metric == 'diversity'").value.item() == pytest.approx(expected)


def test_diversity_is_measured_only_if_named():
    assert "diversity" not in set(cf.evaluate(item_features=FEATURES, **SETTINGS).metrics.metric)


@pytest.mark.parametrize("settings", [{"metric": "diversity"}, {"methods": ["ease:penalty=1/9,tune=diversity"]}])
def test_diversity_without_features_names_the_setting(settings):
    with pytest.raises(cf.ConfigError) as error:
        cf.evaluate(**SETTINGS | settings)
    assert error.value.parameter == "item_features"
