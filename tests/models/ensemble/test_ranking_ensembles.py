"""How ensembles of rankers choose and weight their members."""

import re
from pathlib import Path

import numpy as np
import pytest

import cupcf_cli as cf
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.models.ensemble.plus import create_ranking_blend
from cupcf_cli.models.list_weights import Candidates, fit_list_weights
from support.dense_scores import generate_ring_walks
from support.samples import to_csv_text, to_dataset


def test_list_weights_favor_informative_members():
    rng = np.random.RandomState(0)
    utility = rng.rand(300, 40)
    scores = np.array([rng.rand(300, 40), 50 * (utility + rng.rand(300, 40)), utility + rng.rand(300, 40)])
    is_relevant = utility > 0.9
    noise, scaled, unscaled = fit_list_weights(Candidates(scores, is_relevant, is_relevant.sum(axis=1), np.ones(300)))
    assert (noise.share, scaled.share, unscaled.share) == (0, 0.5, 0.5)
    assert unscaled.factor / scaled.factor == pytest.approx(50, rel=0.02)


def test_list_weights_cancel_the_growth_of_scores_with_history_length():
    rng = np.random.RandomState(0)
    utility = rng.rand(300, 40)
    lengths = rng.randint(1, 500, 300).astype(float)
    scores = (utility + rng.rand(2, 300, 40)) * np.array([np.ones(300), 1 + lengths])[:, :, None]
    is_relevant = utility > 0.9
    constant, growing = fit_list_weights(Candidates(scores, is_relevant, is_relevant.sum(axis=1), lengths))
    extremes = np.array([1.0, 499])
    expected = constant.compute_weights(extremes) / constant.share
    assert growing.compute_weights(extremes) * (1 + extremes) / growing.share == pytest.approx(expected, rel=0.1)


def test_list_weights_are_fitted_on_relevant_items(cupcf):
    """Items 0 to 59 have many low ratings. Only `popular` at its default ranks the relevant items first."""
    rng = np.random.RandomState(0)
    rows = [(user, item, 1) for user in range(100) for item in rng.choice(60, 30, replace=False)]
    rows += [(user, 60 + item, 5) for user in range(100) for item in rng.choice(20, 4, replace=False)]
    Path("r.csv").write_text(to_csv_text(rows))
    spec = "blend:of=popular(positive=none)+popular,weights=learned"
    result = cupcf(f"predict --data r.csv --user 1 --top 3 --method {spec}")
    assert float(re.search(r"lists: .*popular (\d\.\d+)", result.stderr)[1]) > 0.5


def test_cupcf_plus_uses_only_sparse_members_on_a_large_catalog():
    train = TrainingSet.from_dataset(to_dataset([(item // 2, item, 1) for item in range(40_000)], implicit=True))
    assert [member.label for member in create_ranking_blend(train).members] == ["slim", "cosine", "rp3beta", "popular"]


def test_cupcf_plus_reads_the_order_only_under_a_temporal_split():
    def compute_hit_rate(**settings):
        data = generate_ring_walks()
        results = cf.evaluate(data=data, methods="cupcf-plus", metric="hit_rate@1", top_n=1, **settings)
        return results.metrics.query("metric == 'hit_rate'").value.mean()

    assert compute_hit_rate(split="leave-one-out", ordered=True) > 0.95
    assert compute_hit_rate(split="per-user", ordered=True) == pytest.approx(compute_hit_rate(split="per-user"))
