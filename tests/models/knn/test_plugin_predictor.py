"""Functions under `@predictor`."""

from pathlib import Path

import numpy as np
import pytest

import cupcf_cli as cf
from cupcf_cli.models.knn import plugin_predictor
from support.samples import generate_rows, predict_all, to_dataset

ROWS = generate_rows(20, 15, seed=8)
AVERAGE_PLUGIN = """
from cupcf_cli import predictor

@predictor("plain")
def plain(p, shift: float = 0.0):
    return p.sum(lambda r: r.rating) / p.count + shift
"""


@pytest.mark.parametrize("options", ["k=3", "k=3,select=raters", "side=item,k=4", "k=all,negatives=drop"])
@pytest.mark.parametrize(
    ("plugin_option", "built_in_option"), [("extra=0.5", "damping=0.5"), ("biased=true", "predictor=residual")]
)
def test_predictor_gets_the_same_votes_as_the_built_ins(monkeypatch, options, plugin_option, built_in_option):
    monkeypatch.setattr(plugin_predictor, "MAX_BATCH_VOTES", 25)

    @cf.predictor("custom")
    def custom(p, extra: float = 0.0, biased: bool = False):
        total = p.sum(lambda r: r.weight * (r.rating - (r.baseline if biased else r.v.mean)))
        return (p.baseline if biased else p.u.mean) + total / (p.sum(lambda r: abs(r.weight)) + extra)

    actual, votes = predict_all(f"pearson:{options},predictor=custom,{plugin_option}", to_dataset(ROWS))
    expected, expected_votes = predict_all(f"pearson:{options},{built_in_option}", to_dataset(ROWS))
    assert np.array_equal(votes, expected_votes)
    assert actual[votes > 0] == pytest.approx(expected[votes > 0])


def test_predictor_from_a_file_works_in_grids_blends_and_explanations(cupcf, ratings_file):
    Path("plain.py").write_text(AVERAGE_PLUGIN)
    flags = f"--data {ratings_file} --plugin plain.py --method"
    table = cupcf.read_frame(f"compare {flags} cupcf:predictor=average/plain --method cos:predictor=plain,shift=0/1")
    maes = table.set_index("method").mae
    assert maes["cupcf:predictor=plain"] == pytest.approx(maes["cupcf:predictor=average"])
    assert maes["cos:predictor=plain,shift=1"] > maes["cos:predictor=plain,shift=0"]
    explanation = cupcf.read_frame(f"predict {flags} cos:predictor=plain --user 2 --item 3 --explain")
    total = explanation.start[0] + explanation.contribution.sum()
    assert total == pytest.approx(explanation.rating.mean()) == explanation.prediction[0]


def test_predictor_that_returns_infinity_is_rejected(cupcf, ratings_file):
    Path("plain.py").write_text(AVERAGE_PLUGIN.replace("/ p.count", "/ 0"))
    error = cupcf.read_error(f"evaluate --data {ratings_file} --plugin plain.py --method cos:predictor=plain")
    assert "'plain' in plain.py returned NaN" in error
