"""The output of `--help`."""

import re
import subprocess

import pytest

from cupcf_cli.cli.main import cli
from cupcf_cli.splitting.registry import SPLITTERS
from support.samples import COMMAND


@pytest.mark.parametrize("name", cli.commands)
def test_help_lists_each_flag_once(cupcf, name):
    listed = re.findall(r"^  (?:-\w, )?(--[a-z-]+)", cupcf(f"{name} --help").stdout, re.MULTILINE)
    flags = [flag for param in cli.commands[name].params for flag in param.opts if flag.startswith("--")]
    assert sorted(listed) == sorted([*flags, "--help"])


def test_help_groups_flags_in_sections(cupcf):
    _, *parts = re.split(r"^(\w+):$", cupcf("evaluate --help").stdout, flags=re.MULTILINE)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    expected = {"Data": "sheet", "Methods": "plugin", "Splitting": "folds", "Evaluation": "like", "Output": "format"}
    for heading, flag in expected.items():
        assert f"\n  --{flag} " in sections[heading]


def test_help_of_split_lists_the_registered_splitters(cupcf, monkeypatch):
    monkeypatch.setitem(SPLITTERS, "newest", None)
    assert f"[choices:{','.join(SPLITTERS)}]" in "".join(cupcf("evaluate --help").stdout.split())


@pytest.mark.parametrize(("arguments", "expected"), [(["--help"], "evaluate"), (["predict", "--help"], "--method")])
def test_help_without_split_imports_no_numeric_library(arguments, expected):
    command = [COMMAND[0], "-X", "importtime", *COMMAND[1:], *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert expected in result.stdout
    assert "click" in imported
    assert not {"numpy", "pandas", "numba", "rich"} & imported
