"""Ids, titles and labels with special characters are escaped in every output format."""

import json
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from cupcf_cli.text.escaping import escape_csv_formula
from support.samples import generate_rows

SPECIAL_STRINGS = ["=1+1", "[bold red]x[/]", "\x1b[2Jgone", r"50% $a_b$ \input{x}", "a|b <img> *c*", "../up", "雪 þ"]


@pytest.fixture
def special_files():
    rows = [
        (SPECIAL_STRINGS[user - 1], item, rating, SPECIAL_STRINGS[item - 1])
        for user, item, rating in generate_rows(7, 7, seed=1)
    ]
    pd.DataFrame(rows, columns=["user", "item", "rating", "title"]).to_csv("special.csv", index=False)
    methods = [{"name": "cupcf", "k": [1, 2], "label": label} for label in SPECIAL_STRINGS]
    Path("special.yaml").write_text(
        json.dumps({"data": "special.csv", "methods": methods, "folds": 2, "by_profile": True})
    )


def test_special_characters_are_escaped_in_every_format(cupcf, special_files):
    assert set(cupcf.read_frame("similarity --data special.csv").user) == set(map(escape_csv_formula, SPECIAL_STRINGS))
    for line in ("similarity", "predict --top 3 --explain"):
        table = cupcf(f"{line} --data special.csv").stdout
        assert "[bold red]x[/]" in table
        assert r"\x1b[2Jgone" in table
    assert r"a\|b \<img\> \*c\*" in cupcf("similarity --data special.csv --format markdown").stdout
    assert r"50\% \$a\_b\$ \textbackslash{}input\{x\}" in cupcf("similarity --data special.csv --format latex").stdout
    live = cupcf.read_frame("compare special.yaml")
    for file in Path("results/special").glob("*.csv"):
        assert "'=1+1" in file.read_text()
        assert not pd.read_csv(file, dtype=str).stack().str.startswith("=").any()
    assert cupcf.read_frame("compare results/special").equals(live)
    cupcf("compare results/special --against results/special/metrics.csv")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_alone_and_as_input(cupcf, special_files):
    cupcf("evaluate special.yaml --out run")
    Path("paper.tex").write_text(
        r"\documentclass{article}\begin{document}\input{run/tables}\input{run/tables}After.\end{document}"
    )
    for file in ("run/tables.tex", "paper.tex"):
        result = subprocess.run(
            ["pdflatex", "-halt-on-error", "-no-shell-escape", file], capture_output=True, stdin=subprocess.DEVNULL
        )
        assert result.returncode == 0, result.stdout[-800:]
