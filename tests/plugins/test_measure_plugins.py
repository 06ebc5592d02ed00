"""User-defined similarity measures."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given

import cupcf_cli as cf
from cupcf_cli.similarity import pairs, terms
from support.reference import ReferenceModel
from support.samples import ROOT, ROWS_STRATEGY, generate_rows, to_dataframe

DOCUMENTED_PLUGIN = ROOT / "docs" / "manhattan.py"
RATINGS = to_dataframe(generate_rows(20, 15, seed=8))


def write_measure(body, keywords=""):
    Path("custom.py").write_text(
        "import numpy as np\nfrom cupcf_cli.similarity import *\n\n"
        f"@measure('custom', {keywords})\ndef custom(p):\n    {body}\n"
    )


def compute_similarities(measure, ratings, **settings):
    table = cf.fit(measure, ratings, **settings).similar(n=99)
    return table.set_index(["user", "neighbour"]).similarity.to_dict()


def test_documented_measure_works_in_every_command(cupcf, ratings_file):
    reference = ReferenceModel(generate_rows(30, 20, seed=1))
    flags = f"--data {ratings_file} --plugin {DOCUMENTED_PLUGIN} --method manhattan"
    for user, neighbor, similarity in cupcf.read_frame(f"similarity {flags} --top 3").iloc[:, :3].to_numpy():
        differences = [abs(a - b) for _, a, b in reference.list_co_ratings(int(user), int(neighbor))]
        assert similarity == pytest.approx(len(differences) / (len(differences) + 10) / (1 + np.mean(differences)))
    assert len(cupcf.read_frame(f"predict {flags}:k=5 --user 2 --top 3")) == 3
    assert len(cupcf.read_frame(f"compare {flags}:k=3/9 --method blend:of=manhattan+pearson")) == 3
    assert "manhattan" in cupcf(f"methods --plugin {DOCUMENTED_PLUGIN}").stdout


@pytest.mark.parametrize(
    ("body", "built_in"),
    [
        ("return p.cosine(lambda r: r.rating - r.user.mean)", "pearson"),
        ("return pearson(p) * np.minimum(p.count, 50) / 50", "cf-hw"),
        (
            "return 100 * (1 - p.sum(lambda r: abs(r.a - r.b) / p.scale.span) / p.count)",
            "relativeness:k=300,threshold=none,predictor=centred",
        ),
        ("return 1 / (1 + [p.sum(lambda r: abs(r.a - r.b) ** n) for n in (1, 2)][1] / p.count)", "msd"),
    ],
)
def test_measure_with_the_formula_of_a_built_in_equals_it(cupcf, ratings_file, monkeypatch, body, built_in):
    monkeypatch.setattr(pairs, "BLOCK_PAIRS", 200)
    write_measure(body)
    command = f"evaluate --data {ratings_file} --plugin custom.py --ranking none --method"
    expected = cupcf.read_frame(command, built_in).value.tolist()
    assert cupcf.read_frame(command, "custom").value.tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return 1 / 0", "raised ZeroDivisionError at line 6"),
        ("return p.sum(lambda r: r.nothing)", "raised AttributeError at line 6"),
        ("raise SystemExit(0)", "raised SystemExit"),
        ("p.count[:] = 1", "read-only"),
        ("return p.count * np.nan", "NaN"),
        ("return p.count / 0", "infinity"),
        ("return np.ones(3)", "wrong shape"),
        ("return 1.0", "wrong shape"),
        ("pass", "array of real numbers"),
    ],
)
@pytest.mark.parametrize("command", ["evaluate", "similarity --format csv"])
def test_error_in_a_measure_names_the_measure_and_its_file(cupcf, ratings_file, command, body, message):
    write_measure(body)
    error = cupcf.read_error(f"{command} --data {ratings_file} --plugin custom.py --method custom")
    assert "'custom' in custom.py" in error
    assert message in error


def test_is_product_does_not_change_the_lists(cupcf, ratings_file):
    command = f"predict --data {ratings_file} --plugin custom.py --method custom:side=item,k=4 --top 3"
    body = "return p.dot(lambda r: r.rating, lambda r: r.rating / r.user.count)"
    write_measure(body)
    expected = cupcf.read_frame(command)
    write_measure(body, keywords="is_product=True")
    actual = cupcf.read_frame(command)
    assert actual["item"].tolist() == expected["item"].tolist()
    assert actual.score.tolist() == pytest.approx(expected.score.tolist(), nan_ok=True)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return 2 * p.dot(lambda r: r.rating, lambda r: r.rating)", "must return p.dot"),
        ("return p.count", "must return p.dot"),
        ("return p.dot(lambda r: r.rating / 0, lambda r: r.rating)", "infinity"),
    ],
)
def test_is_product_rejects_an_invalid_formula(cupcf, ratings_file, body, message):
    write_measure(body, keywords="is_product=True")
    command = f"predict --data {ratings_file} --plugin custom.py --method custom:side=item --top 3"
    assert message in cupcf.read_error(command)


MUTABLE_GLOBAL_PLUGIN = """
import numpy as np
from cupcf_cli.similarity import measure

STATE = {}
FORMULAS = {
    "term": lambda p: 1 / (1 + p.sum(distance) / p.count),
    "transform": lambda p: p.cosine(transform),
    "feature": lambda p: 1 / (1 + abs(p.u.of(feature) - p.v.of(feature))),
    "branching": lambda p: 1 / (1 + p.sum(branching_distance) / p.count),
}
def distance(r): return abs(r.a - r.b) ** STATE["power"]
def transform(r): return r.rating ** STATE["power"]
def feature(train): return train.user.mean ** STATE["power"]
def branching_distance(r): return distance(r) if r.a.max() > 0 else 0

@measure("l1")
def l1(p):
    STATE["power"] = 1
    return FORMULAS[FORMULA_NAME](p)

@measure("l4")
def l4(p):
    STATE["power"] = 4
    return FORMULAS[FORMULA_NAME](p)
"""


@pytest.mark.parametrize("formula_name", ["term", "transform", "feature", "branching"])
def test_cached_function_is_reevaluated_when_a_global_changes(cupcf, ratings_file, formula_name):
    Path("custom.py").write_text(f"{MUTABLE_GLOBAL_PLUGIN}\nFORMULA_NAME = {formula_name!r}")

    def compute_maes(*names):
        command = f"compare --data {ratings_file} --jobs 1 --plugin custom.py"
        return cupcf.read_frame(command, *(f"--method={name}" for name in names)).set_index("method").mae.to_dict()

    maes = compute_maes("l1", "l4")
    assert maes == compute_maes("l1") | compute_maes("l4")
    assert maes["l1"] != maes["l4"]


@pytest.mark.parametrize("levels", ["range(1, 6)", "np.arange(1, 6)", "np.arange(1, 6)[:, None]"])
def test_cached_term_is_reevaluated_when_a_loop_variable_changes(cupcf, ratings_file, levels):
    command = f"similarity --data {ratings_file} --plugin custom.py --method custom"
    write_measure("return p.sum(lambda r: r.a == r.b)")
    expected = cupcf.read_frame(command)
    statements = [
        "total = 0",
        "term = lambda r: (r.a == level) & (r.b == level)",
        f"for level in {levels}: total = total + p.sum(term)",
        "return total",
    ]
    write_measure("\n    ".join(statements))
    assert cupcf.read_frame(command).equals(expected)


@pytest.mark.parametrize("source_of_means", ["r", "p"])
@given(rows=ROWS_STRATEGY)
def test_term_can_use_both_users_means(source_of_means, rows):
    @cf.measure("centered-distance")
    def centered_distance(p):
        if source_of_means == "r":
            return p.sum(lambda r: abs((r.a - r.u.mean) - (r.b - r.v.mean)))
        return p.sum(lambda r: abs((r.a - p.u.mean) - (r.b - p.v.mean))) + 0 * p.u.mean

    reference = ReferenceModel(rows)
    actual = compute_similarities(centered_distance, to_dataframe(rows), scale=(reference.low, reference.high))
    expected = {
        (u, v): sum(abs(a - reference.mu[u] - b + reference.mu[v]) for _, a, b in reference.list_co_ratings(u, v))
        for u, v in actual
    }
    assert actual == pytest.approx(expected, abs=1e-9)


def test_term_can_use_timestamps_and_features_in_small_batches(monkeypatch):
    monkeypatch.setattr(terms, "CO_RATING_BATCH_SIZE", 3)

    @cf.measure("recent")
    def recent(p):
        return p.sum(lambda r: (r.time_a - 2 * r.time_b) * r.v.of(lambda train: train.user.size) / r.item.count)

    ratings = RATINGS.assign(timestamp=np.arange(len(RATINGS)) ** 2)
    co_ratings = ratings.merge(ratings, on="item").query("user_x != user_y")
    neighbor_counts = co_ratings.user_y.map(ratings.user.value_counts())
    item_counts = co_ratings["item"].map(ratings["item"].value_counts())
    term_values = (co_ratings.timestamp_x - 2 * co_ratings.timestamp_y) * neighbor_counts / item_counts
    expected = term_values.groupby([co_ratings.user_x, co_ratings.user_y]).sum().to_dict()
    actual = compute_similarities(recent, ratings)
    assert {pair: actual[pair] for pair in expected} == pytest.approx(expected)
    with pytest.raises(cf.DataError, match="times"):
        compute_similarities(recent, RATINGS)


def test_keyword_argument_can_be_swept_and_tuned(cupcf, ratings_file):
    Path("minkowski.py").write_text(
        "from cupcf_cli import measure\n@measure('minkowski')\ndef minkowski(p, power: float = 1.0):\n"
        "    return 1 / (1 + p.sum(lambda r: abs(r.a - r.b) ** power) ** (1 / power))\n"
    )
    command = f"compare --data {ratings_file} --plugin minkowski.py --method euclidean --method minkowski:power=1/2"
    maes = cupcf.read_frame(command, "--method", "minkowski:power=1/2/3,tune=accuracy@5").set_index("method").mae
    assert maes["minkowski:power=2"] == pytest.approx(maes["euclidean"]) != maes["minkowski:power=1"]
    assert len(maes) == 4


def compute_closeness(r):
    return np.exp(-np.abs(r.a - r.b) / r.scale.star)


def squash_deviation(r):
    return np.tanh((r.rating - r.user.mean) / r.scale.star)


@pytest.mark.parametrize("prevent_tracing", [cf.pure, lambda function: lambda r: np.asarray(function(r))])
@pytest.mark.parametrize("user_count", [20, 60])
@pytest.mark.parametrize(
    ("formula", "function"),
    [
        (lambda p, term: p.count + p.sum(term), compute_closeness),
        (lambda p, transform: p.cosine(transform), squash_deviation),
    ],
    ids=["term", "transform"],
)
def test_untraced_function_gets_the_star_of_its_method(monkeypatch, formula, function, user_count, prevent_tracing):
    monkeypatch.setattr(pairs, "BLOCK_PAIRS", 500)
    untraced_function = prevent_tracing(function)
    cf.measure("traced")(lambda p: formula(p, function))
    cf.measure("untraced")(lambda p: formula(p, untraced_function))

    def compute_maes(method):
        results = cf.evaluate(data=to_dataframe(generate_rows(user_count, 15, seed=8)), methods=method, only_fold=1)
        return results.metrics.query("metric == 'mae'").value.tolist()

    expected = compute_maes("traced:star=0.2") + compute_maes("traced:star=5")
    assert compute_maes("untraced:star=0.2/5") == pytest.approx(expected, rel=1e-9)
    assert expected[0] != pytest.approx(expected[1])
