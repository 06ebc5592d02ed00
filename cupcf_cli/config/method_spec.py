"""Parse method specs: methods as users write them, before their names are looked up.

As text, a spec is `NAME` or `NAME:key=value,key=value`. `k=10/20/50` is a grid, `tune=mae` selects from the grid,
`k=5..500` is a range for `trials`, and `of=a+b(k=5)` lists the members of a blend.
Config files and Python may give the same as a mapping.
"""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cupcf_cli.config.fields import Range
from cupcf_cli.errors import ConfigError
from cupcf_cli.text.formatting import quote_value

type OptionGrid = Mapping[str, tuple[Any, ...]]
"""The values of each option. Several values form a grid."""

MAX_SPEC_LENGTH = 10_000
MAX_BLEND_DEPTH = 5
_SINGLE_VALUED_KEYS = ("tune", "path")
"""In the values of these keys, a slash does not separate grid points."""
_NUMBER_PATTERN = r"[+-]?(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?"


@dataclass(frozen=True)
class RelativePath:
    """A path in a config file. `str` resolves it against `base_directory`, and labels show `text`."""

    text: str
    base_directory: Path

    def __str__(self) -> str:
        return str(self.base_directory / os.path.expanduser(self.text))


def resolve_path_option(options: OptionGrid, base_directory: Path) -> OptionGrid:
    """Return `options` with the values of `path` relative to `base_directory`."""
    if "path" not in options:
        return options
    return {**options, "path": tuple(RelativePath(str(path), base_directory) for path in options["path"])}


@dataclass(frozen=True)
class MethodSpec:
    """A parsed method spec.

    Attributes:
        text: The spec as the user wrote it, or the text that is equivalent to their mapping.
        name: The method's name in the registry.
        options: The options that the spec sets.
        members: The specs of a blend's members.
        label: The name in tables, if the user gave one.
        source: The Python object that was given instead of a name, if any.
    """

    text: str
    name: str
    options: OptionGrid = field(default_factory=dict)
    members: tuple[MethodSpec, ...] = ()
    label: str = ""
    source: Any = None

    def resolve_paths(self, base_directory: Path) -> MethodSpec:
        """Return a copy whose paths, including those of its members, are relative to `base_directory`."""
        members = tuple(member.resolve_paths(base_directory) for member in self.members)
        return replace(self, options=resolve_path_option(self.options, base_directory), members=members)

    def format_with_options(self, options: Mapping[str, Sequence[Any]], as_member: bool = False) -> str:
        """Format the spec with `options` instead of its own. A blend's member has its options in parentheses."""
        assignments = [f"{key}={'/'.join(map(format_option_value, values))}" for key, values in options.items()]
        if self.members:
            assignments.insert(0, f"of={'+'.join(member.text for member in self.members)}")
        if not assignments:
            return self.name
        option_text = ",".join(assignments)
        return f"{self.name}({option_text})" if as_member else f"{self.name}:{option_text}"


def parse_method_spec(value: object, depth: int = 0) -> MethodSpec:
    """Parse a string, a mapping with `name`, options and `label`, or a Python object. `depth` counts outer blends."""
    if depth > MAX_BLEND_DEPTH:
        raise ConfigError(f"Blends nest deeper than the limit of {MAX_BLEND_DEPTH}.")
    if isinstance(value, MethodSpec):
        return value
    if isinstance(value, Mapping):
        return _parse_spec_mapping(value, depth)
    if not isinstance(value, str):
        return MethodSpec("", "", source=value)
    if depth:
        member = _parse_spec_text(value, depth)
        return (
            replace(member, text=member.format_with_options(member.options, as_member=True)) if ":" in value else member
        )
    try:
        return _parse_spec_text(value, depth)
    except ConfigError as error:
        raise error.add_prefix(f"Method {quote_value(value)}: ") from None


def _parse_spec_text(text: str, depth: int) -> MethodSpec:
    if len(text) > MAX_SPEC_LENGTH:
        raise ConfigError(f"it is longer than the limit of {MAX_SPEC_LENGTH:,} characters.")
    text = text.strip()
    name, _, option_text = text.partition(":")
    if depth and "(" in name:
        if not text.endswith(")"):
            raise ConfigError(f"write the member {quote_value(text)} as name(key=value).")
        name, _, option_text = text.removesuffix(")").partition("(")
    if re.fullmatch(r"\w+ *=.*", name):
        raise ConfigError(
            "this is an option without a method. In a YAML list in brackets, commas separate the entries, so a "
            "method with several options needs quotes: ['pearson:select=raters,negatives=drop']."
        )
    options = parse_assignments(option_text)
    members = _parse_members(options.pop("of", ()), depth)
    return MethodSpec(text, name.strip(), parse_option_grid(options), members)


def _parse_spec_mapping(mapping: Mapping[str, Any], depth: int) -> MethodSpec:
    if "name" not in mapping:
        raise ConfigError("A method needs the key 'name', as in {name: cupcf, k: 50}.")
    options = dict(mapping)
    base_spec = parse_method_spec(options.pop("name"), depth)
    label = options.pop("label", "")
    if not isinstance(label, str | int | float):
        raise ConfigError("A method's 'label' takes one plain value, not a list or a mapping.")
    members = _parse_members(options.pop("of", ()), depth) or base_spec.members
    grid = {**base_spec.options, **parse_option_grid(options)}
    spec = replace(base_spec, options=grid, members=members, label=str(label).strip())
    return replace(spec, text=spec.format_with_options(grid, as_member=depth > 0))


def _parse_members(members: str | Sequence[object], depth: int) -> tuple[MethodSpec, ...]:
    if isinstance(members, str):
        members = _split_outside_parentheses(members, "+")
    return tuple(parse_method_spec(member, depth + 1) for member in members)


def parse_assignments(text: str) -> dict[str, str]:
    """Parse `key=value,key=value`."""
    options: dict[str, str] = {}
    if not text.strip():
        return options
    for assignment in _split_outside_parentheses(text, ","):
        key, _, value = map(str.strip, assignment.partition("="))
        key = key.replace("-", "_")
        if not key or not value:
            raise ConfigError(f"write {quote_value(assignment)} as key=value, and a grid as k=10/20/50.")
        if key in options:
            raise ConfigError(f"{quote_value(key)} is given twice. For a grid, write {key}={options[key]}/{value}.")
        options[key] = value
    return options


def parse_option_grid(options: Mapping[str, Any]) -> OptionGrid:
    """Convert each value to a tuple, from an iterable, a string with slashes, or a single value."""
    return {str(key).replace("-", "_"): _parse_grid_values(key, value) for key, value in options.items()}


def _parse_grid_values(key: str, value: Any) -> tuple[Any, ...]:
    if isinstance(value, str) and key not in _SINGLE_VALUED_KEYS:
        return tuple(map(str.strip, value.split("/")))
    if isinstance(value, str) or not hasattr(value, "__iter__"):
        return (value,)
    if values := tuple(value):
        return values
    raise ConfigError(f"{quote_value(key)} is an empty list. Fill it or remove it.")


def parse_range(value: object) -> Range | None:
    """Parse an option's value such as `1..1000`. Return None if it is not a range."""
    if isinstance(value, str) and (match := re.fullmatch(rf"({_NUMBER_PATTERN}) *\.\. *({_NUMBER_PATTERN})", value)):
        return Range(float(match[1]), float(match[2]))
    return value if isinstance(value, Range) else None


def format_option_value(value: object) -> str:
    """Format an option's value for a label."""
    if isinstance(value, RelativePath):
        return value.text
    if declaration := getattr(value, "cupcf_declaration", None):
        return str(declaration.name)
    return "none" if value is None else str(value)


def _split_outside_parentheses(text: str, separator: str) -> list[str]:
    segments = [""]
    depth = 0
    for character in text:
        depth += (character == "(") - (character == ")")
        if character == separator and depth == 0:
            segments.append("")
        else:
            segments[-1] += character
    if depth:
        raise ConfigError("its brackets do not match.")
    return segments
