"""By default, rankers train on the ratings that reach the relevance threshold."""

import pytest

import cupcf_cli as cf
from cupcf_cli.experiment.built_in import create_built_in_registry
from cupcf_cli.models.ranking import Ranker
from cupcf_cli.models.sequential.base import SequentialRanker
from cupcf_cli.parallel.context import Context
from cupcf_cli.similarity import TrainingSet
from support.samples import LEVELS, build_method, generate_rows, to_dataframe, to_dataset

ROWS = generate_rows(60, 25, seed=5, density=0.3)
RANKERS = [name for name, entry in create_built_in_registry().items() if isinstance(entry.method, Ranker)]
SEQUENTIAL_RANKERS = [
    name for name, entry in create_built_in_registry().items() if isinstance(entry.method, SequentialRanker)
]


def recommend_items(spec, rows=ROWS, **keywords):
    keywords["allow_repeats"] = spec.startswith("user-popular")  # It scores only the user's own items.
    return cf.fit(spec, to_dataframe(rows), ordered=True, **keywords).recommend(n=5)[["user", "item", "score"]]


@pytest.mark.parametrize("name", RANKERS)
def test_ranker_trains_on_relevant_items_by_default(name):
    recommendations = recommend_items(name)
    unfiltered_recommendations = recommend_items(f"{name}:positive=none")
    assert recommendations.equals(recommend_items(f"{name}:positive=4"))
    assert not recommendations.equals(unfiltered_recommendations)
    assert recommend_items(name, implicit=True).equals(unfiltered_recommendations)


def test_default_positive_threshold_follows_the_scale():
    rows = generate_rows(60, 25, seed=5, levels=LEVELS["negative"])
    assert recommend_items("ease", rows).equals(recommend_items("ease:positive=1", rows))
    constant_rows = [(user, item, 2 / 3) for user, item, _ in rows]
    train = TrainingSet.from_dataset(to_dataset(constant_rows))
    assert build_method("popular").fit(train, Context()).interaction_counts.sum() == len(rows)


@pytest.mark.parametrize("name", [name for name in RANKERS if name not in ("popular", *SEQUENTIAL_RANKERS)])
def test_user_without_relevant_items_gets_the_popularity_backfill(name):
    model = cf.fit(name, to_dataframe([*ROWS, (99, 1, 1), (99, 2, 2)]))
    for recommendations in (model.recommend(99, n=3), model.recommend(ratings={1: 1, 2: 2}, n=3)):
        assert recommendations.fallback.tolist() == ["popular"] * 3
