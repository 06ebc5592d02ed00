"""Format counts, user-supplied values and exceptions for messages."""

from collections.abc import Sequence
lazy import traceback

from cupcf_cli.text.escaping import escape_control_characters

MAX_QUOTED_LENGTH = 60


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun, as in "1 user" or "2,000 users"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quote_value(value: object) -> str:
    """Quote a user-supplied value, truncated to `MAX_QUOTED_LENGTH` characters."""
    text = escape_control_characters(str(value)[: 2 * MAX_QUOTED_LENGTH])
    if len(text) > MAX_QUOTED_LENGTH:
        text = f"{text[: MAX_QUOTED_LENGTH - 3]}..."
    return f"'{text}'"


def format_exception(error: BaseException, filename: str) -> str:
    """Format an exception on one line, with the innermost line of `filename` in its traceback."""
    line_numbers = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == filename]
    location = f" at line {line_numbers[-1]}" if line_numbers else ""
    return f"{type(error).__name__}{location}: {str(error).rstrip('.')}"


def format_seeds(seeds: Sequence[int]) -> str:
    """Format `seeds` as "seed 1" or "seeds 1, 2"."""
    noun = "seed" if len(seeds) == 1 else "seeds"
    return f"{noun} {', '.join(map(str, seeds))}"
