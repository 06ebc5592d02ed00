"""The notes of tables state the test set, the reference and how the lists were ordered."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

import cupcf_cli as cf
from cupcf_cli.evaluation.metrics.base import MetricKey
from cupcf_cli.evaluation.metrics.registry import METRICS
from cupcf_cli.reporting.captions import format_metric_title
from cupcf_cli.reporting.contents import build_all_tables, build_compare_tables
from cupcf_cli.reporting.notes import describe_test_scope
from support.samples import generate_rows, to_csv_text, to_dataframe

ROWS = generate_rows(30, 20, seed=1)


def get_notes(for_paper=False, **settings):
    run = cf.evaluate(data=to_dataframe(ROWS), **settings).run
    return {name: " ".join(table.notes) for name, table in build_all_tables(run, for_paper).items()}


def test_every_table_and_figure_states_test_set_size(cupcf):
    Path("train.csv").write_text(to_csv_text([*ROWS, (4, 21, 3), (4, 22, 2)]))
    Path("test.csv").write_text(to_csv_text([(1, 21, 5), (1, 22, 4), (2, 21, 3), (3, 21, 1)]))
    line = "compare --data train.csv --test test.csv --method bias --method ease --by-profile --out run"
    output = cupcf(line).stdout
    assert output.count("Tested: 3 users and 4 pairs") == len(build_compare_tables(cf.load_run("run").run))
    texts = {path.stem: " ".join(path.read_text().split()) for path in Path("run/paper").glob("*.tex")}
    assert [name for name, text in texts.items() if "Tested: 3 users and 4 pairs" not in text] == ["preview"]
    assert "4 pairs (2 users with a relevant item at T = 3)." in texts["catalogue-t3"]
    assert "4 pairs (1 user with a relevant item at T = 4)." in texts["comparison"]
    assert "4 pairs." in texts["errors"]


def test_study_tables_state_each_columns_test_set_size():
    settings = {"methods": ["bias", "item-mean"], "given": [2, "all"]}
    sizes = to_dataframe(ROWS).user.value_counts()
    test_counts = sizes[sizes > 2] - 2
    run = cf.evaluate(data=to_dataframe(ROWS), **settings).run
    note = (
        f"Tested: at given 2, {len(test_counts)} users and {test_counts.sum()} pairs; "
        f"at given all, 30 users and {len(ROWS)} pairs."
    )
    assert [note in table.notes for table in build_compare_tables(run).values()] == [True, True]
    pooled = get_notes(methods=["bias"], given=[2, 4], by_profile=True)["profile"]
    assert f"Tested: {(sizes > 4).sum()} users and {(2 * sizes[sizes > 4] - 6).sum()} pairs." in pooled


def test_unrecorded_test_set_size_is_omitted():
    results = cf.evaluate(data=to_dataframe(ROWS), methods=["bias"])
    assert "Tested" in repr(results)
    (condition,) = results.run.conditions
    results.run.conditions = [replace(condition, split=replace(condition.split, test_size=None))]
    assert "Tested" not in repr(results)


@pytest.mark.parametrize(
    ("settings", "scope"),
    [
        ({}, "users and folds."),
        ({"seed": [1, 2], "folds": 2}, "users, folds and seeds."),
        ({"seed": [1, 2], "split": "per-user"}, "users and seeds."),
        ({"only_fold": 1}, "users; with one fit, it does not cover the randomness of training."),
    ],
)
def test_notes_state_what_the_p_values_cover(settings, scope):
    notes = get_notes(for_paper=True, methods=["bias", "item-mean"], **settings)
    assert f"The test is paired over {scope}" in notes["errors"]
    assert notes["comparison"].count(f"The test is paired over {scope}") == 1


def test_note_names_the_data_set_that_has_one_fit():
    conditions = []
    for name, split in [("a.csv", "shuffled"), ("b.csv", "per-user")]:
        Path(name).write_text(to_csv_text(ROWS))
        conditions += cf.evaluate(data=name, split=split, method="bias").run.conditions
    assert "users and folds; with one fit on b.csv, it does not cover" in describe_test_scope(conditions)


def test_marks_note_names_actual_reference():
    notes = get_notes(for_paper=True, methods=["rp3beta", "bias", "item-mean"])
    assert "worse than bias (p" in notes["errors"]
    assert "worse than bias (p" in notes["test-items-t4"]
    assert "worse than rp3beta (p" in notes["comparison"]
    assert "worse than bias in Test-item precision@10, or rp3beta in Precision@10, Recall@10" in notes["lists"]


def test_marks_note_names_substitute_reference():
    notes = get_notes(methods=["pearson:k=2/3/4", "cos:k=2/9"])
    assert "worse than pearson in the same column, or pearson:k=3 where that is empty" in notes["mae-by-k"]


@pytest.mark.parametrize("reference", ["ours: v2", "cos"])
def test_label_with_colon_is_not_truncated(reference):
    methods = [{"name": "pearson:select=raters", "label": "ours: v2", "k": [2, 9]}, "cos:select=global,k=2/9"]
    methods.append({"name": "pip:select=global", "label": "theirs:k=small", "k": [2, 9]})
    table = build_all_tables(cf.evaluate(data=to_dataframe(ROWS), methods=methods, reference=reference).run)["mae-by-k"]
    assert [row[0] for row in table.rows] == ["ours: v2", "cos", "theirs:k=small"]
    assert f"worse than {reference} in the same column" in table.notes[0]
    assert any(note.endswith("for ours: v2.") for note in table.notes)


def test_metric_titles_are_unique():
    assert len({format_metric_title(MetricKey(name, 4, 10)) for name in METRICS}) == len(METRICS)


def test_different_list_orders_are_reported(cupcf, ratings_file):
    note = (
        "The lists are ordered by different rules: predicted rating for bias and item-mean; a ranking score for ease."
    )
    notes = get_notes(methods=["bias", "item-mean", "ease"])
    assert [note in notes[name] for name in ("comparison", "errors", "test-items-t4")] == [True, False, False]
    assert (
        note
        in cupcf(f"compare --data {ratings_file} --method bias --method item-mean --method ease --format csv").stderr
    )
    assert "different rules" not in get_notes(methods=["popular", "ease"])["comparison"]


def test_popularity_backfill_is_reported_and_never_marked():
    results = cf.evaluate(data=to_dataframe(ROWS), methods=["popular", "cupcf:k=1"], top_n=8, ranking="catalogue")
    share = results.metrics.query("method == 'cupcf:k=1' and metric == 'filler'").value.mean()
    (note,) = [note for note in results.notes if "backfill" in note]
    assert re.findall(r"top-\d+|\d+% for \S+", note) == ["top-8", f"{share:.0%} for cupcf:k=1."]
    tables = build_all_tables(results.run, for_paper=True)
    assert (note in tables["comparison-ndcg"].notes, note in tables["errors"].notes) == (True, False)
    assert [type(row[-1]) for row in tables["catalogue-t4"].rows if row[2] == METRICS["filler"].title] == [float, float]
