"""A `Parameter` is formatted as the flag that a user would type."""

import click
import pytest

from cupcf_cli.cli.main import cli
from cupcf_cli.cli.messages import format_with_flags
from cupcf_cli.errors import Parameter


@pytest.mark.parametrize(
    ("parameter", "expected"),
    [
        (Parameter("top_n"), "--top-n"),
        (Parameter("refit", False), "--no-refit"),
        (Parameter("scale", (1.0, 5.0)), "--scale 1 5"),
        (Parameter("unrated", ["0", "not rated"]), "--unrated 0 --unrated 'not rated'"),
        (Parameter("methods", "blend:of=bias+mf(factors=2)"), "--method 'blend:of=bias+mf(factors=2)'"),
    ],
)
def test_parameter_is_formatted_as_a_shell_argument(parameter, expected):
    assert format_with_flags(t"{parameter}") == expected


def test_flag_is_looked_up_in_the_running_command():
    with click.Context(cli.commands["predict"]):
        assert format_with_flags(t"{Parameter('n', 5)} {Parameter('plugins')}") == "--top 5 --plugin"
