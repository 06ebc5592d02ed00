"""Find a config file by its path, or a bundled config by its name."""

import os
from collections.abc import Collection
from pathlib import Path

from cupcf_cli.config.name_hints import NameKind, get_foreign_name_hint
from cupcf_cli.config.suggestions import suggest_similar
from cupcf_cli.errors import ConfigError, Parameter
from cupcf_cli.text.formatting import quote_value

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
BUNDLED_CONFIG_DIRECTORY = (
    _PACKAGE_DIRECTORY if (_PACKAGE_DIRECTORY / "configs").is_dir() else _PACKAGE_DIRECTORY.parent
) / "configs"
"""A wheel has the configs inside the package, and a checkout has them beside it."""


def find_config_file(name: str, method_names: Collection[str]) -> Path:
    """Return the file `name`, or else the bundled config `name`. `method_names` are used for the error's hint."""
    if os.path.isfile(name):  # noqa: PTH113 - Path.is_file raises on a name that is too long
        return Path(name)
    bundled_paths = {path.stem: path for path in sorted(BUNDLED_CONFIG_DIRECTORY.glob("*.yaml"))}
    if name in bundled_paths:
        return bundled_paths[name]
    if hint := get_foreign_name_hint(name, NameKind.METHOD, method_names):
        raise ConfigError(
            t"{quote_value(name)} is not a config, and a method needs {Parameter('methods', 'NAME')}. {hint}"
        )
    hint = suggest_similar(name, bundled_paths, f"The bundled ones are: {', '.join(bundled_paths)}.")
    raise ConfigError(t"{quote_value(name)} is neither a config file nor a bundled config. {hint}")
