"""Run directories of every format still open. Never regenerate a released format in `stored/`."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import cupcf_cli as cf
from support.samples import ROOT


@pytest.fixture(autouse=True)
def _copy_stored_files():
    shutil.copytree(ROOT / "tests" / "stored", "stored")


@pytest.mark.parametrize(
    "directory", ["format-1/run", "format-1/given", "format-2/run", "format-3/run", "format-4/run", "format-5/run"]
)
def test_stored_run_loads_and_saves_every_value(cupcf, directory):
    cf.load_run(f"stored/{directory}").save("again")
    for opened in (f"stored/{directory}", "again"):
        stored = pd.read_csv(f"stored/{directory}/metrics.csv", converters={"value": lambda text: float(text or "nan")})
        pd.testing.assert_frame_equal(cf.load_run(opened).metrics.astype(str), stored.astype(str))
        assert cupcf.read_frame(f"compare {opened}").p_value.notna().any()
        assert ("Draws as low" in cupcf(f"compare {opened}").stdout) == (directory == "format-1/run")


@pytest.mark.parametrize(("directory", "flags"), [("run", ""), ("given", "--given 2 --given 4")])
def test_format_1_merges_with_new_run_on_mae(cupcf, ratings_file, directory, flags):
    cupcf(f"evaluate --data {ratings_file} --folds 2 --method bias --method user-mean {flags} --out new")
    table = cupcf.read_frame(f"compare stored/format-1/{directory} new --reference", "bias (new)").set_index("method")
    assert table.loc[f"bias (stored/format-1/{directory})", ["gain", "p_value"]].tolist() == pytest.approx(
        [0, 1], abs=1e-6
    )
    assert table.gain_low["user-mean"] < table.gain["user-mean"] < table.gain_high["user-mean"]


def test_format_5_describes_its_plugin_metrics_and_groups(cupcf):
    output = cupcf("compare stored/format-5/run --metric restated_miss_rate[6-10]").stdout
    assert "how much lower the Miss rate@5 at 6-10 ratings is" in output


def test_format_1_has_no_significance_test_for_other_metrics(cupcf):
    table = cupcf.read_frame("compare stored/format-1/run --metric rmse")
    assert (table.gain.notna().sum(), table.p_value.notna().sum()) == (1, 0)


@pytest.mark.parametrize("directory", ["run", "given"])
def test_truncated_format_1_is_rejected(cupcf, directory):
    path = Path("stored/format-1", directory, "metrics.csv")
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    assert "not a complete run" in cupcf.read_error(f"compare {path.parent}")
