"""The manual's wrappers of other libraries learn a planted pattern."""

import subprocess

import numpy as np
import pandas as pd
import pytest

import cupcf_cli as cf
from support.samples import COMMAND, ROOT

# Each user has a random half of the items of one of four groups.
PAIRS = np.argwhere((np.arange(120)[:, None] % 4 == np.arange(60) % 4) & (np.random.RandomState(0).rand(120, 60) < 0.6))
CLICKS = pd.DataFrame(PAIRS, columns=["user", "item"])


def test_cornac_model_beats_popularity():
    plugin = ROOT / "docs" / "cornac_model.py"
    metrics = cf.evaluate(data=CLICKS, plugins=[plugin], methods=["popular", "mmmf"], split="per-user").metrics
    popular_ndcg, ndcg = metrics.query("metric == 'ndcg' and top_n == 10").value
    assert ndcg > 2 * popular_ndcg


def test_pytorch_model_beats_popularity_on_held_out_users_and_exits_without_warnings():
    pytest.importorskip("torch")
    CLICKS.to_csv("clicks.csv", index=False)
    arguments = "evaluate --data clicks.csv --test-users 20 --method popular --method autoencoder --out run --plugin"
    process = subprocess.run(
        [*COMMAND, *arguments.split(), ROOT / "docs" / "torch_model.py"], capture_output=True, text=True, check=True
    )
    assert process.stderr.endswith("Wrote run\n")
    popular_ndcg, ndcg = pd.read_csv("run/metrics.csv").query("metric == 'ndcg' and top_n == 10").value
    assert ndcg > 2 * popular_ndcg
