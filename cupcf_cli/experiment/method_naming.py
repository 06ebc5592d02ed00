"""Give a name and a label to a method that was passed as a Python object."""

from contextlib import suppress
from dataclasses import replace

from cupcf_cli.config.declarations import get_declaration
from cupcf_cli.config.method_spec import MethodSpec
from cupcf_cli.errors import ConfigError
from cupcf_cli.models.base import Method
from cupcf_cli.models.registry import Registry, RegistryEntry
from cupcf_cli.plugins.layers import create_plugin_entry
from cupcf_cli.text.formatting import quote_value


def name_python_objects(spec: MethodSpec, registry: Registry) -> MethodSpec:
    """Replace each Python object in `spec` and its members with a registry entry, and derive the spec's text."""
    if spec.source is None:
        members = tuple(name_python_objects(member, registry) for member in spec.members)
        if members == spec.members:
            return spec
        spec = replace(spec, members=members)
        return replace(spec, text=spec.format_with_options(spec.options))

    overrides: dict[str, tuple[str]] = {}
    if declaration := get_declaration(spec.source):
        entry = create_plugin_entry(declaration)
    elif isinstance(spec.source, Method):
        entry, overrides = _find_closest_entry(spec.source, registry)
    else:
        raise ConfigError(
            f"{quote_value(spec.source)} is not a method. Give its text, a Method, or a declared function."
        )
    explicit_seed = {"seed": overrides["seed"]} if "seed" in overrides else {}  # The run's seed must not replace it.
    named_spec = replace(spec, name=entry.name, source=entry, options=explicit_seed | dict(spec.options))
    return replace(named_spec, text=named_spec.format_with_options(overrides | dict(spec.options)))


def _find_closest_entry(method: Method, registry: Registry) -> tuple[RegistryEntry, dict[str, tuple[str]]]:
    """Return the entry that equals `method` with the fewest overridden options, and those options as text."""
    params = method.get_params()
    matches = []
    for entry in registry.values():
        default_params = entry.method.get_params()
        if type(entry.method) is not type(method) or default_params.keys() != params.keys():
            continue
        changes = {name: value for name, (_, (value, *_)) in params.items() if [value] != default_params[name][1]}
        with suppress(ConfigError):
            if entry.method.with_params(changes) == method:
                matches.append(
                    (entry, {name: (params[name][0].format_value(value),) for name, value in changes.items()})
                )
    if not matches:
        return RegistryEntry(type(method).__name__, method, ""), {}
    entry, overrides = min(matches, key=lambda match: len(match[1]))
    return replace(entry, method=method), overrides
