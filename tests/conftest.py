import io
import os
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from cupcf_cli.cli.main import cli
from cupcf_cli.config.declarations import PROCESS_DECLARATIONS
from cupcf_cli.data.datasets import cache
from cupcf_cli.data.datasets.catalog import NAMED_DATASETS
from cupcf_cli.storage.files import get_cache_directory
from support.samples import COMMAND, generate_rows, to_csv_text

settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _isolate_test(tmp_path, monkeypatch):
    """Give each test its own working directory and cache, and allow downloads only from the pip mirror."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUPCF_DATA_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("CUPCF_SOURCE", "mirror")
    yield
    PROCESS_DECLARATIONS.clear()


@pytest.fixture(scope="session")
def _movielens_directory(tmp_path_factory):
    """Download the papers' two datasets to a directory that all xdist workers share."""
    directory = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        directory = directory.parent
    directory /= "movielens"
    command = [*COMMAND, "download", "ml-100k", "ml-latest-small-2016", "--source", "mirror"]
    subprocess.run(command, env=os.environ | {"CUPCF_DATA_DIR": str(directory)}, check=True)
    return directory


@pytest.fixture
def movielens(_movielens_directory):
    """Link the papers' two datasets into this test's cache, and return ML-100k."""
    get_cache_directory().mkdir()
    for path in _movielens_directory.glob("*.npz"):
        (get_cache_directory() / path.name).symlink_to(path)
    return cache.read_dataset(NAMED_DATASETS["ml-100k"])


@pytest.fixture
def ratings_file():
    Path("small.csv").write_text(to_csv_text(generate_rows(users=30, items=20, seed=1)))
    return "small.csv"


class CommandRunner:
    """Run the CLI in this process and assert its exit `code`. `command` is split at spaces, and `arguments` are not."""

    def __call__(self, command, *arguments, code=0):
        result = CliRunner().invoke(cli, [*command.split(), *map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    def read_frame(self, command, *arguments, code=0):
        """Run with `--format csv`, and parse stdout with ids and labels as text."""
        text_columns = dict.fromkeys(["user", "item", "neighbour", "method"], str)
        text = self(command, *arguments, "--format", "csv", code=code).stdout
        return pd.read_csv(io.StringIO(text), dtype=text_columns, keep_default_na=False, na_values=[""])

    def read_error(self, command, *arguments):
        """Assert that the command fails with exactly one error message and no stdout, and return stderr."""
        result = self(command, *arguments, code=2)
        assert result.stdout == ""
        assert result.stderr.count("\nError: ") + result.stderr.startswith("Error: ") == 1
        return result.stderr


@pytest.fixture
def cupcf():
    return CommandRunner()
