"""The LaTeX and HTML templates escape user text exactly once, and LaTeX streams."""

from itertools import islice, repeat

import pytest

from cupcf_cli.reporting.renderers.html import render_html
from cupcf_cli.reporting.renderers.latex import render_latex
from cupcf_cli.reporting.renderers.latex_floats import render_table_float
from cupcf_cli.reporting.table import Table

TEXT = "a_&<$"
TABLE = Table.from_rows(TEXT, [TEXT], [[TEXT]], notes=[TEXT])


def test_latex_escapes_the_title_header_cell_and_note():
    for latex in ("".join(render_latex([TABLE])), render_table_float("name", TABLE)):
        assert latex.count(r"a\_\&\textless{}\$") == 4


def test_html_escapes_the_title_header_cell_and_note():
    assert "".join(render_html([TABLE])).count("a_&amp;&lt;<span>$</span>") == 4


def test_latex_streams_an_unbounded_table():
    chunks = render_latex([Table("", ["value"], repeat([[1, 2]]))])
    assert "\n1 \\\\\n2 \\\\\n" in "".join(islice(chunks, 3))


def test_latex_yields_nothing_if_the_first_batch_fails():
    failing_batches = ([[1 / divisor]] for divisor in [0])
    with pytest.raises(ZeroDivisionError):
        next(render_latex([Table("", ["value"], failing_batches)]))
