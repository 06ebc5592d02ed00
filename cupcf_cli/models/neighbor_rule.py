"""How a method selects its neighbours, for the notes of tables, and the format in which runs store that."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_STORED_AUTO = "raters (global for lists)"


class NeighborRule(NamedTuple):
    """A rule for selecting neighbours. A field is None if its value is tuned.

    Attributes:
        select: `global`, `raters`, or `auto`, which is `raters` for predictions and `global` for lists.
        k: The number of neighbours, or `all`.
    """

    select: str | None
    k: int | str | None


def serialize_rules(rules: Iterable[NeighborRule]) -> str:
    """Encode `rules` as the `neighbour_rule` of run.json, such as `select=global, k=300`."""
    return " and ".join(map(_serialize_rule, rules))


def deserialize_rules(stored_rule: str) -> tuple[NeighborRule, ...]:
    """Invert `serialize_rules`."""
    rules = []
    for text in filter(None, stored_rule.split(" and ")):
        params = dict(re.findall(r"(\w+)=(\w+)", text.replace(_STORED_AUTO, "auto")))
        k = params.get("k")
        rules.append(NeighborRule(params.get("select"), int(k) if k and k != "all" else k))
    return tuple(rules)


def _serialize_rule(rule: NeighborRule) -> str:
    fields = []
    if rule.select:
        fields.append(f"select={_STORED_AUTO if rule.select == 'auto' else rule.select}")
    if rule.k:
        fields.append(f"k={rule.k}")
    if None in rule:
        fields.append("tuned")
    return ", ".join(fields)
