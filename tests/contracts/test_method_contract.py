"""What every registered method must do. A new method is tested here as soon as it is registered."""

import copy
import gc
import pickle
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings

import cupcf_cli as cf
from cupcf_cli.config.method_spec import parse_method_spec
from cupcf_cli.config.schema import Config
from cupcf_cli.data.dataset import FileRole
from cupcf_cli.evaluation.metrics.catalogue import CATALOGUE
from cupcf_cli.evaluation.metrics.rating_errors import ERRORS
from cupcf_cli.experiment.fold_runner import FoldRunner
from cupcf_cli.experiment.method_builder import MethodBuilder
from cupcf_cli.experiment.validator import FoldValidator
from cupcf_cli.models.base import Task
from cupcf_cli.parallel.executor import ThreadExecutor
from cupcf_cli.similarity import Pairs, TrainingSet
from cupcf_cli.splitting.registry import SPLITTERS
from support.samples import (
    ALL_METHOD_SPECS,
    LEVELS,
    ROWS_STRATEGY,
    build_method,
    create_side_information,
    generate_rows,
    prepare_fold,
    to_dataframe,
    to_dataset,
)

ROWS = generate_rows(24, 18, seed=7)


def to_timestamped_dataframe(rows):
    """Add the timestamps that sequential methods need, some of which are equal."""
    return to_dataframe(rows).assign(timestamp=1e9 + np.arange(len(rows)) // 9)


def run_first_fold(specs, dataset, splitter, jobs=1):
    """Return the methods' choices, and their predictions and lists, as values that `==` can compare."""
    with closing(ThreadExecutor(jobs)) as executor:
        runner = FoldRunner(prepare_fold(dataset, splitter), executor)
        methods = MethodBuilder().build(list(map(parse_method_spec, specs)))
        selections = FoldValidator(runner, Config(), frozenset(Task)).select_params(methods)
        outputs = runner.compute_outputs([selection.method for selection in selections], [ERRORS, CATALOGUE], 3, None)
    choices = [selection.choices for selection in selections if selection.choices]
    arrays = [*(*(output.prediction or ()), *output.lists) for output in outputs]
    return choices, [np.nan_to_num(array, nan=-1, neginf=-2).tolist() for array in arrays if array is not None]


@pytest.mark.parametrize("spec", ALL_METHOD_SPECS)
def test_output_does_not_depend_on_jobs_or_on_other_methods(spec):
    dataset = to_dataset(ROWS, timestamps=np.arange(len(ROWS)) * 2e4)
    splitter = SPLITTERS["shuffled"]()
    expected_choices, expected_arrays = run_first_fold([spec], dataset, splitter)
    choices, arrays = run_first_fold([spec, "nhsm:k=2", "bias:min_votes=2"], dataset, splitter, jobs=3)
    assert choices == expected_choices
    assert arrays[: len(expected_arrays)] == expected_arrays


@pytest.mark.parametrize("levels", ["stars", "continuous"])
@pytest.mark.parametrize("split_name", SPLITTERS)
def test_output_does_not_depend_on_test_ratings(split_name, levels):
    rows = generate_rows(14, 10, 3, LEVELS[levels])
    random = np.random.RandomState(3)
    file_roles = FileRole.TEST * (np.arange(len(rows)) < 12) if split_name == "files" else None
    dataset = to_dataset(rows, timestamps=random.rand(len(rows)) * 1e6, file_roles=file_roles)
    fields = {"given": {"given_counts": (2,), "given_count": 2}, "held-out-users": {"test_users": 4}}
    splitter = SPLITTERS[split_name](**fields.get(split_name, {}))
    test_mask = splitter.create_split(dataset, 0, dataset.select_all()).test_mask
    perturbed = replace(dataset, ratings=np.where(test_mask, random.uniform(-20, 20, len(rows)), dataset.ratings))
    assert run_first_fold(ALL_METHOD_SPECS, perturbed, splitter) == run_first_fold(ALL_METHOD_SPECS, dataset, splitter)


@settings(max_examples=12)
@given(rows=ROWS_STRATEGY)
def test_tiny_dataset_gives_finite_metrics(rows):
    ratings = to_timestamped_dataframe(rows)
    results = cf.evaluate(
        data=ratings,
        methods=ALL_METHOD_SPECS,
        folds=3,
        ranking=["test-items", "catalogue"],
        **create_side_information(),
    )
    metrics = results.metrics.query("metric in ['mae', 'rmse', 'coverage', 'catalogue_coverage']")
    assert metrics.method.nunique() == len(ALL_METHOD_SPECS)
    assert np.isfinite(metrics.value).all()


@pytest.mark.parametrize("spec", ALL_METHOD_SPECS)
def test_model_serves_known_new_and_unknown_users(spec):
    ratings = to_timestamped_dataframe(ROWS)
    model = cf.fit(spec, ratings, **create_side_information())
    history = ratings[ratings.user == 5].set_index("item").rating.to_dict()
    unrated_items = set(ratings.item) - history.keys()
    for recommendations in (model.recommend(5, n=99), model.recommend(ratings=history, n=99)):
        assert sorted(recommendations.item) == sorted(unrated_items)
        assert recommendations["rank"].tolist() == list(range(1, len(unrated_items) + 1))
        assert recommendations.score.dropna().is_monotonic_decreasing
    assert len(model.recommend(ratings={}, n=4)) == 4

    explanation = model.recommend(5, n=2, explain=True).dropna(subset="score").drop_duplicates(["item", "part"])
    totals = (explanation.share * explanation.part_score).groupby(explanation.item).sum()
    assert totals.to_dict() == pytest.approx(explanation.set_index("item").score.to_dict(), rel=1e-4)

    if build_method(spec).capabilities.predicts_ratings:
        predictions = model.predict([(5, 3), ("nobody", 3), (5, "nothing"), ("nobody", "nothing")])
        assert predictions.prediction.between(1, 5).all()
        assert predictions.fallback.tolist()[1:] == ["unknown user", "unknown item", "unknown user"]


@pytest.mark.parametrize("spec", ALL_METHOD_SPECS)
def test_model_is_pickled_and_copied_without_refitting(spec, monkeypatch):
    model = cf.fit(spec, to_timestamped_dataframe(ROWS), **create_side_information())
    expected_for_known_users = model.recommend()
    expected_for_new_user = model.recommend(ratings={1: 5, 2: 1})
    clones = [pickle.loads(pickle.dumps(model)), copy.deepcopy(model), copy.copy(model)]
    for method_class in set(map(type, model._engine.fold.fitted_models)):
        monkeypatch.setattr(method_class, "fit", lambda *_: pytest.fail("refitted"))
    for clone in clones:
        assert clone.recommend().equals(expected_for_known_users)
        assert clone.recommend(ratings={1: 5, 2: 1}).equals(expected_for_new_user)


@pytest.mark.parametrize("spec", ALL_METHOD_SPECS)
def test_scores_and_filtered_lists_agree_with_the_full_ranking(spec):
    model = cf.fit(spec, to_timestamped_dataframe(ROWS), **create_side_information())
    ranking = model.recommend(n=99)
    assert model.score(ranking[["user", "item"]]).score.tolist() == pytest.approx(ranking.score.tolist(), nan_ok=True)
    expected = ranking[ranking.item % 3 == 0].groupby("user").head(2)
    actual = model.recommend(n=2, items=range(3, 99, 3))
    assert actual[["user", "item"]].values.tolist() == expected[["user", "item"]].values.tolist()


def test_blocks_and_folds_are_freed_without_the_garbage_collector():
    """They hold most of a run's memory, and the collector is triggered by object counts, not by bytes."""
    ratings = to_timestamped_dataframe(ROWS)
    gc.collect()
    gc.disable()
    try:
        previous_ids = set(map(id, gc.get_objects()))
        cf.evaluate(data=ratings, methods=["cupcf", "item-knn", "cupcf-plus"], ranking=["test-items", "catalogue"])
        leaked = [obj for obj in gc.get_objects() if type(obj) in (Pairs, TrainingSet) and id(obj) not in previous_ids]
    finally:
        gc.enable()
    assert leaked == []
