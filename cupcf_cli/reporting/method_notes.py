"""The notes on a table's methods: how they select neighbours, order their lists and fall back."""

from collections.abc import Sequence

from cupcf_cli.evaluation.metrics.base import MetricKey
from cupcf_cli.evaluation.metrics.catalogue import CATALOGUE
from cupcf_cli.evaluation.metrics.registry import get_metric
from cupcf_cli.evaluation.metrics.sampled import SAMPLED
from cupcf_cli.kernels.grouping import group_by
from cupcf_cli.models.neighbor_rule import NeighborRule, deserialize_rules
from cupcf_cli.reporting.captions import explain_marks, format_group, join_with_and
from cupcf_cli.results.records import Condition, MethodInfo

RANKED_PROTOCOLS = (CATALOGUE, SAMPLED)
"""The protocols that use a method's own ranking. The test-items protocol orders every list by predicted rating."""
LIST_ORDERS = {"prediction": "predicted rating", "sum": "the sum of the neighbours' votes", "score": "a ranking score"}
SELECTIONS = {
    "global": "the most similar overall",
    "raters": "the most similar that have a rating to contribute",
    None: "chosen by a tuned rule",
}
NEIGHBOR_COUNTS: dict[int | str | None, str] = {"all": "with no limit on their number", None: "with k tuned"}
MIN_REPORTED_BACKFILL = 0.05
MAX_LISTED_METHODS = 4


def get_measured_keys(conditions: Sequence[Condition]) -> list[MetricKey]:
    """Return every metric that some method has over all users and items."""
    all_keys = [*keys for condition in conditions for keys in condition.keys_by_method.values()]
    return [key for key in dict.fromkeys(all_keys) if not key.group]


def build_method_notes(
    methods: Sequence[MethodInfo], conditions: Sequence[Condition], keys: Sequence[MetricKey] | None = None
) -> list[str]:
    """Return the notes on the methods in a table of the metrics `keys`, or of all."""
    keys = get_measured_keys(conditions) if keys is None else keys
    notes = [describe_neighbors(methods, keys), *build_fallback_warnings(methods, conditions, keys)]
    return [*filter(None, notes), *explain_marks(methods)]


def describe_neighbors(methods: Sequence[MethodInfo], keys: Sequence[MetricKey]) -> str:
    """Describe each method's neighbour selection, as far as the metrics `keys` depend on it."""
    names_by_rule: dict[str, dict[str, None]] = {}
    for method in methods:
        descriptions = (_describe_rule(rule, method, keys) for rule in deserialize_rules(method.neighbor_rule))
        if description := " and ".join(dict.fromkeys(filter(None, descriptions))):
            names_by_rule.setdefault(description, {})[format_group(method, methods)] = None
    if not names_by_rule:
        return ""
    commonest_rule = max(names_by_rule, key=lambda rule: len(names_by_rule[rule]))
    exceptions = [f"{rule} for {', '.join(names)}" for rule, names in names_by_rule.items() if rule != commonest_rule]
    return f"Neighbours: {'; '.join([commonest_rule, *exceptions])}."


def _describe_rule(rule: NeighborRule, method: MethodInfo, keys: Sequence[MetricKey]) -> str:
    """An option that a sweep varies is in the table already, so it is omitted."""
    is_ranked = [get_metric(key).protocol in RANKED_PROTOCOLS for key in keys]
    if rule.select != "auto":
        selection = SELECTIONS[rule.select]
    elif not any(is_ranked):
        selection = SELECTIONS["raters"]
    elif all(is_ranked):
        selection = SELECTIONS["global"]
    else:
        selection = f"{SELECTIONS['raters']} (for Top-N lists, {SELECTIONS['global']})"
    clauses = {"select": selection, "k": NEIGHBOR_COUNTS.get(rule.k, f"k = {rule.k}")}
    return ", ".join(clause for option, clause in clauses.items() if option not in method.params)


def build_fallback_warnings(
    methods: Sequence[MethodInfo], conditions: Sequence[Condition], keys: Sequence[MetricKey] | None = None
) -> list[str]:
    """Return the warnings that belong beside the metrics `keys`, or all, in any output format."""
    keys = get_measured_keys(conditions) if keys is None else keys
    ranked_keys = [key for key in keys if get_metric(key).protocol in RANKED_PROTOCOLS]
    ranking_methods = [
        method
        for method in methods
        if any(condition.has_metric(key, method.label) for condition in conditions for key in ranked_keys)
    ]
    warnings = [_describe_low_coverage(methods, conditions), _describe_list_orders(ranking_methods)]
    if list_lengths := [key.top_n for key in keys if key.top_n and get_metric(key).protocol is CATALOGUE]:
        warnings.append(_describe_backfill(methods, conditions, max(list_lengths)))
    return list(filter(None, warnings))


def _describe_list_orders(methods: Sequence[MethodInfo]) -> str:
    """Warn if the methods' lists are ordered by different rules, which can matter more than the methods do."""

    def get_name(method: MethodInfo) -> str:
        is_mixed = any(other.group == method.group and other.list_order != method.list_order for other in methods)
        return method.label if is_mixed else format_group(method, methods)

    groups = group_by((method for method in methods if method.list_order), lambda method: method.list_order)
    if len(groups) < 2:
        return ""
    rules = [f"{LIST_ORDERS[order]} for {join_with_and(map(get_name, members))}" for order, members in groups.items()]
    return f"The lists are ordered by different rules: {'; '.join(rules)}."


def _describe_backfill(methods: Sequence[MethodInfo], conditions: Sequence[Condition], list_length: int) -> str:
    """Warn if popularity backfill is a notable fraction of a method's lists."""
    key = MetricKey("filler", top_n=list_length)
    prefix = "up to " if len(conditions) > 1 else ""
    clauses = []
    for method in methods:
        fractions = (condition.get_mean(method.label, key) for condition in conditions)
        if notable_fractions := [fraction for fraction in fractions if fraction >= MIN_REPORTED_BACKFILL]:
            clauses.append(f"{prefix}{max(notable_fractions):.0%} for {method.label}")
    if not clauses:
        return ""
    details = join_with_and(clauses)
    return f"Popularity backfill in the top-{list_length} lists, where a method ran out of items: {details}."


def _describe_low_coverage(methods: Sequence[MethodInfo], conditions: Sequence[Condition]) -> str:
    """Warn if most of a method's predictions came from its fallback."""
    labels = [
        method.label
        for method in methods
        if any(condition.get_mean(method.label, "coverage") < 0.5 for condition in conditions)
    ]
    if not labels:
        return ""
    subject = ", ".join(labels[:MAX_LISTED_METHODS])
    if len(labels) == len(methods) > 1:
        subject = "every method"
    elif len(labels) > MAX_LISTED_METHODS:
        subject += f" and {len(labels) - MAX_LISTED_METHODS} more"
    scope = " somewhere in this table" if len(conditions) > 1 else ""
    return f"The errors of {subject} are mostly the fallback's{scope}: coverage is under 50%."
