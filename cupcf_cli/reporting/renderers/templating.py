"""Load the Jinja2 templates in `reporting/templates`."""

from collections.abc import Callable
from functools import cache

lazy import jinja2


def load_template(name: str, escape: Callable[[str], str]) -> jinja2.Template:
    """Load a template that passes every interpolated value through `escape`, unless the value is marked `safe`."""
    return _create_environment(escape).get_template(f"{name}.jinja")


@cache
def _create_environment(escape: Callable[[str], str]) -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("cupcf_cli.reporting"),
        # Jinja2's own autoescaping knows only HTML. The filter `safe` gives a value the attribute `__html__`.
        finalize=lambda value: value if hasattr(value, "__html__") else escape(str(value)),
        undefined=jinja2.StrictUndefined,
        # The default delimiters clash with LaTeX's braces.
        block_start_string="<%",
        block_end_string="%>",
        variable_start_string="<<",
        variable_end_string=">>",
        comment_start_string="<#",
        comment_end_string="#>",
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
