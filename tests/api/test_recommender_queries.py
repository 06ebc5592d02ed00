"""A fitted model's queries, its streaming view and its pickles."""

import pickle
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import cupcf_cli as cf
from cupcf_cli.experiment import partitioning
from support.samples import generate_rows, to_dataframe

ROWS = to_dataframe(generate_rows(24, 18, seed=7)).assign(title=lambda rows: "Film " + rows.item.astype(str))
PLUGIN = """
import numpy as np
from cupcf_cli import measure, method

@measure("shared")
def shared(p):
    return p.count

@method("rare")
class Rare:
    def __init__(self, train):
        self.rarity = 1 / (1 + train.item.size)

    def score(self, users):
        return np.tile(self.rarity, (len(users), 1))
"""


def test_unpickling_rejects_another_version(monkeypatch):
    pickled = pickle.dumps(cf.fit("ease", ROWS))
    monkeypatch.setattr("cupcf_cli.api.recommender.__version__", "9.9.9")
    with pytest.raises(cf.ConfigError, match=r"pickled by cupcf 0.* this is 9\.9\.9"):
        pickle.loads(pickled.replace(b"linear.ease", b"linear.gone"))


def test_pickle_includes_plugin_source():
    Path("mine.py").write_text(PLUGIN)
    model = cf.fit("blend:of=shared+rare", ROWS, plugins="mine.py")
    Path("model.pickle").write_bytes(pickle.dumps(model))
    Path("mine.py").unlink()
    script = "import pickle; print(pickle.load(open('model.pickle', 'rb')).recommend(3).item.tolist())"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert printed.strip() == str(model.recommend(3).item.tolist())


def test_recommend_backfills_unknown_users_in_a_batch():
    model = cf.fit("ease", ROWS)
    lists = model.recommend(["nobody", 3, "nobody else"], n=2)
    assert lists.user.tolist() == ["nobody"] * 2 + [3] * 2 + ["nobody else"] * 2
    assert (lists.fallback == "unknown user").tolist() == [True, True, False, False, True, True]
    assert lists.item[2:4].tolist() == model.recommend(3, n=2).item.tolist()
    assert lists.item[:2].tolist() == ROWS.item.value_counts().sort_index().nlargest(2).index.tolist()
    with pytest.raises(cf.UnknownIdError):
        model.recommend("nobody")


def test_queries_accept_titles_as_item_ids():
    model = cf.fit("item-knn", ROWS)
    for query in (
        lambda item: model.predict([(3, item)]),
        lambda item: model.score([(3, item)]),
        lambda item: model.similar(item=item),
        lambda item: model.recommend(items=[item, 2]),
        lambda item: model.recommend(ratings={item: 5}),
    ):
        pd.testing.assert_frame_equal(query("Film 7"), query(7))
    with pytest.raises(cf.UnknownIdError, match="Did you mean 'Film 17'"):
        model.similar(item="flim 17")


def test_unknown_ids_score_nan_and_empty_queries_return_no_rows():
    model = cf.fit("ease", ROWS)
    assert model.score([(3, 2), ("nobody", 2), (3, "nothing")]).score.notna().tolist() == [True, False, False]
    assert len(model.score([])) == len(model.recommend(items=[])) == len(model.recommend([])) == 0
    with pytest.raises(cf.UnknownIdError):
        model.recommend(items=["nothing"])


@pytest.mark.parametrize("setting", [{"train_share": 0.5}, {"folds": 3}, {"test": ROWS}, {"metric": "rmse"}])
def test_fit_rejects_evaluation_settings(setting):
    with pytest.raises(cf.ConfigError, match="is for evaluating") as raised:
        cf.fit("bias", ROWS, **setting)
    assert raised.value.parameter in setting


def test_single_pair_must_have_known_ids():
    model = cf.fit("bias", ROWS)
    pd.testing.assert_frame_equal(model.predict((3, "Film 2")), model.predict([(3, 2)]))
    for query in (model.predict, model.score):
        with pytest.raises(cf.UnknownIdError):
            query(("nobody", 2))


def test_streaming_view_yields_the_same_rows_in_several_batches(monkeypatch):
    model = cf.fit("bias", ROWS)
    expected = model.recommend(n=3)
    monkeypatch.setattr(partitioning, "MAX_OUTPUT_ROWS", 10)
    streaming_model = pickle.loads(pickle.dumps(model.to_streaming()))
    assert len(list(streaming_model.recommend(n=3).table.batches)) > 1
    pd.testing.assert_frame_equal(streaming_model.recommend(n=3).to_frame(), expected)


def test_similar_lists_all_items_for_side_item():
    model = cf.fit("item-knn", ROWS)
    pd.testing.assert_frame_equal(model.similar(side="item", n=2), model.similar(item=range(1, 19), n=2))
    assert model.compute_similarity_matrix().columns.tolist() == ["item", *range(1, 19)]


@pytest.mark.parametrize("arguments", [{"n": 0}, {"side": "items"}])
def test_similar_names_its_invalid_argument(arguments):
    with pytest.raises(cf.ConfigError) as raised:
        cf.fit("pearson", ROWS).similar(**arguments)
    assert raised.value.parameter in arguments
