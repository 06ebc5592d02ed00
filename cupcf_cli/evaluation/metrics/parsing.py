"""Parse the name of a metric, as the config key `metric` and the option `tune` take it."""

import re
from collections.abc import Collection, Sequence

from cupcf_cli.config.name_hints import NameKind, format_name_hint
from cupcf_cli.errors import ConfigError, Message, Parameter
from cupcf_cli.evaluation.metrics.base import Metric, MetricKey
from cupcf_cli.evaluation.metrics.catalogue import CATALOGUE
from cupcf_cli.evaluation.metrics.groups import parse_group
from cupcf_cli.evaluation.metrics.rating_errors import PAIR_COUNT
from cupcf_cli.evaluation.metrics.registry import LIST_PROTOCOLS, METRICS, get_metric, normalize_metric_name
from cupcf_cli.evaluation.metrics.test_items import TEST_ITEMS
from cupcf_cli.text.formatting import quote_value

PREFERRED_LIST_LENGTH = 10
_METRIC_PATTERN = re.compile(r"(?P<name>[\w-]+)(@0*(?P<top_n>[1-9][0-9]{0,5}))?", re.ASCII)
_GROUP_PATTERN = re.compile(r"\[(?P<group>[^\]]*)\](?=@|$)")


def parse_metric(
    text: str, error_prefix: Message = "", implicit: bool = False, plugins: Collection[Metric] = ()
) -> MetricKey:
    """Parse `NAME`, with an optional `[GROUP]` and `@N` in either order. The key has no threshold yet.

    With `implicit`, precision, recall and F1 are the catalogue's. A name in `plugins` overrides a built-in one.
    """
    normalized_text = text.strip().lower()
    match = _METRIC_PATTERN.fullmatch(_GROUP_PATTERN.sub("", normalized_text, count=1))
    key = bind_plugin(MetricKey(normalize_metric_name(match["name"]) if match else text), plugins)
    known_names = [*(name for name in METRICS if name != PAIR_COUNT.name), *(metric.name for metric in plugins)]
    if not match or key.name not in known_names:
        choices = t"Choose from: {', '.join(known_names)}. {Parameter('plugins', 'FILE')} adds your own."
        hint = format_name_hint(key.name.partition("@")[0], NameKind.METRIC, known_names, choices)
        raise ConfigError(t"{error_prefix}{quote_value(text)} is not a metric, written NAME or NAME@N. {hint}")
    if implicit and _is_ambiguous(key):
        key = bind_plugin(MetricKey(f"catalogue_{key.name}"), plugins)
    metric = get_metric(key)
    if match["top_n"]:
        key = key._replace(top_n=int(match["top_n"]))
        if metric.protocol not in LIST_PROTOCOLS:
            raise ConfigError(t"{error_prefix}{key.name} has no list length. Remove @{key.top_n}.")
    if group_match := _GROUP_PATTERN.search(normalized_text):
        group = parse_group(group_match["group"])
        if group is None:
            raise ConfigError(
                t"{error_prefix}{quote_value(text)} has an invalid group. Write a range of user activity, as in "
                t"[6-10], [3] or [201+], or the items [head] or [tail]."
            )
        if not metric.accepts_group(group):
            reason = "cannot be restricted to a group of items" if metric.is_per_user else "has no value for each user"
            raise ConfigError(t"{error_prefix}{key.name} {reason}. Remove [{group}].")
        key = key._replace(group=group)
    return key


def format_metric(key: MetricKey) -> str:
    """Format a metric as the setting `metric` names it, such as ndcg@10."""
    return f"{key.csv_name}@{key.top_n}" if key.top_n else key.csv_name


def bind_plugin(key: MetricKey, plugins: Collection[Metric]) -> MetricKey:
    """Return the key of the metric in `plugins` that has the name of `key`, or `key` itself if there is none."""
    for metric in plugins:
        if normalize_metric_name(metric.name) == normalize_metric_name(key.name):
            return key._replace(name=metric.name, plugin=metric)
    return key


def resolve_key(key: MetricKey, thresholds: Sequence[float | None], list_lengths: Sequence[int]) -> MetricKey:
    """Complete a parsed key for a run: with the highest threshold and, if it has no length, that nearest 10."""
    metric = get_metric(key)
    if metric.protocol not in LIST_PROTOCOLS:
        return key
    top_n = key.top_n or min(list_lengths, key=lambda length: abs(length - PREFERRED_LIST_LENGTH))
    return metric.create_key(thresholds[-1], top_n)._replace(group=key.group)


def disambiguate_metric(text: str, ranking: Sequence[str], plugins: Collection[Metric] = ()) -> str:
    """Return the name that `text` stands for on explicit ratings, given the protocol names in `ranking`.

    Precision, recall and F1 exist under two protocols, and `ranking` must select one. Neither is a safe default: among
    the test items alone, a constant prediction has perfect recall. Any other `text` is returned without validation.
    """
    name = re.split(r"[@\[]", text.strip().lower())[0]
    if not _is_ambiguous(bind_plugin(MetricKey(name), plugins)) or list(ranking) == [TEST_ITEMS.name]:
        return text
    catalog_name = format_metric(parse_metric(text, implicit=True, plugins=plugins))
    if list(ranking) == [CATALOGUE.name]:
        return catalog_name
    raise ConfigError(
        t"On ratings, {name} has two meanings. For lists from the whole catalogue, write {catalog_name} or add "
        t"{Parameter('ranking', CATALOGUE.name)}. To rank only each user's test items, as the CUPCF paper does, add "
        t"{Parameter('ranking', TEST_ITEMS.name)}."
    )


def _is_ambiguous(key: MetricKey) -> bool:
    return key.plugin is None and any(
        metric.name == key.name and f"catalogue_{key.name}" in METRICS for metric in TEST_ITEMS.metrics
    )
