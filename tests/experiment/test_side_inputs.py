"""Side information in a run: who gets it, what it must not change, and how it is recorded."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cupcf_cli as cf
from cupcf_cli.experiment.provenance import compute_input_hashes
from cupcf_cli.experiment.session import Session
from cupcf_cli.models.base import Capabilities
from cupcf_cli.models.baselines.means import Bias
from support.contracts import create_arguments
from support.samples import create_side_information, generate_rows, to_dataframe

RATINGS = to_dataframe(generate_rows(20, 15, seed=1))
SIDE_INFORMATION = create_side_information(range(3, 25), range(3, 20))
PLUGIN = """
from cupcf_cli import measure

def count_features(train):
    return abs(train.user_features).sum(axis=1)

@measure("feature-count", needs_overlap=False)
def feature_count(p):
    return p.u.of(count_features) + p.v.of(count_features)
"""


@dataclass(frozen=True, kw_only=True)
class NeedsTrust(Bias):
    @property
    def capabilities(self):
        return Capabilities(predicts_ratings=True, side_inputs=frozenset({"trust"}))


@pytest.fixture
def flags():
    Path("plugin.py").write_text(PLUGIN)
    return create_arguments({"data": RATINGS, "plugin": "plugin.py", "folds": 2, **SIDE_INFORMATION})


def fit_recording_model(**settings):
    """Return a fitted plug-in that reads every side input, and its training set."""
    training_sets = []

    @cf.method("recording")
    class Recording:
        def __init__(self, train):
            self.inputs = train.user_features, train.item_features, train.trust
            training_sets.append(train)

        def score(self, users):
            return np.ones((len(users), users.train.n_items))

    return cf.fit("recording", RATINGS, **settings), training_sets[0]


def test_rows_follow_the_ids_after_a_filter():
    _, train = fit_recording_model(core=6, **SIDE_INFORMATION)
    assert train.population < 20
    prices = SIDE_INFORMATION["item_features"].set_index("item").price
    expected = ((prices - prices.mean()) / prices.std(ddof=0)).reindex(train.item_ids, fill_value=0)
    assert train.item_features.toarray()[:, 0] == pytest.approx(expected.to_numpy())
    assert (train.transposed.user_features != train.item_features).nnz == 0
    assert (train.transposed.item_ids.tolist(), train.transposed.trust) == (train.user_ids.tolist(), None)
    links = train.trust.tocoo()
    actual_links = set(zip(train.user_ids[links.row], train.user_ids[links.col], links.data, strict=True))
    assert actual_links == set(SIDE_INFORMATION["trust"].itertuples(index=False))


def test_fitted_model_knows_unrated_ids_only_if_it_reads_them():
    model, _ = fit_recording_model(**SIDE_INFORMATION)
    assert model.recommend(24, n=1)[["user"]].to_numpy().tolist() == [[24]]
    with pytest.raises(cf.UnknownIdError):
        cf.fit("bias", RATINGS, **SIDE_INFORMATION).recommend(24)


def test_unused_files_change_no_result():
    settings = {"data": RATINGS, "methods": ["cupcf", "mf", "ials"], "folds": 2, "ranking": "catalogue", "quiet": True}
    expected = cf.evaluate(**settings)
    actual = cf.evaluate(**settings, **SIDE_INFORMATION)
    pd.testing.assert_frame_equal(actual.metrics, expected.metrics)
    assert actual.run.conditions[0].data == expected.run.conditions[0].data
    assert actual.run.conditions[0].split == expected.run.conditions[0].split


def test_outputs_mark_the_plugin_that_reads_features(cupcf, flags):
    result = cupcf("compare --method bias --method feature-count:side=item --out run", *flags)
    assert "feature-count:side=item ‡" in result.stdout
    assert "bias ‡" not in result.stdout
    assert "item features for feature-count" in " ".join(Path("run/paper/protocol.tex").read_text().split())
    assert "13 of 15 items covered, and 4 without ratings" in result.stderr
    assert [f"No method uses --{name}" in result.stderr for name in ("user-features", "item-features", "trust")] == [
        True,
        False,
        True,
    ]
    assert list(json.loads(Path("run/run.json").read_text())["data"]["side_fingerprints"]) == ["item_features"]


def test_own_attribute_of_a_plugin_is_not_side_information():
    @cf.method("factors")
    class Factors:
        def __init__(self, train):
            self.item_features = train.item.size

        def score(self, users):
            return np.tile(self.item_features, (len(users), 1))

    results = cf.evaluate(data=RATINGS, methods="factors", folds=2, **SIDE_INFORMATION)
    assert results.run.methods[0].side_inputs == []


def test_runs_with_different_features_are_not_merged_or_checked(cupcf, flags):
    cupcf("evaluate --method feature-count --out first", *flags)
    cupcf("evaluate --method bias --out plain", *flags)
    SIDE_INFORMATION["user_features"].assign(age=lambda users: users.age**2).to_csv("user_features.csv", index=False)
    cupcf("evaluate --method feature-count --out second", *flags)
    assert "their user features differ" in cupcf.read_error("compare first second")
    assert "their user features differ" in cupcf.read_error("compare second --against first")
    cupcf("compare plain first --out merged")
    assert "their user features differ" in cupcf.read_error("compare merged second")


def test_resume_hash_covers_the_content_of_side_inputs():
    def hash_data(trust):
        session = Session(None, {"data": RATINGS, "methods": "bias", "trust": trust})
        return compute_input_hashes(session.config, session.create_plans(), session.plugins)

    trust = SIDE_INFORMATION["trust"]
    assert hash_data(trust) == hash_data(trust[::-1]) != hash_data(trust[1:])


def test_features_that_only_a_metric_reads_are_used(cupcf, flags):
    assert "No method uses --item-features" not in cupcf("evaluate --method popular --metric diversity", *flags).stderr


def test_method_without_its_input_is_rejected_with_the_setting():
    with pytest.raises(cf.ConfigError, match=r"needs trust links, and DataFrame has none\. Add trust="):
        cf.evaluate(data=RATINGS, methods=NeedsTrust())
    with pytest.raises(cf.ConfigError, match="needs trust links"):
        cf.fit(NeedsTrust(), RATINGS)


def test_each_data_entry_has_its_own_files_relative_to_the_config(cupcf, flags):
    Path("configs").mkdir()
    Path("configs/run.yaml").write_text(
        "data: [{path: ../data.csv, label: A, trust: ../trust.csv}, {path: ../data.csv, label: B}]\nmethods: [bias]\n"
    )
    assert cupcf("evaluate configs/run.yaml").stderr.count("Read the trust links") == 1


@pytest.mark.parametrize("method", ["ease:features=use", "feature-cosine:side=item,select=raters"])
def test_item_without_ratings_is_scored_and_listed_on_request(method):
    model = cf.fit(method, RATINGS, item_features=SIDE_INFORMATION["item_features"])
    new_items = [18, 19]
    scores = model.score(pd.DataFrame({"user": 5, "item": new_items})).set_index("item").score
    assert scores.notna().all()
    assert model.recommend(5, items=new_items).set_index("item").score.to_dict() == pytest.approx(scores.to_dict())
    assert not model.recommend(5, n=30).item.isin(new_items).any()


def test_three_segment_serves_users_without_ratings():
    users = np.unique(RATINGS.user)
    features = pd.DataFrame({"user": users, "age": 20 + users, "gender": users % 2, "occupation": users % 3})
    results = cf.evaluate(data=RATINGS, user_features=features, methods=["three-segment"], given=0, folds=2)
    assert results.metrics.query("metric == 'coverage'").value.min() > 0.9


def test_plugin_is_marked_for_inputs_that_it_reads_but_does_not_require():
    @cf.measure("requires-trust", needs_overlap=False, side_inputs=["trust"])
    def requires_trust(p):
        return p.lookup(p.train.trust) + p.lookup(p.train.user_features @ p.train.user_features.T)

    cf.evaluate(data=RATINGS, methods=["requires-trust"], plugins=[requires_trust], out="run", **SIDE_INFORMATION)
    assert json.loads(Path("run/run.json").read_text())["methods"][0]["side_inputs"] == ["user_features", "trust"]


def test_indicator_column_without_a_true_cell_is_reported():
    features = pd.DataFrame({"item": [3, 4, 5], "is_new": ["no", None, "no"]})
    with pytest.raises(cf.DataError, match=r"is_new ignored \(never true\)"):
        cf.fit("ease:features=use", RATINGS, item_features=features)
