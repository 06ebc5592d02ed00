"""Every protocol and built-in metric by name. A new metric is one function, under its protocol's decorator."""

import copyreg
from collections.abc import Collection

from cupcf_cli.evaluation.metrics.base import EvaluationProtocol, Metric, MetricKey
from cupcf_cli.evaluation.metrics.catalogue import CATALOGUE
from cupcf_cli.evaluation.metrics.rating_errors import COVERED, ERRORS, PAIR_COUNT
from cupcf_cli.evaluation.metrics.sampled import SAMPLED
from cupcf_cli.evaluation.metrics.test_items import TEST_ITEMS

LIST_PROTOCOLS = (TEST_ITEMS, CATALOGUE, SAMPLED)
"""The protocols whose metrics have a list length."""
PROTOCOLS = {protocol.name: protocol for protocol in (ERRORS, COVERED, *LIST_PROTOCOLS)}
METRICS = {metric.name: metric for metric in [*(*protocol.metrics for protocol in PROTOCOLS.values()), PAIR_COUNT]}


def get_protocol(name: str) -> EvaluationProtocol:
    """Return the protocol called `name`."""
    return PROTOCOLS[name]


def get_metric(key: MetricKey) -> Metric:
    """Return the description of a key's metric."""
    return key.plugin or METRICS[key.name]


def list_metrics(protocol: EvaluationProtocol, plugins: Collection[Metric]) -> list[Metric]:
    """List a protocol's built-in metrics that `plugins` do not override, and then those of `plugins`."""
    plugin_names = {normalize_metric_name(metric.name) for metric in plugins}
    built_in_metrics = [metric for metric in protocol.metrics if metric.name not in plugin_names]
    return built_in_metrics + [metric for metric in plugins if metric.protocol is protocol]


def normalize_metric_name(name: str) -> str:
    """Return the form in which names are compared, which ignores case and equates hyphens with underscores."""
    return name.lower().replace("-", "_")


# Protocols are compared by identity, which a copied or unpickled run must preserve.
copyreg.pickle(EvaluationProtocol, lambda protocol: (get_protocol, (protocol.name,)))
