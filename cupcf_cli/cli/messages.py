"""Format messages for the command line, where a `Parameter` is a flag."""

import re
import shlex

import click

from cupcf_cli.config.schema import get_flag_name
from cupcf_cli.errors import Message, Parameter, format_message
from cupcf_cli.text.escaping import escape_control_characters


def format_with_flags(message: Message) -> str:
    """Render `message`, with each `Parameter` as the flag that a user would type."""
    return format_message(message, _format_flag)


def create_click_error(message: Message) -> click.ClickException:
    """Convert `message` to an error that click can print. Call it while the command's context is current."""
    # A suggested flag may start a line. Any other line break comes from the user's data, and is escaped.
    lines = re.split(r"\n(?=  --)", format_with_flags(message))
    return click.ClickException("\n".join(map(escape_control_characters, lines)))


def _get_flag(name: str) -> str:
    """Return the running command's flag for the API keyword `name`, such as --top for `n`."""
    if context := click.get_current_context(silent=True):
        for param in context.command.params:
            if isinstance(param, click.Option) and param.name == name:
                return param.opts[0]
    return get_flag_name(name)


def _format_flag(parameter: Parameter) -> str:
    flag = _get_flag(parameter.name)
    match parameter.value:
        case None | True:
            return flag
        case False:
            return f"--no-{flag.removeprefix('--')}"
        case list(values):  # A list repeats the flag, and a tuple is one flag with several values.
            return " ".join(f"{flag} {_format_value(value)}" for value in values)
        case tuple(values):
            return " ".join([flag, *map(_format_value, values)])
        case value:
            return f"{flag} {_format_value(value)}"


def _format_value(value: object) -> str:
    return f"{value:.15g}" if isinstance(value, float) else shlex.quote(str(value))
