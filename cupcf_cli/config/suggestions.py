"""Suggest the valid name that is most similar to an invalid one."""

from collections.abc import Iterable
lazy from difflib import get_close_matches

from cupcf_cli.errors import Message


def suggest_similar(name: str, valid_names: Iterable[str], fallback: Message = "") -> Message:
    """Return a sentence that gives the most similar valid name, or else `fallback`, or else lists `valid_names`."""
    choices = list(valid_names)
    choices_by_lowercase = {choice.lower(): choice for choice in choices}
    if matches := get_close_matches(name.lower(), choices_by_lowercase, n=1):
        return f"Did you mean '{choices_by_lowercase[matches[0]]}'?"
    return fallback or f"Choose from: {', '.join(choices)}."
