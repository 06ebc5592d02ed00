"""`epochs=auto`, and the training runs that several epoch counts share."""

import pickle
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cupcf_cli as cf
from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.experiment import checkpoint
from cupcf_cli.parallel.context import Context
from cupcf_cli.parallel.progress import Progress
from cupcf_cli.similarity import TrainingSet
from support.samples import build_method, generate_rows, to_dataframe, to_dataset

ROWS = generate_rows(40, 30, seed=3)
DATA = to_dataframe(ROWS)
BUILT_IN_NAMES = ["mf", "svdpp", "non-negative-mf", "bayes-mf", "ials", "bpr"]

PLUGIN = '''
import threading
import numpy as np
import cupcf_cli as cf

def log_event(name):
    with open("events", "a") as log:
        log.write(name + " ")

@cf.method("valley", max_epochs=20, early_stopping_epochs=3)
class Valley:
    """Its predictions exceed the mean rating, and by the least after `best` epochs."""

    def __init__(self, train, best: int = 4, nan_from: int = 99, has_lock: bool = False, device: str = "cpu"):
        log_event(f"init-{device}")
        self.train = train
        self.best = best
        self.nan_from = nan_from
        self.lock = threading.Lock() if has_lock else None
        self.epoch = 0

    def train_epoch(self):
        log_event("epoch")
        self.epoch += 1

    def predict(self, users, items):
        value = 3.5 + 0.1 * abs(self.epoch - self.best)
        return np.full(len(users), value if self.epoch < self.nan_from else np.nan)

    def score(self, users):
        return np.tile(np.cos(np.arange(self.train.n_items) * self.epoch), (len(users), 1))
'''
NO_REFIT = {"refit": False, "metric": "ndcg@5", "ranking": "catalogue", "data": DATA.drop(columns="rating")}


@pytest.fixture(autouse=True)
def _write_plugin():
    Path("valley.py").write_text(PLUGIN)


def evaluate(methods, **settings):
    defaults = {"data": DATA, "only_fold": 1, "plugins": "valley.py", "jobs": 2}
    return cf.evaluate(methods=methods, **(defaults | settings))


def pop_event_counts():
    counts = Counter(Path("events").read_text().split())
    Path("events").unlink()
    return counts


def test_training_stops_without_improvement_and_refits_for_the_best_epoch():
    results = evaluate("valley", device="cuda")
    assert pop_event_counts() == {"init-cuda": 2, "epoch": 7 + 4}
    assert results.learning_curves.epoch.tolist() == [1, 2, 3, 4, 5, 6, 7]
    assert results.choices.chosen.tolist() == ["epochs=4"]
    assert not any("edge" in note for note in results.notes)
    assert results.metrics.value.equals(evaluate("valley:epochs=4").metrics.value)


def test_last_epoch_is_validated_whatever_the_interval_and_is_flagged():
    results = evaluate("valley:best=9,max_epochs=7,validation_interval=3")
    assert results.learning_curves.epoch.tolist() == [3, 6, 7]
    assert any("edge" in note and "epochs in 1 of 1 fold" in note for note in results.notes)


@pytest.mark.parametrize(
    ("methods", "settings", "run_count"),
    [
        ("valley", {}, 1),
        ("valley:best=1/2/3,tune=ndcg@5", {}, 3),
        (["valley:best=1..50", "ease"], {"trials": 6}, 6),
        (["valley", "blend:of=valley+popular,weights=learned"], {}, 1),
    ],
)
def test_no_refit_tests_the_best_model_without_training_again(methods, settings, run_count):
    results = evaluate(methods, **NO_REFIT, **settings)
    assert pop_event_counts()["init-cpu"] == run_count
    best_epoch = results.run.conditions[0].learning_curves[0].best_epoch
    actual = results.metrics[results.metrics.method == results.metrics.method[0]]
    assert actual.value.equals(evaluate(f"valley:epochs={best_epoch}", **NO_REFIT).metrics.value)


@pytest.mark.parametrize(
    ("spec", "trials", "validation_epochs"),
    [("valley:epochs=2/4/9,tune=mae", None, 9), ("valley:epochs=2/4/9", 5, 9), ("valley:epochs=2..12", 5, 12)],
)
def test_one_training_run_serves_every_epoch_count(spec, trials, validation_epochs):
    assert evaluate(spec, trials=trials).choices.chosen.tolist() == ["epochs=4"]
    assert pop_event_counts() == {"init-cpu": 2, "epoch": validation_epochs + 4}


def test_search_stops_for_its_own_metric_and_keeps_the_best_trials_curve():
    results = evaluate("valley:best=30/2,max_epochs=5,tune=rmse")
    assert pop_event_counts()["init-cpu"] == 3
    assert results.choices.chosen.tolist() == ["best=2; epochs=2"]
    assert set(results.learning_curves.metric) == {"rmse"}
    assert results.learning_curves.value.min() == results.trials.value.min()


def test_divergence_selects_the_best_earlier_epoch():
    results = evaluate("valley:nan_from=3")
    assert results.choices.chosen.tolist() == ["epochs=2"]
    assert results.learning_curves.value.isna().tolist() == [False, False, True]
    assert any("diverged" in note for note in results.notes)
    results.save("run")
    assert cf.load_run("run").learning_curves.equals(results.learning_curves)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("valley:nan_from=1", "predicted only NaN"),
        ("valley:has_lock=true", "must support copy.deepcopy"),
        ("valley:max_epochs=0", "max_epochs: 0 is not in the range"),
        ("bpr:epochs=9,schedule_epochs=8", "must be from 1 to 8"),
        ("bayes-mf:epochs=2,schedule_epochs=60", "must be from 11 to 60"),
        ("bayes-mf:epochs=auto,max_epochs=2,schedule_epochs=60", "max_epochs=2 is below 11"),
    ],
)
def test_invalid_training_run_is_reported(spec, message):
    with pytest.raises(cf.CupcfError, match=message):
        evaluate(spec)


def test_fixed_epochs_need_no_copy_and_no_validation():
    assert evaluate("valley:has_lock=true,epochs=2").learning_curves.empty
    assert pop_event_counts() == {"init-cpu": 1, "epoch": 2}


def test_class_whose_constructor_takes_epochs_trains_itself():
    plugin = PLUGIN.replace(", max_epochs=20, early_stopping_epochs=3", "")
    Path("valley.py").write_text(plugin.replace("best: int = 4,", "best: int = 4, epochs: int = 2,"))
    evaluate("valley:epochs=3")
    assert pop_event_counts() == {"init-cpu": 1}


def test_resume_does_not_repeat_a_finished_search(ratings_file, monkeypatch):
    monkeypatch.setattr(checkpoint, "SAVE_AFTER_SECONDS", 0)
    monkeypatch.setattr(checkpoint.Checkpoint, "clear", lambda self: None)
    expected = evaluate("valley", data=ratings_file)
    pop_event_counts()
    assert evaluate("valley", data=ratings_file, resume=True).learning_curves.equals(expected.learning_curves)
    assert not Path("events").exists()


def test_test_ratings_do_not_affect_the_curve():
    test = DATA[::5]
    curves = [
        evaluate(
            "svdpp:epochs=auto,max_epochs=5", data=DATA.drop(test.index), test=rows, only_fold=None
        ).learning_curves
        for rows in (test, test.assign(rating=6 - test.rating))
    ]
    assert len(curves[0]) == 5
    assert curves[0].equals(curves[1])


@pytest.mark.parametrize("refit", [True, False])
@pytest.mark.parametrize("name", BUILT_IN_NAMES)
def test_chosen_options_reproduce_the_result(name, refit):
    results = evaluate(f"{name}:factors=3,epochs=auto,max_epochs=12,validation_interval=1", refit=refit)
    (chosen,) = results.choices.chosen
    assert ("schedule_epochs=12" in chosen) == (name in ("bpr", "bayes-mf"))
    assert results.metrics.value.equals(evaluate(f"{name}:factors=3,{chosen}", refit=refit).metrics.value)


@pytest.mark.parametrize("name", BUILT_IN_NAMES)
def test_models_of_one_training_run_equal_separate_fits(name):
    train = TrainingSet.from_dataset(to_dataset(ROWS, timestamps=np.arange(len(ROWS)) * 2e4))
    schedule = ",schedule_epochs=12" if name in ("bpr", "bayes-mf") else ""
    methods = [build_method(f"{name}:factors=3,epochs={epochs}{schedule}") for epochs in (3, 6, 12)]
    for method, model in methods[0].fit_batch(methods, train, Context()).items():
        known_users = UserBatch(train, np.arange(5, dtype=np.uint32))
        for users in (known_users, UserBatch.from_new_users(train, known_users.ratings)):
            assert np.array_equal(model.score(users).to_dense(), method.fit(train, Context()).score(users).to_dense())


def test_truncated_chain_averages_the_sweeps_so_far():
    """Both chains have a burn-in of one sweep, and a segment for each sample."""
    data = DATA.assign(timestamp=1e9 + np.arange(len(DATA)) * 2e4)
    pairs = DATA[["user", "item"]][:20]
    specs = ["bayes-mf:epochs=6", "bayes-mf:epochs=6,schedule_epochs=7"]
    pd.testing.assert_frame_equal(*(cf.fit(spec, data).predict(pairs) for spec in specs))


def test_run_directory_has_curves_of_members_and_seeds(cupcf, ratings_file):
    blend = "blend:of=valley+mf(epochs=auto,max_epochs=3),weights=learned"
    cupcf(
        f"compare --data {ratings_file} --plugin valley.py --method {blend} --method bias --only-fold 1 --seed 1 "
        "--seed 2 --ranking none --timings --out run"
    )
    curves = pd.read_csv("run/learning-curves.csv")
    assert list(curves.columns) == ["method", "fold", "epoch", "value", "seed", "metric", "member"]
    assert len(curves.groupby(["seed", "member"])) == 4
    assert Path("run/learning-curves.png").exists()
    protocol = " ".join(Path("run/paper/protocol.tex").read_text().split())
    assert "validation MAE every epoch, and stop early after 3 epochs without improvement, or at epoch 20" in protocol
    cupcf(f"evaluate --data {ratings_file} --method bias --only-fold 1 --ranking none --out run")
    assert not list(Path("run").glob("**/learning-curves*"))


def test_fit_stops_early_for_a_metric_and_can_be_pickled(monkeypatch):
    statuses = []
    monkeypatch.setattr(Progress, "set_status", lambda self, status: statuses.append(status))
    model = cf.fit("valley", DATA, plugins="valley.py", metric="rmse")
    pairs = DATA[["user", "item"]][:2]
    assert pickle.loads(pickle.dumps(model)).predict(pairs).prediction.tolist() == [3.5, 3.5]
    assert pop_event_counts()["init-cpu"] == 2
    assert (statuses[0], statuses[-1]) == ("epoch 1 of 20", "epoch 4 of 4")
