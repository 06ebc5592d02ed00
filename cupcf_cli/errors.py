"""The exceptions that cupcf raises, and their messages.

A message is a string, or a template string that may interpolate `Parameter`s and other messages. Each front end
formats a `Parameter` in its own way: the command line as a flag, and Python as a keyword argument.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from string.templatelib import Interpolation, Template, convert
from typing import Self

type Message = str | Template


@dataclass(frozen=True)
class Parameter:
    """A config key or a keyword of the API, with the value that a message reports or recommends, if any."""

    name: str
    value: object = None

    def __str__(self) -> str:
        return f"{self.name}=" if self.value is None else f"{self.name}={self.value!r}"


def _iterate_segments(message: Message) -> Iterator[str | Parameter]:
    for segment in [message] if isinstance(message, str) else message:
        if isinstance(segment, str):
            yield segment
        elif isinstance(segment.value, Parameter):
            yield segment.value
        elif isinstance(segment.value, Template):
            yield from _iterate_segments(segment.value)
        else:
            yield format(convert(segment.value, segment.conversion), segment.format_spec)


def format_message(message: Message, format_parameter: Callable[[Parameter], str] = str) -> str:
    """Render `message`, with each `Parameter` formatted by `format_parameter`."""
    segments = _iterate_segments(message)
    return "".join(segment if isinstance(segment, str) else format_parameter(segment) for segment in segments)


def join_messages(separator: str, messages: Iterable[Message]) -> Template:
    """Concatenate `messages`, as `str.join` does for strings."""
    segments = [*(separator, Interpolation(message)) for message in messages]
    return Template(*segments[1:])


class CupcfError(Exception):
    """The base class of every exception that cupcf raises deliberately. Its message gives the cause and the fix.

    Attributes:
        message: The message, in which only the `Parameter`s are still unformatted.
    """

    def __init__(self, message: Message) -> None:
        # Other values are formatted now, so that the error holds no data and can be pickled.
        segments = _iterate_segments(message)
        self.message = Template(*(text if isinstance(text, str) else Interpolation(text) for text in segments))
        super().__init__(self.message)

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """The parameters that the message names, in order."""
        return self.message.values

    @property
    def parameter(self) -> str | None:
        """The name of the first parameter that the message names."""
        return self.parameters[0].name if self.parameters else None

    @property
    def value(self) -> object:
        """The value that the message gives for `parameter`, or None."""
        return self.parameters[0].value if self.parameters else None

    def add_prefix(self, prefix: Message) -> Self:
        """Return a copy whose message starts with `prefix`, such as the file or the method that caused the error."""
        return type(self)(t"{prefix}{self.message}")

    def __str__(self) -> str:
        return format_message(self.message)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"


class ConfigError(CupcfError, ValueError):
    """A setting, a config file or a method specification is invalid."""


class DataError(CupcfError, ValueError):
    """The data cannot be read, or does not support the requested settings."""


class UnknownIdError(DataError, LookupError):
    """A user or an item is not in the data."""


class DownloadError(CupcfError):
    """A named data set could not be downloaded or cached."""


class DivergenceError(ConfigError):
    """Training gave parameters or outputs that are not finite. Early stopping then keeps the best earlier epoch."""


class PluginError(CupcfError):
    """A plug-in's measure, predictor or method failed."""


class RunFolderError(CupcfError):
    """A run directory cannot be read or written, or two runs cannot be compared."""


class ClusterError(CupcfError):
    """The Dask cluster is unreachable, or lost a work item."""
