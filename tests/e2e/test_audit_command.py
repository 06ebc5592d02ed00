"""`cupcf audit`."""

import itertools
import shlex
from pathlib import Path

import pytest

from support.samples import generate_rows, to_csv_text

PLUGIN = """
from cupcf_cli import measure

@measure("overlap_count")
def count_overlap(p):
    return p.count
"""


def test_printed_command_reruns_its_variant(cupcf):
    Path("ratings.csv").write_text(to_csv_text(generate_rows(120, 90, seed=5, density=0.35)))
    Path("plugin.py").write_text(PLUGIN)
    flags = "--data ratings.csv --folds 3 --plugin plugin.py"
    expected = cupcf.read_frame(
        f"evaluate {flags} --method overlap_count:k=5 --method cupcf:k=9 --option select=global --top-n 3 --like 4"
    )
    expected.query("metric in ['mae', 'recall']").round(3).to_csv("paper.csv", index=False)

    output = cupcf(f"audit {flags} --against paper.csv --out audit").stdout
    assert output.startswith("A valid protocol variant fits")
    assert all(Path("audit", name).is_file() for name in ("audit.png", "readings.csv", "paper/nearest.tex"))
    command = next(line for line in output.splitlines() if line.startswith("  cupcf evaluate"))
    assert cupcf.read_frame("", *shlex.split(command)[1:]).value.tolist() == pytest.approx(expected.value.tolist())


def test_vary_adds_choices_and_specified_options_stay_fixed(cupcf, ratings_file):
    Path("paper.csv").write_text("method,metric,value\npearson:select=global,mae,0.9")
    command = f"audit --data {ratings_file} --against paper.csv"
    variants = cupcf.read_frame(f"{command} --vary k=3/9 --vary folds=2/3 --vary training=held-out")
    assert ",".join(variants).startswith(
        "rank,distance,fits,flaw,select,negatives,predictor,training,fallback,rounding,average,"
    )
    assert set(zip(variants.k, variants.folds, strict=True)) == set(itertools.product([3, 9], [2, 3]))
    assert variants[["select", "training"]].isna().all(axis=None)
    assert list(variants)[-4:] == ["allowance", "folds", "test_sets", "log_likelihood"]
    assert variants.fits.is_monotonic_decreasing
    assert variants.fits.tolist() == (variants.distance <= variants.allowance).tolist()
    assert "Did you mean 'leak'" in cupcf.read_error(f"{command} --vary training=leek")
    assert "nor a free option" in cupcf.read_error(f"{command} --vary factors=2/3")
