"""`@metric`: its arguments, its errors, its scope, and stored runs that have it."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cupcf_cli as cf
from support.samples import ROOT, generate_rows, to_dataframe

PLUGIN = ROOT / "tests/contracts/restated_metrics.py"
RATINGS = to_dataframe(generate_rows(60, 30, seed=2))
SETTINGS = {"data": RATINGS[200:], "test": RATINGS[:200], "top_n": 5, "like": 4, "quiet": True}


@pytest.fixture(autouse=True)
def _skip_figure_rendering(monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *args, **kwargs: None)


def get_values(results):
    return results.metrics.set_index("metric").value


def test_arguments_match_the_exported_lists_and_predictions():
    @cf.metric("user-mae", over="ratings", higher_is_better=False)
    def user_mae(pairs):
        return pairs.mean_by_user(abs(pairs.predictions - pairs.ratings))

    @cf.metric("listed_rating")
    def listed_rating(lists):
        dense = np.take_along_axis(lists.test_matrix.toarray(), lists.items, axis=1)
        np.testing.assert_array_equal(dense, np.nan_to_num(lists.ratings))
        np.testing.assert_array_equal(lists.ratings >= 4, lists.is_hit)
        lists.is_hit[:] = False
        return dense.sum(axis=1) / (dense > 0).sum(axis=1)

    settings = SETTINGS | {
        "method": "bias",
        "lists": "lists.csv",
        "predictions": "predictions.csv",
        "by_popularity": True,
    }
    values = get_values(cf.evaluate(plugins=[user_mae, listed_rating], **settings))
    predictions = pd.read_csv("predictions.csv").merge(SETTINGS["test"])
    errors = abs(predictions.prediction - predictions.rating)
    assert values["user-mae"] == pytest.approx(errors.groupby(predictions.user).mean().mean())
    listed = pd.read_csv("lists.csv").merge(SETTINGS["test"])
    assert values["listed_rating"] == pytest.approx(listed.groupby("user").rating.mean().mean())
    assert values.drop(["user-mae", "listed_rating"]).equals(
        get_values(cf.evaluate(ranking=["test-items"], **settings))
    )


def test_negated_metric_has_the_same_test_and_improvement():
    @cf.metric("negated", higher_is_better=False)
    def negated(lists):
        return np.where(lists.relevant_counts > 0, -1.0 * lists.is_hit.any(axis=1), np.nan)

    results = cf.evaluate(methods=["popular", "cosine"], plugins=negated, **SETTINGS)
    expected, actual = (results.compare(name).set_index("method").loc["cosine"] for name in ("hit_rate", "negated"))
    assert actual[["rank", "gain", "p_value"]].tolist() == pytest.approx(expected[["rank", "gain", "p_value"]].tolist())
    assert actual.gain_low < actual.gain < actual.gain_high


def test_saved_run_opens_compares_and_checks_without_the_plugin(cupcf):
    Path("own.py").write_text(PLUGIN.read_text())
    settings = SETTINGS | {"methods": ["popular", "ease"], "metric": "restated_miss_rate", "trials": 3}
    results = cf.evaluate(plugins="own.py", out="run", by_profile=True, **settings)
    Path("own.py").unlink()
    loaded = cf.load_run("run")
    pd.testing.assert_frame_equal(loaded.compare(), results.compare())
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(loaded)).compare(), results.compare())
    assert loaded.compare().value.is_monotonic_increasing
    assert set(loaded.trials.metric) == {"restated_miss_rate"}
    assert "how much lower the Miss rate@5 is" in cupcf("compare run --out again").stdout
    assert set(loaded.check("run", no_worse=True, significance_level=0.05, metric="restated_miss_rate").status) == {
        "ok"
    }

    expected = results.metrics.query("metric == 'restated_miss_rate'")
    for offset, status in ((0.1, "ok"), (-0.1, "differs")):
        expected.assign(value=expected.value + offset).to_csv("expected.csv", index=False)
        assert set(loaded.check("expected.csv", no_worse=True).status) == {status}


def test_merging_keeps_only_metrics_of_every_run():
    cf.evaluate(method="popular", plugins=PLUGIN, by_profile=True, out="first", **SETTINGS)
    cf.evaluate(method="ease", plugins=PLUGIN, out="second", **SETTINGS)
    cf.evaluate(method="rp3beta", out="third", **SETTINGS)
    assert cf.load_run("first", "second").compare("restated_miss_rate").p_value.notna().sum() == 1
    assert not cf.load_run("first", "third").metrics.metric.str.contains(r"restated|ndcg\[").any()


@pytest.mark.parametrize(
    ("name", "over"), [("ndcg", "lists"), ("recall", "lists"), ("mae", "ratings"), ("coverage", "lists")]
)
def test_plugin_overrides_a_built_in_for_one_call_only(caplog, name, over):
    @cf.metric(name, over=over, title="Constant")
    def constant(argument):
        return np.full(len(argument.users), 7)

    settings = SETTINGS | {"methods": ["bias", "popular"], "ranking": ["test-items", "catalogue"], "by_profile": True}
    caplog.set_level("INFO", "cupcf")
    cf.evaluate(plugins=constant, metric=name, out="own", **settings)
    assert f"metric '{name}' in test_metric_plugins.py takes precedence" in caplog.text
    assert get_values(cf.load_run("own"))[name].tolist() == [7, 7]
    assert "Methods by Constant" in repr(cf.load_run("own"))
    assert 7 not in get_values(cf.evaluate(out="built-in", **settings))[name].tolist()
    with pytest.raises(cf.RunFolderError, match=f"defines the metric '{name}' differently"):
        cf.load_run("own", "built-in")


def test_declared_metric_is_unknown_unless_it_is_in_plugins():
    cf.metric("mine")(lambda lists: lists.is_hit[:, 0])
    with pytest.raises(cf.ConfigError, match=r"'mine' is not a metric.*plugins="):
        cf.evaluate(method="ease", metric="mine", **SETTINGS)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda lists: lists.is_hit, r"returned the shape \(\d+, 5\), and not one number for each of the \d+ users"),
        (lambda lists: None, "returned .?None.?, and not one number"),
        (lambda lists: "text", "returned 'text', and not one number"),
        (lambda lists: 1 / (0 * lists.relevant_counts), "returned infinity"),
        (lambda lists: lists.hits, "raised AttributeError.*hits"),
    ],
)
def test_errors_name_the_metric(function, message):
    with pytest.raises(cf.PluginError, match=f"The metric 'mine' in .*{message}"):
        cf.evaluate(method="popular", plugins=cf.metric("mine")(function), **SETTINGS)


@pytest.mark.parametrize(
    ("name", "over", "message"),
    [
        ("a@5", "lists", "a name of letters"),
        (len, "lists", "a name of letters"),
        ("pairs", "lists", "reserve"),
        ("mine", "items", "over='items'"),
    ],
)
def test_invalid_declarations_are_rejected(name, over, message):
    with pytest.raises(cf.PluginError, match=message):
        cf.metric(name, over=over)
