"""The summary table, floats and figures for a paper."""

import re
from pathlib import Path

import pandas as pd
import pytest

import cupcf_cli as cf
from cupcf_cli.reporting.figures import iterate_charts
from cupcf_cli.reporting.plotting import use_figure_style
from cupcf_cli.reporting.renderers.latex import render_latex, render_tabulars
from cupcf_cli.reporting.renderers.latex_floats import render_table_float
from cupcf_cli.reporting.table import AnnotatedValue, Table
from support.samples import generate_rows, to_dataframe

DATA = to_dataframe(generate_rows(30, 20, seed=1))


@pytest.mark.parametrize("command", ["compare", "evaluate"])
def test_several_metrics_give_one_summary_table(cupcf, ratings_file, command):
    line = f"{command} --data {ratings_file} --method bias --method global-mean --metric rmse --metric ndcg@7 --out run"
    lines = cupcf(line).stdout.splitlines()
    assert [row.split() for row in lines if row.startswith("Method")] == [["Method", "RMSE", "nDCG@7"]]
    means = pd.read_csv("run/metrics.csv").query("method == 'bias' and metric == 'ndcg' and threshold == 4")
    means = means.groupby("top_n").value.mean()
    assert lines[3].split()[::2] == ["bias", f"{means[7]:.4f}"]
    by_length = pd.read_csv("run/summary-by-length.csv", index_col=0).loc["bias"]
    assert by_length[1:].to_dict() == pytest.approx({f"nDCG@{n:g}": value for n, value in means.items()})


def test_wide_table_is_split_between_column_groups():
    headings = [("", "Method"), *((f"set_{group}", f"@{n}") for group in range(6) for n in (5, 10))]
    batch = [["a"], *([AnnotatedValue(index / 100, deviation=0.001)] for index in range(12))]
    sections = list(
        render_tabulars(Table("", list(map("".join, headings)), [batch], headings=headings), 50, booktabs=True)
    )
    assert [section.count(r"\multicolumn{2}{c}{set\_") for section in sections] == [3, 3]
    assert all(r"\cmidrule(lr){6-7}" in section and "\na & " in section for section in sections)
    assert r"0.1100{\scriptsize$\,\pm\,$0.0010}" in sections[1]


@pytest.mark.parametrize(
    "settings",
    [
        {"methods": ["bias", "cos"], "trials": 2, "by_profile": True},
        {"methods": ["bias"], "ranking": "none"},
        {"methods": ["popular", "ease"]},
        {"methods": ["cos:k=2/3", "pip:k=2/3"], "train_share": [0.5, 1]},
    ],
)
def test_every_axis_has_a_label(settings):
    with use_figure_style():
        charts = dict(iterate_charts(cf.evaluate(data=DATA, only_fold=1, **settings).run))
    assert charts
    for name, chart in charts.items():
        for axes in chart.figure.axes:
            assert axes.get_xlabel(), name
            assert any(sibling.get_ylabel() for sibling in axes.get_shared_y_axes().get_siblings(axes)), name


def test_float_has_bold_best_value_marks_and_minus_signs(cupcf, movielens):
    cupcf("compare --method user-mean --method bias --method global-mean --only-fold 1 --out run")
    text = Path("run/paper/comparison.tex").read_text()
    best, reference, worst = (line.split(" & ") for line in text.splitlines() if re.match("[123] &", line))
    assert re.fullmatch(r"\\textbf\{0\.74\d\d\}\\rlap\{\$\^\{\\bigtriangleup\}\$\}", best[2])
    assert (re.fullmatch(r"0\.8\d+", reference[2]) is not None, "bigtriangledown" in worst[2]) == (True, True)
    assert re.fullmatch(r"\$-\$[\d.]+ to \$-\$[\d.]+", worst[6])
    assert all(command in text for command in (r"\toprule", r"\caption{", r"\label{tab:comparison}"))


def test_document_and_floats_of_long_table_have_same_rows():
    rows = [(f"m_{n}", AnnotatedValue(n / 100, n == 0, -1), "-0.50 to -0.10") for n in range(60)]
    table = Table.from_rows("Long", ["Method", "MAE", "Interval"], rows)
    document, floats = "".join(render_latex([table])), render_table_float("long", table)
    in_document, in_floats = (re.findall(r"^m\\_.*", text, re.MULTILINE) for text in (document, floats))
    assert (in_document, len(in_floats)) == (in_floats, 60)
    assert in_document[0].endswith(r"& $-$0.50 to $-$0.10 \\")
    assert [text.count("Method & MAE") for text in (document, floats)] == [2, 2]
    assert [floats.count(text) for text in (r"\label{tab:long}", "(continued)", r"\hline")] == [1, 1, 0]
    assert "toprule" not in document


def test_list_leaderboard_names_rating_coverage_and_needs_two_methods(cupcf, ratings_file):
    text = cupcf(f"compare --data {ratings_file} --method ease --method bias --metric ndcg@10").stdout
    assert ("Rating coverage" in text, text.count("Methods by")) == (True, 1)
