"""Read YAML configs. Every scalar is read as a string and validated as a flag is, so no tag can build an object."""

import re
from collections.abc import Callable, Container
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from cupcf_cli.config.method_spec import RelativePath, resolve_path_option
from cupcf_cli.config.name_hints import NameKind, format_name_hint
from cupcf_cli.config.schema import SETTINGS
from cupcf_cli.errors import ConfigError, Message, Parameter
from cupcf_cli.text.formatting import quote_value

MAX_FILE_BYTES = 256 << 10
MAX_NODE_COUNT = 20_000
MAX_DEPTH = 20
_ALLOWED_TAGS = (":str", ":seq", ":map", ":int", ":float", ":bool")


class ConfigFile(NamedTuple):
    """The validated settings of a config file.

    Attributes:
        values: The value of each key that the file sets.
        locations: The file and line of each key, as the prefix of a message.
    """

    values: dict[str, Any]
    locations: dict[str, str]


def read_config_file(
    path: Path, validate_setting: Callable[[str, Any, str], Any], dataset_names: Container[str]
) -> ConfigFile:
    """Read and validate a config file, and resolve its paths against its directory.

    Args:
        path: The file.
        validate_setting: Converts a value, given its key, the value, and the key's name in messages.
        dataset_names: The names of the named data sets, which are not paths.
    """
    root = _compose_document(path)
    converter = _NodeConverter(path, dataset_names)
    converter.validate_tags_and_size(root)
    values = {}
    locations = {}
    for raw_key, node in converter.convert_mapping(root).items():
        key = raw_key.replace("-", "_")
        location = converter.format_location(node)
        if key.startswith("plugin"):
            raise ConfigError(
                t"{location}'{key}': a config never runs code. Pass {Parameter('plugins', 'FILE')} instead."
            )
        if key not in SETTINGS:
            hint = format_name_hint(key, NameKind.SETTING, SETTINGS)
            raise ConfigError(t"{location}unknown key {quote_value(raw_key)}. {hint}")
        value = converter.convert_node(key, node, resolve_paths=key not in ("methods", "options"))
        try:
            values[key] = validate_setting(key, value, f"'{key}'")
        except ConfigError as error:
            raise error.add_prefix(location) from None
        locations[key] = location
    # A directory's name may contain any character, so it is added only after a method spec has been parsed.
    if "methods" in values:
        values["methods"] = tuple(spec.resolve_paths(path.parent) for spec in values["methods"])
    if "options" in values:
        values["options"] = resolve_path_option(values["options"], path.parent)
    return ConfigFile(values, locations)


def _compose_document(path: Path) -> yaml.MappingNode:
    hint = t"Pass ratings with {Parameter('data')}."
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ConfigError(t"{path} is past the limit of {MAX_FILE_BYTES >> 10} KiB for a config. {hint}")
    try:
        root = yaml.compose(path.read_bytes(), _DepthLimitedLoader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        problem = ", ".join(filter(None, [error.context, error.problem]))
        raise ConfigError(f"{path}, line {mark.line + 1 if mark else 1}: this is not valid YAML: {problem}.") from error
    except (ValueError, OverflowError) as error:
        raise ConfigError(f"{path} has an escape sequence that is not a character ({error}). Remove it.") from error
    except yaml.YAMLError as error:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    if not isinstance(root, yaml.MappingNode):
        raise ConfigError(t"{path} must hold keys and values, such as 'data: ml-100k'. {hint}")
    return root


class _DepthLimitedLoader(yaml.BaseLoader):
    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise yaml.MarkedYAMLError(problem=f"it nests past the limit of {MAX_DEPTH}", problem_mark=self.get_mark())
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


class _NodeConverter:
    """Convert YAML nodes to strings, lists and dicts, with line numbers in errors."""

    def __init__(self, path: Path, dataset_names: Container[str]) -> None:
        self._path = path
        self._dataset_names = dataset_names

    def format_location(self, node: yaml.Node) -> str:
        return f"{self._path}, line {node.start_mark.line + 1}: "

    def validate_tags_and_size(self, root: yaml.Node) -> None:
        """Reject tags, and aliases that are recursive or expand too far, before anything is expanded."""
        stack = [(root, 0)]
        node_count = 0
        while stack:
            node, depth = stack.pop()
            if not node.tag.endswith(_ALLOWED_TAGS) or "python" in node.tag:
                raise self._create_error(node, f"the tag {quote_value(node.tag)} is not allowed. Write a plain value.")
            children = [] if isinstance(node, yaml.ScalarNode) else node.value
            node_count += len(children)
            if node_count > MAX_NODE_COUNT or depth > MAX_DEPTH:
                limits = f"{MAX_NODE_COUNT:,} values or {MAX_DEPTH} levels"
                raise ConfigError(f"{self._path} expands past the limit of {limits}. Use fewer aliases or values.")
            if isinstance(node, yaml.MappingNode):
                children = [value_node for _, value_node in children]
            stack += [(child, depth + 1) for child in children]

    def convert_node(self, key: str, node: yaml.Node, resolve_paths: bool) -> Any:
        """Convert the value of `key`. With `resolve_paths`, its paths become relative to the file's directory."""
        if isinstance(node, yaml.SequenceNode):
            return [self.convert_node(key, child, resolve_paths) for child in node.value]
        if isinstance(node, yaml.MappingNode):
            children = self.convert_mapping(node)
            name_is_source = key == "data" and not children.keys() & {"data", "path"}
            return {
                name: self.convert_node("path" if name == "name" and name_is_source else name, child, resolve_paths)
                for name, child in children.items()
            }
        text = self._convert_scalar(key, node)
        is_path = key == "path" or (key in SETTINGS and SETTINGS[key].is_path)
        if resolve_paths and is_path and text not in self._dataset_names and not text.isdigit():
            return str(RelativePath(text, self._path.parent))
        return text

    def convert_mapping(self, node: yaml.MappingNode) -> dict[str, yaml.Node]:
        """Return the value nodes by key, including those that the merge key `<<` adds."""
        children: dict[str, yaml.Node] = {}
        for key_node, value_node in node.value:
            key = self._convert_scalar("a key", key_node)
            if key in children:
                raise self._create_error(key_node, f"the key {quote_value(key)} is repeated. Keep one.")
            children[key] = value_node
        if merge_node := children.pop("<<", None):
            for merged_node in merge_node.value if isinstance(merge_node, yaml.SequenceNode) else [merge_node]:
                if not isinstance(merged_node, yaml.MappingNode):
                    raise self._create_error(merged_node, "'<<' needs the alias of a mapping.")
                for key, value_node in self.convert_mapping(merged_node).items():
                    children.setdefault(key, value_node)
        return children

    def _convert_scalar(self, key: str, node: yaml.Node) -> str:
        if not isinstance(node, yaml.ScalarNode):
            raise self._create_error(node, f"'{key}' takes one plain value here, not a list or a mapping.")
        if not node.value.strip() or (node.value in ("~", "null") and not node.style):
            raise self._create_error(node, f"'{key}' has no value. Give one or remove the key.")
        if key != "label" and re.search("[\0\ud800-\udfff]", node.value):
            raise self._create_error(node, f"'{key}' has a NUL or a surrogate, which is not text. Remove it.")
        return str(node.value)

    def _create_error(self, node: yaml.Node, message: Message) -> ConfigError:
        return ConfigError(t"{self.format_location(node)}{message}")
