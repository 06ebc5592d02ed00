"""The registry, which maps names to methods and predictors.

It has three layers, each overriding the one before: the built-ins, the declarations made in this process, and the
plug-ins passed to a call. A built-in's module adds it to the first layer with `@register` or `register_preset`.
"""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from importlib.util import find_spec

from cupcf_cli.config.declarations import Declaration
from cupcf_cli.errors import ConfigError
from cupcf_cli.models.base import Method, NamedMethod

STATUS_LEGEND = (
    "S: checked against its source. R: the usual formula; the cited variant is unknown. X: our reconstruction."
)


@dataclass(frozen=True)
class RegistryEntry:
    """A registered method.

    Attributes:
        method: The method with its default options.
        description: A summary line and then, after a blank line, the formula.
        status: For a method from a paper, one of the letters in `STATUS_LEGEND`.
        module: For a built-in, the module that registered it.
        needs_torch: Whether it requires the extra `neural`. It is listed without that extra too.
    """

    name: str
    method: Method
    description: str
    status: str = ""
    module: str = ""
    needs_torch: bool = False

    def to_named_method(self) -> NamedMethod:
        """Return the method, labelled with `name`. Raise ConfigError if it needs PyTorch, and that is missing."""
        if self.needs_torch and find_spec("torch") is None:
            raise ConfigError(f"{self.name} needs PyTorch. Install it with: pip install '.[neural]'")
        return NamedMethod(self.name, self.method, is_reconstruction=self.status == "X")


class Registry(dict[str, RegistryEntry]):
    """The entry of each method name, in the order of `cupcf methods`.

    Attributes:
        predictors: The separate namespace of the option `predictor`, with the option's value for each name. That is
            the name itself for a built-in, and the declaration for a plug-in.
    """

    def __init__(self, entries: Iterable[RegistryEntry] = (), predictor_names: Iterable[str] = ()) -> None:
        super().__init__((entry.name, entry) for entry in entries)
        self.predictors: dict[str, Declaration | str] = {name: name for name in predictor_names}


BUILT_IN_LAYER = Registry()
"""The built-in methods whose modules have been imported so far."""


def register[T: type[Method]](name: str, status: str = "") -> Callable[[T], T]:
    """Register a method class with its default options. Its docstring describes it in `cupcf methods`."""

    def register_class(method_class: T) -> T:
        entry = RegistryEntry(name, method_class(), inspect.getdoc(method_class) or "", status)
        register_preset(method_class.__module__, entry)
        return method_class

    return register_class


def register_preset(module: str, entry: RegistryEntry) -> NamedMethod:
    """Register a method with particular options. `module` determines its position in `cupcf methods`."""
    BUILT_IN_LAYER[entry.name] = replace(entry, module=module)
    return entry.to_named_method()
