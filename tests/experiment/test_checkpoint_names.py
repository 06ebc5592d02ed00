"""Checkpoint files are named by the content of their work items."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import cupcf_cli as cf
from cupcf_cli.experiment import checkpoint
from cupcf_cli.experiment.checkpoint import hash_content
from cupcf_cli.experiment.work_items import ListRequest, recommend
from support.samples import build_method

PLUGIN = """
import os
import numpy as np
import cupcf_cli as cf

@cf.method("sized")
class Sized:
    def __init__(self, train, size: int = 1):
        with open("fits", "a") as log:
            log.write(str(size))
        if str(size) == os.environ.get("FAILING_SIZE"):
            raise MemoryError
        self.value = train.mean + 0.4 * (size - 2)

    def predict(self, users, items):
        return np.full(len(users), self.value)

@cf.measure("overlap")
def overlap(p, power=1):
    return p.count**power
"""


@pytest.fixture
def keep_checkpoints(monkeypatch):
    Path("sized.py").write_text(PLUGIN)
    monkeypatch.setattr(checkpoint, "SAVE_AFTER_SECONDS", 0)
    monkeypatch.setattr(checkpoint.Checkpoint, "clear", lambda self: None)


@pytest.mark.parametrize("failing_size", ["1", "2", "3"])
def test_resume_after_a_failed_trial_equals_an_uninterrupted_run(
    ratings_file, keep_checkpoints, monkeypatch, failing_size
):
    run = partial(
        cf.evaluate, data=ratings_file, methods="sized:size=1/2/3", plugins="sized.py", trials=3, ranking="none"
    )
    with monkeypatch.context() as patch:
        patch.setenv("FAILING_SIZE", failing_size)
        run()
    resumed = run(resume=True)
    expected = run()
    assert resumed.trials.equals(expected.trials)
    assert resumed.compare().equals(expected.compare())


def test_resume_refits_nothing_when_the_plugin_path_is_spelled_differently(ratings_file, keep_checkpoints):
    cf.evaluate(data=ratings_file, methods="sized", plugins="sized.py")
    Path("fits").unlink()
    cf.evaluate(data=ratings_file, methods="sized", plugins=Path("sized.py").absolute(), resume=True)
    assert not Path("fits").exists()


def test_hash_content_distinguishes_methods_parameters_users_and_requests():
    def hash_work_item(text="pearson", users=(1, 2), list_length=5):
        return hash_content(
            partial(recommend, methods=[build_method(text)], users=np.array(users), request=ListRequest(list_length))
        )

    texts = ["pearson", "pearson:k=5", "cos", "tversky", "tversky:alpha=0.4", "user-mean", "item-mean"]
    hashes = [*map(hash_work_item, texts), hash_work_item(users=(1, 3)), hash_work_item(list_length=6)]
    assert len(set(hashes)) == len(hashes)


def test_checkpoint_names_are_equal_across_processes(ratings_file):
    Path("sized.py").write_text(PLUGIN)
    script = f"""
import cupcf_cli as cf
from cupcf_cli.experiment import checkpoint
checkpoint.SAVE_AFTER_SECONDS = 0
checkpoint.Checkpoint.clear = lambda self: None
settings = dict(data={ratings_file!r}, folds=2, plugins="sized.py")
cf.evaluate(methods="bias", predictions="bias.csv", ranking="none", **settings)
cf.evaluate(methods="file:path=bias.csv", **settings)
cf.evaluate(methods="blend:of=sized+overlap(k=5,power=2,damping=1),weights=learned", ranking="catalogue", **settings)
"""
    names = []
    for hash_seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": hash_seed, "CUPCF_DATA_DIR": f"cache-{hash_seed}"}
        subprocess.run([sys.executable, "-c", script], env=environment, check=True)
        names.append(sorted(path.name for path in Path(f"cache-{hash_seed}").glob("unfinished/*/*.npz")))
    assert names[0]
    assert names[0] == names[1]
