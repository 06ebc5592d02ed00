"""What the decorators `@measure`, `@predictor`, `@method` and `@metric` share: names, options and error reporting."""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

from cupcf_cli.config.fields import BOOLEAN, STRING, Integer, Number, OneOf, Option, Range
from cupcf_cli.config.side_inputs import SIDE_INPUT_KEYS
from cupcf_cli.errors import CupcfError, Message, PluginError
from cupcf_cli.text.formatting import format_exception

_OPTION_TYPES = {float: Number(), bool: BOOLEAN, int: Integer(), str: STRING}
"""The Click type for each Python type. In a union, the first of these takes precedence."""

PROCESS_DECLARATIONS: dict[tuple[str, str], Declaration] = {}
"""The registry's layer of what the user's code has declared in this process, by `registry_key`."""


@dataclass(frozen=True, kw_only=True)
class Declaration:
    """A decorated function or class, with the values of its options, which are its keyword arguments.

    Attributes:
        kind: The name of the decorator.
        arguments: The name and value of each option.
        file: The file that defines it, for error messages.
        side_inputs: The side information that it requires.
    """

    kind: ClassVar[str]
    name: str
    function: Callable[..., Any]
    arguments: tuple[tuple[str, Any], ...] = ()
    file: str = field(default="", compare=False)
    side_inputs: frozenset[str] = frozenset()

    @property
    def description(self) -> str:
        """The docstring of `function`."""
        return inspect.getdoc(self.function) or ""

    @property
    def is_built_in(self) -> bool:
        """Whether this package defines `function`."""
        return self.function.__module__.startswith("cupcf_cli.")

    @property
    def registry_key(self) -> tuple[str, str]:
        """The namespace and the name. A measure is run as a method, so those two share a namespace."""
        namespace = "method" if self.kind == "measure" else self.kind
        return namespace, self.name

    @property
    def options(self) -> dict[str, Option]:
        """The options by name, each typed by its annotation or else by its default."""
        parameters = inspect.signature(self.function).parameters
        return {
            name: self._create_option(parameters[name].annotation, parameters[name].default)
            for name, _ in self.arguments
        }

    def with_params(self, params: Mapping[str, Any]) -> Self:
        """Return a copy with `params` set. Names that are not options are ignored."""
        options = self.options
        changes = {name: options[name].parse_value(value, name) for name, value in params.items() if name in options}
        return replace(self, arguments=tuple((dict(self.arguments) | changes).items()))

    def call(self, *args: Any) -> Any:
        """Call `function` with `args` and the options."""
        with self.wrap_exceptions():
            return self.function(*args, **dict(self.arguments))

    @contextmanager
    def wrap_exceptions(self) -> Iterator[None]:
        """Convert an exception in the user's code to a PluginError that names the declaration and the line."""
        try:
            yield
        except MemoryError, CupcfError:
            raise
        except (Exception, SystemExit) as error:
            raise self.create_error(t"raised {format_exception(error, _get_source_file(self.function))}") from error

    def create_error(self, predicate: Message, error_class: type[PluginError] = PluginError) -> PluginError:
        """Create an error whose message is the declaration's kind, name and file, followed by `predicate`."""
        return error_class(t"The {self.kind} '{self.name}' in {self.file} {predicate}.")

    def _create_option(self, annotation: Any, default: object) -> Option:
        for metadata in getattr(annotation, "__metadata__", ()):
            if isinstance(metadata, Option):
                return metadata
            if isinstance(metadata, Range | tuple):
                return replace(self._create_option(annotation.__origin__, default), search_domain=metadata)
        help_text = f"A parameter of {self.name}"
        choices = getattr(annotation, "__args__", ())
        if choices and all(isinstance(choice, str) for choice in choices):  # typing.Literal
            return Option(OneOf(*choices), help_text)
        return Option(_infer_option_type(annotation, default), help_text, "none" if default is None else "")


def create_decorator(
    declaration_class: type[Declaration], name: str, side_inputs: Iterable[str] = (), **fields: Any
) -> Callable[[Any], Any]:
    """Create a decorator that attaches a declaration to a function or class, and otherwise leaves it unchanged."""
    kind = declaration_class.kind
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_.-]*", name):
        raise PluginError(f'Give the {kind} a name of letters, digits and hyphens, as in @{kind}("my-name").')
    fields["side_inputs"] = frozenset([side_inputs] if isinstance(side_inputs, str) else side_inputs)
    if not fields["side_inputs"].issubset(SIDE_INPUT_KEYS):
        raise PluginError(f"The {kind} '{name}' has side_inputs={side_inputs!r}. Use {sorted(SIDE_INPUT_KEYS)}.")

    def declare(function: Any) -> Any:
        arguments = tuple(
            (parameter.name, parameter.default)
            for parameter in inspect.signature(function).parameters.values()
            if parameter.default is None or type(parameter.default) in _OPTION_TYPES
        )
        file = _get_source_file(function)
        declaration = declaration_class(name=name, function=function, arguments=arguments, file=file, **fields)
        function.cupcf_declaration = declaration
        if not declaration.is_built_in:
            PROCESS_DECLARATIONS[declaration.registry_key] = declaration
        return function

    return declare


def get_declaration(value: object) -> Declaration | None:
    """Return the declaration of a decorated function or class, or None for any other `value`."""
    return vars(value).get("cupcf_declaration") if inspect.isfunction(value) or inspect.isclass(value) else None


def find_declarations(objects: Iterable[object]) -> list[Declaration]:
    """Return the distinct declarations of `objects`, such as the globals of a module."""
    return list(dict.fromkeys(filter(None, map(get_declaration, objects))))


def _get_source_file(function: Any) -> str:
    code = getattr(inspect.unwrap(function.__init__ if inspect.isclass(function) else function), "__code__", None)
    return str(code.co_filename if code else function.__module__)


def _infer_option_type(annotation: object, default: object) -> Any:
    """Return the Click type of a keyword. An unannotated int allows any number, as `power=1` usually intends."""
    # Types are matched by name, since an annotation may be a union or a string.
    type_names = re.findall(r"\w+", getattr(annotation, "__name__", None) or str(annotation))
    for python_type, option_type in _OPTION_TYPES.items():
        if python_type.__name__ in type_names:
            return option_type
    if default is None or type(default) is int:
        return _IntegerOrFloat()
    return _OPTION_TYPES[type(default)]


class _IntegerOrFloat(Number):
    """A number that is converted to an int if it is written as one."""

    def convert(self, value: Any, param: Any, ctx: Any) -> float:
        number = super().convert(value, param, ctx)
        return int(number) if str(value).lstrip("+-").isdigit() else number
