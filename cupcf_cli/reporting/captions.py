"""Format the names of methods, metrics, data sets and splits for titles, headings and notes."""

import math
from collections.abc import Iterable, Mapping, Sequence

from cupcf_cli.data.side_information import SIDE_INPUT_TITLES
from cupcf_cli.evaluation.metrics.base import MetricKey
from cupcf_cli.evaluation.metrics.groups import PopularityGroup
from cupcf_cli.evaluation.metrics.registry import get_metric
from cupcf_cli.evaluation.metrics.test_items import TEST_ITEMS
from cupcf_cli.evaluation.significance import Estimate
from cupcf_cli.kernels.grouping import group_by
from cupcf_cli.reporting.table import Row
from cupcf_cli.results.records import Condition, MethodInfo, Run

RECONSTRUCTION_NOTE = "† Our reconstruction: the cited paper could not be read."


def mark_reconstruction(label: str, is_reconstruction: bool) -> str:
    """Append a dagger to the label of a reconstruction."""
    return f"{label} †" if is_reconstruction else label


def format_method(method: MethodInfo) -> str:
    """Format a method's label for a table."""
    return mark_label(method.label, [method])


def mark_label(label: str, methods: Sequence[MethodInfo]) -> str:
    """Append the marks of `methods` to their label: † for a reconstruction, and ‡ for side information."""
    label = mark_reconstruction(label, any(method.is_reconstruction for method in methods))
    return f"{label} ‡" if any(method.side_inputs for method in methods) else label


def explain_marks(methods: Sequence[MethodInfo]) -> list[str]:
    """Return a note for each mark that one of `methods` has."""
    notes = [RECONSTRUCTION_NOTE] if any(method.is_reconstruction for method in methods) else []
    if side_inputs := describe_side_inputs(methods):
        notes.append(f"‡ Uses side information: {side_inputs}.")
    return notes


def describe_side_inputs(methods: Sequence[MethodInfo]) -> str:
    """Describe which side information each method read. It is empty if none did."""
    texts = {
        method.label: join_with_and(SIDE_INPUT_TITLES[key] for key in method.side_inputs)
        for method in methods
        if method.side_inputs
    }
    return describe_by_method(texts, methods) if texts else ""


def format_group(method: MethodInfo, all_methods: Sequence[MethodInfo]) -> str:
    """Name all points of a method's sweep. The options are omitted, unless they distinguish it from another method."""
    name = method.base_name
    other_labels = (other.label for other in all_methods if other.group != method.group)
    return method.group if any(f"{label}:".startswith(f"{name}:") for label in other_labels) else name


def join_with_and(texts: Iterable[str]) -> str:
    """Join the distinct texts, as in "a, b and c"."""
    *leading, last = list(dict.fromkeys(texts)) or [""]
    return f"{', '.join(leading)} and {last}" if leading else last


def describe_conditions(*conditions: Condition) -> str:
    """Describe the split and training fraction of one condition for each data set, and the data set if there is one."""
    description = describe_splits(conditions) + format_train_fraction(conditions[0])
    return f"{conditions[0].data.name}, {description}" if len(conditions) == 1 else description


def describe_splits(conditions: Sequence[Condition]) -> str:
    """Describe the split that the data sets share, or each one's own."""
    descriptions = {condition.data.name: condition.split.description for condition in conditions}
    if len(set(descriptions.values())) == 1:
        return next(iter(descriptions.values()))
    return "; ".join(f"on {name}, {description}" for name, description in descriptions.items())


def format_train_fraction(condition: Condition) -> str:
    """Format the training fraction as a suffix for a title. It is empty if all training ratings were used."""
    return f", {condition.train_fraction:.0%} of the training ratings" if condition.train_fraction < 1 else ""


def describe_by_method(texts: Mapping[str, str], methods: Sequence[MethodInfo]) -> str:
    """Return the text that all `methods` share, or each text with its methods, as in "3 for a; 4 for b and c".

    Args:
        texts: A text for each label that has one.
        methods: The methods to describe. A sweep is named once if all its points have the same text.
    """
    if len({texts.get(method.label) for method in methods}) == 1:
        return texts.get(methods[0].label, "")
    uniform_groups = {
        group
        for group, points in group_by(methods, lambda method: method.group).items()
        if len({texts.get(point.label) for point in points}) == 1
    }
    described_methods = [method for method in methods if method.label in texts]
    clauses = []
    for text, members in group_by(described_methods, lambda method: texts[method.label]).items():
        names = (method.group if method.group in uniform_groups else method.label for method in members)
        clauses.append(f"{text} for {join_with_and(names)}")
    return "; ".join(clauses)


def format_threshold(threshold: float | None) -> str:
    """Format the relevance threshold as a suffix for a title. It is empty on implicit data."""
    return "" if threshold is None else f", T = {threshold:g}"


def format_metric_title(key: MetricKey) -> str:
    """Format a metric's heading, such as nDCG@10. Plain precision, recall and F1 are always the catalogue's."""
    metric = get_metric(key)
    title = metric.title
    if metric.protocol is TEST_ITEMS:
        title = f"Test-item {title if title.isupper() else title.lower()}"
    if key.top_n:
        title += f"@{key.top_n}"
    if isinstance(key.group, PopularityGroup):
        return f"{title} of {key.group} items"
    return f"{title} at {key.group} ratings" if key.group else title


def format_coverage_title(primary_key: MetricKey) -> str:
    """Name the coverage of predictions. Beside a list metric, plain "Coverage" would read as item coverage."""
    return "Rating coverage" if primary_key.top_n else "Coverage"


def format_seeds(run: Run) -> str:
    """Format the run's seeds, as in "seeds 1, 2 and 3"."""
    seeds = run.conditions[0].split.seeds
    return f"{'seed' if len(seeds) == 1 else 'seeds'} {join_with_and(map(str, seeds))}"


def format_interval(low: float, high: float, format_spec: str = "+z.2f") -> str:
    """Format an interval. It is empty if an end is NaN."""
    return "" if math.isnan(low) or math.isnan(high) else f"{low:{format_spec}} to {high:{format_spec}}"


def format_improvement(improvement: Estimate | None) -> Row:
    """Return the cells of an improvement, its confidence interval and its p-value. They are empty for a reference."""
    if improvement is None:
        return None, "", ""
    if math.isnan(improvement.p_value):
        p_value = ""
    else:
        p_value = "<0.001" if improvement.p_value < 0.001 else f"{improvement.p_value:.3f}"
    return improvement.value, format_interval(improvement.low, improvement.high), p_value
