"""The paragraphs of a paper that describe its experimental protocol."""

import textwrap
from collections.abc import Iterator, Sequence
from itertools import starmap

from cupcf_cli.data.read_options import format_conditions, parse_conditions
from cupcf_cli.evaluation.metrics.base import MetricKey
from cupcf_cli.evaluation.metrics.registry import LIST_PROTOCOLS
from cupcf_cli.evaluation.significance import MAX_EXACT_USERS
from cupcf_cli.kernels.grouping import group_by
from cupcf_cli.reporting import captions
from cupcf_cli.reporting.captions import describe_by_method, join_with_and
from cupcf_cli.reporting.condition_tables import list_shown_metrics
from cupcf_cli.reporting.group_tables import describe_groups
from cupcf_cli.reporting.method_notes import describe_neighbors, get_measured_keys
from cupcf_cli.reporting.notes import describe_protocol, describe_test_scope, describe_test_sets
from cupcf_cli.reporting.study import Study
from cupcf_cli.reporting.tuning import describe_tuning
from cupcf_cli.results.descriptions import DataInfo
from cupcf_cli.results.records import Condition, Run
from cupcf_cli.text.escaping import escape_latex

LINE_WIDTH = 110


def render_protocol(run: Run) -> str:
    """Describe the data, split, preprocessing, tuning, candidates, metrics, significance test and version in LaTeX."""
    conditions = Study(run).main_conditions
    paragraphs = []
    for describe in (_describe_data, _describe_methods, _describe_metrics):
        text = escape_latex(" ".join(filter(None, describe(run, conditions))))
        paragraphs.append(textwrap.fill(text, LINE_WIDTH, break_long_words=False, break_on_hyphens=False))
    return "\n\n".join(paragraphs) + "\n"


def _describe_data(run: Run, main_conditions: list[Condition]) -> Iterator[str]:
    yield f"We use {join_with_and(_format_data_set(condition.data) for condition in main_conditions)}."
    yield from _describe_preprocessing(run, main_conditions)
    yield f"All methods share the same split: {captions.describe_splits(main_conditions)}."
    if run.has_several_seeds:
        yield (
            f"The whole experiment is repeated with the {captions.format_seeds(run)}, which govern the random "
            "choices in splitting, tuning and training. Tables give the mean and the standard deviation over the seeds."
        )
    if fractions := sorted({condition.train_fraction for condition in run.conditions} - {1}):
        percents = join_with_and(f"{fraction:.0%}" for fraction in fractions)
        yield f"For sparsity, methods train on a random {percents} of the training ratings, with the same test pairs."
    if given_counts := sorted(
        {condition.given_count for condition in run.conditions if condition.given_count is not None}
    ):
        counts = join_with_and(map(str, given_counts))
        yield f"For cold start, each test user keeps {counts} ratings, and is tested on the rest."
    yield describe_test_sets(run.conditions)


def _describe_methods(run: Run, main_conditions: list[Condition]) -> Iterator[str]:
    """State each method's settings that its label does not show."""
    if specs := [f"{method.group} is {method.spec}" for method in run.methods if method.spec not in ("", method.group)]:
        yield f"Of the methods, {join_with_and(specs)}."
    shared_options = {
        method.label: join_with_and(starmap(_format_option, method.shared_options.items()))
        for method in run.methods
        if method.shared_options
    }
    if shared_options:
        description = describe_by_method(shared_options, run.methods)
        yield f"Wherever a method has the option and does not set it itself, we use {description}."
    if min_votes := {method.label: f"{method.min_votes} votes" for method in run.methods if method.min_votes}:
        description = describe_by_method(min_votes, run.methods)
        yield f"Lists that are ordered by predicted rating take only items with at least {description}."
    if side_inputs := captions.describe_side_inputs(run.methods):
        yield f"Beside the ratings, we use side information, which is marked ‡ in the tables: {side_inputs}."
    yield describe_neighbors(run.methods, get_measured_keys(main_conditions))
    yield from describe_tuning(run)
    yield "Options that are not stated keep their defaults."


def _describe_metrics(run: Run, main_conditions: list[Condition]) -> Iterator[str]:
    if any(condition.has_metric(MetricKey("mae")) for condition in main_conditions):
        yield (
            "MAE and RMSE are over all test pairs, with predictions clipped to the scale. A pair that a method cannot "
            "predict gets its fallback, and coverage is the share that needed none."
        )
    for protocol in LIST_PROTOCOLS:
        if conditions := [condition for condition in main_conditions if protocol.name in condition.protocols]:
            keys = [metric.create_key() for metric in list_shown_metrics(run, protocol) if metric.name != "filler"]
            titles = join_with_and(map(captions.format_metric_title, keys))
            lengths = join_with_and(map(str, conditions[0].list_lengths))
            yield f"{titles} are measured at N = {lengths}{_format_thresholds(conditions)}."
            yield describe_protocol(run, conditions, protocol.name)
    yield from describe_groups(main_conditions)
    if any(len(condition.split.folds) > len(condition.split.seeds) for condition in main_conditions):
        yield "Values are means over the folds."
    if len(run.methods) > 1:
        yield from _describe_significance_test(run)
    versions = describe_by_method({method.label: f"cupcf {method.version}" for method in run.methods}, run.methods)
    yield f"All results come from {versions}, with {captions.format_seeds(run)}."


def _describe_significance_test(run: Run) -> Iterator[str]:
    yield (
        "Differences are tested by a two-sided sign-flip test, with Holm's correction over the methods "
        f"that share a reference. The test is exact if at most {MAX_EXACT_USERS} users differ, and otherwise uses "
        "the normal approximation with a continuity correction."
    )
    yield describe_test_scope(run.conditions)
    if any(len(condition.split.fits) > 1 for condition in run.conditions):
        yield (
            "To cover the randomness of training, the variance of the difference over fits is added to that over "
            "users. This is two-way clustering (Cameron, Gelbach and Miller, 2011) without subtracting the "
            "intersection term, and Student's t with Satterthwaite's degrees of freedom replaces the normal "
            "distribution."
        )
    if any(condition.split.retest_rate for condition in run.conditions):
        yield "The seeds' test sets overlap, so the variance over fits has Nadeau and Bengio's (2003) correction."


def _describe_preprocessing(run: Run, conditions: list[Condition]) -> Iterator[str]:
    """Describe what was done to each data set between reading and splitting it."""
    groups = group_by(conditions, lambda condition: _describe_filters(run, condition))
    groups.pop("", None)
    for filters, group in groups.items():
        subject = (
            "We" if len(group) == len(conditions) else f"On {join_with_and(member.data.name for member in group)}, we"
        )
        yield f"{subject} {filters}."
    if groups:
        yield "The sizes above are counted after these steps."


def _describe_filters(run: Run, condition: Condition) -> str:
    settings = run.get_settings(condition)
    steps = []
    if where := settings.get("where"):
        steps.append(f"keep the rows where {format_conditions(parse_conditions(where))}")
    if unrated_codes := settings.get("unrated"):
        steps.append(f"treat {join_with_and(unrated_codes)} as unrated")
    if settings.get("positive") is not None:
        steps.append(f"keep the ratings of at least {settings['positive']:g} as implicit feedback")
    elif settings.get("implicit"):
        steps.append("treat every rating as implicit feedback, whatever its value")
    if core := settings.get("core"):
        core_of = condition.data.core_of or settings.get("core_of")
        counted_rows = "the training rows alone" if core_of == "training" else "all rows before the split"
        steps.append(f"take the {core}-core of users and items, counting {counted_rows}")
    return ", and then ".join(steps)


def _format_option(name: str, values: Sequence[object]) -> str:
    if len(values) == 1:
        return f"{name} = {values[0]}"
    return f"{name} in {{{', '.join(map(str, values))}}}"


def _format_data_set(data: DataInfo) -> str:
    low, high = data.scale
    rows = "interactions" if data.is_implicit else f"ratings from {low:g} to {high:g}"
    return f"{data.name} ({data.user_count:,} users, {data.item_count:,} items, {data.rating_count:,} {rows})"


def _format_thresholds(conditions: list[Condition]) -> str:
    texts = {
        condition.data.name: join_with_and(
            f"{threshold:g}" for threshold in condition.thresholds if threshold is not None
        )
        for condition in conditions
    }
    if len(set(texts.values())) > 1:
        thresholds = "; ".join(f"{text} on {name}" for name, text in texts.items() if text)
    else:
        thresholds = next(iter(texts.values()))
    return f", with the relevance threshold T at {thresholds}" if thresholds else ""
