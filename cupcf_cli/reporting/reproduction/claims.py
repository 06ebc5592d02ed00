"""Tables and a figure of the papers' claims beside the reproduced values."""

from typing import NamedTuple

import numpy as np

from cupcf_cli.evaluation import significance
from cupcf_cli.evaluation.metrics.base import MetricKey
from cupcf_cli.evaluation.metrics.registry import METRICS
from cupcf_cli.evaluation.significance import Estimate
from cupcf_cli.reporting.captions import format_improvement, format_method, format_metric_title
from cupcf_cli.reporting.condition_tables import ConditionTables
from cupcf_cli.reporting.notes import describe_test_sets
from cupcf_cli.reporting.plotting import GRAY, PAGE_WIDTH, RED, Chart, plot_intervals, set_row_labels, use_figure_style
from cupcf_cli.reporting.published import RELATIVE_TOLERANCE, format_verdict
from cupcf_cli.reporting.table import Row, Table
from cupcf_cli.results.comparison import compute_improvement
from cupcf_cli.results.records import MethodInfo, compute_mean

VERDICT_RULE = (
    f"A claim is **reproduced** when our value is within {RELATIVE_TOLERANCE:.0%} of the published one, and otherwise "
    "**differs**. A claimed improvement is assessed by the ratio of the two MAEs that it states."
)
MAE = MetricKey("mae")
TOP_N_METRICS = ("accuracy", "precision", "recall")
_DIFFERENCE_FORMATS = {"Difference": "+.4f", "Difference, literal": "+.4f"}


class ImprovementClaim(NamedTuple):
    """CUPCF's relative improvement over a baseline, in percent of the baseline's MAE."""

    baseline: MethodInfo
    claimed: float
    measured: Estimate


def get_published_and_measured(tables: ConditionTables, key: MetricKey) -> tuple[float, float]:
    """Return CUPCF's published and measured value of a metric."""
    return tables.run.get_published_value(tables.condition, "cupcf", key), tables.condition.get_mean("cupcf", key)


def get_top_n_keys(tables: ConditionTables, threshold: float | None) -> list[MetricKey]:
    """Return the metrics of CUPCF's Table 6 or 7."""
    return [MetricKey(name, threshold, top_n) for name in TOP_N_METRICS for top_n in tables.condition.list_lengths]


def _build_claim_cells(published: float, measured: float) -> Row:
    return published, measured, measured - published, format_verdict(published, measured)


def build_main_claims_table(cupcf: ConditionTables, relativeness: ConditionTables) -> Table:
    """Tabulate the main claims of both papers."""
    claims = {"CUPCF: MAE": get_published_and_measured(cupcf, MAE)}
    for threshold in cupcf.condition.thresholds:
        for name in TOP_N_METRICS:
            claims[f"CUPCF: Top-5 {name}, T = {threshold:g}"] = get_published_and_measured(
                cupcf, MetricKey(name, threshold, 5)
            )
    published_errors = relativeness.get_published_errors("relativeness")
    draw_errors = relativeness.condition.get_draw_errors("relativeness")
    for name, published, errors in zip(("MAE", "RMSE"), published_errors, draw_errors.T, strict=True):
        fold_mean = relativeness.condition.get_mean("relativeness", f"{name.lower()}_covered")
        claims[f"Relativeness: {name}, its own protocol (mean of draws)"] = (published, compute_mean(errors))
        claims[f"Relativeness: {name}, cross-validation, covered pairs"] = (published, fold_mean)
    rows = [(claim, *_build_claim_cells(*values)) for claim, values in claims.items()]
    headings = ["Claim", "Published", "Reproduced", "Difference", "Verdict"]
    notes = [
        f"CUPCF: {cupcf.description}.",
        *cupcf.build_notes(cupcf.condition.resolve_key("precision")),
        f"Relativeness: {relativeness.description}.",
        describe_test_sets([relativeness.condition], [MAE]),
    ]
    return Table.from_rows(
        "The papers' headline claims", headings, rows, list(filter(None, notes)), _DIFFERENCE_FORMATS
    )


def build_top_n_claim_table(rounded: ConditionTables, unrounded: ConditionTables, threshold: float) -> Table:
    """Tabulate CUPCF's Table 6 or 7, with and without the rounding that we infer."""
    keys = get_top_n_keys(rounded, threshold)
    rows = []
    for key in keys:
        rounded_cells = _build_claim_cells(*get_published_and_measured(rounded, key))
        _, *unrounded_cells = _build_claim_cells(*get_published_and_measured(unrounded, key))
        rows.append((format_metric_title(MetricKey(key.name)), key.top_n, *rounded_cells, *unrounded_cells))
    headings = ["Metric", "N", "Published", "Rounded", "Difference", "Verdict"]
    headings += ["Literal", "Difference, literal", "Verdict, literal"]
    notes = [*rounded.build_notes(*keys), "The literal columns leave the rounding out."]
    title = f"T = {threshold:g}, means of folds: {rounded.description}"
    return Table.from_rows(title, headings, rows, notes, _DIFFERENCE_FORMATS)


def compute_improvement_claims(tables: ConditionTables) -> list[ImprovementClaim]:
    """Compute CUPCF's improvement over each baseline, largest claim first."""
    run = tables.run
    baselines = [method for method in run.methods if method.label != "cupcf"]
    estimates = significance.apply_holm_correction(
        {baseline.label: compute_improvement(tables.condition, MAE, "cupcf", baseline.label) for baseline in baselines}
    )
    published = {label: run.get_published_value(tables.condition, label, MAE) for label in run.method_labels}
    claims = []
    for baseline in baselines:
        claimed = round(100 * (1 - published["cupcf"] / published[baseline.label]), 2)
        claims.append(ImprovementClaim(baseline, claimed, estimates[baseline.label]))
    return sorted(claims, key=lambda claim: -claim.claimed)


def build_improvement_table(tables: ConditionTables) -> Table:
    """Tabulate the claims of CUPCF's Fig. 3 beside what equal folds give."""
    rows = [
        (
            format_method(baseline),
            tables.condition.get_mean(baseline.label, MAE),
            claimed,
            *format_improvement(measured),
            measured.value - claimed,
            format_verdict(100 - claimed, 100 - measured.value),
        )
        for baseline, claimed, measured in compute_improvement_claims(tables)
    ]
    headings = ["Baseline", "Its MAE", "Claimed %", "Measured %", "95% CI", "p", "Difference", "Verdict"]
    notes = ["The test is paired over users and folds; p is Holm-corrected, against an improvement of 0."]
    notes += tables.build_notes()
    formats = dict.fromkeys(("Claimed %", "Measured %", "Difference"), "+.2f")
    return Table.from_rows(f"CUPCF's relative improvement in MAE: {tables.description}", headings, rows, notes, formats)


def plot_improvement_claims(tables: ConditionTables) -> bytes:
    """Redraw Fig. 3 of the CUPCF paper as a PNG."""
    run = tables.run
    condition = tables.condition
    claims = [*compute_improvement_claims(tables), ImprovementClaim(MethodInfo("cupcf"), 0, Estimate(0, 0, 0))]
    labels = [claim.baseline.label for claim in claims]
    rows = np.arange(len(claims))
    notes = [
        "Bars are 95% confidence intervals: over users for the errors, and paired over users and folds for the gains.",
        *tables.build_notes(),
        *run.published_notes,
    ]
    with use_figure_style():
        chart = Chart.from_size(f"Fig. 3 on equal folds: {tables.description}", notes, PAGE_WIDTH, 4)
        error_axes, improvement_axes = chart.add_panels(2, share_rows=True)
        error_axes.plot([run.get_published_value(condition, label, MAE) for label in labels], rows, "x", color=RED)
        plot_intervals(
            error_axes,
            [significance.estimate_metric_value(METRICS["mae"], condition.user_sums[label, MAE]) for label in labels],
        )
        set_row_labels(error_axes, [format_method(claim.baseline) for claim in claims])
        error_axes.set_xlabel("MAE (lower is better)")
        improvement_axes.axvline(0, color=GRAY)
        improvement_axes.plot([claim.claimed for claim in claims], rows, "x", color=RED, label="published")
        plot_intervals(improvement_axes, [claim.measured for claim in claims], "measured")
        improvement_axes.set_xlabel("CUPCF's relative improvement over the baseline, %")
        improvement_axes.legend(loc="lower right")
        return chart.render_png()
