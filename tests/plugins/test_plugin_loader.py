"""Loading plug-in files from a snapshot of their source."""

import json
import pickle
import sys
from pathlib import Path

import pytest

from cupcf_cli.plugins.loader import PluginSnapshot
from support.processes import write_compiled_plugin

SELF_MODIFYING_PLUGIN = """
import uuid
from cupcf_cli import measure

@measure("custom")
def custom(p):
    with open(__file__, "a") as file:
        file.write(f"# {uuid.uuid4()}\\n")
    return p.count
"""


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("return (", "custom.py failed to load: SyntaxError"),
        ("from cupcf_cli.similarity import pearson", "declares no measure"),
    ],
)
def test_invalid_plugin_file_is_rejected(cupcf, source, message):
    Path("custom.py").write_text(source)
    assert message in cupcf.read_error("methods --plugin custom.py")


def test_plugin_can_use_numba_cache_and_import_a_sibling_package(cupcf, ratings_file):
    command = f"compare --data {ratings_file} --method msd"
    original_path = list(sys.path)
    assert cupcf.read_frame(f"{command} {write_compiled_plugin()}").mae.nunique() == 1
    assert list(Path("lab").glob("__pycache__/*.nbi"))
    assert cupcf.read_frame(f"{command} {write_compiled_plugin(power=4)}").mae.nunique() == 2
    assert sys.path == original_path
    assert not {"compiled", "helpers.settings"} & sys.modules.keys()


def test_run_records_the_digest_of_the_source_as_it_was_loaded(cupcf, ratings_file):
    digests = []
    for _ in range(2):
        Path("custom.py").write_text(SELF_MODIFYING_PLUGIN)
        cupcf(f"evaluate --data {ratings_file} --plugin custom.py --method custom --out run")
        digests.append(json.loads(Path("run/run.json").read_text())["plugins"]["custom"])
    assert digests[0] == digests[1]


def test_pickled_snapshot_loads_a_package_after_its_files_change():
    Path("settings").mkdir()
    Path("settings/__init__.py").write_text("from .values import POWER")
    Path("settings/values.py").write_text("POWER = 2")
    Path("custom.py").write_text("from settings import POWER")
    snapshot = pickle.loads(pickle.dumps(PluginSnapshot.read([Path("custom.py")])))
    Path("settings/values.py").write_text("POWER = 3")
    for plugins in (snapshot, snapshot.extract_to(Path("worker").absolute())):
        with plugins.enable_imports():
            assert plugins.load()[Path("custom.py")].POWER == 2


def test_different_modules_of_one_name_are_rejected(cupcf):
    for directory in "ab":
        Path(directory).mkdir()
        Path(directory, "helper.py").write_text(f"NAME = {directory!r}")
        Path(directory, "custom.py").write_text("import helper")
    assert "two modules named 'helper'" in cupcf.read_error("methods --plugin a/custom.py --plugin b/custom.py")
