"""A label that a splitter adds to its folds reaches every output, although no other code knows its name."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cupcf_cli as cf
from cupcf_cli.splitting.base import Split, Splitter
from cupcf_cli.splitting.registry import SPLITTERS

WINDOWS = [1, 2, 3]


@dataclass(frozen=True, kw_only=True)
class WindowSplitter(Splitter):
    name = "shuffled"
    window: int = 0

    def expand_variants(self):
        return [(replace(self, window=window), frozendict(window=window)) for window in WINDOWS]

    def create_split(self, dataset, split_index, row_mask):
        return Split.from_test_mask(row_mask, row_mask & (np.arange(len(dataset)) % 5 == self.window))

    def describe(self, data):
        return f"window {self.window}"


@pytest.fixture
def results(ratings_file, monkeypatch):
    monkeypatch.setitem(SPLITTERS, WindowSplitter.name, WindowSplitter)
    return cf.evaluate(data=ratings_file, methods=["bias", "user-mean"], ranking="none", seed=[1, 2], out="run")


def test_label_reaches_stored_files_table_and_figure(results):
    metrics = pd.read_csv("run/metrics.csv")
    assert list(metrics.columns[-2:]) == ["window", "seed"]
    manifest = json.loads(Path("run/run.json").read_text())
    assert [entry["labels"]["window"] for entry in [manifest, *manifest["further_conditions"]]] == WINDOWS
    pd.testing.assert_frame_equal(cf.load_run("run").metrics, results.metrics)

    expected = metrics.query("method == 'bias' and metric == 'mae'").groupby("window").value.mean()
    table = pd.read_csv("run/mae-by-window.csv", index_col="Method")
    assert table.loc["bias", list(map(str, WINDOWS))].tolist() == pytest.approx(expected.tolist())
    assert "MAE by window" in repr(results)
    assert Path("run/mae-by-window.png").exists()


def test_label_selects_the_condition_to_check(results):
    for against in ("run", "run/metrics.csv"):
        checks = results.check(against)
        assert set(checks.status) == {"ok"}
        assert set(checks.window) == set(map(str, WINDOWS))

    mae = results.metrics.query("method == 'bias' and metric == 'mae' and window == 2").value.mean()
    Path("paper.csv").write_text(f"method,metric,window,value\nbias,mae,2,{mae}\n")
    assert results.check("paper.csv", tolerance=1e-9).status.tolist() == ["ok"]
    Path("paper.csv").write_text(f"method,metric,value\nbias,mae,{mae}\n")
    with pytest.raises(cf.DataError, match="column window"):
        results.check("paper.csv")
