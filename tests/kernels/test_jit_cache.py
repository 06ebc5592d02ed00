"""Kernel compilation, and the cache of machine code."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from cupcf_cli.kernels.jit import kernel

SCRIPT = """
import numpy as np
from cupcf_cli.kernels.jit import kernel
from cupcf_cli.kernels import simd
from cupcf_cli.kernels.types import unsigned

@kernel
def sum_vector(values, offset):
    if offset < 0:
        raise ValueError("negative")
    vector = simd.load(values, unsigned(offset))
    out = np.zeros(4)
    simd.store(out, 0, vector)
    return out.sum() + np.ones(2).sum()

for offset in (1, -1, 3):
    try:
        print(int(sum_vector(np.arange(9.0)[:6], offset)))
    except (ValueError, IndexError) as error:
        print(type(error).__name__)
"""
UNCHECKED_OUTPUT = ["12", "ValueError", "20"]
BOUNDS_CHECKED_OUTPUT = ["12", "ValueError", "IndexError"]


@pytest.fixture(autouse=True)
def _write_script(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)


def start_script(**variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment |= {"NUMBA_CACHE_DIR": "compiled", "NUMBA_DEBUG_CACHE": "1"} | variables
    return subprocess.Popen([sys.executable, "script.py"], env=environment, stdout=subprocess.PIPE, text=True)


def wait_for_script(process):
    """Return the lines that the script printed, and whether it loaded machine code from the cache."""
    output, _ = process.communicate()
    assert process.returncode == 0
    return [line for line in output.splitlines() if not line.startswith("[cache]")], "data loaded" in output


def run_script(**variables):
    return wait_for_script(start_script(**variables))


@pytest.mark.parametrize(
    ("suffix", "corrupt"),
    [
        ("nbi", lambda content: content[:-9]),
        ("nbc", lambda content: b""),
        ("nbc", lambda content: content[:300] + bytes(900) + content[1200:]),
    ],
)
def test_corrupt_cache_file_is_recompiled_once(suffix, corrupt):
    assert run_script() == (UNCHECKED_OUTPUT, False)
    (path,) = Path("compiled").rglob(f"*.{suffix}")
    path.write_bytes(corrupt(path.read_bytes()))
    assert run_script() == (UNCHECKED_OUTPUT, False)
    assert run_script() == (UNCHECKED_OUTPUT, True)


def test_kernel_compiles_without_writable_cache_directory():
    for name in ("compiled", "__pycache__", "home"):
        Path(name).write_text("not a directory")
    home = str(Path("home").absolute())
    assert run_script(HOME=home, XDG_CACHE_HOME=home) == (UNCHECKED_OUTPUT, False)


def test_processes_can_compile_concurrently():
    processes = [start_script() for _ in range(3)]
    assert [wait_for_script(process)[0] for process in processes] == [UNCHECKED_OUTPUT] * 3
    assert run_script()[0] == UNCHECKED_OUTPUT


def test_each_compiler_setting_has_its_own_cache_entry():
    assert run_script(NUMBA_OPT="0") == (UNCHECKED_OUTPUT, False)
    assert run_script() == (UNCHECKED_OUTPUT, False)
    assert run_script(NUMBA_BOUNDSCHECK="1") == (BOUNDS_CHECKED_OUTPUT, False)
    assert run_script() == (UNCHECKED_OUTPUT, True)


def test_kernel_runs_as_python_when_jit_is_disabled():
    assert run_script(NUMBA_DISABLE_JIT="1")[0][:2] == ["12", "ValueError"]
    assert not Path("compiled").exists()


@pytest.mark.parametrize(
    ("import_statement", "function"),
    [("from reexport import get_value as alias", "alias"), ("import reexport", "reexport.get_value")],
)
def test_editing_an_indirect_dependency_invalidates_the_cache(import_statement, function):
    Path("reexport.py").write_text("from subroutines import get_value")
    Path("script.py").write_text(
        f"from cupcf_cli.kernels.jit import kernel\n{import_statement}\n"
        f"@kernel\ndef call_subroutine(): return {function}()\nprint(call_subroutine())"
    )
    # The sources differ in length, so that Python's bytecode cache detects edits within one second.
    for constant, expression, expected in [(1, "VALUE", "1"), (22, "VALUE", "22"), (22, "-VALUE", "-22")]:
        Path("constants.py").write_text(f"VALUE = {constant}")
        Path("subroutines.py").write_text(
            "from constants import *\nfrom cupcf_cli.kernels.jit import subroutine\n"
            f"@subroutine\ndef get_value(): return {expression}"
        )
        assert run_script() == ([expected], False)
    assert run_script() == (["-22"], True)
    assert len(list(Path("compiled").rglob("*.nbc"))) == 1


def test_command_without_kernels_does_not_import_numba():
    script = "import sys; from cupcf_cli.cli.main import cli; cli(['methods'], standalone_mode=False)"
    subprocess.run([sys.executable, "-c", script + "; assert 'numba' not in sys.modules"], check=True)


def test_kernel_rejects_strided_array():
    with pytest.raises(TypeError, match="contiguous"):
        kernel(lambda values: values[0])(np.ones(30)[::2])
