"""Add the plug-in layers to a registry of built-ins."""

from collections.abc import Container, Iterable
from pathlib import Path

from cupcf_cli.config.declarations import PROCESS_DECLARATIONS, Declaration
from cupcf_cli.errors import PluginError
from cupcf_cli.models.knn.presets import create_measure_entry
from cupcf_cli.models.model_adapter import ModelDeclaration
from cupcf_cli.models.registry import Registry, RegistryEntry
from cupcf_cli.similarity.measure import get_measure


def add_plugin_layers(
    registry: Registry, plugins: Iterable[Declaration], built_in_metrics: Container[str]
) -> list[str]:
    """Add the declarations of this process to `registry`, and then `plugins`, which override them.

    A metric changes the results of any call that has it, so only those in `plugins` count. They are not in `registry`.

    Returns:
        A note for each built-in name that is overridden.
    """
    plugin_layer: dict[tuple[str, str], Declaration] = {}
    for declaration in plugins:
        previous = plugin_layer.setdefault(declaration.registry_key, declaration)
        if previous != declaration:
            raise PluginError(
                f"The name '{declaration.name}' is taken by both a {previous.kind} in {previous.file} and a "
                f"{declaration.kind} in {declaration.file}. Rename one."
            )

    notes = []
    for (namespace, name), declaration in (PROCESS_DECLARATIONS | plugin_layer).items():
        if declaration.is_built_in:
            continue
        if namespace == "metric":
            is_override = name in built_in_metrics and (namespace, name) in plugin_layer
        elif namespace == "predictor":
            is_override = name in registry.predictors
            registry.predictors[name] = declaration
        else:
            is_override = name in registry
            registry[name] = create_plugin_entry(declaration)
        if is_override:
            remark = "" if namespace == "metric" else " Other built-in methods still use the built-in."
            notes.append(
                f"The plug-in {declaration.kind} '{name}' in {Path(declaration.file).name} takes precedence over "
                f"the built-in of that name.{remark}"
            )
    return notes


def create_plugin_entry(declaration: Declaration) -> RegistryEntry:
    """Create the registry entry of a `@method` or a `@measure`."""
    if isinstance(declaration, ModelDeclaration):
        return RegistryEntry(declaration.name, declaration.create_method(), declaration.description)
    return create_measure_entry(get_measure(declaration))
