"""The notes under tables and figures: their protocols, test sets and significance marks."""

from collections.abc import Sequence

from cupcf_cli.evaluation.metrics.base import MetricKey
from cupcf_cli.evaluation.metrics.registry import get_metric
from cupcf_cli.evaluation.significance import SIGNIFICANCE_LEVEL
from cupcf_cli.reporting.captions import format_metric_title, join_with_and
from cupcf_cli.reporting.method_notes import RANKED_PROTOCOLS, build_method_notes, get_measured_keys
from cupcf_cli.reporting.renderers.cell_style import SIGNIFICANCE_SYMBOLS
from cupcf_cli.results.descriptions import TestSize
from cupcf_cli.results.records import Condition, MethodInfo, Run, get_dimensions
from cupcf_cli.splitting.base import format_label
from cupcf_cli.text.formatting import format_count

SWEEP_NOTE = "A sweep is scored on the test folds, so its best point is not a tuned result."


class TestSetNote(str):
    """The note on the size of the test set, which every table repeats."""


def build_notes(
    run: Run,
    methods: Sequence[MethodInfo],
    conditions: Sequence[Condition],
    keys: Sequence[MetricKey] | None = None,
    shows_sweeps: bool = True,
) -> list[str]:
    """Return the notes for a table or figure of the metrics `keys`, or of all.

    `shows_sweeps` is false where each sweep is represented by its default point.
    """
    protocols = conditions[0].protocols if keys is None else [get_metric(key).protocol.name for key in keys]
    notes = []
    if (seed_count := len(conditions[0].split.seeds)) > 1:
        notes.append(f"Means over {seed_count} seeds; ± gives the standard deviation over them.")
    notes += [describe_protocol(run, conditions, protocol) for protocol in dict.fromkeys(protocols)]
    notes.append(describe_test_sets(conditions, keys))
    notes += build_method_notes(methods, conditions, keys)
    if shows_sweeps and any(method.sweep for method in methods):
        notes.append(SWEEP_NOTE)
    return list(filter(None, notes))


def describe_marks(reference: str) -> str:
    """Explain the significance marks."""
    return (
        f"{SIGNIFICANCE_SYMBOLS[1]} better and {SIGNIFICANCE_SYMBOLS[-1]} worse than {reference} "
        f"(p < {SIGNIFICANCE_LEVEL}, Holm-corrected)."
    )


def describe_test_scope(conditions: Sequence[Condition]) -> str:
    """State which sources of variance the p-values of `conditions` cover."""
    splits = [condition.split for condition in conditions]
    units = ["users"]
    if any(split.fold_count > 1 for split in splits):
        units.append("folds")
    if any(len(split.fits) > split.fold_count for split in splits):
        units.append("seeds")
    scope = f"The test is paired over {join_with_and(units)}"
    single_fit_conditions = [condition for condition in conditions if len(condition.split.fits) == 1]
    if not single_fit_conditions:
        return f"{scope}."
    location = ""
    if len(single_fit_conditions) < len(conditions):
        location = f" on {join_with_and(condition.data.name for condition in single_fit_conditions)}"
    return f"{scope}; with one fit{location}, it does not cover the randomness of training."


def describe_protocol(run: Run, conditions: Sequence[Condition], protocol: str) -> str:
    """Describe which pairs or candidates a protocol uses, and how it averages. Empty for the plain errors."""
    first = conditions[0]
    hit_rule = "a hit is a test item" + ("" if first.data.is_implicit else " rated T or more")
    match protocol:
        case "covered":
            return "Covered errors exclude the pairs for which a method needed its fallback, so each has its own pairs."
        case "catalogue":
            candidates = "all items that the user does not have in training are ranked"
            if all(run.get_settings(condition).get("allow_repeats") for condition in conditions):
                candidates = "all items are ranked, including the user's own"
            if all(run.get_settings(condition).get("split") == "held-out-items" for condition in conditions):
                candidates = "all held-out items are ranked"
            return f"Full ranking: {candidates}; {hit_rule}; averaged over users who have one."
        case "sampled" if first.split.negatives:
            return (
                f"Sampled ranking: each test item is ranked among {first.split.negatives.description}, and loses ties; "
                f"{hit_rule}. Sampling can reorder methods."
            )
        case "test-items":
            return (
                "Test-item ranking: only the user's own test items are ranked; predictions are "
                f"{_describe_rounding(run, conditions)}; counts are pooled over users."
            )
    return ""


def _describe_rounding(run: Run, conditions: Sequence[Condition]) -> str:
    steps = {condition.data.step for condition in conditions}
    if run.config["rounding"] != "half-up" or not any(steps):
        return "not rounded"
    if len(steps) > 1:
        return "rounded half up to the scale's steps, where it has steps"
    return f"rounded half up to steps of {steps.pop():g}"


def describe_test_sets(conditions: Sequence[Condition], keys: Sequence[MetricKey] | None = None) -> str:
    """State how many users and pairs the metrics `keys`, or all, were measured on. Empty if that was not recorded."""
    sizes = []
    for condition in conditions:
        if condition.split.test_size is None:
            return ""
        condition_keys = get_measured_keys([condition]) if keys is None else keys
        sizes.append(_describe_test_size(condition, condition.split.test_size, condition_keys))
    if len(set(sizes)) == 1:
        return TestSetNote(f"Tested: {sizes[0]}.")
    dimensions = [name for name in get_dimensions(conditions) if name != "train_share"]
    clauses = []
    for condition, size in zip(conditions, sizes, strict=True):
        labels = " ".join(
            f"on {condition.data.name}" if name == "data" else f"at {name} {format_label(condition.get_label(name))}"
            for name in dimensions
        )
        clauses.append(f"{labels}, {size}" if labels else size)
    return TestSetNote(f"Tested: {'; '.join(dict.fromkeys(clauses))}.")


def _describe_test_size(condition: Condition, size: TestSize, keys: Sequence[MetricKey]) -> str:
    """Give the user and pair counts, and the user count of each mean that excludes some users."""
    sums_by_key = {key: sums for (_, key), sums in reversed(condition.user_sums.items())}
    subsets = []
    for key in keys:
        metric = get_metric(key)
        if metric.protocol in RANKED_PROTOCOLS and metric.uses_threshold and key in sums_by_key:
            user_count = int((sums_by_key[key].denominators > 0).sum())
            if user_count < size.user_count:
                threshold = "" if key.threshold is None else f" at T = {key.threshold:g}"
                scope = f"in {format_metric_title(key)}" if key.group or key.plugin else "with a relevant item"
                subsets.append(f"{format_count(user_count, 'user')} {scope}{threshold}")
    text = f"{format_count(size.user_count, 'user')} and {format_count(size.pair_count, 'pair')}"
    return f"{text} ({join_with_and(subsets)})" if subsets else text
