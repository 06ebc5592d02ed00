"""Measure how often the CI gate fails when only a model's seed changes, and when the model really gets worse.

Usage: python gate_calibration.py [SEED_COUNT]
"""

import sys
from itertools import permutations
from pathlib import Path

from markdown_table import print_header, print_row

import cupcf_cli as cf
from cupcf_cli.config.check_criteria import CheckCriteria
from cupcf_cli.results.expected_values import ExpectedValues

# Each method, its ranking protocol, and an option that makes it worse.
CASES = [
    ("mf", "test-items", "penalty=2"),
    ("kmeans", "test-items", "clusters=2"),
    ("bpr", "catalogue", "epochs=10"),
]
TOLERANCE_ONLY = CheckCriteria.parse("2%", means=True, no_worse=True, significance_level=None)
TEST_ONLY = CheckCriteria.parse(0, means=True, no_worse=True, significance_level=0.05)
TOLERANCE_AND_TEST = CheckCriteria.parse("2%", means=True, no_worse=True, significance_level=0.05)


def evaluate_seeds(method, seeds, **settings):
    """Return a run for each seed of the model, all on the same folds and under one label."""
    return [
        cf.evaluate(methods=[{"name": method, "seed": seed, "label": "model"}], quiet=True, **settings).run
        for seed in seeds
    ]


def compute_failure_rate(run_pairs, criteria):
    """Return the fraction of the pairs of an expected run and a new run on which the gate fails."""
    failures = []
    for expected_run, run in run_pairs:
        result = ExpectedValues(criteria, Path(), stored_run=expected_run).check_run(run, filter_metrics=False)
        failures.append(any(check.status != "ok" for check in result.checks))
    return sum(failures) / len(failures)


def main(seed_count=20):
    print_header("Failed checks on ML-100k", "Change", "Pairs", "2% alone", "p < 0.05 alone", "Both")
    for name, ranking, worse_option in CASES:
        runs = evaluate_seeds(name, range(seed_count), ranking=ranking)
        (worse_run,) = evaluate_seeds(f"{name}:{worse_option}", [seed_count], ranking=ranking)
        changes = {"seed": list(permutations(runs, 2)), worse_option: [(run, worse_run) for run in runs]}
        for change, run_pairs in changes.items():
            rates = [
                compute_failure_rate(run_pairs, criteria)
                for criteria in (TOLERANCE_ONLY, TEST_ONLY, TOLERANCE_AND_TEST)
            ]
            print_row(f"{name}: {change}", len(run_pairs), *(f"{rate:.1%}" for rate in rates))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
