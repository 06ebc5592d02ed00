"""Sums over co-rated items do not depend on the code path that computes them."""

from types import SimpleNamespace

import numpy as np
import pytest

from cupcf_cli.data.tracing import trace_function
from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.kernels.csr import expand_indptr
from cupcf_cli.similarity import TrainingSet, pairs, pure, term_tables
from support.samples import LEVELS, generate_rows, predict_all, to_dataset


@pytest.mark.parametrize("levels", ["stars", "continuous"])
def test_predictions_are_independent_of_block_and_table_sizes(monkeypatch, levels):
    dataset = to_dataset(generate_rows(60, 25, seed=5, levels=LEVELS[levels], density=0.1))
    spec = "blend:of=pearson+nhsm+cf-ra+pearson-corated+cf-rank,k=7"
    expected = predict_all(spec, dataset)
    monkeypatch.setattr(pairs, "BLOCK_PAIRS", 100)
    monkeypatch.setattr(term_tables, "MAX_TABLE_SIZE", 1)
    assert np.array_equal(predict_all(spec, dataset), expected)


@pytest.mark.parametrize("levels", ["stars", "continuous"])
@pytest.mark.parametrize("max_table_size", [term_tables.MAX_TABLE_SIZE, 50])
@pytest.mark.parametrize(
    ("term", "has_table"),
    [
        (lambda r: np.exp(r.a - r.b) * r.item.mean, True),
        (pure(lambda r: np.array(r.a.tolist()) * r.b), True),
        (lambda r: np.array(r.a.tolist()) * r.b, True),
        (lambda r: r.a * r.u.mean - r.v.std, False),
        (pure(lambda r: r.b * r.v.mean), False),
        (lambda r: np.array(r.time_a.tolist()) - 2 * r.time_b, False),
    ],
)
def test_term_is_summed_from_a_table_unless_it_reads_the_raters(monkeypatch, levels, max_table_size, term, has_table):
    rows = generate_rows(20, 12, seed=5, levels=LEVELS[levels], density=0.3)
    train = TrainingSet.from_dataset(to_dataset(rows, timestamps=np.arange(len(rows)) * 10.0))
    monkeypatch.setattr(term_tables, "MAX_TABLE_SIZE", max_table_size)
    a_indices, b_indices = np.nonzero(train.items[:, None] == train.items)
    u = train.users[a_indices]
    v = train.users[b_indices]
    co_ratings = SimpleNamespace(
        a=train.values[a_indices],
        b=train.values[b_indices],
        time_a=train.times[a_indices],
        time_b=train.times[b_indices],
        u=train.get_statistics("user", u),
        v=train.get_statistics("user", v),
        item=train.get_statistics("item", train.items[a_indices]),
    )
    expected = np.zeros((train.n_users, train.n_users))
    np.add.at(expected, (u, v), term(co_ratings))

    users = UserBatch(train, np.arange(20, dtype=np.uint32))
    for _, p in pairs.iterate_pair_blocks(users):
        first_users = p.users.indices[expand_indptr(p.block.indptr)]
        assert p.sum(term).ravel() == pytest.approx(expected[first_users, p.block.other_users])
    assert (term_tables.build_term_table(users, trace_function(term, scale=train.scale)) is not None) == has_table
