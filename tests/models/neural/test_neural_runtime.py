"""The optional extra, and the settings that the neural models must not leave changed."""

import subprocess
import sys

import numpy as np
import pytest

from cupcf_cli.models.neural.runtime import configure_thread
from support.samples import NEURAL_NAMES


@pytest.mark.parametrize("name", NEURAL_NAMES)
def test_method_is_listed_without_pytorch_and_its_error_names_the_extra(name, cupcf, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert name in cupcf("methods").stdout
    assert "learning_rate" in cupcf(f"methods {name}").stdout
    for spec in (name, f"blend:of=popular+{name}"):
        assert "pip install '.[neural]'" in cupcf.read_error(f"evaluate --data unread.csv --method {spec}")


def test_other_methods_do_not_import_pytorch(ratings_file):
    code = (
        f"import sys, cupcf_cli as cf; cf.list_methods(); cf.evaluate(data='{ratings_file}', methods='popular');"
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_configure_thread_restores_threads_and_denormals():
    torch = pytest.importorskip("torch")
    thread_count = torch.get_num_threads()
    with configure_thread():
        assert torch.get_num_threads() == 1
    assert torch.get_num_threads() == thread_count
    assert float(np.float32(1e-30) * np.float32(1e-10)) > 0
