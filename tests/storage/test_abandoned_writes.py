"""An atomic write removes the temporary files of killed writers."""

import subprocess
import sys
from pathlib import Path

from cupcf_cli.storage.files import write_atomically

KILLED_WRITER = """
import os, pathlib
from cupcf_cli.storage.files import write_atomically
with write_atomically(pathlib.Path("out/p.csv")):
    os._exit(0)
"""


def test_write_atomically_removes_only_abandoned_temporary_files():
    path = Path("out/p.csv")
    with write_atomically(path) as slow:
        slow.write(b"slow")
        subprocess.run([sys.executable, "-c", KILLED_WRITER], check=True)
        assert len(list(path.parent.glob("*.part"))) == 2
        with write_atomically(path) as quick:
            quick.write(b"quick")
        assert (path.read_bytes(), len(list(path.parent.glob("*.part")))) == (b"quick", 1)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (b"slow", [path])
