"""Time whole processes on synthetic datasets of 10 and 25 million ratings, and on ML-1M for comparison."""

from functools import partial

from input_files import export_dataset
from markdown_table import print_header, print_row
from process_timing import measure_cupcf

JOBS = [
    ("10m", "evaluate --only-fold 1 --method cupcf"),
    ("10m", "evaluate --only-fold 1 --method bayes-mf"),
    ("10m", "evaluate --only-fold 1 --method cupcf-plus"),
    ("25m", "predict --implicit --top 10 --format csv --method rp3beta"),
    ("25m", "predict --implicit --top 10 --format csv --method ials"),
]


def run_scale_suite(directory, options):
    measure = partial(measure_cupcf, directory=directory, max_run_count=1, capture_stdout=False)
    print_header("At scale", "Command", "Data", "Seconds", "MB", "Seconds on ML-1M")
    for dataset_name, arguments in JOBS:
        large = measure(f"{arguments} --data {export_dataset(dataset_name, directory)}")
        small = measure(f"{arguments} --data {export_dataset('ml-1m', directory)}")
        print_row(
            f"`{arguments}`",
            dataset_name,
            f"{large.seconds:.0f}",
            f"{large.peak_megabytes:.0f}",
            f"{small.seconds:.1f}",
        )
