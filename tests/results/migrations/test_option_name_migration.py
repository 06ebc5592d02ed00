"""Labels of formats 1 to 3 get today's option names, unless they belong to a plug-in or the user."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import cupcf_cli as cf
from cupcf_cli.results.migrations.option_names import migrate_run
from cupcf_cli.results.records import MethodInfo, Run
from support.samples import ROOT

STORED_RUN = ROOT / "tests" / "stored" / "format-3" / "old-options"
BLEND = "blend:of=mf(epochs=1/2,seed=5,tune=mae)+constant(rounds=2),weights=learned"
PLUGIN = "constant:rounds=1/2,rate=0.5,tune=mae"
METHODS = [
    "mf:epochs=7,seed=5",
    "mf:epochs=2/3,seed=5",
    "mf:epochs=1/4,seed=5,tune=mae",
    "bayes-mf:epochs=6,seed=5",
    BLEND,
    PLUGIN,
    {"name": "mf:epochs=5/6,seed=5", "label": "mine"},
    {"name": "bias", "label": "mf:rounds=9"},
    {"name": "user-mean", "label": "-7"},
    {"name": "item-mean", "label": "'quoted"},
]


def test_stored_run_matches_new_run_with_renamed_options(ratings_file):
    @cf.method("constant")
    class Constant:
        def __init__(self, train, rounds: int = 1, rate: float = 1.0):
            self.value = rounds + rate

        def predict(self, users, items):
            return np.full(len(users), self.value)

    shutil.copytree(STORED_RUN, "stored")
    results = cf.evaluate(data=ratings_file, folds=2, ranking="none", methods=METHODS)
    for against in ("stored", "stored/metrics.csv"):
        checks = results.check(against)
        assert set(checks.status) == {"ok"}
        assert set(checks.method) == set(results.run.method_labels)

    stored = cf.load_run("stored")
    assert stored.run.config["reference"] == "mf:epochs=7,seed=5"
    assert [(method.group, method.params, method.spec) for method in stored.run.methods] == [
        (method.group, method.params, method.spec) for method in results.run.methods
    ]
    assert stored.choices.equals(results.choices)
    assert stored.trials.options.equals(results.trials.options)


@pytest.mark.parametrize(
    ("stored_labels", "expected_labels"),
    [
        (["bpr:rate=0.1, rounds=3"], ["bpr:learning_rate=0.1, epochs=3"]),
        (["blend:of=bpr(rate=0.1)+own(rate=2)"], ["blend:of=bpr(learning_rate=0.1)+own(rate=2)"]),
        (["blend:of=bias+blend(of=ials+ease,rounds=2)"], ["blend:of=bias+blend(of=ials+ease,epochs=2)"]),
        (["blend:of=mf+bias,rounds=2"], ["blend:of=mf+bias,epochs=2"]),
        (["kmeans:rounds=2 (runs/rounds=2)"], ["kmeans:epochs=2 (runs/rounds=2)"]),
        (["blend:of=own+bias,rounds=2", "own-mf:rounds=2", "file:path=rounds=2.csv"], None),
        (["cupcf-plus:rounds=2,sweeps=9"], None),
        (["cupcf-plus:rounds=2", "cupcf-plus:sweeps=2"], None),
    ],
)
def test_migrate_run_renames_only_unambiguous_built_in_options(stored_labels, expected_labels):
    run = Run({"methods": [], "reference": None}, list(map(MethodInfo, stored_labels)), [])
    assert migrate_run(run, "0.3.0").method_labels == (expected_labels or stored_labels)


def test_saving_an_old_run_keeps_its_version_and_records_optuna(monkeypatch):
    monkeypatch.setattr("cupcf_cli.reporting.figures.iterate_charts", lambda run: [])
    shutil.copytree(STORED_RUN.parents[1] / "format-1" / "run", "stored")
    version = json.loads(Path("stored/run.json").read_text())["versions"]["cupcf"]
    cf.load_run("stored").save("again")
    assert f"come from cupcf {version}," in " ".join(Path("again/paper/protocol.tex").read_text().split())
    assert "optuna" in json.loads(Path("again/run.json").read_text())["versions"]
