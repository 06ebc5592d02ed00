"""Plug-ins in the style of papers that use trust, features, clusters, item similarities or other measures."""

import shutil
import time
from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array, csr_array

import cupcf_cli as cf
from cupcf_cli import similarity
from cupcf_cli.config.side_inputs import find_read_inputs
from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.experiment.built_in import create_built_in_registry
from cupcf_cli.papers import side_measures
from cupcf_cli.similarity import pairs
from support.samples import build_method, create_side_information, generate_rows, score_users, to_dataframe, to_dataset

ROWS = generate_rows(20, 15, seed=8, density=0.3)
RATINGS = to_dataframe(ROWS)
SIDE_INFORMATION = create_side_information(range(1, 21), range(1, 16))
MEASURES = {
    entry.method.measure.name: entry.method.measure
    for name, entry in create_built_in_registry().items()
    if hasattr(entry.method, "measure") and entry.method.measure.name == name
}
# Users 1 and 3 rate alike, as do items 1 and 3. User 3 and item 3 have no training ratings.
COLD_SPLIT = {
    "data": to_dataframe([(1, 1, 5), (1, 2, 1), (2, 1, 2), (2, 2, 4)]),
    "test": to_dataframe([(3, 1, 5), (1, 3, 5)]),
    "unknown_users": True,
    "user_features": pd.DataFrame({"user": [1, 2, 3], "job": ["a", "b", "a"]}),
    "item_features": pd.DataFrame({"item": [1, 2, 3], "genre": ["x", "y", "x"]}),
    "trust": pd.DataFrame({"truster": [3], "trustee": [2]}),
}


def compute_similarities(method, ratings=RATINGS, **settings):
    table = cf.fit(method, ratings, **SIDE_INFORMATION | settings).similar(n=99)
    return table.set_index(["user", "neighbour"]).similarity.to_dict()


def predict_cold_pairs(method):
    """Return the predictions for the user without ratings, and for the item without ratings."""
    cf.evaluate(methods=[method], predictions="predictions.csv", **COLD_SPLIT)
    return pd.read_csv("predictions.csv").sort_values("item").prediction.tolist()


def compute_mae(method, **settings):
    results = cf.evaluate(data=RATINGS, methods=[method], only_fold=1, **SIDE_INFORMATION | settings)
    return results.metrics.query("metric == 'mae'").value.item()


def test_measure_gets_the_ids_of_the_users_that_a_filter_keeps():
    @cf.measure("id-sum")
    def id_sum(p):
        def parse_ids(train):
            return np.array([int(text) if text.isdigit() else 0 for text in train.user_ids])

        return p.u.of(parse_ids) + p.v.of(parse_ids)

    similarities = compute_similarities(id_sum, core=4)
    assert len({u for u, _ in similarities}) < RATINGS.user.nunique()
    assert {value - u - v for (u, v), value in similarities.items() if value} == {0}


def test_feature_cosine_matches_a_dense_reference(monkeypatch):
    monkeypatch.setattr(pairs, "BLOCK_PAIRS", 50)
    features = np.random.default_rng(0).normal(size=(20, 4))
    columns = (features - features.mean(axis=0)) / features.std(axis=0)
    vectors = columns / np.linalg.norm(columns, axis=1, keepdims=True)
    table = pd.DataFrame(features).add_prefix("x").assign(user=range(1, 21))[["user", "x0", "x1", "x2", "x3"]]
    actual = compute_similarities("feature-cosine", user_features=table)
    assert actual == pytest.approx({(u, v): vectors[u - 1] @ vectors[v - 1] for u, v in actual}, abs=1e-9)


def propagate_trust(links, source, horizon):
    trust = {source: 1.0}
    level = [source]
    for _ in range(horizon):
        inputs = {}
        for (x, v), weight in links.items():
            if x in level and trust[x] > 0 and v not in trust:
                inputs.setdefault(v, []).append((weight, trust[x]))
        trust |= {v: sum(w * t for w, t in terms) / sum(t for _, t in terms) for v, terms in inputs.items()}
        level = list(inputs)
    return trust


@given(
    links=st.dictionaries(
        st.sampled_from([(u, v) for u, v in product(range(1, 8), repeat=2) if u != v]),
        st.sampled_from([-1.0, 0.25, 0.5, 1.0]),
        min_size=3,
        max_size=16,
    ),
    horizon=st.integers(1, 4),
)
def test_moletrust_matches_a_breadth_first_reference(links, horizon):
    trust = pd.DataFrame([(*pair, weight) for pair, weight in links.items()], columns=["truster", "trustee", "weight"])
    ratings = RATINGS.query("user != 4 and user < 9")  # User 4 only relays trust.
    table = cf.fit(f"moletrust:horizon={horizon}", ratings, trust=trust, quiet=True).similar(n=99)
    actual = table.set_index(["user", "neighbour"]).similarity.to_dict()
    assert {(u, v) for u, v in actual if u != 4} == set(permutations([1, 2, 3, 5, 6, 7, 8], 2))
    assert actual == pytest.approx({(u, v): propagate_trust(links, u, horizon).get(v, 0) for u, v in actual})


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("feature-cosine:predictor=weighted", [5, 3]),
        ("feature-cosine:predictor=weighted,select=global,k=1", [5, 3]),
        ("feature-cosine:predictor=weighted,side=item", [3.5, 5]),
        ("moletrust:predictor=weighted", [2, 3]),
        ("pearson:predictor=weighted", [3, 3]),
    ],
)
def test_users_and_items_without_ratings_get_predictions(method, expected):
    assert predict_cold_pairs(method) == expected


@pytest.mark.parametrize("select", ["global", "raters"])
def test_item_without_ratings_gets_a_score(select):
    dataset = to_dataset([(1, 1, 5), (1, 2, 1), (2, 3, 4), (2, 4, 3)])
    train = similarity.TrainingSet.from_dataset(dataset, dataset.item_indices != 3)
    vectors = train.item_features.toarray()
    cosine = vectors[0] @ vectors[3] / np.linalg.norm(vectors[0]) / np.linalg.norm(vectors[3])
    user = UserBatch(train, np.zeros(1, np.uint32))
    scores = score_users(build_method(f"feature-cosine:side=item,select={select}"), user)
    assert scores[0, 3] == pytest.approx(cosine) != 0


def test_measure_that_needs_overlap_lists_no_neighbour_for_a_user_who_only_has_links():
    trusted_pearson = cf.measure("trusted-pearson")(lambda p: similarity.pearson(p) * p.lookup(p.train.trust))
    assert cf.fit(trusted_pearson, RATINGS, **SIDE_INFORMATION).similar(user="relay").empty


def test_user_without_ratings_takes_no_neighbour_slot():
    @cf.measure("small-profiles", needs_overlap=False)
    def small_profiles(p):
        return np.ones(p.shape) / (1 + p.v.count)

    assert predict_cold_pairs("small-profiles:predictor=weighted,select=global,k=1")[0] == 5


def test_formula_that_is_undefined_without_ratings_falls_back():
    cf.measure("containment", needs_overlap=False)(lambda p: p.sum(lambda r: r.a) / p.u.count)
    assert predict_cold_pairs("containment") == [3, 3]


def test_model_gets_cold_pairs_only_if_it_reads_their_features_or_asks_for_them():
    class Constant:
        def __init__(self, train):
            self.user_features = np.ones(train.n_users)  # A factor matrix, and no side information.

        def predict(self, users, items):
            return self.user_features[users]

    cf.method("plain")(type("Plain", (Constant,), {}))
    cf.method("asks", cold_start=True)(type("Asks", (Constant,), {}))
    cf.method("declares", side_inputs=["item_features"])(type("Declares", (Constant,), {}))

    @cf.method("reads")
    class Reads(Constant):
        def __init__(self, data):
            self.user_features = data.user_features.sum(axis=1)

    user_fallback, item_fallback = predict_cold_pairs("bias")
    assert predict_cold_pairs("plain") == [user_fallback, item_fallback]
    assert predict_cold_pairs("asks") == [1, 1]
    assert predict_cold_pairs("declares") == [user_fallback, 1]
    assert predict_cold_pairs("reads") == [1, item_fallback]


def read_trust(train):
    return train.trust


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (lambda p: p.lookup(read_trust(p.train)), {"trust"}),
        (lambda p: p.u.of(lambda t: t.user_features.sum(axis=1)), {"user_features"}),
        (lambda p: cf.similarity.feature_cosine(p) + similarity.moletrust(p), {"user_features", "trust"}),
        (lambda p, model=None: model.user_features, set()),
        (lambda p, trust=1.0: p.count * trust, set()),
    ],
)
def test_side_inputs_are_found_in_the_code(formula, expected):
    assert find_read_inputs(formula) == expected


def test_missing_or_inapplicable_side_information_is_rejected():
    with pytest.raises(cf.CupcfError, match="item_features"):
        cf.fit("feature-cosine:side=item", RATINGS, user_features=SIDE_INFORMATION["user_features"])
    with pytest.raises(cf.ConfigError, match="side=item"):
        cf.fit("moletrust:side=item", RATINGS, **SIDE_INFORMATION)
    with pytest.raises(cf.PluginError, match="side_inputs"):
        cf.measure("custom", side_inputs=["genres"])


@pytest.mark.parametrize("settings", [{}, {"refit": False}])
def test_fuzzy_c_means_runs_once_for_each_fold_and_option_value(monkeypatch, settings):
    monkeypatch.setattr(pairs, "BLOCK_PAIRS", 50)
    monkeypatch.setattr("cupcf_cli.models.model_cache.BLOCK_CELLS", 50)
    calls = []

    def compute_memberships(matrix, centres):
        weights = 1 / (((matrix[:, None] - centres) ** 2).sum(axis=2) + 1e-9)
        return weights / weights.sum(axis=1, keepdims=True)

    @cf.statistic
    def fit_centres(train, cluster_count):
        calls.append(cluster_count)
        time.sleep(0.01)  # Other threads request the result meanwhile.
        matrix = train.matrix.toarray()
        centres = matrix[:cluster_count]
        for _ in range(5):
            weights = compute_memberships(matrix, centres) ** 2
            centres = weights.T @ matrix / weights.sum(axis=0)[:, None]
        return centres

    @cf.statistic
    def assign_clusters(train, cluster_count):
        centres = fit_centres(train.base_set or train, cluster_count=cluster_count)
        return compute_memberships(train.matrix.toarray(), centres).argmax(axis=1)

    @cf.measure("fuzzy-nhsm")
    def fuzzy_nhsm(p, cluster_count: int = 1):
        def get_labels(train):
            return assign_clusters(train, cluster_count)

        return similarity.nhsm(p) * (p.u.of(get_labels) == p.v.of(get_labels))

    methods = ["nhsm:k=3", "fuzzy-nhsm:cluster_count=1/3,k=3/9"]
    results = cf.evaluate(data=RATINGS, methods=methods, folds=2, jobs=4, ranking="catalogue", **settings)
    assert sorted(calls) == [1, 1, 3, 3]
    maes = results.metrics.query("metric == 'mae'").groupby("method").value.mean()
    assert maes["nhsm:k=3"] == maes["fuzzy-nhsm:cluster_count=1,k=3"] != maes["fuzzy-nhsm:cluster_count=3,k=3"]


def test_kl_divergence_sums_over_all_pairs_of_two_users_items():
    levels = range(1, 6)

    def compute_item_similarities(matrix):
        counts = np.array([(matrix == level).sum(axis=0) + 0.1 for level in levels])
        shares = (counts / counts.sum(axis=0)).T
        divergences = (shares[:, None] * np.log(shares[:, None] / shares)).sum(axis=2)
        return 1 / (1 + (divergences + divergences.T) / 2)

    @cf.statistic
    def sum_item_pairs(train):
        matrix = train.matrix.toarray()
        items = compute_item_similarities(matrix)
        return sum((matrix == a) @ items @ (matrix == b).T / (1 + abs(a - b)) for a, b in product(levels, levels))

    cf.measure("kl", needs_overlap=False)(lambda p: p.lookup(sum_item_pairs(p.train)))
    items = compute_item_similarities(
        RATINGS.pivot_table("rating", "user", "item").reindex(columns=range(1, 16)).values
    )
    expected = {}
    for (u, i, a), (v, j, b) in product(ROWS, ROWS):
        expected[u, v] = expected.get((u, v), 0) + items[i - 1, j - 1] / (1 + abs(a - b))
    assert compute_similarities("kl") == pytest.approx({(u, v): value for (u, v), value in expected.items() if u != v})


@pytest.mark.parametrize("convert", [np.asarray, csr_array, coo_array, lambda matrix: lambda users: matrix[users]])
@pytest.mark.parametrize("keywords", [{}, {"needs_overlap": False}, {"is_sparse": True}])
def test_lookup_reads_every_form_of_matrix_in_every_kind_of_block(monkeypatch, convert, keywords):
    monkeypatch.setattr(pairs, "BLOCK_PAIRS", 50)
    matrix = np.random.default_rng(0).integers(-1, 3, (21, 21))
    cf.measure("matrix", **keywords)(lambda p: p.lookup(convert(matrix)))
    items = RATINGS.groupby("user").item.agg(set)
    for min_overlap in (0, 2):
        actual = compute_similarities(f"matrix:min_overlap={min_overlap}", trust=None)
        minimum = max(min_overlap, not keywords)
        assert actual == {(u, v): matrix[u - 1, v - 1] * (len(items[u] & items[v]) >= minimum) for u, v in actual}


@pytest.mark.parametrize(
    ("formula", "keywords", "message"),
    [
        (lambda p: p.lookup(np.ones((3, 3))), {}, r"needs the shape \(21, 21\)"),
        (lambda p: p.lookup(lambda users: np.ones((1, 3))), {}, "needs rows of the shape"),
        (lambda p: csr_array(np.ones((21, 21))), {}, "p.lookup"),
        (lambda p: np.ones((21, 21)), {}, "p.lookup"),
        (lambda p: np.ones((21, 21)), {"is_sparse": True}, "must return p.lookup"),
        (lambda p: 2 * p.lookup(np.ones((21, 21))), {"is_sparse": True}, "StoredPairs"),
        (lambda p: p.count, {"is_sparse": True}, "must return p.lookup"),
    ],
)
def test_invalid_use_of_a_matrix_is_rejected(formula, keywords, message):
    with pytest.raises(cf.PluginError, match=message):
        compute_similarities(cf.measure("matrix", **keywords)(formula), trust=None)


@pytest.mark.parametrize("name", MEASURES)
def test_every_built_in_measure_can_be_a_term_of_a_sum_over_all_pairs(name):
    formula = getattr(similarity, name.replace("-", "_"))
    cf.measure("sum", needs_overlap=False)(lambda p: 0.5 * formula(p) + 1)
    expected = {pair: 0.5 * value + 1 for pair, value in compute_similarities(name).items()}
    assert compute_similarities("sum") == pytest.approx(expected)


@pytest.mark.parametrize("method", ["feature-cosine:side=item", "moletrust:k=3,shrinkage=2,clusters=2"])
def test_copy_of_the_side_measures_is_a_plugin_with_equal_results(method):
    assert compute_mae(method, plugins=[shutil.copy(side_measures.__file__, "copied.py")]) == compute_mae(method)
