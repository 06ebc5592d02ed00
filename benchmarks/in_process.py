"""Print the seconds that `evaluate` takes in a running process, starting from DataFrames as the peers do.

Usage: python in_process.py METHOD RATINGS.csv             rating prediction with 5-fold cross-validation
       python in_process.py METHOD TRAIN.csv TEST.csv      top-20 lists for all users
"""

import sys

import pandas as pd
from warm_timing import measure_warm_seconds

import cupcf_cli as cf


def main(method, data_path, test_path=None):
    data = pd.read_csv(data_path)
    settings = {"test": pd.read_csv(test_path), "top_n": 20} if test_path else {"ranking": "none"}
    print(measure_warm_seconds(lambda: cf.evaluate(data=data, methods=method, quiet=True, **settings)))


if __name__ == "__main__":
    main(*sys.argv[1:])
