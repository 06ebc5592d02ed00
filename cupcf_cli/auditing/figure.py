"""The figure of an audit."""

from collections.abc import Sequence

import numpy as np

from cupcf_cli.auditing.inference import AuditResult
from cupcf_cli.auditing.report import format_metric
from cupcf_cli.auditing.verdict import format_verdict
from cupcf_cli.reporting.captions import format_metric_title
from cupcf_cli.reporting.plotting import BLUE, GRAY, PAGE_WIDTH, RED, Chart, set_row_labels
from cupcf_cli.results.records import MetricValue

MAX_PLOTTED_CELLS = 60


def plot_variants(result: AuditResult) -> Chart:
    """Plot each published value in its own row, against its values under the protocol variants."""
    cells = result.grid.cells[:MAX_PLOTTED_CELLS]
    values = result.values[:, :MAX_PLOTTED_CELLS]
    published_values = np.array([cell.value for cell in cells])
    row_indices = np.arange(len(cells))

    notes = [format_verdict(result), "Flawed variants far from the table and from all valid ones are off the axis."]
    if len(result.grid.cells) > MAX_PLOTTED_CELLS:
        notes.append(f"The first {MAX_PLOTTED_CELLS} values are shown.")
    title = f"Published values and protocol variants: {result.grid.data_description}"
    chart = Chart.from_size(title, notes, PAGE_WIDTH, 1.1 + 0.26 * len(cells))
    (axes,) = chart.add_panels()
    for label, variant_mask, marker, color, y_offset in (
        ("valid variant", result.valid_mask, "|", GRAY, -0.17),
        ("flawed variant", ~result.valid_mask, "x", RED, 0.17),
        ("variant that fits", result.fit_mask, "o", BLUE, 0.0),
    ):
        if variant_mask.any():
            points = np.stack(np.broadcast_arrays(values[variant_mask].round(3), row_indices), -1).reshape(-1, 2)
            x, y = np.unique(points, axis=0).T  # Many variants share a value, and duplicates would enlarge the PDF.
            axes.plot(x, y + y_offset, marker, color=color, alpha=0.6, label=label)
    axes.plot(published_values, row_indices, "*", color="black", markersize=8, label="published")

    visible_values = np.append(values[result.valid_mask | result.fit_mask], published_values)
    x_min = np.nanmin(visible_values)
    x_max = np.nanmax(visible_values)
    margin = 0.1 * (x_max - x_min) or 0.01
    metric_titles = {format_metric_title(cell.key) for cell in cells}
    x_label = metric_titles.pop() if len(metric_titles) == 1 else "Value of the metric"
    axes.set(xlim=(x_min - margin, x_max + margin), xlabel=x_label)
    set_row_labels(axes, _get_row_labels(cells))
    axes.set_ylabel("Cell of the published table")
    chart.add_legend([axes])
    return chart


def _get_row_labels(cells: Sequence[MetricValue]) -> list[str]:
    """Label each cell with its method, its metric or both, whichever vary."""
    if len({cell.key for cell in cells}) == 1:
        return [cell.method for cell in cells]
    if len({cell.method for cell in cells}) == 1:
        return list(map(format_metric, cells))
    return [f"{cell.method}, {format_metric(cell)}" for cell in cells]
