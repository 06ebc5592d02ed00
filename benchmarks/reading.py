"""Time the reading of ML-1M with timestamps in this process, against pandas on the same ratings as plain CSV."""

import timeit

import pandas as pd
from input_files import load_dataset, load_frame
from markdown_table import print_header, print_row

FIRST_TIMESTAMP = 956_703_932


def run_reading_suite(directory, options):
    csv_path = directory / "plain.csv"
    dat_path = directory / "colons.dat"
    frame = load_frame("ml-1m").astype(int)
    frame["timestamp"] = FIRST_TIMESTAMP + frame.index
    frame.to_csv(csv_path, index=False)
    dat_path.write_text(frame.to_csv(index=False, header=False, lineterminator="\n").replace(",", "::"))
    readers = {
        "`pandas.read_csv`, plain CSV": lambda: pd.read_csv(csv_path),
        "cupcf, plain CSV": lambda: load_dataset(csv_path),
        "cupcf, `::` layout": lambda: load_dataset(dat_path),
    }
    print_header("Reading ML-1M", "Reader", "Seconds")
    for description, read_file in readers.items():
        print_row(description, f"{min(timeit.repeat(read_file, number=1, repeat=9)):.3f}")
