"""With `refit=False`, validation ratings are inputs at inference but are not trained on."""

from pathlib import Path

import numpy as np
import pytest

import cupcf_cli as cf
from cupcf_cli.parallel.context import Context
from cupcf_cli.splitting.registry import SPLITTERS
from support.dense_scores import SEQUENCE_ROWS, SEQUENCES, generate_ring_walks
from support.samples import CORE_NAMES, build_method, create_side_information, prepare_fold, to_dataframe, to_dataset

PLUGIN = """
from cupcf_cli import method

@method("by-index")
class ByIndex:
    def __init__(self, train):
        self.scores = train.matrix.toarray()

    def score(self, users):
        return self.scores[users.codes]
"""


def fit_in_fold(fold, spec):
    method = build_method(spec)
    return fold.models.get_or_fit([method], Context())[method]


def test_validation_item_is_an_input_but_not_a_training_row():
    walks = generate_ring_walks()
    dataset = to_dataset([(user, item, 1) for user, item in walks.values], timestamps=np.arange(960.0), implicit=True)
    fold = prepare_fold(dataset, SPLITTERS["leave-one-out"](), refit=False)
    assert fit_in_fold(fold, "popular").interaction_counts.sum() == 120 * 6
    assert (
        fold.get_users(np.zeros(1, np.uint32)).chronological_ratings.indices.tolist()
        == dataset.item_indices[:7].tolist()
    )

    results = cf.evaluate(
        data=walks, methods="markov", ordered=True, metric="hit_rate@1", top_n=1, split="leave-one-out", refit=False
    )
    assert results.metrics.query("metric == 'hit_rate'").value.mean() > 0.95


def test_every_method_runs_without_training_on_validation_ratings():
    names = [name for name in CORE_NAMES if name not in ("blend", "file")]

    def compute_maes(refit):
        data = {"data": to_dataframe(SEQUENCE_ROWS), **create_side_information()}
        results = cf.evaluate(
            **data, ordered=True, split="leave-one-out", methods=names, refit=refit, ranking="catalogue"
        )
        return results.metrics.query("metric == 'mae'")

    maes = compute_maes(refit=False)
    assert np.isfinite(maes.value).all()
    assert maes.method.tolist() == compute_maes(refit=True).method.tolist()
    training_mean = np.mean([rating for steps in SEQUENCES for _, rating in steps[:-2]])
    expected = np.mean([abs(steps[-1][1] - training_mean) for steps in SEQUENCES])
    assert maes.query("method == 'global-mean'").value.to_numpy() == pytest.approx(expected)


def test_user_with_a_longer_history_is_not_their_own_neighbor():
    dataset = to_dataset(SEQUENCE_ROWS, timestamps=np.arange(len(SEQUENCE_ROWS), dtype=float))
    fold = prepare_fold(dataset, SPLITTERS["leave-one-out"](), refit=False)
    users = fold.get_users(np.arange(15, dtype=np.uint32))
    scores = fit_in_fold(fold, "cosine:k=1").score(users).to_dense()
    assert (scores * (users.matrix.toarray() == 0)).any(axis=1).sum() > 10


@pytest.mark.parametrize("spec", ["by-index", "file:path=predictions.csv"])
def test_methods_that_cannot_read_a_longer_history_are_rejected(cupcf, spec):
    frame = to_dataframe(SEQUENCE_ROWS).assign(timestamp=10**9 + np.arange(len(SEQUENCE_ROWS)))
    frame.to_csv("timed.csv", index=False)
    Path("plugin.py").write_text(PLUGIN)
    command = "evaluate --data timed.csv --split leave-one-out --plugin plugin.py"
    cupcf(f"{command} --method bias --predictions predictions.csv")
    cupcf(f"{command} --method {spec}")
    assert "refit" in cupcf.read_error(f"{command} --method {spec} --no-refit")
