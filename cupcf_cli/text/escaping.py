"""Escape user-supplied text for terminals, Markdown, LaTeX and spreadsheets."""

import re

_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|~$&#!@]|(?<![^\W_])_|_(?![^\W_])|:(?=//|[\w+-]+:)|(?<=www)\.")
_CSV_FORMULA = re.compile(r"'*(?![+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?\Z)(?:[\t\r]|\s*[=+@-])")
"""A formula that is not a plain number. Leading apostrophes match too, which makes escaping reversible."""
_LATEX_REPLACEMENTS = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # After \\, these would be read as its arguments.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "≥": r"$\geq$",
    "−": "$-$",
    "–": "--",
    "-": "-{}",  # Only before another hyphen, with which it would form a dash.
    "△": r"$^{\bigtriangleup}$",
    "▽": r"$^{\bigtriangledown}$",
}
_LATEX_CHARACTERS = re.escape("".join(_LATEX_REPLACEMENTS).replace("-", ""))
_LATEX_SPECIAL = re.compile(f"[{_LATEX_CHARACTERS}]|-(?=-)|[^ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ]")


def escape_control_characters(text: str) -> str:
    """Replace control characters by backslash escapes, so that a terminal does not interpret them."""
    return _CONTROL_CHARACTER.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def sanitize_label(label: str) -> str:
    """Strip and escape a label, so that it round-trips through a CSV file."""
    return escape_control_characters(label.strip())


def escape_markdown(text: str) -> str:
    """Escape the characters that Markdown would parse as formatting or as a link."""
    return _MARKDOWN_SPECIAL.sub(lambda match: f"\\{match[0]}", escape_control_characters(text))


def escape_latex(text: str) -> str:
    """Escape LaTeX's special characters. Those without a glyph in plain pdfLaTeX become their code points."""
    return _LATEX_SPECIAL.sub(
        lambda match: _LATEX_REPLACEMENTS.get(match[0]) or f"(U+{ord(match[0]):04X})", escape_control_characters(text)
    )


def escape_csv_formula(text: str) -> str:
    """Prefix an apostrophe to a CSV cell that a spreadsheet would run as a formula. Numbers such as -7 stay bare."""
    return f"'{text}" if _CSV_FORMULA.match(text) else text


def unescape_csv_formula(text: str) -> str:
    """Remove the apostrophe that `escape_csv_formula` adds. Any other leading apostrophe is part of the text."""
    return text.removeprefix("'") if _CSV_FORMULA.match(text) else text
