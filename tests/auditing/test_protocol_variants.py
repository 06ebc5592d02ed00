"""An audit equals a dense reference implementation, and recovers the protocol variant that generated a table."""

import re
from pathlib import Path

import numpy as np
import pytest
from dense_variants import compute_mae, compute_precision

import cupcf_cli as cf
from support.samples import generate_rows, to_dataframe

DEFAULT_VARIANT = {
    "select": "raters",
    "negatives": "keep",
    "predictor": "centred",
    "training": "held-out",
    "fallback": "mean",
    "rounding": "none",
    "average": "pairs",
}
FIVE_FOLDS = {"folds": 5, "test_sets": "all"}
ROWS = generate_rows(120, 90, seed=5, density=0.35)


def audit_table(lines, header="method,metric,value", data=None, **arguments):
    Path("paper.csv").write_text("\n".join([header, *lines]))
    return cf.audit(data=to_dataframe(ROWS) if data is None else data, against="paper.csv", **arguments)


def test_variant_values_equal_the_dense_reference():
    rows = generate_rows(40, 50, seed=1)
    result = audit_table(
        ["pearson:k=6,mae,,,0.9", "pearson:k=6,precision,4,3,0.8"],
        header="method,metric,threshold,top_n,value",
        data=to_dataframe(rows),
        vary={"min_test_ratings": [1, 5]} | FIVE_FOLDS,
    ).result
    sampled_indices = np.random.RandomState(0).choice(len(result.variants), 16, replace=False)
    for name, values in result.grid.choices.items():
        assert {result.variants[index][name] for index in sampled_indices} == set(values)
    for index in sampled_indices:
        variant = result.variants[index]
        expected = [compute_mae(rows, 6, variant), compute_precision(rows, 6, variant)]
        assert result.values[index] == pytest.approx(expected, abs=1e-6), variant


@pytest.mark.parametrize(
    ("overrides", "verdict"),
    [
        ({}, "sound"),
        ({"select": "global", "fallback": "skip"}, "sound"),
        ({"predictor": "weighted", "average": "users"}, "sound"),
        ({"training": "leak"}, "flawed"),
        ({"select": "global", "fallback": "zero"}, "flawed"),
    ],
)
def test_generating_variant_fits_a_table_from_other_folds(overrides, verdict):
    variant = DEFAULT_VARIANT | overrides
    audit = audit_table(f"pearson:k={k},mae,{compute_mae(ROWS, k, variant, seed=7):.3f}" for k in (3, 8, 40))
    assert audit.verdict == verdict
    assert variant in audit.readings.query("fits == 1")[list(DEFAULT_VARIANT)].to_dict("records")
    for name in overrides.keys() & {"select", "training", "predictor"}:
        assert overrides[name] in audit.choices[name]
    assert audit.identified.items() <= variant.items()
    assert audit.readings.fits.is_monotonic_decreasing
    assert len(re.findall(r"\.(?: |$)", repr(audit))) == 3


@pytest.mark.parametrize("values", [(0.55, 0.95, 0.75), (0.7, 0.6, 0.5), (1.1, 1.2, 1.3)])
def test_no_variant_fits_arbitrary_values(values):
    audit = audit_table(f"pearson:k={k},mae,{value:.3f}" for k, value in zip((4, 12, 40), values, strict=True))
    assert audit.identified == {}
    assert audit.verdict == "none"
    assert audit.commands == []
    assert repr(audit).startswith("No protocol variant fits")


def test_single_value_identifies_no_variant():
    audit = audit_table([f"pearson:k=12,mae,{compute_mae(ROWS, 12, DEFAULT_VARIANT, seed=7):.2f}"])
    assert audit.readings.fits.sum() > 3
    assert "cannot identify a variant" in repr(audit)
    assert audit.identified == {}


def test_single_value_alleges_no_flaw():
    mae = compute_mae(ROWS, 8, DEFAULT_VARIANT | {"select": "global", "fallback": "zero"})
    audit = audit_table([f"pearson:k=8,mae,{mae:.3f}"])
    assert audit.verdict == "none"
    assert not audit.readings.fits.any()


def audit_own_table(evaluation, **arguments):
    """Audit the means of `evaluation`, and check that a valid variant at distance 0 comes first."""
    evaluation.to_csv("paper.csv", index=False)
    audit = cf.audit(against="paper.csv", **arguments)
    first = audit.readings.iloc[0]
    assert (audit.verdict, first.fits) == ("sound", 1)
    assert first.distance == pytest.approx(0, abs=1e-9)
    assert audit.result.valid_mask[0]
    return audit


def test_undefined_fold_is_left_out_of_the_mean():
    data = to_dataframe(generate_rows(25, 30, seed=3))
    metrics = cf.evaluate(data=data, methods="pearson:damping=3", like=5, top_n=5).metrics
    table = metrics.query("metric in ['mae', 'precision']")
    assert 0 < table.value.isna().sum() < 5
    audit_own_table(table, data=data, vary=FIVE_FOLDS)


@pytest.mark.parametrize(
    ("method", "option", "settings"),
    [
        ("blend:of=pearson+bias,weights=learned", {"predictor": "weighted"}, {"split": "per-user"}),
        ("pearson:k=3/8/20,tune=mae", {"select": "global"}, {"split": "per-user"}),
        ("pearson", {"predictor": "weighted"}, {"split": "per-user", "trials": 6}),
    ],
)
def test_methods_are_tuned_under_each_variant(method, option, settings):
    settings = settings | {"data": to_dataframe(generate_rows(30, 40, seed=2)), "methods": method}
    table = cf.evaluate(options=option, ranking="none", **settings).metrics.query("metric in ['mae', 'rmse']")
    audit = audit_own_table(table, **settings)
    assert option.items() <= audit.result.variants[0].items()


def test_default_splits_cover_three_training_fractions():
    rows = generate_rows(40, 50, seed=1)
    table = cf.evaluate(data=to_dataframe(rows), methods="pearson:k=6", folds=10).metrics.query("metric == 'mae'")
    audit = audit_own_table(table, data=to_dataframe(rows))
    assert (
        audit.commands[0] == "cupcf evaluate --data FILE --folds 10 --ranking none --method pearson:k=6,select=raters"
    )
    maes = {
        (variant["folds"], variant["test_sets"]): mae
        for variant, (mae,) in zip(audit.result.variants, audit.result.values, strict=True)
        if DEFAULT_VARIANT.items() <= variant.items()
    }
    assert maes.keys() == {("5", "all"), ("5", "one"), ("10", "all"), ("10", "one"), ("all", "all")}
    slope, intercept = np.polyfit(np.log([0.8, 0.9]), [maes["5", "all"], maes["10", "all"]], 1)
    assert maes["all", "all"] == pytest.approx(slope * np.log(1) + intercept)


def test_choices_that_cannot_apply_are_reported():
    lines = [f"jaccard:side=item,{metric},0.8" for metric in ("mae", "rmse")]
    audit = audit_table(lines, vary=FIVE_FOLDS)
    assert set(audit.readings.training) == {"held-out", "leak"}
    assert "training=others-whole was not tried" in audit._repr_html_()
    assert "No value of this table depends on select, negatives" in audit._repr_html_()
    assert audit.notes[0] == "training=others-whole was not tried, since it does not support side=item."
    with pytest.raises(cf.ConfigError, match="does not support side=item"):
        audit_table(lines, vary={"training": "others-whole"})
    with pytest.raises(cf.ConfigError, match="folds=10 does not apply"):
        audit_table(lines, vary={"folds": 10}, split="per-user")


@pytest.mark.parametrize(("offset", "verdict"), [(0, "flawed"), (1, "none")])
def test_verdict_states_that_no_valid_variant_was_tried(offset, verdict):
    variant = DEFAULT_VARIANT | {"training": "leak"}
    lines = [f"pearson:k={k},mae,{compute_mae(ROWS, k, variant) + offset:.3f}" for k in (6, 12)]
    audit = audit_table(lines, vary=variant | FIVE_FOLDS)
    assert audit.verdict == verdict
    assert "We tried no valid protocol variant" in repr(audit)
    assert "No valid protocol variant fits" not in repr(audit)


def test_notes_name_a_choice_that_vary_fixes():
    html = audit_table(["item-mean,mae,0.9"], vary={"rounding": "half-up", "folds": "all"})._repr_html_()
    assert "Every variant has rounding=half-up and folds=all." in html
    assert "extrapolated from 5 and 10 folds" in html
    assert "test_sets=one" not in html


def test_audit_supports_catalogue_ranking_metrics():
    interactions = to_dataframe(ROWS)[["user", "item"]]
    ndcg = cf.evaluate(data=interactions, methods="ease", seed=3).compare().value[0]
    audit = audit_table([f"ease,ndcg,10,{ndcg:.3f}"], header="method,metric,top_n,value", data=interactions)
    assert audit.verdict == "sound"
    assert list(audit.choices) == ["min_test_ratings", "folds", "test_sets"]


def test_rerun_command_expands_a_custom_label_and_a_grid_point():
    mae = compute_mae(ROWS, 12, DEFAULT_VARIANT | {"select": "global"})
    methods = [{"name": "pearson", "k": [6, 12], "label": "mine"}]
    vary = {"select": "global", "negatives": "keep", "predictor": "centred", "fallback": "mean"}
    audit = audit_table([f"mine:k=12,mae,{mae:.3f}"], methods=methods, vary=vary | FIVE_FOLDS)
    assert audit.commands == ["cupcf evaluate --data FILE --ranking none --method pearson:k=12,select=global"]


@pytest.mark.parametrize("vary", [{"training": "leek"}, {"factors": [2, 3]}, {"folds": 1}, {"test_sets": "two"}])
def test_invalid_vary_names_the_parameter(vary):
    with pytest.raises(cf.ConfigError) as error:
        audit_table(["pearson,mae,0.9"], vary=vary)
    assert error.value.parameter == "vary"
