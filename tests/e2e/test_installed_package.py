"""An installed package includes its bundled configs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.samples import ROOT

PIP = [sys.executable, "-m", "pip", "--quiet"]


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_package_runs_a_bundled_config(movielens, origin):
    source = Path("source").absolute()
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "*.png", "tests"))
    if origin == "wheel":
        subprocess.run([*PIP, "wheel", "--no-deps", source], check=True)
        requirement = next(Path().glob("*.whl"))
    else:
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
        git = ["git", "-C", source, *identity]
        for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "all"]):
            subprocess.run([*git, *step], check=True)
        requirement = f"git+{source.as_uri()}"
    subprocess.run([*PIP, "install", "--no-deps", "--target", "site", requirement], check=True)
    shutil.rmtree(source)
    result = subprocess.run(
        ["site/bin/cupcf", "evaluate", "cupcf"], env=os.environ | {"PYTHONPATH": "site"}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert "0.7361" in Path("results/cupcf/tables.md").read_text()
    assert list(Path("site").glob("cupcf_cli/**/*.nbi")), "the installed copy did the work"
