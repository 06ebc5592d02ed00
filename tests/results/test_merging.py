"""Merged runs have one protocol, and each method keeps its own settings."""

import pytest

import cupcf_cli as cf
from cupcf_cli.errors import RunFolderError
from cupcf_cli.reporting.contents import build_all_tables
from cupcf_cli.reporting.protocol import render_protocol
from cupcf_cli.reporting.renderers.text import render_markdown
from cupcf_cli.results.merging import merge_runs
from support.samples import generate_rows, to_dataframe

DATA = to_dataframe(generate_rows(30, 20, seed=1))
TIMED_DATA = DATA.assign(timestamp=range(len(DATA)))


def evaluate(methods, **settings):
    return cf.evaluate(**{"data": DATA, "methods": methods, "top_n": 3, "only_fold": 1, **settings}).run


def get_protocol_text(run):
    return " ".join(render_protocol(run).split())


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ({}, {"refit": False}, "'refit' differs, True against False"),
        ({}, {"rounding": "none"}, "'rounding'"),
        ({"negatives": 2}, {"negatives": 3}, "'negatives' differs, 2 against 3"),
        ({}, {"negatives": 3}, "'negatives'"),
        ({"like": 3}, {"like": 4}, "'like'"),
        ({"like": 3}, {}, "'like'"),
        ({}, {"core": 1}, "'core'"),
        ({}, {"scale": (0, 5)}, "'scale'"),
        ({}, {"folds": 3}, "folds differ"),
        ({}, {"train_share": 0.5}, "folds differ"),
        ({}, {"train_share": [0.5, 1]}, "conditions differ"),
        ({"data": TIMED_DATA, "split": "time"}, {"data": TIMED_DATA, "split": "time", "seed": 1}, "seeds differ"),
    ],
)
def test_merge_rejects_different_protocols(first, second, cause):
    runs = {"a": evaluate("bias", **first), "b": evaluate("user-mean", **second)}
    with pytest.raises(RunFolderError, match=cause):
        merge_runs(runs)


@pytest.mark.parametrize(
    ("first", "second", "settings"),
    [
        ({"methods": ["bias"]}, {"methods": ["ease"]}, {"ranking": "catalogue", "covered": True}),
        ({"methods": ["ease"]}, {"methods": ["bias"], "min_votes": 2}, {"ranking": "catalogue"}),
        ({"methods": [{"name": "bias", "label": "mine"}]}, {"methods": ["cos"], "options": {"k": [2, 5]}}, {}),
        ({"methods": ["cos:k=2/5,tune=mae"]}, {"methods": ["pip:k=2/5,tune=rmse"]}, {"seed": [1, 2], "draws": 2}),
    ],
)
def test_merge_equals_joint_run(first, second, settings):
    joint = evaluate(**first | second | {"methods": first["methods"] + second["methods"]}, **settings)
    merged = merge_runs({"a": evaluate(**first, **settings), "b": evaluate(**second, **settings)})
    assert merged.methods == joint.methods
    assert cf.Results(merged).metrics.to_csv() == cf.Results(joint).metrics.to_csv()
    assert "".join(render_markdown(build_all_tables(merged).values())) == "".join(
        render_markdown(build_all_tables(joint).values())
    )
    assert get_protocol_text(merged) == get_protocol_text(joint)


def test_method_settings_survive_saving_and_merging_again():
    first = evaluate("rp3beta", trials=2, options={"k": 15}, ranking="catalogue")
    second = evaluate("slim", trials=3, options={"k": 5}, ranking="catalogue", metric="mrr@3")
    third = evaluate([{"name": "cos:k=2/5,tune=mae", "label": "mine"}], min_votes=2, ranking="catalogue")
    cf.Results(merge_runs({"a": first, "b": second})).save("merged")
    text = get_protocol_text(merge_runs({"merged": cf.load_run("merged").run, "c": third}))
    assert "we use k = 15 for rp3beta; k = 5 for slim." in text
    assert "budget of 2 trials for rp3beta; 3 trials for slim." in text
    assert "nDCG@10 for rp3beta, MRR@3 for slim and MAE for mine" in text
    assert "at least 2 votes for mine." in text
    assert "mine is cos:k=2/5,tune=mae" in text


def test_merge_loses_no_method_to_a_label_collision():
    run = evaluate("bias")
    merged = merge_runs({"ab": merge_runs({"a": run, "b": run}), "a": run, "c": run})
    assert len(set(merged.method_labels)) == len(merged.conditions[0].keys_by_method) == 4
