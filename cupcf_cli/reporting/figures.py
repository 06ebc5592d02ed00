"""Plot the figures of a run."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes

from cupcf_cli.evaluation.metrics.base import MetricKey
from cupcf_cli.evaluation.metrics.groups import ActivityRange
from cupcf_cli.evaluation.metrics.registry import get_metric
from cupcf_cli.evaluation.metrics.test_items import TEST_ITEMS
from cupcf_cli.evaluation.significance import SIGNIFICANCE_LEVEL, Estimate
from cupcf_cli.kernels.grouping import group_by
from cupcf_cli.reporting.captions import describe_conditions, format_method, format_metric_title, format_threshold
from cupcf_cli.reporting.condition_tables import MAX_DETAILED_METHODS, ConditionTables
from cupcf_cli.reporting.group_tables import GroupTables
from cupcf_cli.reporting.notes import describe_test_scope
from cupcf_cli.reporting.plotting import (
    BLUE,
    COLUMN_WIDTH,
    GRAY,
    PAGE_WIDTH,
    RED,
    Chart,
    iterate_line_styles,
    plot_intervals,
    set_row_labels,
    shorten_label,
)
from cupcf_cli.reporting.ranks import build_rank_notes, format_rank_title
from cupcf_cli.reporting.study import Study
from cupcf_cli.reporting.tuning import get_trial_key
from cupcf_cli.reporting.views import LABEL_TITLES, View
from cupcf_cli.results.dataset_ranks import DatasetRanks
from cupcf_cli.results.records import Condition, Run
from cupcf_cli.text.labels import make_slug

LIST_AXIS_TITLES = {
    "precision": "Test items: precision",
    "catalogue_precision": "Catalogue: precision",
    "ndcg": "Catalogue: nDCG",
}


def iterate_charts(run: Run) -> Iterator[tuple[str, Chart]]:
    """Yield each figure with its file name. Call this inside `styled()`."""
    study = Study(run)
    if study.dataset_ranks:
        yield "ranks", _plot_ranks(study.dataset_ranks)
    if len(study.summary_run.methods) > 1:
        for suffix, tables in study.get_main_tables().items():
            yield f"comparison{suffix}", _plot_improvements(tables)
    for dimension, metric, views in study.iterate_views(include_secondary=True):
        if dimension != "data":
            yield f"{metric}-by-{make_slug(dimension)}", _plot_views(views)
    trial_keys = dict.fromkeys(
        get_trial_key(run, trial) for condition in study.main_conditions for trial in condition.trials
    )
    for key in trial_keys:
        suffix = f"-{make_slug(format_metric_title(key))}" if len(trial_keys) > 1 else ""
        yield f"tuning{suffix}", _plot_tuning_curves(run, study.main_conditions, key)
    curve_keys = dict.fromkeys(
        get_trial_key(run, curve) for condition in study.main_conditions for curve in condition.learning_curves
    )
    for key in curve_keys:
        suffix = f"-{make_slug(format_metric_title(key))}" if len(curve_keys) > 1 else ""
        yield f"learning-curves{suffix}", _plot_learning_curves(run, study.main_conditions, key)
    for name, group_tables in study.get_group_tables().items():
        if group_tables.grouping.group_type is ActivityRange:
            yield name, _plot_by_activity(group_tables)
    for suffix, tables in study.get_draw_tables().items():
        yield f"draws{suffix}", _plot_draws(tables)
    if not study.needs_summary:
        tables = ConditionTables(run, run.conditions[0])
        if "catalogue" in tables.condition.protocols and any(key.name in LIST_AXIS_TITLES for key in tables.list_keys):
            yield "lists", _plot_list_metrics(tables)
        elif "test-items" in tables.condition.protocols and len(run.methods) <= MAX_DETAILED_METHODS:
            yield "test-items", _plot_test_item_metrics(tables)
        elif len(run.methods) == 1 and tables.condition.has_metric(MetricKey("mae")):
            yield "errors", _plot_fold_errors(tables)


def _compute_height(panel_count: int, legend_entry_count: int) -> float:
    """Return the height in inches that fits both the rows of three panels and the legend."""
    return max(2.3 * math.ceil(panel_count / 3), 0.16 * min(legend_entry_count, 15))


def _plot_fold_errors(tables: ConditionTables) -> Chart:
    (method,) = tables.run.methods
    has_seeds = tables.run.has_several_seeds
    chart = Chart.from_size(
        f"{shorten_label(format_method(method))}: {tables.description}", tables.build_notes(), COLUMN_WIDTH, 1.8
    )
    for axes, key in zip(chart.add_panels(2), (MetricKey("mae"), MetricKey("rmse")), strict=True):
        records = tables.condition.get_values(method.label, key)
        folds = [f"{record.seed}/{record.fold}" if has_seeds else str(record.fold) for record in records]
        axes.plot(folds, [record.value for record in records], "o", color=BLUE)
        axes.set(xlabel="Seed/fold" if has_seeds else "Fold", ylabel=format_metric_title(key))
        axes.tick_params(axis="x", labelrotation=90 if has_seeds else 0)
    return chart


def _plot_improvements(tables: ConditionTables) -> Chart:
    key = tables.comparison.get_primary_key(tables.condition)
    leaderboard = tables.comparison.rank_methods(tables.condition, key)
    quantity = f"Relative improvement in {format_metric_title(key)}"
    reference = shorten_label(tables.describe_reference(key))
    title = f"{quantity} over {reference}{format_threshold(key.threshold)}: {tables.description}"
    notes = ["Bars are 95% confidence intervals of the paired difference.", describe_test_scope([tables.condition])]
    labels = [format_method(row.method) for row in leaderboard]
    values = [f"{row.value:.4f}" for row in leaderboard]
    chart, axes = _create_row_chart(title, notes + tables.build_notes(key), labels, format_metric_title(key), values)
    axes.axvline(0, color=GRAY)
    plot_intervals(axes, [row.improvement or Estimate(0, 0, 0) for row in leaderboard])
    axes.set_xlabel("Relative improvement (%)")
    return chart


def _plot_ranks(ranks: DatasetRanks) -> Chart:
    """Plot the rank diagram. It has no critical difference, since Wilcoxon's test does not depend on average ranks."""
    notes = [
        "A diamond is a method's average rank, and is filled if the method differs from the reference at "
        f"p < {SIGNIFICANCE_LEVEL}. The vertical line marks the reference. "
        "Grey circles are the ranks on single data sets, with areas in proportion to their number.",
        *build_rank_notes(ranks),
    ]
    labels = [format_method(row.method) for row in ranks.rows]
    values = [f"{row.average_rank:.2f}" for row in ranks.rows]
    chart, axes = _create_row_chart(format_rank_title(ranks), notes, labels, "Average rank", values)
    for index, row in enumerate(ranks.rows):
        distinct_ranks, counts = np.unique(row.ranks, return_counts=True)
        areas = 110 * counts / len(row.ranks)
        axes.scatter(distinct_ranks, np.full(len(counts), index), areas, color=GRAY, alpha=0.4, linewidths=0)
        face_color = BLUE if row.p_value < SIGNIFICANCE_LEVEL else "white"
        axes.plot(row.average_rank, index, "D", color=BLUE, markerfacecolor=face_color, markersize=4.5, zorder=3)
        if row.method == ranks.reference:
            axes.axvline(row.average_rank, color=GRAY)
    method_count = len(ranks.methods)
    ticks = range(1, method_count + 1, math.ceil(method_count / 10))
    axes.set(xlabel="Rank (1 is best)", xlim=(0.5, method_count + 0.5), xticks=ticks)
    return chart


def _create_row_chart(
    title: str, notes: list[str], labels: list[str], value_title: str, values: list[str]
) -> tuple[Chart, Axes]:
    """Create a chart with a row for each method, which has its label on the left and its value on the right."""
    width = COLUMN_WIDTH if max(map(len, labels)) < 20 else PAGE_WIDTH
    chart = Chart.from_size(title, notes, width, max(1.3, 0.7 + 0.16 * len(labels)))
    (axes,) = chart.add_panels()
    set_row_labels(axes, labels)
    value_axis = axes.secondary_yaxis("right")
    value_axis.set_yticks(range(len(values)), values)
    value_axis.set_ylabel(value_title)
    return chart, axes


def _plot_views(views: list[View]) -> Chart:
    """Plot every method on one pair of axes, with a panel for each data set."""
    first, *others = views
    groups = list(dict.fromkeys([*view.methods for view in views]))
    title = f"{first.metric_title} by {first.dimension_title}, on each data set" if others else first.title
    if len(groups) == 1:
        title = f"{shorten_label(first.format_group(groups[0]))}: {title}"
    width = PAGE_WIDTH if others or len(groups) > 1 else COLUMN_WIDTH
    chart = Chart.from_size(title, first.build_notes(others), width, _compute_height(len(views), len(groups)))
    panels = chart.add_panels(len(views))
    styles = dict(zip(first.comparison.groups, iterate_line_styles(), strict=False))
    x_label = first.dimension_title
    if first.dimension in LABEL_TITLES:  # Any other name keeps its spelling.
        x_label = x_label.capitalize()
    for axes, view in zip(panels, views, strict=True):
        for group in view.methods:
            marker_indices = [0, -1] if view.is_constant(group) else None
            label = shorten_label(view.format_group(group))
            axes.plot(view.pivot.get_values(group), label=label, markevery=marker_indices, **styles[group])
        tick_labels = [shorten_label(tick.text) for tick in view.ticks]
        rotation = 90 if len("".join(tick_labels)) * len(views) > 70 else 0
        axes.set_xticks(range(len(tick_labels)), tick_labels, rotation=rotation)
        key = view.ticks[0].key
        direction = "higher" if get_metric(key).higher_is_better else "lower"
        axes.set(xlabel=x_label, ylabel=f"{view.metric_title} ({direction} is better)")
        if others:
            axes.set_title(shorten_label(view.ticks[0].condition.data.name) + format_threshold(key.threshold))
    chart.add_legend(panels)
    return chart


def _plot_tuning_curves(run: Run, conditions: list[Condition], key: MetricKey) -> Chart:
    """Plot each method's best validation value so far by trial, with a panel for each data set."""
    select_best = np.fmax if get_metric(key).higher_is_better else np.fmin
    conditions = [
        condition for condition in conditions if key in (get_trial_key(run, trial) for trial in condition.trials)
    ]
    quantity = f"Best validation {format_metric_title(key)}"
    title = f"{quantity} so far, by tuning trial: {describe_conditions(*conditions)}"
    notes = ["Where there are several folds or seeds, a curve is their mean. No test rating is used."]
    chart = Chart.from_size(title, notes, PAGE_WIDTH, _compute_height(len(conditions), len(run.methods)))
    panels = chart.add_panels(len(conditions))
    styles = dict(zip(run.method_labels, iterate_line_styles(), strict=False))
    for axes, condition in zip(panels, conditions, strict=True):
        trials = [trial for trial in condition.trials if get_trial_key(run, trial) == key]
        for label, method_trials in group_by(trials, lambda trial: trial.method).items():
            searches = group_by(method_trials, lambda trial: trial.fold).values()
            trial_count = min(map(len, searches))
            values = [[trial.value for trial in search[:trial_count]] for search in searches]
            curve = select_best.accumulate(values, axis=1).mean(axis=0)
            numbers = range(1, trial_count + 1)
            marker_step = max(1, trial_count // 6)
            axes.step(numbers, curve, where="post", label=shorten_label(label), markevery=marker_step, **styles[label])
        axes.locator_params(axis="x", integer=True, nbins=5)
        axes.set(
            xlabel="Trial", ylabel=quantity, title=shorten_label(condition.data.name) if len(conditions) > 1 else ""
        )
    chart.add_legend(panels)
    return chart


def _plot_learning_curves(run: Run, conditions: list[Condition], key: MetricKey) -> Chart:
    """Plot each training run's validation value by epoch, with a panel for each data set."""
    curves_by_condition = {
        condition: curves
        for condition in conditions
        if (curves := [curve for curve in condition.learning_curves if get_trial_key(run, curve) == key])
    }
    labels = dict.fromkeys(curve.label for curves in curves_by_condition.values() for curve in curves)
    quantity = f"Validation {format_metric_title(key)}"
    title = f"{quantity} by epoch: {describe_conditions(*curves_by_condition)}"
    notes = ["Each fold and seed has its own curve, with a marker at the chosen epoch. No test rating is used."]
    chart = Chart.from_size(title, notes, PAGE_WIDTH, _compute_height(len(curves_by_condition), len(labels)))
    panels = chart.add_panels(len(curves_by_condition))
    styles = dict(zip(labels, iterate_line_styles(), strict=False))
    for axes, (condition, curves) in zip(panels, curves_by_condition.items(), strict=True):
        for curve in curves:
            epochs = list(curve.values)
            values = list(curve.values.values())
            marker_indices = [epochs.index(curve.best_epoch)]
            axes.plot(epochs, values, label=shorten_label(curve.label), markevery=marker_indices, **styles[curve.label])
        axes.locator_params(axis="x", integer=True, nbins=5)
        axes.set(xlabel="Epoch", ylabel=quantity, title=shorten_label(condition.data.name) if len(panels) > 1 else "")
    if len(labels) == 1:  # A legend needs two entries.
        chart.title = f"{shorten_label(*labels)}: {title}"
    chart.add_legend(panels)
    return chart


def _plot_test_item_metrics(tables: ConditionTables) -> Chart:
    condition = tables.condition
    lengths = condition.list_lengths
    notes = tables.build_notes(condition.resolve_key("precision"))
    chart = Chart.from_size(f"Top-N of test items: {tables.description}", notes, PAGE_WIDTH, 2.4)
    panels = chart.add_panels(3, share_rows=True)
    curves = [
        (method, threshold)
        for method in tables.get_methods(condition.resolve_key("accuracy"))
        for threshold in condition.thresholds
    ]
    for axes, name in zip(panels, ("accuracy", "precision", "recall"), strict=True):
        for (method, threshold), style in zip(curves, iterate_line_styles(), strict=False):
            keys = [MetricKey(name, threshold, top_n) for top_n in lengths]
            means = tables.create_pivot(keys).get_values(method.label)
            axes.plot(lengths, means, label=shorten_label(format_method(method)) + format_threshold(threshold), **style)
            published_values = tables.get_published_values(method.label, keys)
            if not all(map(math.isnan, published_values)):
                axes.plot(
                    lengths,
                    published_values,
                    "x",
                    color=style["color"],
                    label=f"published{format_threshold(threshold)}",
                )
        axes.set(xlabel="List length N", ylabel=format_metric_title(MetricKey(name)), xticks=lengths)
    chart.add_legend(panels)
    return chart


def _plot_list_metrics(tables: ConditionTables) -> Chart:
    table = tables.build_list_table()
    pivot = tables.create_pivot([key for key in tables.list_keys if key.name in LIST_AXIS_TITLES])
    chart = Chart.from_size(table.title, table.notes, PAGE_WIDTH, 0.7 + 0.18 * len(pivot.rows))
    panels = chart.add_panels(len(pivot.columns), share_rows=True)
    for axes, column in zip(panels, pivot.columns, strict=True):
        values = list(map(column.get_value, pivot.rows))
        bar_widths = np.nan_to_num(values)
        color = GRAY if get_metric(column.key).protocol is TEST_ITEMS else BLUE
        bars = axes.barh(range(len(values)), bar_widths, color=color)
        axes.bar_label(bars, ["" if math.isnan(value) else f"{value:.3f}" for value in values], padding=2)
        axes.set(xlabel=LIST_AXIS_TITLES[column.key.name], xlim=(0, 1.25 * (bar_widths.max() or 1)))
        axes.grid(visible=False)
    set_row_labels(panels[0], list(map(format_method, tables.run.methods)))
    return chart


def _plot_by_activity(group_tables: GroupTables) -> Chart:
    """Plot a panel for each main metric."""
    tables = group_tables.tables
    main_names = [key.name for key in tables.comparison.get_main_keys(tables.condition)]
    keys = [key for key in group_tables.keys if key.name in main_names] or group_tables.keys[:1]
    notes = replace(tables, for_paper=False).build_notes(*keys)
    chart = Chart.from_size(group_tables.format_title(keys), notes, PAGE_WIDTH, 2.6)
    panels = chart.add_panels(len(keys))
    styles = dict(zip(tables.run.method_labels, iterate_line_styles(), strict=False))
    tick_labels = list(map(str, group_tables.groups))
    for axes, key in zip(panels, keys, strict=True):
        pivot = group_tables.create_pivot(key)
        for method in tables.get_methods(key):
            axes.plot(
                pivot.get_values(method.label), label=shorten_label(format_method(method)), **styles[method.label]
            )
        axes.set_xticks(range(len(tick_labels)), tick_labels, rotation=90 if len(keys) > 1 else 0)
        direction = "higher" if get_metric(key).higher_is_better else "lower"
        axes.set(
            xlabel="The user's number of training ratings", ylabel=f"{format_metric_title(key)} ({direction} is better)"
        )
    chart.add_legend(panels)
    return chart


def _plot_draws(tables: ConditionTables) -> Chart:
    table = tables.build_draw_table()
    chart = Chart.from_size(table.title, table.notes, COLUMN_WIDTH, 3.0)
    (axes,) = chart.add_panels()
    fold_errors = tables.create_pivot([MetricKey("mae_covered"), MetricKey("rmse_covered")])

    def plot_point(name: str, errors: list[float], marker: str, color: str, size: int) -> None:
        mae, rmse = errors
        if not math.isnan(mae):
            axes.plot(mae, rmse, marker, color=color, markersize=size, label=f"{name}: {mae:.2f}, {rmse:.2f}")

    for method in tables.run.methods:
        draw_errors = tables.condition.get_draw_errors(method.label)
        axes.plot(*draw_errors.T, ".", alpha=0.45, label=f"{shorten_label(format_method(method))}: one draw")
        plot_point("cross-validation", fold_errors.get_values(method.label), "D", "black", 5)
        plot_point("published", tables.get_published_errors(method.label), "*", RED, 11)
    axes.set(xlabel="MAE", ylabel="RMSE")
    axes.legend()
    return chart
