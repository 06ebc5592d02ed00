"""The `cupcf` command. Subcommands import their dependencies lazily, so that `--help` is fast."""

import gc
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn
lazy import logging
lazy import traceback

import click

from cupcf_cli.cli.audit import audit
from cupcf_cli.cli.compare import compare
from cupcf_cli.cli.download import download
from cupcf_cli.cli.evaluate import evaluate
from cupcf_cli.cli.messages import create_click_error
from cupcf_cli.cli.methods import methods
from cupcf_cli.cli.predict import predict
from cupcf_cli.cli.report import report
from cupcf_cli.cli.similarity import similarity
from cupcf_cli.cli.split import split
from cupcf_cli.cli.subcommand import Subcommand
from cupcf_cli.config.name_hints import NameKind, get_foreign_name_hint
from cupcf_cli.text.escaping import escape_control_characters
from cupcf_cli.text.formatting import quote_value
from cupcf_cli.version import __version__

# Exit code 1 is reserved for `compare --against`, where it means that values differ.
EXIT_BAD_INPUT = 2
EXIT_INTERNAL_ERROR = 3
EXIT_INTERRUPTED = 130


class _CommandGroup(click.Group):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        """Run a subcommand, and convert any exception to a message and an exit code."""
        kwargs["standalone_mode"] = False
        try:
            sys.exit(super().main(*args, **kwargs) or 0)
        except click.ClickException as error:
            with suppress(OSError):
                error.show()
            sys.exit(EXIT_BAD_INPUT)
        except click.Abort as abort:
            if isinstance(abort.__cause__, KeyboardInterrupt):
                _exit_with_message("Interrupted.", EXIT_INTERRUPTED)
            _exit_with_message(traceback.format_exc(), EXIT_INTERNAL_ERROR)
        except OSError as error:
            prefix = f"{error.filename}: " if error.filename else ""
            _exit_with_message(escape_control_characters(f"Error: {prefix}{error.strerror or error}."), EXIT_BAD_INPUT)
        except MemoryError:
            _exit_with_message("Error: Out of memory. Use fewer --jobs, or fewer methods in one run.", EXIT_BAD_INPUT)
        except Exception:
            _exit_with_message(
                f"{traceback.format_exc()}This is a bug in cupcf. Please report it.", EXIT_INTERNAL_ERROR
            )

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        command = super().get_command(ctx, cmd_name)
        return command and Subcommand.from_command(command)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if not ctx.resilient_parsing and (hint := get_foreign_name_hint(args[0], NameKind.COMMAND)):
            raise create_click_error(t"There is no command {quote_value(args[0])}. {hint}")
        return super().resolve_command(ctx, args)

    def make_context(self, *args: Any, **kwargs: Any) -> click.Context:
        with _exit_cleanly_on_broken_pipe():
            return super().make_context(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        with _exit_cleanly_on_broken_pipe():
            return super().invoke(ctx)


@contextmanager
def _exit_cleanly_on_broken_pipe() -> Iterator[None]:
    """Exit with 0, rather than click's 1, if a reader such as `head` closes the pipe early.

    Commands save their results before they print them, and `compare --against` sets its own exit code.
    """
    try:
        yield
    except BrokenPipeError:
        raise click.exceptions.Exit(0) from None


def _exit_with_message(message: str, exit_code: int) -> NoReturn:
    with suppress(OSError):
        click.echo(message, err=True)
    sys.exit(exit_code)


@click.group(
    cls=_CommandGroup,
    commands=[download, similarity, predict, evaluate, compare, audit, split, methods, report],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="cupcf")
def cli() -> None:
    """Reproduce and compare collaborative filtering methods on equal folds.

    \b
    cupcf evaluate cupcf             the CUPCF paper's tables, beside the published values
    cupcf compare baselines          its 19 baselines, with significance tests
    cupcf evaluate --data mine.csv   your own ratings
    """
    for logger_name in ("matplotlib", "distributed"):  # cupcf reports their errors in its own messages.
        logging.getLogger(logger_name).addHandler(logging.NullHandler())


def _handle_sigint(*_: object) -> NoReturn:
    """Raise KeyboardInterrupt, so that clean-up code runs. A second SIGINT ends the process without it."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    raise KeyboardInterrupt


def _flush_standard_streams() -> None:
    """Flush both streams. Redirect a closed one, or Python would flush it again and change the exit code."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError, AttributeError:
            with suppress(OSError, AttributeError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def main() -> None:
    """Run the command line, with the process-wide settings that a library must not change."""
    gc.set_threshold(1_000_000)  # Imports create many objects and little garbage.
    sys.setswitchinterval(0.0005)  # A thread that returns from a compiled kernel gets the GIL sooner.
    signal.signal(signal.SIGINT, _handle_sigint)
    exit_code = None
    try:
        cli(prog_name="cupcf")
    except SystemExit as system_exit:
        exit_code = system_exit.code
        raise
    finally:
        if "torch" not in sys.modules:  # PyTorch's bindings would report each frozen object as a leak.
            gc.freeze()  # Otherwise finalization searches every object for cycles.
        _flush_standard_streams()
        if exit_code == EXIT_INTERRUPTED:
            os._exit(EXIT_INTERRUPTED)  # Finalization would join a plug-in's threads, or free memory that ours use.
