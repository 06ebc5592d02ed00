"""Load the config of a run, from a config file and from the flags or keywords that override it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cupcf_cli.config.bundled import find_config_file
from cupcf_cli.config.data_entry import DataEntry
from cupcf_cli.config.schema import SPLIT_FILE_KEYS, Config
from cupcf_cli.config.side_inputs import SIDE_INPUT_KEYS
from cupcf_cli.data.datasets.catalog import NAMED_DATASETS
from cupcf_cli.errors import ConfigError, Parameter
from cupcf_cli.experiment.built_in import create_built_in_registry
from cupcf_cli.experiment.config_merging import merge_settings
from cupcf_cli.experiment.setting_validation import validate_setting
lazy from cupcf_cli.config.yaml_loader import read_config_file


@dataclass(frozen=True)
class LoadedConfig:
    """A validated config, and where its values came from.

    Attributes:
        path: The config file, if there is one.
        overridden_keys: The keys that were given as flags or keywords.
        optional_options: The file's shared options that need not apply to any method, since `methods` is overridden.
        locations: The file and line of each value that came from the file, as the prefix of a message.
    """

    config: Config
    path: Path | None = None
    overridden_keys: frozenset[str] = frozenset()
    optional_options: frozenset[str] = frozenset()
    locations: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def load(cls, config_name: str | os.PathLike[str] | None, overrides: Mapping[str, Any]) -> LoadedConfig:
        """Read the config file or bundled config, if one is named, and apply the overrides that are not None."""
        overrides = {
            "methods" if key == "method" else key: value for key, value in overrides.items() if value is not None
        }
        overrides = {key: validate_setting(key, value) for key, value in overrides.items()}
        if config_name is None:
            return cls(merge_settings({}, overrides, {}), None, frozenset(overrides))

        path = find_config_file(os.fspath(config_name), create_built_in_registry())
        file_values, file_locations = read_config_file(path, validate_setting, NAMED_DATASETS)
        locations = {key: location for key, location in file_locations.items() if key not in overrides}
        optional_options = frozenset[str]()
        if "methods" in overrides:
            optional_options = frozenset(file_values.get("options", ())).difference(overrides.get("options", ()))
        config = merge_settings(file_values, overrides, locations)
        return cls(config, path, frozenset(overrides), optional_options, locations)

    def get_error_prefix(self, key: str) -> str:
        """Return the file and line of the setting `key`, or "" if it is overridden or there is no config file."""
        if self.path is None or key in self.overridden_keys:
            return ""
        return self.locations.get(key, f"{self.path}: ")

    @property
    def input_paths(self) -> list[Path]:
        """Every file that the settings name, and the config file itself."""
        sources = []
        for entry in self.config.data.sources:
            config = self.get_dataset_config(entry)
            sources += [
                entry.source,
                *map(config.get_value, (*SPLIT_FILE_KEYS, *SIDE_INPUT_KEYS, "published", "negatives")),
            ]
        return [Path(source) for source in (*sources, self.path) if isinstance(source, str | os.PathLike)]

    def get_dataset_config(self, entry: DataEntry) -> Config:
        """Return the config of one data set. Its settings override the file's, and flags override both."""
        values = dict(entry.overrides)
        if "data" not in self.overridden_keys:
            values = {key: value for key, value in values.items() if key not in self.overridden_keys}
        if "test" in values:
            values["split"] = "files"
        return self.config.with_values(data=(entry,), **values)


def validate_single_seed(config: Config, reason: str) -> None:
    """Raise ConfigError if `config` has several seeds. `reason` says why the call needs a single one."""
    if len(config.training.seeds) > 1:
        raise ConfigError(t"There are several seeds, and {reason}. Give one {Parameter('seed')}.")
