"""The behavior that all subcommands share: help in sections, and errors that name flags."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self
lazy import logging

import click

from cupcf_cli.cli.messages import create_click_error, format_with_flags
from cupcf_cli.cli.options import SECTION_TITLES
from cupcf_cli.config.name_hints import NameKind, get_foreign_name_hint
from cupcf_cli.errors import CupcfError
from cupcf_cli.text.escaping import escape_control_characters
from cupcf_cli.text.formatting import quote_value
lazy from cupcf_cli.cli.usage_errors import correct_arguments


class Subcommand(click.Command):
    """A subcommand of `cupcf`."""

    @classmethod
    def from_command(cls, command: click.Command) -> Self:
        """Convert a command that was declared with `click.command`."""
        return cls(
            command.name,
            callback=command.callback,
            params=command.params,
            help=command.help,
            short_help=command.short_help,
        )

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        records_by_group: dict[str, list[tuple[str, str]]] = {group: [] for group in SECTION_TITLES}
        for param in self.get_params(ctx):
            if isinstance(param, click.Option) and (record := param.get_help_record(ctx)):
                records_by_group[getattr(param, "group", "")].append(record)
        for group, records in records_by_group.items():
            if records:
                with formatter.section(SECTION_TITLES[group]):
                    formatter.write_dl(records)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        self._arguments = list(args)
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            if isinstance(error, click.NoSuchOption) and (
                hint := get_foreign_name_hint(error.option_name, NameKind.SETTING)
            ):
                raise create_click_error(t"There is no flag {quote_value(error.option_name)}. {hint}") from None
            raise self._suggest_correction(ctx) or error from None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with _print_logged_warnings(quiet=ctx.params.get("quiet", False)):
                return super().invoke(ctx)
        except CupcfError as error:
            raise self._suggest_correction(ctx) or create_click_error(error.message) from error

    def _suggest_correction(self, ctx: click.Context) -> click.ClickException | None:
        """Return an error with the corrected command line, if a common usage error explains the failure."""
        arguments, reasons = correct_arguments(self._arguments, self.get_params(ctx))
        if not reasons:
            return None
        return create_click_error(f"{' '.join(reasons)} Try: {shlex.join(['cupcf', str(self.name), *arguments])}")


@contextmanager
def _print_logged_warnings(quiet: bool) -> Iterator[None]:
    """Print what `log_warning` logs on standard error, with parameters as flags, unless `quiet`."""

    class FlagFormatter(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            return escape_control_characters(format_with_flags(getattr(record, "template", record.getMessage())))

    handler = logging.NullHandler() if quiet else logging.StreamHandler()
    handler.setFormatter(FlagFormatter())
    handler.setLevel(logging.WARNING)
    logger = logging.getLogger("cupcf")
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
