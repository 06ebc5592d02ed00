"""Measure time and peak memory, side by side in one run, and print Markdown tables.

`make bench` runs every suite but `scale`, which `make bench-scale` runs.
"""

import argparse
import tempfile
from pathlib import Path

from calls import run_calls_suite
from features import run_features_suite
from growth import run_growth_suite
from peer_comparison import run_lists_suite, run_ratings_suite
from protocols import run_protocols_suite
from reading import run_reading_suite
from scale import run_scale_suite

from tuning import run_tuning_suite

SUITES = {
    "ratings": run_ratings_suite,
    "lists": run_lists_suite,
    "protocols": run_protocols_suite,
    "tuning": run_tuning_suite,
    "features": run_features_suite,
    "calls": run_calls_suite,
    "reading": run_reading_suite,
    "growth": run_growth_suite,
    "scale": run_scale_suite,
}


def parse_path(text):
    """Return an absolute path, since the measured commands run in a temporary directory."""
    return Path(text).absolute()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="+", choices=SUITES)
    parser.add_argument("--peers", type=parse_path, default=".venv-peers/bin/python", help="the peers' interpreter")
    parser.add_argument("--skip", nargs="*", default=[], help="peers or datasets to exclude from ratings and lists")
    parser.add_argument("--gowalla", type=parse_path, nargs=2, help="the training and test files of LightGCN's split")
    parser.add_argument(
        "--epinions", type=parse_path, nargs=2, help="the training and test files of Anelli et al.'s split"
    )
    parser.add_argument(
        "--also", type=parse_path, nargs="*", default=[], help="ratings files that replace the synthetic datasets"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        for suite_name in options.suites:
            SUITES[suite_name](Path(directory), options)


if __name__ == "__main__":
    main()
