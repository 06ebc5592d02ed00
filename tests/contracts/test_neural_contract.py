"""What every neural model must do. These contracts use tiny settings, and are skipped without PyTorch."""

import copy
import itertools
import pickle
import time
from pathlib import Path

import pytest

import cupcf_cli as cf
from cupcf_cli.models.base import Task
from support.contracts import (
    assert_outputs_equal,
    create_interactions,
    create_settings,
    parametrize_feedback,
    run_evaluation,
    select_methods,
)
from support.samples import NEURAL_NAMES, build_method

torch = pytest.importorskip("torch")

pytestmark = pytest.mark.parametrize("name", NEURAL_NAMES)


def scores_histories(name):
    return Task.RANKING not in build_method(name).capabilities.fitted_user_tasks


def evaluate_lists(specs, splitter, feedback="implicit", **settings):
    # `run_evaluation` exports predicted ratings unless it is told that the data is implicit.
    return run_evaluation("implicit", methods=specs, **create_settings(feedback, splitter) | settings)


@parametrize_feedback
def test_output_depends_on_the_seed_but_not_on_jobs_or_other_methods(name, feedback):
    spec = f"{name}:max_epochs=4"
    global_state = torch.get_rng_state()
    expected = evaluate_lists([spec], "shuffled", feedback)
    actual = evaluate_lists([f"{name}:epochs=1,seed=1", spec], "shuffled", feedback, jobs=3)
    assert_outputs_equal(select_methods(actual, [spec]), expected)
    assert torch.equal(torch.get_rng_state(), global_state)

    lists = evaluate_lists([f"{name}:epochs=1,seed=1/2"], "time", feedback).lists
    first_items, second_items = lists.groupby("method")["item"].agg(list)
    assert first_items != second_items


def test_early_stopping_equals_the_selected_number_of_epochs(name):
    settings = {"refit": False} if scores_histories(name) else {}
    stopped = evaluate_lists([f"{name}:max_epochs=3,validation_interval=1"], "leave-one-out", **settings)
    (choice,) = stopped.choices.chosen
    fixed = evaluate_lists([f"{name}:{choice}"], "leave-one-out", **settings)
    assert stopped.lists.drop(columns="method").equals(fixed.lists.drop(columns="method"))


@pytest.mark.parametrize("splitter", ["held-out-users", "time-repeats"])
def test_model_joins_a_learned_blend(name, splitter):
    specs = [f"blend:of={name}(max_epochs=2)+popular,weights=learned"]
    if splitter == "held-out-users" and not scores_histories(name):
        with pytest.raises(cf.ConfigError, match="this split"):
            evaluate_lists(specs, splitter)
    else:
        assert evaluate_lists(specs, splitter).metrics.query("metric == 'ndcg'").value.gt(0).all()


def test_resumed_search_equals_an_uninterrupted_one(name, monkeypatch):
    seconds = itertools.count(time.monotonic(), 3600)  # A short run saves no checkpoint.
    monkeypatch.setattr(time, "monotonic", lambda: next(seconds))
    specs = [f"{name}:max_epochs=2", "interrupting"]
    settings = {"trials": 3, "plugins": Path(__file__).with_name("faulty_methods.py")}
    expected = evaluate_lists(specs, "time", **settings)
    assert len(expected.trials) >= 3
    Path("interrupt").touch()
    with pytest.raises(KeyboardInterrupt):
        evaluate_lists(specs, "time", **settings)
    Path("interrupt").unlink()
    assert_outputs_equal(evaluate_lists(specs, "time", resume=True, **settings), expected)


def test_model_is_pickled_and_copied(name):
    model = cf.fit(f"{name}:max_epochs=2", create_interactions("explicit"))
    expected = model.recommend(n=99)
    for clone in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert clone.recommend(n=99).equals(expected)
        if scores_histories(name):
            assert len(clone.recommend(ratings={"101": 5, "102": 4}, n=3).score.dropna()) == 3
            assert len(clone.recommend(ratings={}, n=3)) == 3


def test_missing_cuda_device_is_an_error(name, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(cf.ConfigError, match="finds no CUDA device"):
        evaluate_lists([name], "time", device="cuda")
