"""`cupcf compare` on saved runs and against expected values."""

import shutil
from pathlib import Path

from support.samples import generate_rows, to_csv_text


def test_saved_runs_compare_like_a_new_run(cupcf, ratings_file):
    for name in ("cupcf", "kmeans"):
        cupcf(f"evaluate --data {ratings_file} --method {name} --out {name}-run")
    assert cupcf.read_frame("compare cupcf-run kmeans-run").equals(
        cupcf.read_frame(f"compare --data {ratings_file} --method cupcf --method kmeans")
    )
    assert "kmeans †" in cupcf("compare cupcf-run kmeans-run --out both").stdout
    shutil.copytree("cupcf-run", "copy")
    assert cupcf.read_frame("compare cupcf-run copy").method.tolist() == ["cupcf (cupcf-run)", "cupcf (copy)"]


def test_compare_rejects_runs_on_other_data_or_folds(cupcf, ratings_file):
    Path("other.csv").write_text(to_csv_text(generate_rows(30, 20, seed=2)))
    for line in (
        f"--data {ratings_file} --out a",
        f"--data {ratings_file} --seed 7 --out b",
        "--data other.csv --out c",
    ):
        cupcf(f"evaluate {line}")
    assert "their folds differ" in cupcf.read_error("compare a b")
    assert "their data differ" in cupcf.read_error("compare a c")


def test_compare_against_reports_status_and_exit_code(cupcf, ratings_file):
    mean = cupcf.read_frame(f"evaluate --data {ratings_file} --out run").query("metric == 'mae'").value.mean()
    cupcf(f"compare --data {ratings_file} --against run --tolerance 0")
    cupcf(f"compare --data {ratings_file} --seed 1 --against run/metrics.csv", code=1)
    Path("paper.csv").write_text(f"Table 2\nMethod;Metric;Value\ncupcf;MAE;{mean + 0.02:.4f}\n".replace(".", ","))
    assert cupcf.read_frame("compare run --against paper.csv --tolerance 0.03").status.tolist() == ["ok"]
    assert cupcf.read_frame("compare run --against paper.csv --tolerance 0.01", code=1).status.tolist() == ["differs"]
    Path("paper.csv").write_text("method,fold,metric,value\ncupcf,6,mae,0.7\n")
    assert cupcf.read_frame("compare run --against paper.csv --tolerance 9", code=1).status.tolist() == ["missing"]
    cupcf("compare run --against paper.csv --tolerance 9 --means")


def test_compare_against_does_not_overwrite_the_expected_run(cupcf, ratings_file):
    Path("mine.yaml").write_text(f"data: {ratings_file}")
    cupcf("evaluate mine.yaml")
    before = Path("results/mine/metrics.csv").read_bytes()
    Path("mine.yaml").write_text(f"data: {ratings_file}\noptions: {{k: 2}}")
    cupcf("compare mine.yaml --against results/mine", code=1)
    assert Path("results/mine/metrics.csv").read_bytes() == before
