"""SASRec against a plain NumPy reference and autograd, and on sequences whose next item is known."""

import numpy as np
import pandas as pd
import pytest

import cupcf_cli as cf
from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.models.neural.sasrec import SASRec
from cupcf_cli.similarity import TrainingSet
from support.samples import generate_rows, to_dataset

torch = pytest.importorskip("torch")

FAST_SPEC = "sasrec:width=16,heads=4,dropout=0,learning_rate=0.02,epochs=25"


def create_model(**options):
    """Return a training set, and a model whose weights are all far from their initial zeros and ones."""
    rows = generate_rows(12, 15, seed=3)
    dataset = to_dataset(rows, timestamps=np.random.default_rng(0).random(len(rows)))
    train = TrainingSet.from_dataset(dataset, dataset.select_all())
    model = SASRec(train, width=8, **options)
    generator = model.create_generator()
    for tensor in model.optimizer.parameters:
        tensor.data.normal_(std=0.5, generator=generator)
    model.optimizer.averages = model.optimizer.parameters
    return train, model


def compute_reference_state(model, items):
    """Return F_t at the last of `items`, by the paper's equations."""

    def to_array(tensor):
        return tensor.detach().double().numpy()

    def apply_linear(inputs, layer):
        return inputs @ to_array(layer[0]).T + to_array(layer[1])

    def normalize(inputs, layer):
        standardized = (inputs - inputs.mean(1, keepdims=True)) / np.sqrt(inputs.var(1, keepdims=True) + 1e-5)
        return standardized * to_array(layer[0]) + to_array(layer[1])

    weights = model.weights
    states = to_array(weights.items)[items] * 8**0.5 + to_array(weights.positions)[: len(items)]
    states = normalize(states, (torch.ones(8), torch.zeros(8)))
    for block in weights.blocks:
        projections = apply_linear(normalize(states, block.attention_norm), block.query_key_value)
        heads = []
        for queries, keys, values in projections.reshape(len(items), 3, model.head_count, -1).transpose(2, 1, 0, 3):
            attention = np.tril(np.exp(queries @ keys.T / np.sqrt(keys.shape[1])))
            heads.append(attention / attention.sum(1, keepdims=True) @ values)
        states = states + apply_linear(np.hstack(heads), block.attention_output)
        hidden = apply_linear(normalize(states, block.feed_forward_norm), block.hidden)
        states = states + apply_linear(np.maximum(hidden, 0), block.output)
    return normalize(states, weights.final_norm)[-1]


def create_frame(sequences):
    return pd.DataFrame(
        [(user, item) for user, items in enumerate(sequences) for item in items], columns=["user", "item"]
    )


@pytest.mark.parametrize(("heads", "length"), [(1, 100), (2, 4)])
def test_scores_match_reference(heads, length):
    train, model = create_model(heads=heads, length=length, batch_size=20)
    scores = model.score(UserBatch(train, np.arange(train.n_users, dtype=np.uint32)))
    for user_scores, items in zip(scores, train.sequences, strict=True):
        expected = np.full(train.n_items, np.nan)
        if len(items):
            expected = model.weights.items.detach().numpy() @ compute_reference_state(model, items[-model.length :])
        np.testing.assert_allclose(user_scores, np.where(train.item.size > 0, expected, np.nan), atol=1e-4)


@pytest.mark.parametrize("allows_repeats", [False, True])
def test_gradients_match_autograd_of_cross_entropy(allows_repeats, monkeypatch):
    monkeypatch.setattr("cupcf_cli.models.neural.sasrec.LOSS_CHUNK_SIZE", 7)
    train, model = create_model(dropout=0, negatives=None, positive=3.0, batch_size=1000)
    model.allows_repeats = allows_repeats
    weights = model.weights
    ratings = np.split(train.chronological_ratings.data, train.chronological_ratings.indptr[1:-1])
    loss = 0
    for items, user_ratings in zip(train.sequences, ratings, strict=True):
        for step in np.flatnonzero(user_ratings[1:] >= 3) + 1:
            logits = weights.items @ model._encode(weights, weights.items[items[:step]], np.array([step]))[-1]
            is_candidate = train.item.size > 0
            is_candidate[items[:step]] = allows_repeats
            is_candidate[items[step]] = True
            loss = loss + logits[is_candidate].logsumexp(0) - logits[items[step]]
    expected_gradients = torch.autograd.grad(loss, model.optimizer.parameters)
    monkeypatch.setattr(model.optimizer, "apply_gradients", lambda: None)
    model.train_epoch()
    for tensor, expected in zip(model.optimizer.parameters, expected_gradients, strict=True):
        np.testing.assert_allclose(tensor.grad, expected, atol=1e-3)


def test_windows_cover_each_transition_once_and_vary_between_epochs():
    train, model = create_model(length=3)
    all_starts = set()
    for _ in range(3):
        users, starts, lengths = model._sample_windows()
        assert lengths.max() == 3
        steps = [
            (user, start + offset)
            for user, start, size in zip(users, starts, lengths, strict=True)
            for offset in range(size)
        ]
        indptr = train.chronological_ratings.indptr
        assert steps == [
            (user, step) for user in range(train.n_users) for step in range(indptr[user], indptr[user + 1] - 1)
        ]
        all_starts.add(tuple(starts))
    assert len(all_starts) == 3


def test_dropout_has_its_rate_and_keeps_the_mean():
    _, model = create_model(dropout=0.25)
    values = model._apply_dropout(torch.ones(333, 301), model.create_generator())
    assert float((values == 0).float().mean()) == pytest.approx(0.25, abs=0.01)
    assert float(values.mean()) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("negatives", ["auto", 4])
def test_next_item_of_a_new_user_depends_on_an_earlier_item(negatives):
    data = create_frame(["axb", "cxd", "exf"] * 50)
    model = cf.fit(f"{FAST_SPEC},negatives={negatives}", data, ordered=True)
    assert [model.recommend(ratings=[first, "x"], n=1).item[0] for first in "ace"] == list("bdf")


def test_revisits_are_steps():
    model = cf.fit(FAST_SPEC, create_frame(["abac", "abd", "eb"] * 50), ordered=True)
    assert model.recommend(ratings=list("aba"), n=1).item[0] == "c"
    assert model.recommend(ratings=list("ab"), n=1).item[0] == "d"


def test_sequences_of_one_item_train_without_error():
    model = cf.fit(FAST_SPEC, create_frame("abcabc"), ordered=True)
    assert sorted(model.recommend(0).item) == ["b", "c"]


@pytest.mark.parametrize(
    ("options", "is_ordered", "message"),
    [("heads=3", True, "width=64,heads=3"), ("positive=4", True, "implicit"), ("width=8", False, "order")],
)
def test_invalid_setting_is_rejected(options, is_ordered, message):
    with pytest.raises(cf.CupcfError, match=message):
        cf.fit(f"sasrec:epochs=1,{options}", create_frame(["abc", "bcd"]), ordered=is_ordered)
