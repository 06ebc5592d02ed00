"""Tuning every method with one budget of trials."""

import subprocess
import sys
from typing import Annotated

import numpy as np
import pandas as pd
import pytest

import cupcf_cli as cf
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.models.linear.ease import Ease
from cupcf_cli.results.records import SearchDomain
from support.samples import generate_rows, to_dataframe

RATINGS = to_dataframe(generate_rows(60, 40, seed=3))
SETTINGS = {"data": RATINGS[200:], "test": RATINGS[:200], "metric": "ndcg@5"}
CLICKS = pd.DataFrame(np.argwhere(np.random.default_rng(0).random((60, 40)) < 0.25), columns=["user", "item"])


def get_trials(results, label):
    return [trial for trial in results.run.conditions[0].trials if trial.method == label]


def get_option_values(results, label, name):
    return [dict(pair.split("=") for pair in trial.options.split(","))[name] for trial in get_trials(results, label)]


def list_trial_options(method, trial_count, **settings):
    results = cf.evaluate(data=RATINGS, methods=method, trials=trial_count, only_fold=1, metric="ndcg@5", **settings)
    return results.trials.options.tolist()


def test_every_method_gets_the_same_budget_and_starts_from_its_defaults():
    methods = ["ease", "rp3beta:beta=0.2", "cosine", "mf:epochs=2", "popular"]
    results = cf.evaluate(methods=methods, trials=6, **SETTINGS)
    assert results.run.method_labels == methods
    assert [len(get_trials(results, label)) for label in methods] == [6, 6, 6, 6, 0]
    assert get_option_values(results, "ease", "penalty")[0] == "auto"
    assert get_option_values(results, "rp3beta:beta=0.2", "alpha")[0] == "0.6"
    assert not any("beta=" in trial.options for trial in get_trials(results, "rp3beta:beta=0.2"))


@pytest.mark.parametrize(("name", "metric", "select_best"), [("rp3beta", "ndcg@5", max), ("pearson", "mae", min)])
def test_best_trial_is_selected_and_its_options_reproduce_the_result(name, metric, select_best):
    settings = SETTINGS | {"metric": metric}
    tuned = cf.evaluate(methods=name, trials=9, **settings)
    (options,) = tuned.choices.chosen
    assert options == select_best(get_trials(tuned, name), key=lambda trial: trial.value).options
    assert cf.evaluate(methods=f"{name}:{options}", **settings).compare().value[0] == tuned.compare().value[0]


def test_trial_has_the_same_value_as_the_equal_grid_point():
    tpe_results = cf.evaluate(methods="ease", trials=3, **SETTINGS)
    _, *penalties = get_option_values(tpe_results, "ease", "penalty")
    _, *tpe_values = tpe_results.trials.value
    grid_results = cf.evaluate(methods=f"ease:penalty={'/'.join(penalties)},tune=ndcg@5", **SETTINGS)
    assert grid_results.trials.value.tolist() == tpe_values


def test_trials_depend_on_the_seed_but_not_on_jobs_or_the_test_set():
    def run_trials(**overrides):
        run = cf.evaluate(methods=["rp3beta", "cosine"], trials=9, **SETTINGS | overrides).run
        return [(trial.options, trial.value) for trial in run.conditions[0].trials]

    expected = run_trials(jobs=1)
    assert run_trials(jobs=3) == expected
    assert run_trials(test=RATINGS[:50].assign(rating=lambda rows: 6 - rows.rating)) == expected
    assert run_trials(seed=1) != expected


def test_search_of_a_small_space_does_not_depend_on_jobs():
    method = "cosine:k=1..5,alpha=0.2/0.8"
    assert list_trial_options(method, 9, jobs=1) == list_trial_options(method, 9, jobs=3)


def test_explicit_range_overrides_the_default_and_its_boundary_is_flagged():
    label = "pearson:k=1..3,negatives=keep/drop"
    results = cf.evaluate(methods=label, trials=8, **SETTINGS | {"metric": "mae"})
    assert set(get_option_values(results, label, "k")) <= {"1", "2", "3"}
    (choice,) = results.run.conditions[0].choices
    assert "k=3" in choice.chosen
    assert "k" in choice.at_edge
    assert SearchDomain("k", ("1", "3"), is_range=True) in choice.search_space


@pytest.mark.parametrize("trial_count", [3, 9])
def test_search_tries_every_value_of_a_grid_once(trial_count):
    trial_options = list_trial_options("ease:penalty=0.01/0.1/50", trial_count)
    assert sorted(trial_options) == ["penalty=0.01", "penalty=0.1", "penalty=50"]


def test_search_does_not_propose_the_number_that_auto_resolves_to(monkeypatch):
    monkeypatch.setattr(Ease, "get_auto_values", lambda self, train: {"penalty": 100.00000000000001})
    first, *others = list_trial_options("ease", 12)
    assert first == "penalty=auto"
    assert sorted(others) == sorted(f"penalty={value}" for value in (20, 50, 200, 500, 1000))


def test_search_treats_auto_factors_as_their_number():
    # On these 60 users and 40 items, auto is 2.
    assert list_trial_options("pure-svd:factors=auto/2/3", 3) == ["factors=auto", "factors=3"]


def test_search_fits_each_point_once(monkeypatch):
    penalties = []
    original_learn = Ease.fit_resolved

    def record_penalty(method, *args):
        penalties.append(method.penalty)
        return original_learn(method, *args)

    monkeypatch.setattr(Ease, original_learn.__name__, record_penalty)
    cf.evaluate(data=CLICKS, methods="ease", trials=20, only_fold=1)
    *trial_penalties, _ = penalties  # The last fit is on the whole training set.
    assert len(trial_penalties) == len(set(trial_penalties)) > 2
    assert set(trial_penalties) <= {None, 10, 20, 50, 100, 200, 500}


def test_training_set_cache_does_not_grow_with_the_trial_count(monkeypatch):
    cache_sizes = []
    original_reuse = TrainingSet.memoize_by_trace

    def record_cache_size(train: TrainingSet, *args):
        cache_sizes.append(len(train.cached.values))
        return original_reuse(train, *args)

    monkeypatch.setattr(TrainingSet, original_reuse.__name__, record_cache_size)
    cf.evaluate(data=CLICKS, methods="cosine", trials=8, only_fold=1)
    short_search_peak = max(cache_sizes)
    cf.evaluate(data=CLICKS, methods="cosine", trials=32, only_fold=1)
    assert max(cache_sizes) <= short_search_peak + 4


def test_plugin_range_is_searched_and_failed_trials_are_skipped():
    @cf.method("fragile")
    class Fragile:
        def __init__(self, train, power: Annotated[float, cf.Range(-2, 2)] = 0.1):
            if power > 0.5:
                raise ValueError("too large")
            self.scores = (1 + train.item.size) ** power

        def score(self, users):
            return np.tile(self.scores, (len(users), 1))

    results = cf.evaluate(methods="fragile", trials=16, **SETTINGS)
    expected_failures = [float(power) > 0.5 for power in get_option_values(results, "fragile", "power")]
    assert [np.isnan(trial.value) for trial in get_trials(results, "fragile")] == expected_failures
    assert set(expected_failures) == {True, False}
    results.save("run")
    assert str(cf.load_run("run").run.conditions[0].trials) == str(results.run.conditions[0].trials)
    with pytest.raises(cf.PluginError, match="too large"):
        cf.evaluate(methods="fragile:power=1..2", trials=3, **SETTINGS)


def test_range_requires_trials():
    with pytest.raises(cf.ConfigError) as error:
        cf.evaluate(methods="ease:penalty=1..10", **SETTINGS)
    assert error.value.parameter == "trials"


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("ease:penalty=10..1", "lower number to a higher"),
        ("ease:penalty=-5..1", "not in the range"),
        ("ease:penalti=1..10", "Did you mean 'penalty'"),
        ("ease:memory=1e-9", "its limit is"),
    ],
)
def test_invalid_search_is_rejected(cupcf, ratings_file, method, message):
    assert message in cupcf.read_error(f"evaluate --data {ratings_file} --method {method} --trials 2")


def test_predict_command_tunes_its_method(cupcf, ratings_file):
    notes = cupcf(f"predict --data {ratings_file} --method ease --trials 3 --top 1").stderr
    assert "validation split: penalty=" in notes


def test_optuna_is_imported_only_for_a_search_and_prints_nothing(ratings_file):
    script = (
        "import sys, cupcf_cli as cf\nfor trials in (None, 5):\n"
        f"    cf.evaluate(data={ratings_file!r}, methods='ease', trials=trials); print('optuna' in sys.modules)"
    )
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert process.stdout.split() == ["False", "True"]
    assert process.stderr == ""
