"""Cells that a spreadsheet would run as formulas are escaped reversibly."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cupcf_cli.text.escaping import escape_csv_formula, unescape_csv_formula


@pytest.mark.parametrize(
    "text", ["=1+1", "@SUM(A1)", "+A1", "-1+1", "-A1", " =1", "\t1", "\r1", "'=1", "''@a", "-7\n=1", "-"]
)
def test_escape_csv_formula_prefixes_an_apostrophe(text):
    assert escape_csv_formula(text) == f"'{text}"


@pytest.mark.parametrize("text", ["-7", "+7", "-0.5", "-.5e-3", "'Til", "'-7", "a=1", ""])
def test_escaping_and_unescaping_leave_other_text_unchanged(text):
    assert escape_csv_formula(text) == unescape_csv_formula(text) == text


@given(st.text("'=-7 a\t", max_size=5))
def test_unescape_csv_formula_inverts_escaping(text):
    assert unescape_csv_formula(escape_csv_formula(text)) == text
