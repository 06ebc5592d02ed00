"""Validate and normalize the value of one setting."""

from collections.abc import Mapping, Sequence
from typing import Any

from cupcf_cli.config.data_entry import DataEntry, number_duplicate_names
from cupcf_cli.config.method_spec import OptionGrid, parse_assignments, parse_method_spec, parse_option_grid
from cupcf_cli.config.name_hints import NameKind, format_name_hint
from cupcf_cli.config.schema import PER_DATASET_KEYS, SETTINGS
from cupcf_cli.config.suggestions import suggest_similar
from cupcf_cli.errors import ConfigError, Message, Parameter
from cupcf_cli.splitting.registry import SPLITTERS
from cupcf_cli.splitting.temporal import parse_cut
from cupcf_cli.text.escaping import sanitize_label
from cupcf_cli.text.formatting import quote_value

_SORTED_KEYS = ("given", "train_share", "top_n", "like", "ranking")


def validate_setting(key: str, value: Any, name: Message | None = None) -> Any:
    """Return `value` as `Config` stores it, or raise ConfigError. Errors start with `name`, or `Parameter(key)`."""
    if key not in SETTINGS:
        raise ConfigError(
            t"There is no setting {quote_value(key)}. {format_name_hint(key, NameKind.SETTING, SETTINGS)}"
        )
    name = name or t"{Parameter(key)}"
    value = SETTINGS[key].convert_value(value, name)
    match key:
        case "methods":
            return tuple(map(parse_method_spec, value))
        case "options":
            return _parse_shared_options(value, name)
        case "data":
            return _parse_data_entries(value, name)
        case "seed":
            return tuple(dict.fromkeys(value))
        case "reference":
            return sanitize_label(value)
        case "cut":
            return tuple(sorted(dict.fromkeys(value), key=lambda text: parse_cut(text, name)))
        case "test_users" if value > 1 and not value.is_integer():
            raise ConfigError(t"{name} must be a number of users, or a fraction below 1.")
        case "split" if value not in SPLITTERS:
            raise ConfigError(t"{name}: {quote_value(value)} is not known. {suggest_similar(value, SPLITTERS)}")
        case "scale" if value[1] - value[0] < 1e-6:
            raise ConfigError(t"{name} must give the lowest rating and then the highest, as in 1 5.")
        case "ranking" if "none" in value and len(set(value)) > 1:
            raise ConfigError(t"{name} cannot be none and something else. Remove one.")
    if key in _SORTED_KEYS:
        return tuple(sorted(set(value), key=lambda element: (element is None, element)))
    return value


def _parse_shared_options(values: Sequence[object], name: Message) -> OptionGrid:
    options: dict[str, tuple[Any, ...]] = {}
    for value in values:
        try:
            grid = parse_option_grid(value if isinstance(value, Mapping) else parse_assignments(str(value)))
        except ConfigError as error:
            raise error.add_prefix(t"{name}: ") from None
        if repeated_keys := grid.keys() & options.keys():
            raise ConfigError(t"{name} gives {quote_value(min(repeated_keys))} twice. Write a grid as k=10/20/50.")
        options |= grid
    return options


def _parse_data_entries(values: Sequence[object], name: Message) -> tuple[DataEntry, ...]:
    entries: list[DataEntry] = []
    for value in values:
        if isinstance(value, Mapping) and not hasattr(value, "tocoo"):  # SciPy's DOK matrices are mappings too.
            entries.append(_parse_data_mapping(value, name))
            continue
        source_names = [entry.source for entry in entries if isinstance(entry.source, str)]
        if not (isinstance(value, str) and value in source_names):
            entries.append(DataEntry(value))
    return number_duplicate_names(entries)


def _parse_data_mapping(mapping: Mapping[str, Any], name: Message) -> DataEntry:
    settings = dict(mapping)
    sources = [settings.pop(key) for key in ("data", "path", "name") if key in settings]
    if not sources:
        raise ConfigError(t"An entry of {name} needs the key 'path', as in {{path: ratings.csv, scale: [1, 5]}}.")
    label = settings.pop("label", sources[1] if len(sources) > 1 else "")  # Beside `path`, `name` is the label.
    for key in settings:
        if key not in PER_DATASET_KEYS:
            hint = format_name_hint(key, NameKind.SETTING, ["path", "label", *PER_DATASET_KEYS])
            raise ConfigError(t"An entry of {name} cannot have the key {quote_value(key)}. {hint}")
    overrides = {key: validate_setting(key, value, t"{name}: '{key}'") for key, value in settings.items()}
    return DataEntry(sources[0], overrides, sanitize_label(str(label)))
