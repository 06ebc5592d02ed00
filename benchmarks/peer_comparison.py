"""Compare cupcf's time, peak memory and accuracy with other libraries', on rating prediction and on ranking."""

import sys
from typing import NamedTuple

import numpy as np
import pandas as pd
from input_files import export_dataset, load_frame
from markdown_table import print_header, print_row
from process_timing import CUPCF_COMMAND, SCRIPT_DIRECTORY, Measurement, measure_interleaved


class Job(NamedTuple):
    """A cupcf method on a dataset, with the names that the peer script gives to its counterparts."""

    dataset: str
    method: str
    peers: list[str]


RATING_JOBS = [
    Job("ml-100k", "pearson:select=global", ["similaripy"]),
    Job("ml-1m", "pearson:select=global", ["similaripy"]),
    Job("ml-1m", "centred-cosine:select=global", ["similaripy"]),
    Job("2m", "centred-cosine:select=global", ["similaripy"]),
    Job("ml-100k", "pearson:select=raters", ["cornac"]),
    Job("ml-100k", "pearson:select=raters,negatives=drop", ["surprise"]),
    Job("ml-100k", "svdpp", ["surprise_svdpp"]),
    Job("ml-100k", "non-negative-mf", ["surprise_non-negative-mf"]),
    Job("ml-100k", "bayes-mf:times=use", ["myfm"]),
    Job("ml-1m", "bayes-mf:times=use", ["myfm"]),
]
LIST_JOBS = [
    Job("gowalla", "rp3beta:k=500,alpha=0.6,beta=0.3,normalise=false", ["similaripy_rp3beta"]),
    Job("gowalla", "cosine:side=item,k=100,vote=share", ["sparse_dot_topn_cosine", "similaripy_cosine"]),
    Job("gowalla", "cosine:side=item,k=100,select=raters", ["implicit_cosine"]),
    Job("gowalla", "ials:unobserved=0.3", ["implicit_ials", "irspack_ials"]),
    Job("ml-1m", "ials", ["implicit_ials", "irspack_ials"]),
    Job("ml-1m", "ease:penalty=1320", ["irspack_ease"]),
    Job("ml-1m", "slim:penalty=0.0788", ["irspack_slim"]),
    Job("ml-1m", "bpr", ["implicit_bpr"]),
    Job("gowalla", "bpr", ["implicit_bpr"]),
    Job("2m", "rp3beta:k=500,alpha=0.6,beta=0.3,normalise=false", ["similaripy_rp3beta"]),
    Job("2m", "cosine:side=item,k=100,vote=share", ["sparse_dot_topn_cosine", "similaripy_cosine"]),
    Job("2m", "ials:unobserved=0.3", ["implicit_ials", "irspack_ials"]),
]
COLUMNS = "Job", "Peer", "In-process seconds", "Speed-up", "Whole-process seconds", "Speed-up", "MB"


def run_ratings_suite(directory, options):
    print_header("Rating prediction, 5-fold cross-validation", *COLUMNS, "RMSE")
    for job in RATING_JOBS:
        file_name = export_dataset(job.dataset, directory)
        arguments = f"--data {file_name} --ranking none"
        compare_with_peers(job, directory, options, "peer_ratings.py", [file_name], arguments, "rmse")


def run_lists_suite(directory, options):
    splits = {}
    for dataset_name in ("ml-1m", "2m"):
        interactions = pd.read_csv(directory / export_dataset(dataset_name, directory))
        test_mask = np.random.RandomState(42).rand(len(interactions)) < 0.2
        splits[dataset_name] = [interactions[~test_mask], interactions[test_mask]]
    if options.gowalla:
        splits["gowalla"] = [load_frame(path, columns="lists") for path in options.gowalla]
    print_header("Reading interactions, fitting, and top-20 lists for all users", *COLUMNS, "Recall")
    file_names = ["train.csv", "test.csv"]
    arguments = "--data train.csv --test test.csv --top-n 20"
    for job in LIST_JOBS:
        if job.dataset not in splits:
            continue
        for frame, file_name in zip(splits[job.dataset], file_names, strict=True):
            frame[["user", "item"]].to_csv(directory / file_name, index=False)
        compare_with_peers(job, directory, options, "peer_lists.py", file_names, arguments, "catalogue_recall")


def compare_with_peers(job, directory, options, peer_script, file_names, cupcf_arguments, metric):
    """Print a row for each of the job's peers. A pair of figures is the peer's and then cupcf's."""
    peers = [peer for peer in job.peers if not peer.startswith(tuple(options.skip))]
    if not peers or job.dataset in options.skip:
        return
    warm_commands = [[sys.executable, SCRIPT_DIRECTORY / "in_process.py", job.method, *file_names]]
    process_commands = [[*CUPCF_COMMAND, *f"evaluate --method {job.method} --format csv {cupcf_arguments}".split()]]
    for peer in peers:
        warm_commands.append([options.peers, SCRIPT_DIRECTORY / peer_script, "warm", peer, *file_names])
        process_commands.append([options.peers, SCRIPT_DIRECTORY / peer_script, "once", peer, *file_names])
    # The warm runs come first, so that no whole-process time includes compilation.
    warm_runs = measure_interleaved(warm_commands, directory)
    cupcf_warm_seconds, *peers_warm_seconds = (min(map(Measurement.parse_last_number, runs)) for runs in warm_runs)
    cupcf_run, *peer_runs = map(min, measure_interleaved(process_commands, directory))
    method_name = job.method.partition(":")[0]
    for peer, peer_warm_seconds, peer_run in zip(peers, peers_warm_seconds, peer_runs, strict=True):
        print_row(
            f"`{job.method}`, {job.dataset}",
            peer.removesuffix(f"_{method_name}"),
            *format_speedup(peer_warm_seconds, cupcf_warm_seconds),
            *format_speedup(peer_run.seconds, cupcf_run.seconds),
            f"{peer_run.peak_megabytes:.0f} / {cupcf_run.peak_megabytes:.0f}",
            f"{peer_run.parse_last_number():.4f} / {cupcf_run.parse_metric_mean(metric):.4f}",
        )


def format_speedup(peer_seconds, cupcf_seconds):
    """Return two cells: both times, and their ratio."""
    return f"{peer_seconds:.2f} / {cupcf_seconds:.2f}", f"{peer_seconds / cupcf_seconds:.1f}"
