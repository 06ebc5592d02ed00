"""Time each of cupcf's features as a whole process."""

from pathlib import Path

from input_files import export_dataset, load_frame
from markdown_table import print_header, print_row
from process_timing import CUPCF_COMMAND, measure_command, measure_cupcf

FEATURE_ARGUMENTS = {
    "evaluate": "evaluate",
    "evaluate, saved with figures": "evaluate --out run",
    "a sweep of ten k": "evaluate --method cupcf:k=10/20/30/50/75/100/150/200/300/500",
    **{
        method: f"evaluate --method {method}"
        for method in ("relativeness", "item-knn", "mf", "kmeans", "bayes-mf", "cupcf-plus")
    },
    "catalogue ranking": "evaluate --ranking catalogue",
    "top 10 for one user": "predict --user {user} --top 10",
    "top 10 for all users": "predict --top 10 --format csv",
    "neighbours of one user": "similarity --user {user}",
    "neighbours of all users": "similarity --format csv",
    "split": "split --out folds",
}
DEFAULT_DATASET_ARGUMENTS = [
    "compare baselines",
    "audit cupcf",
    "evaluate --method rp3beta --trials 20",
    *(f"evaluate --method {method}" for method in ("chebycf", "bpr")),
    "evaluate --method next-ridge --split leave-one-out",
    *(f"evaluate --method popular --split leave-one-out --negatives {count}" for count in (99, 999, 1500)),
]


def run_features_suite(directory, options):
    extra_sources = options.also or [directory / export_dataset(name, directory) for name in ("continuous", "sparse")]
    sources = ["ml-100k", "ml-1m", *extra_sources, directory / export_dataset("2m", directory)]
    print_feature_table(sources, directory)
    print_default_dataset_table(directory)


def print_feature_table(sources, directory):
    first_users = {source: load_frame(source).user[0] for source in sources}
    dataset_names = [Path(source).name for source in sources]
    print_header("Seconds by feature, with CPU seconds in brackets", "Command", *dataset_names)
    for feature, arguments in FEATURE_ARGUMENTS.items():
        cells = []
        for source in sources:
            command = [*CUPCF_COMMAND, *arguments.format(user=first_users[source]).split(), "--data", source]
            cells.append(format_times(measure_command(command, directory, max_run_count=2)))
        print_row(feature, *cells)


def print_default_dataset_table(directory):
    print_header("Other runs", "Command", "Seconds")
    print_row("`--help`", f"{measure_cupcf('--help', directory).seconds:.2f}")
    cold_run = measure_cupcf("evaluate", directory, max_run_count=1, NUMBA_CACHE_DIR=str(directory / "compiled"))
    warm_run = measure_cupcf("evaluate", directory)
    print_row("compilation in the first `evaluate`", f"{cold_run.seconds - warm_run.seconds:.2f}")
    for arguments in DEFAULT_DATASET_ARGUMENTS:
        print_row(f"`{arguments}`", format_times(measure_cupcf(arguments, directory, max_run_count=2)))


def format_times(measurement):
    return f"{measurement.seconds:.2f} ({measurement.cpu_seconds:.1f})"
