"""The library leaves process-wide state unchanged."""

import csv
import gc
import logging
import os
import signal
import subprocess
import sys
import threading
import warnings
from pathlib import Path

import numpy as np
import threadpoolctl

import cupcf_cli as cf
from support.samples import ROOT


def test_api_calls_leave_process_state_unchanged(ratings_file, capsys):
    def capture_state():
        return [
            [pool["num_threads"] for pool in threadpoolctl.threadpool_info()],
            dict(os.environ),
            list(sys.path),
            list(sys.meta_path),
            threading.active_count(),
            csv.field_size_limit(),
            gc.get_threshold(),
            sys.getswitchinterval(),
            signal.getsignal(signal.SIGINT),
            list(warnings.filters),
            np.geterr(),
            np.random.get_state()[1].tolist(),
            list(logging.getLogger().handlers),
            sorted(Path().iterdir()),
        ]

    def call_api():
        plugin = ROOT / "docs" / "manhattan.py"
        cf.evaluate(data=ratings_file, methods=["manhattan", "cupcf-plus"], plugins=plugin, jobs=3).compare()
        cf.fit("manhattan", ratings_file, plugins=[plugin]).recommend("1")

    call_api()  # Importing other libraries may add warning filters of theirs.
    with threadpoolctl.threadpool_limits(2):
        before = capture_state()
        call_api()
        assert capture_state() == before
    assert capsys.readouterr() == ("", "")
    assert "manhattan" not in cf.list_methods().method.tolist()


def test_import_is_lazy_and_fit_leaves_the_csv_limit_unchanged():
    script = """import csv, sys
limit = csv.field_size_limit()
import cupcf_cli as cf
assert "numpy" not in sys.modules
cf.fit("bias", "r.csv")
assert csv.field_size_limit() == limit"""
    Path("r.csv").write_text("1,1,2\n2,1,4\n")
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_dir_lists_lazy_exports():
    assert {"evaluate", "fit", "Recommender", "measure"} <= set(dir(cf))
    assert "Ease" in dir(cf.methods)
