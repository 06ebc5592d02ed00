"""Time held-out users beside irspack and a per-user split, and time windows beside single cuts."""

from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
from input_files import export_dataset
from markdown_table import print_header, print_row
from process_timing import SCRIPT_DIRECTORY, measure_once
from warm_timing import measure_warm_seconds

import cupcf_cli as cf

METHODS = {"ease": "ease:penalty=1320", "ials": "ials:unobserved=0.3"}
WINDOW_COUNT = 3


def run_protocols_suite(directory, options):
    path = directory / export_dataset("ml-1m", directory)
    frame = pd.read_csv(path)[["user", "item"]]
    print_header("Held-out users on ML-1M", "Method", "Seconds", "Per-user split", "irspack", "Speed-up", "nDCG@20")
    for name, method in METHODS.items():
        evaluate = partial(cf.evaluate, data=frame, methods=[method], top_n=20, quiet=True)
        seconds = measure_warm_seconds(partial(evaluate, split="held-out-users"))
        per_user_seconds = measure_warm_seconds(partial(evaluate, split="per-user"))
        ndcg = evaluate(split="held-out-users").metrics.query("metric == 'ndcg'").value.item()
        peer = measure_once([options.peers, SCRIPT_DIRECTORY / "peer_held_out_users.py", name, path], directory)
        peer_seconds, peer_ndcg = map(float, peer.stdout.split()[-2:])
        cells = (f"{value:.2f}" for value in (seconds, per_user_seconds, peer_seconds, peer_seconds / seconds))
        print_row(f"`{method}`", *cells, f"{peer_ndcg:.4f} / {ndcg:.4f}")

    log = frame.assign(timestamp=np.random.default_rng(0).permutation(len(frame)))
    cuts = [len(log) - index * len(log) // 10 for index in range(WINDOW_COUNT, -1, -1)]
    print_header(f"{WINDOW_COUNT} windows of ML-1M, with random timestamps", "Method", "Seconds", "As single cuts")
    for method in ("popular", *METHODS.values()):
        evaluate = partial(cf.evaluate, methods=[method], top_n=20, quiet=True)
        seconds = measure_warm_seconds(partial(evaluate, data=log, cut=cuts[:-1]))
        single_seconds = sum(
            measure_warm_seconds(partial(evaluate, data=log[log.timestamp < end], cut=start))
            for start, end in pairwise(cuts)
        )
        print_row(f"`{method}`", f"{seconds:.2f}", f"{single_seconds:.2f}")
