"""The table of average ranks over several data sets, and the caption that it shares with the rank diagram."""

from cupcf_cli.evaluation.significance import SIGNIFICANCE_LEVEL, Estimate
from cupcf_cli.kernels.grouping import group_by
from cupcf_cli.reporting import captions
from cupcf_cli.reporting.captions import join_with_and
from cupcf_cli.reporting.notes import SWEEP_NOTE
from cupcf_cli.reporting.table import AnnotatedValue, Row, Table
from cupcf_cli.results.dataset_ranks import RATING_UNIT_METRICS, DatasetRanks, get_min_dataset_count
from cupcf_cli.text.formatting import format_count


def build_rank_table(ranks: DatasetRanks) -> Table:
    """Tabulate each method's average rank, with its wins, ties, losses and p-value against the reference."""
    best_rank = ranks.rows[0].average_rank
    rows: list[Row] = [
        (
            captions.format_method(row.method),
            AnnotatedValue(row.average_rank, is_best=row.average_rank == best_rank),
            *(row.outcome_counts or (None, None, None)),
            _format_p_value(row.p_value),
        )
        for row in ranks.rows
    ]
    headings = ["Method", "Average rank", "Wins", "Ties", "Losses", "p"]
    notes = [f"Wins, ties and losses are against {ranks.reference.label}.", *build_rank_notes(ranks)]
    return Table.from_rows(format_rank_title(ranks), headings, rows, notes, {"Average rank": ".2f"})


def format_rank_title(ranks: DatasetRanks) -> str:
    """Name the metric, or each data set's own, and the split."""
    groups = group_by(ranks.keys, lambda condition: captions.format_metric_title(ranks.keys[condition]))
    metrics = [
        f"{title} on {join_with_and(condition.data.name for condition in conditions)}" if len(groups) > 1 else title
        for title, conditions in groups.items()
    ]
    description = captions.describe_conditions(*ranks.keys)
    return f"Average rank over {len(ranks.keys)} data sets, by {', and by '.join(metrics)}: {description}"


def build_rank_notes(ranks: DatasetRanks) -> list[str]:
    """Describe both tests, their limits, and what was ranked."""
    notes = [
        f"p is from Wilcoxon's two-sided signed-rank test against {ranks.reference.label} over the data sets, "
        "Holm-corrected.",
        _describe_power(len(ranks.keys), len(ranks.methods) - 1),
    ]
    error_scales = {
        condition.data.scale
        for condition, key in ranks.keys.items()
        if key.name in RATING_UNIT_METRICS and not key.plugin
    }
    if len(error_scales) > 1:
        notes.append("The test divides each error by the span of its rating scale.")
    if p_value := _format_p_value(ranks.friedman_p_value):
        relation = p_value.replace("<", "< ") if p_value.startswith("<") else f"= {p_value}"
        notes.append(f"Friedman's test that all methods rank equally: p {relation} (chi-squared approximation).")
    if ranks.omitted_names:
        notes.append(f"Omitted, since a method's value is undefined there: {join_with_and(ranks.omitted_names)}.")
    if len({method.group for method in ranks.methods}) < len(ranks.methods):
        notes.append(SWEEP_NOTE)
    return [*filter(None, notes), *captions.explain_marks(ranks.methods)]


def _describe_power(dataset_count: int, comparison_count: int) -> str:
    """Say if there are too few data sets for any p-value to be significant."""
    min_count = get_min_dataset_count(comparison_count)
    if dataset_count >= min_count:
        return ""
    text = f"With fewer than {get_min_dataset_count(1)} data sets, a two-sided test cannot reach {SIGNIFICANCE_LEVEL}"
    if comparison_count > 1:
        text += f", nor with fewer than {min_count} after the correction for {format_count(comparison_count, 'test')}"
    return f"{text}."


def _format_p_value(p_value: float) -> str:
    return str(captions.format_improvement(Estimate(0, p_value=p_value))[-1])
