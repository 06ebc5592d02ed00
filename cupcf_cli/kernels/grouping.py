"""Group Python objects by a key. For arrays, see `arrays.group_by_key`."""

from collections.abc import Callable, Iterable


def group_by[Record, Key](records: Iterable[Record], get_key: Callable[[Record], Key]) -> dict[Key, list[Record]]:
    """Group `records` by key, in order of first appearance."""
    groups: dict[Key, list[Record]] = {}
    for record in records:
        groups.setdefault(get_key(record), []).append(record)
    return groups
