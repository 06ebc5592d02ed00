"""Runs with several data sets, sweeps, training fractions and values of `given`."""

import re
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

import cupcf_cli as cf
from support.samples import LEVELS, ROOT, generate_rows, to_csv_text

SWEEPS = """
data: [first_set.csv, {path: filmtrust.txt, label: FilmTrust}, {path: movietweetings.dat, label: MovieTweetings}]
methods:
  - {name: ours, power: [0.5, 1, 2], trust: [2, 10, 50]}
  - {name: ours, trust: 0, label: ours without trust}
  - pearson
  - pip
  - cupcf
options: {k: [10, 20, 40], select: raters}
train_share: [0.25, 0.5, 1]
given: [2, 5, all]
top_n: 10
"""


@pytest.fixture
def tutorial():
    """The manual's study, with small ratings of our own in the place of its three data sets."""
    shutil.copytree(ROOT / "docs" / "study", ".", dirs_exist_ok=True)
    Path("study.yaml").write_text(Path("study.yaml").read_text().replace("- ml-100k", "- first_set.csv"))
    for seed, (name, levels) in enumerate(
        [("first_set.csv", "stars"), ("filmtrust.txt", "halves"), ("movietweetings.dat", "with zero")]
    ):
        Path(name).write_text(to_csv_text(generate_rows(40, 25, seed, LEVELS[levels])))


def compiles_without_warnings(paper):
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    log = subprocess.run(["pdflatex", "-halt-on-error", "preview"], cwd=paper, capture_output=True, text=True)
    return (log.returncode, re.findall(r"Overfull.*|Float too large.*", log.stdout)) == (0, [])


def test_manuals_study_gives_one_tuned_and_tested_table(cupcf, tutorial):
    output = cupcf("compare study.yaml --plugin ours.py").stdout
    rows = [line for line in output.splitlines() if re.search(r"\d ± \d", line)]
    assert [(row.split()[0], row.count("±")) for row in rows] == [
        (name, 6) for name in ("ours", "cosine", "rp3beta", "ease", "popular")
    ]
    assert output.count("worse than ours (p < 0.05") == 1

    metrics = pd.read_csv("results/study/metrics.csv")
    by_seed = metrics.query("data == 'FilmTrust' and method == 'ease' and metric == 'ndcg' and top_n == 10")
    by_seed = by_seed[by_seed.threshold == by_seed.threshold.max()].value
    assert len(by_seed) == 3
    assert rows[3].split()[7] == f"{by_seed.mean():.4f}"
    assert rows[3].split()[9].rstrip("△▽") == f"{by_seed.std():.4f}"
    budgets = pd.read_csv("results/study/trials.csv").groupby(["data", "seed", "method"]).size()
    assert budgets.drop("ease", level="method").tolist() == [20] * (3 * 3 * 3)
    assert budgets.max() == 20  # The coarse range of ease has fewer distinct points than the budget.

    paper = Path("results/study/paper")
    assert r"\multicolumn{2}{c}{FilmTrust}" in (paper / "summary.tex").read_text()
    protocol = " ".join((paper / "protocol.tex").read_text().split())
    for fragment in ("5-core", "seeds 1, 2 and 3", "20 trials", "TPE", "validation nDCG@10", "power in {[}0.25, 4{]}"):
        assert fragment in protocol
    assert [path.name for path in paper.glob("*.tex") if "select=" in path.read_text()] == []
    assert compiles_without_warnings(paper)


def test_study_has_a_view_for_every_dimension(cupcf, tutorial):
    Path("study.yaml").write_text(SWEEPS)
    output = cupcf("compare study.yaml --plugin ours.py").stdout
    titles = re.findall(r"^([\w@ -]+ by [a-z ]+): (?!predicted)", output, re.MULTILINE)
    dimensions = ["power", "trust", "k", "ratings given", "share of training ratings"]
    assert titles == ["MAE by data set", "Test-item F1@10 by data set", *(f"MAE by {name}" for name in dimensions)]
    assert len(output.splitlines()) < 115

    metrics = pd.read_csv("results/study/metrics.csv", dtype={"given": str})
    assert list(metrics.columns[-3:]) == ["data", "given", "train_share"]
    single_run_mae = cupcf.read_frame("compare --data filmtrust.txt --method pip:k=20,select=raters").mae[0]
    by_k = pd.read_csv("results/study/mae-by-k-filmtrust.csv", index_col=0)
    assert by_k["k=20"]["pip"] == pytest.approx(single_run_mae)
    assert len(by_k) == 5

    paper = Path("results/study/paper")
    for name in ("mae-by-k", "rmse-by-k", "f1-by-k", "mae-by-power", "mae-by-given", "mae-by-train-share"):
        assert (paper / f"{name}.pdf").read_bytes().startswith(b"%PDF")
    assert "first\\_set.csv (40 users, 25 items" in (paper / "protocol.tex").read_text().replace("\n", " ")
    assert cf.load_run("results/study").metrics.value.equals(metrics.value)
    assert compiles_without_warnings(paper)


def test_shared_option_yields_to_methods_own_and_can_tune(cupcf, ratings_file):
    line = f"compare --data {ratings_file} --method cos:k=5 --method bias --method pip --option k=2/9"
    assert set(cupcf.read_frame(line).method) == {"cos:k=5", "bias", "pip:k=2", "pip:k=9"}
    assert "pip:k=2/9,tune=rmse, fold 1: chose k=" in cupcf(f"{line} --option tune=rmse --format csv").stderr


@pytest.mark.parametrize(
    ("flags", "fragment"), [("ease --min-votes 3", "--min-votes"), ("ease:lower=0.5,positive=none", "positive")]
)
def test_option_without_effect_is_rejected(cupcf, ratings_file, flags, fragment):
    assert fragment in cupcf.read_error(f"predict --data {ratings_file} --top 2 --method {flags}")
