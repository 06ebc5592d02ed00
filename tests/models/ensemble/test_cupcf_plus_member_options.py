"""How cupcf-plus passes its options to its members."""

import pytest

import cupcf_cli as cf
from cupcf_cli.models.model_cache import ModelCache
from support.samples import (
    generate_rows,
    to_dataframe,
)


@pytest.mark.parametrize("implicit", [False, True])
def test_cupcf_plus_passes_its_seed_to_every_member(monkeypatch, implicit):
    fitted_methods = set()
    original_fit = ModelCache.get_or_fit

    def record_fit(cache, methods, context):
        fitted_methods.update(methods)
        return original_fit(cache, methods, context)

    monkeypatch.setattr(ModelCache, "get_or_fit", record_fit)
    ratings = to_dataframe(generate_rows(60, 25, seed=5, density=0.3))
    cf.fit("cupcf-plus:seed=7", ratings, ordered=True, implicit=implicit).recommend(n=5)
    seeds = {type(method).__name__: method.seed for method in fitted_methods if hasattr(method, "seed")}
    assert set(seeds.values()) == {7}
    assert {"ImplicitALS", "GraphFilter"} <= seeds.keys()
    assert ("BayesianFactorization" in seeds) != implicit


@pytest.mark.parametrize(
    "command", ["evaluate --implicit", "predict --implicit --top 3", "evaluate --negatives 5 --ranking none --implicit"]
)
def test_cupcf_plus_rejects_rating_options_on_implicit_data(cupcf, ratings_file, command):
    error = cupcf.read_error(f"{command} --data {ratings_file} --method cupcf-plus:factors=4 -q")
    assert "factors is for predicting ratings" in error
