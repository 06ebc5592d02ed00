"""Canonical forms of labels, for matching and for file names."""

import re


def normalize_label_value(dimension: str, text: str) -> str:
    """Format a value of `dimension` as runs write it, so that 0.50 matches 0.5. Non-numeric text is unchanged."""
    if dimension == "data":
        return text
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return text
    return format(number, ".10g" if dimension == "seed" else "g")


def make_slug(text: str) -> str:
    """Convert `text` to a form that is safe in a file name and in a LaTeX label."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:40] or "x"
