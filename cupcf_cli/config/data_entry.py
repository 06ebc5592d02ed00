"""The entries of the setting `data`."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cupcf_cli.text.escaping import sanitize_label


@dataclass(frozen=True, eq=False)
class DataEntry:
    """One data set of a run.

    Attributes:
        source: The name of a named data set, a path, a DataFrame or a sparse matrix.
        overrides: The validated settings that apply to this data set alone.
        label: Its name in tables, if that is not the name of `source`.
    """

    source: object
    overrides: Mapping[str, Any] = field(default_factory=dict)
    label: str = ""

    @property
    def name(self) -> str:
        """Its name in tables. It has no directory, so that a published run reveals no local path."""
        return self.label or get_source_name(self.source)

    def __str__(self) -> str:
        return self.name


def get_source_name(source: object) -> str:
    """Return a file's name without its directory, or the kind of a Python object."""
    if isinstance(source, str | os.PathLike):
        return sanitize_label(Path(source).name or os.fspath(source))
    return "DataFrame" if hasattr(source, "columns") else "matrix"


def number_duplicate_names(entries: Sequence[DataEntry]) -> tuple[DataEntry, ...]:
    """Label the entries that share a name as in "ratings.csv (1)" and "ratings.csv (2)"."""
    name_counts = Counter(entry.name for entry in entries)
    occurrence_counts = Counter[str]()
    numbered_entries = []
    for entry in entries:
        occurrence_counts[entry.name] += 1
        label = f"{entry.name} ({occurrence_counts[entry.name]})" if name_counts[entry.name] > 1 else entry.label
        numbered_entries.append(replace(entry, label=label))
    return tuple(numbered_entries)
