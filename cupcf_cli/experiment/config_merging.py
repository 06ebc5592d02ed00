"""Merge a config file's settings with the flags or keywords that override them, and reject conflicting settings."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from cupcf_cli.config.data_entry import DataEntry
from cupcf_cli.config.schema import Config, DataConfig, SplitConfig
from cupcf_cli.data.datasets.catalog import find_dataset_spec
from cupcf_cli.errors import ConfigError, Message, Parameter
from cupcf_cli.splitting.registry import SPLITTERS, create_splitter

_SPLIT_IMPLIED_BY_KEY = {key: name for name, splitter_type in SPLITTERS.items() for key in splitter_type.implied_by}


def merge_settings(
    file_values: Mapping[str, Any], overrides: Mapping[str, Any], locations: Mapping[str, str]
) -> Config:
    """Create the config from validated values. `locations` has the file and line of each key in `file_values`."""
    obsolete_keys = _find_obsolete_keys(file_values, overrides)
    values = {key: value for key, value in file_values.items() if key not in obsolete_keys}
    values |= overrides
    if "options" in file_values and "options" in overrides:
        values["options"] = file_values["options"] | overrides["options"]

    def create_error(key: str, problem: Message) -> ConfigError:
        if key in locations and key not in overrides:
            return ConfigError(t"{locations[key]}'{key}' {problem}")
        return ConfigError(t"{Parameter(key)} {problem}")

    for key, implied_split in _SPLIT_IMPLIED_BY_KEY.items():
        if key not in values:
            continue
        split_name = values.setdefault("split", implied_split)
        if key in _list_incompatible_keys(split_name):
            raise create_error(key, f"does not go with the split '{split_name}'. Remove one of the two.")
    if "holdout" in values and "cut" in values:
        raise create_error("cut", "and the holdout both say where the test set starts. Remove one of the two.")
    if "folds" in values and "cut" in values:
        raise create_error("cut", t"starts a fold each time that it is given. Remove {Parameter('folds')}.")
    if "split" not in values and "folds" not in values:
        values |= _select_published_splits(values.get("data", DataConfig.sources))

    default_fold_count = SPLITTERS[values.get("split", SplitConfig.name)].default_fold_count
    config = Config().with_values(**{"folds": default_fold_count} | values)
    if config.split.folds == 1 and default_fold_count > 1:
        raise create_error("folds", "must be at least 2, unless the split is by time.")
    entries = config.data.sources
    if config.split.name == "files" and "test" not in values and not all(map(_has_test_file, entries)):
        raise create_error(
            "split",
            t"is 'files', which needs your own files. Pass them as {Parameter('data')} and {Parameter('test')}.",
        )
    splitter = create_splitter(config)
    if "folds" in values and "folds" not in splitter.config_keys:
        raise create_error("folds", "does not go with a split that has one test set. Remove it.")
    if (config.split.only_fold or 0) > splitter.split_count:
        raise create_error("only_fold", f"must be at most {splitter.split_count}.")
    if config.data.core_of and not config.data.core and not any("core" in entry.overrides for entry in entries):
        raise create_error("core_of", t"needs {Parameter('core', 'K')}. Add that, or remove it.")
    return config


def _find_obsolete_keys(file_values: Mapping[str, Any], overrides: Mapping[str, Any]) -> set[str]:
    """Return the keys of the config file that no longer apply, given `overrides`."""
    obsolete_keys = set()
    if overrides.keys() & {"split", *_SPLIT_IMPLIED_BY_KEY}:
        split_name = _resolve_split_name(file_values, overrides)
        obsolete_keys.update(_list_incompatible_keys(split_name))
        if split_name != file_values.get("split"):
            obsolete_keys.add("split")
        if overrides.keys() & {"holdout", "cut"}:
            obsolete_keys |= {"holdout", "cut"}
        # A number of folds does not become a number of windows, nor the reverse.
        splitter_type = SPLITTERS[split_name]
        file_splitter_type = SPLITTERS[_resolve_split_name({}, file_values)]
        has_other_folds = splitter_type.default_fold_count != file_splitter_type.default_fold_count
        if "folds" not in splitter_type.config_keys or has_other_folds or "cut" in overrides:
            obsolete_keys.add("folds")
    if "methods" in overrides:
        obsolete_keys.add("reference")
    if "data" in overrides and "data" in file_values:
        has_same_sources = _list_source_paths(overrides["data"]) == _list_source_paths(file_values["data"])
        # The user's two files replace a published split, so its published values still apply.
        is_local_copy = "test" in overrides and list(map(_get_published_split, file_values["data"])) == ["files"]
        if not has_same_sources and not is_local_copy:
            obsolete_keys.add("published")
    return obsolete_keys


def _resolve_split_name(file_values: Mapping[str, Any], overrides: Mapping[str, Any]) -> str:
    """Return the overriding split, or else the split that an override implies, or else the config file's."""
    if "split" in overrides:
        return str(overrides["split"])
    split_name = _resolve_split_name({}, file_values) if file_values else SplitConfig.name
    for key in _list_incompatible_keys(split_name):
        if key in overrides:
            return _SPLIT_IMPLIED_BY_KEY[key]
    return split_name


def _list_incompatible_keys(split_name: str) -> list[str]:
    """List the settings that only other splitters read."""
    config_keys = SPLITTERS[split_name].config_keys
    return [key for key, name in _SPLIT_IMPLIED_BY_KEY.items() if name != split_name and key not in config_keys]


def _select_published_splits(entries: Sequence[DataEntry]) -> dict[str, Any]:
    """Return the settings under which each named data set has its published split."""
    split_names = list(map(_get_published_split, entries))
    if len(set(split_names)) == 1:
        return {"split": split_names[0]} if split_names[0] else {}
    entries_with_splits = tuple(
        replace(entry, overrides={**entry.overrides, "split": split_name}) if split_name else entry
        for entry, split_name in zip(entries, split_names, strict=True)
    )
    return {"data": entries_with_splits}


def _get_published_split(entry: DataEntry) -> str | None:
    spec = find_dataset_spec(entry.source)
    return spec.split_name if spec and "test" not in entry.overrides else None


def _has_test_file(entry: DataEntry) -> bool:
    return "test" in entry.overrides or _get_published_split(entry) == "files"


def _list_source_paths(entries: Sequence[DataEntry]) -> list[str]:
    return [str(entry.source) if isinstance(entry.source, str | os.PathLike) else "" for entry in entries]
