"""Time the tuning of six models, against irspack's `tune` on the same training, validation and test sets."""

from dataclasses import replace

import numpy as np
from markdown_table import print_header, print_row
from process_timing import SCRIPT_DIRECTORY, measure_command, measure_cupcf

from cupcf_cli.experiment.session import Session

TRIAL_COUNT = 20
SPLITS_FILE_NAME = "splits.npz"
IRSPACK_MODELS = {
    "ease": "DenseSLIM",
    "rp3beta": "RP3beta",
    "cosine:side=item": "CosineKNN",
    "cosine": "CosineUserKNN",
    "ials": "IALS",
    "slim": "SLIM",
}


def run_tuning_suite(directory, options):
    datasets = {"ml-1m": {"data": "ml-1m", "positive": 4, "core": 10, "split": "per-user"}}
    if options.epinions:
        train_path, test_path = options.epinions
        datasets["epinions"] = {"data": train_path, "test": test_path, "columns": "user,item,-,-"}
    for dataset_name, settings in datasets.items():
        print_tuning_table(dataset_name, settings, directory, options.peers)


def print_tuning_table(dataset_name, settings, directory, peer_interpreter):
    write_splits(settings, directory / SPLITS_FILE_NAME)
    flags = " ".join(f"--{key} {value}" for key, value in settings.items())
    columns = [
        f"{library} {column}" for library in ("irspack", "cupcf") for column in ("seconds", "CPU seconds", "nDCG@10")
    ]
    print_header(f"{TRIAL_COUNT} trials of each model, {dataset_name}", "Model", *columns, "Speed-up")
    peer_runs = []
    cupcf_runs = []
    for method, model_name in IRSPACK_MODELS.items():
        command = [
            peer_interpreter,
            SCRIPT_DIRECTORY / "peer_tuning.py",
            model_name,
            SPLITS_FILE_NAME,
            str(TRIAL_COUNT),
        ]
        arguments = f"evaluate {flags} --method {method} --trials {TRIAL_COUNT} --top-n 10 --format csv"
        peer_run = measure_command(command, directory, max_run_count=1)
        cupcf_run = measure_cupcf(arguments, directory, max_run_count=2)
        peer_ndcg = f"{peer_run.parse_last_number():.4f}"
        cupcf_ndcg = f"{cupcf_run.parse_metric_mean('ndcg'):.4f}"
        print_total_times(f"`{method}`", [peer_run], [cupcf_run], peer_ndcg, cupcf_ndcg)
        peer_runs.append(peer_run)
        cupcf_runs.append(cupcf_run)
    print_total_times("Total", peer_runs, cupcf_runs)


def print_total_times(label, peer_runs, cupcf_runs, peer_ndcg="", cupcf_ndcg=""):
    """Print one row with each library's wall and CPU time, summed over its runs."""
    peer_seconds = sum(run.seconds for run in peer_runs)
    cupcf_seconds = sum(run.seconds for run in cupcf_runs)
    print_row(
        label,
        f"{peer_seconds:.1f}",
        f"{sum(run.cpu_seconds for run in peer_runs):.1f}",
        peer_ndcg,
        f"{cupcf_seconds:.1f}",
        f"{sum(run.cpu_seconds for run in cupcf_runs):.1f}",
        cupcf_ndcg,
        f"{peer_seconds / cupcf_seconds:.1f}",
    )


def write_splits(settings, path):
    """Save the user and item indices of the validation split and the test split that cupcf creates from `settings`."""
    [plan] = Session(None, settings).create_plans()
    [fold_spec] = plan.folds
    dataset = plan.data.dataset
    validation_split = replace(fold_spec, is_validation=True).create_split(plan.data)
    test_split = fold_spec.create_split(plan.data)
    pairs = np.array([dataset.user_indices, dataset.item_indices])
    np.savez(
        path,
        shape=(len(dataset.user_ids), len(dataset.item_ids)),
        tuning_train=pairs[:, validation_split.train_mask],
        validation=pairs[:, validation_split.test_mask],
        train=pairs[:, test_split.train_mask],
        test=pairs[:, test_split.test_mask],
    )
