"""The next-item methods, against loops over the sequences."""

import numpy as np
import pandas as pd
import pytest

import cupcf_cli as cf
from cupcf_cli.errors import ConfigError, CupcfError, Parameter
from cupcf_cli.models.sequential import ridge
from support.dense_scores import SEQUENCE_ROWS, SEQUENCES, compute_scores, generate_ring_walks

METHOD_NAMES = ["markov", "sequential-rules", "next-ridge"]


def compute_sequence_scores(spec):
    return compute_scores(spec, SEQUENCE_ROWS, timestamps=np.arange(len(SEQUENCE_ROWS), dtype=float))


@pytest.mark.parametrize(
    ("spec", "window", "decay", "min_rating"),
    [("markov:positive=none", 1, 0, 0), ("sequential-rules", 10, 1, 4), ("sequential-rules:window=3,decay=2", 3, 2, 4)],
)
def test_rules_count_transitions_from_the_last_item(spec, window, decay, min_rating):
    counts = np.zeros((30, 30))
    for steps in SEQUENCES:
        for index, (source, _) in enumerate(steps):
            for gap, (item, rating) in enumerate(steps[index + 1 : index + 1 + window], 1):
                counts[source, item] += (rating >= min_rating) / gap**decay
    last_items = [steps[-1][0] for steps in SEQUENCES]
    assert compute_sequence_scores(spec) == pytest.approx(counts[last_items], abs=2e-6)


def test_markov_breaks_ties_by_popularity():
    frame = pd.DataFrame({"user": [1, 1, 2, 2, 3], "item": list("abacc")})
    assert cf.fit("markov", frame, ordered=True).recommend(ratings=["a"]).item.tolist() == ["c", "b"]


@pytest.mark.parametrize(("blocks", "max_density", "window"), [(1, 0, 100), (2, 0, 5), (2, 2, 100), (1, 2, 5)])
def test_next_ridge_is_a_regression_on_every_prefix(blocks, max_density, window, monkeypatch):
    monkeypatch.setattr(ridge, "MAX_SPARSE_DENSITY", max_density)
    monkeypatch.setattr(ridge, "INPUT_WINDOW", window)

    def encode_inputs(steps):
        inputs = np.zeros((2, 30))
        for lag, (item, _) in enumerate(steps[::-1][:window]):
            inputs[:, item] = np.exp(-lag / 2), 0.4 * np.exp(-lag / 9)
        return inputs.ravel() if blocks == 2 else inputs.max(axis=0)

    def encode_targets(steps):
        targets = np.zeros(30)
        for skipped_count, (item, rating) in enumerate(steps[:10]):
            targets[item] = (rating >= 4) * 0.5**skipped_count
        return targets

    splits = [(steps[:index], steps[index:]) for steps in SEQUENCES for index in range(1, len(steps))]
    s = np.array([encode_inputs(prefix) for prefix, _ in splits])
    t = np.array([encode_targets(suffix) for _, suffix in splits])
    item_degrees = np.bincount([item - 1 for _, item, _ in SEQUENCE_ROWS])
    b = np.linalg.solve(s.T @ s + 3 * np.eye(s.shape[1]), s.T @ t) * item_degrees**-0.3
    spec = f"next-ridge:penalty=3,short=2,long=9,weight=0.4,ahead=0.5,beta=0.3,blocks={blocks}"
    expected = np.array([encode_inputs(steps) for steps in SEQUENCES]) @ b
    assert compute_sequence_scores(spec) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("name", METHOD_NAMES)
def test_new_users_items_are_read_in_the_given_order(name):
    model = cf.fit(name, generate_ring_walks(), ordered=True)
    assert [model.recommend(ratings=items, n=1).item[0] for items in ([5, 20], [20, 5], [5, 20, 5])] == [21, 6, 6]
    explanation = model.recommend(ratings=[20, 5], n=1, explain=True)
    assert explanation.neighbour[explanation.contribution.idxmax()] == 5


@pytest.mark.parametrize("name", METHOD_NAMES)
def test_unordered_data_is_rejected(name):
    with pytest.raises(CupcfError) as error:
        cf.evaluate(data=generate_ring_walks(), methods=name)
    assert Parameter("ordered", True) in error.value.parameters


def test_next_ridge_names_alternatives_above_its_memory_limit():
    with pytest.raises(ConfigError, match="Use sequential-rules or markov") as error:
        cf.fit("next-ridge:memory=0.00001", generate_ring_walks(), ordered=True)
    assert error.value.parameter == "core"
