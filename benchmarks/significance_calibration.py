"""Measure the false positive rate and the power of the paired significance test, by seeded simulation.

Usage: python benchmarks/significance_calibration.py [seeds] [noise] [power] [--first-seed N]

A cell is the percentage of comparisons with p < 0.05. The figure in parentheses omits the variance over fits.
"""

import argparse
import itertools
from collections import defaultdict

import numpy as np
import pandas as pd
from markdown_table import print_header, print_row

import cupcf_cli as cf
from cupcf_cli.evaluation.metrics.base import MetricKey
from cupcf_cli.evaluation.metrics.registry import METRICS
from cupcf_cli.evaluation.significance import SIGNIFICANCE_LEVEL, estimate_improvement
from cupcf_cli.results.comparison import compute_improvement

MAE = MetricKey("mae")
SEED_COUNT = 30
SEEDED_METHODS = [  # `factors` and `epochs` are below their defaults, to shorten training.
    "kmeans",
    "kmeans-leader",
    "pearson:clusters=4",
    "mf",
    "bayes-mf:factors=4,epochs=12",
    "ials:factors=8",
    "bpr:factors=8",
]
SPLITS = {  # Each split's settings, and its number of simulated data sets.
    "2 folds": ({"folds": 2}, 400),
    "5 folds": ({}, 250),
    "10 folds": ({"folds": 10}, 150),
    "`official`": ({"split": "official"}, 150),
    "`given`": ({"given": 3}, 150),
    "5 folds, 3 seeds": ({"seed": [1, 2, 3]}, 100),
    "`per-user`, 10 seeds": ({"split": "per-user", "seed": list(range(10))}, 100),
    "`time`, 3 seeds": ({"split": "time", "seed": [1, 2, 3]}, 200),
    "`time`": ({"split": "time"}, 600),
    "`per-user`": ({"split": "per-user"}, 600),
    "`per-user-time`": ({"split": "per-user-time"}, 600),
    "`leave-one-out`": ({"split": "leave-one-out"}, 600),
}
USER_COUNT = 300
DENSE = (60, 0.15)
SPARSE = (300, 0.02)
"""The item count and the density."""
RANKER_PAIRS = [("pure-svd:factors=3", "popular"), ("ease", "popular")]
PREDICTOR_PAIRS = [
    ("half-item-mean:parity=0", "half-item-mean:parity=1"),
    ("kmeans:clusters=4,seed=1", "kmeans:clusters=4,seed=2"),
]
LIST_METRICS = ["ndcg", "catalogue_recall", "mrr"]


@cf.method("half-item-mean")
class HalfItemMean:
    """Item means from the users of one parity. Both parities are equally accurate in expectation."""

    def __init__(self, train, parity: int = 0):
        is_included = train.users % 2 == parity
        items = train.items[is_included]
        item_count = len(train.item.size)
        totals = np.bincount(items, train.values[is_included], item_count)
        self.means = (totals + train.mean) / (np.bincount(items, minlength=item_count) + 1)

    def predict(self, _users, items):
        return self.means[items]


def generate_ratings(seed, item_count, density, popularity_skew=0.0):
    """Return uniform ratings in random time order. Item probabilities are density · (1 ± popularity_skew)."""
    random = np.random.RandomState(seed)
    probabilities = density * (1 + popularity_skew * np.linspace(-1, 1, item_count))
    pairs = random.permutation(np.argwhere(random.rand(USER_COUNT, item_count) < probabilities))
    frame = pd.DataFrame(pairs, columns=["user", "item"])
    return frame.assign(rating=random.randint(1, 6, len(pairs)), timestamp=10**9 + np.arange(len(pairs)))


def evaluate_condition(methods, **settings):
    (condition,) = cf.evaluate(methods=list(dict.fromkeys(methods)), top_n=10, jobs=1, **settings).run.conditions
    return condition


def compute_p_values(condition, metric, label, reference, reference_condition=None):
    """Return the p-value of the paired test, and that of the test over users alone."""
    key = condition.resolve_key(metric)
    reference_condition = reference_condition or condition
    sums = condition.user_sums[label, key], reference_condition.user_sums[reference, key]
    return (
        compute_improvement(condition, key, label, reference, reference_condition).p_value,
        estimate_improvement(METRICS[key.name], *sums).p_value,
    )


def compute_rejection_rates(p_values):
    """Return the fraction of significant results for each of the two tests."""
    return np.mean(np.array(p_values) < SIGNIFICANCE_LEVEL, axis=0)


def format_rates(rates):
    return f"{100 * rates[0]:.1f} ({100 * rates[1]:.1f})"


def simulate_null(settings, seeds, shape, pairs, metrics):
    """Return the rejection rates on noise, for each metric and pair of methods."""
    p_values = defaultdict(list)
    for seed in seeds:
        condition = evaluate_condition(itertools.chain(*pairs), data=generate_ratings(seed, *shape), **settings)
        for metric, pair in itertools.product(metrics, pairs):
            p_values[metric, pair].append(compute_p_values(condition, metric, *pair))
    return {case: compute_rejection_rates(values) for case, values in p_values.items()}


def compare_seeds(runs, metric):
    """Return the rejection rates over all pairs of `runs`, each of which is a condition and a method's label."""
    return compute_rejection_rates(
        [
            compute_p_values(condition, metric, label, reference, reference_condition)
            for (condition, label), (reference_condition, reference) in itertools.combinations(runs, 2)
        ]
    )


def run_seeds_suite(first_seed):
    """Compare each method with itself on ML-100k, under the run's seed and under the method's option `seed`."""
    seeds = range(first_seed, first_seed + SEED_COUNT)
    columns = [f"{metric}, {source}" for source in ("`--seed`", "`seed=`") for metric in ("MAE", "nDCG@10")]
    print_header("A method against itself, on five folds of ML-100k", "Method", *columns)
    settings = {"like": 4, "ranking": "catalogue"}
    for method in SEEDED_METHODS:
        labels = [f"{method}{',' if ':' in method else ':'}seed={seed}" for seed in seeds]
        shared_condition = evaluate_condition(labels, **settings)
        # The official folds are the same under every run seed, from which each fold derives a seed of its own.
        conditions = [evaluate_condition([method], split="official", seed=seed, **settings) for seed in seeds]
        run_seed_runs = [(condition, method) for condition in conditions]
        option_seed_runs = [(shared_condition, label) for label in labels]
        cells = [
            format_rates(compare_seeds(runs, metric)) if metric != "mae" or shared_condition.has_metric(MAE) else ""
            for runs in (run_seed_runs, option_seed_runs)
            for metric in ("mae", "ndcg")
        ]
        print_row(f"`{method}`", *cells)


def run_noise_suite(first_seed):
    """Compare equally good methods on noise. A cell is the mean over its metrics and pairs of methods."""
    columns = ["Catalogue, dense", "Catalogue, sparse", "Test items", "Errors", "Highest case"]
    print_header("Equally good methods on noise", "Split", "Data sets", *columns)
    for name, (settings, replicate_count) in SPLITS.items():
        seeds = range(first_seed, first_seed + replicate_count)
        groups = [
            list(simulate_null(settings | {"implicit": True}, seeds, shape, RANKER_PAIRS, LIST_METRICS).values())
            for shape in (DENSE, SPARSE)
        ]
        rates = simulate_null(settings | {"like": 3}, seeds, DENSE, PREDICTOR_PAIRS, ["precision", "mae", "rmse"])
        groups.append([rate for (metric, _), rate in rates.items() if metric == "precision"])
        groups.append([rate for (metric, _), rate in rates.items() if metric != "precision"])
        means = [format_rates(np.mean(group, axis=0)) for group in groups]
        print_row(name, replicate_count, *means, format_rates(np.concatenate(groups).max(axis=0)))


def simulate_power(settings, seeds, popularity_skew):
    """Return the mean improvement in nDCG of `popular` over `pure-svd`, and the rejection rates."""
    pair = ("popular", "pure-svd:factors=3")
    improvements = []
    p_values = []
    for seed in seeds:
        data = generate_ratings(seed, *DENSE, popularity_skew)
        condition = evaluate_condition(pair, data=data, implicit=True, **settings)
        improvements.append(compute_improvement(condition, condition.resolve_key("ndcg"), *pair).value)
        p_values.append(compute_p_values(condition, "ndcg", *pair))
    return np.mean(improvements), compute_rejection_rates(p_values)


def run_power_suite(first_seed):
    """Compare methods that do differ: on data with unequal item popularity, and on ML-100k."""
    print_header("Power", "Split", "Popularity skew", "Improvement %", "Significant")
    for name, skew in itertools.product(["2 folds", "5 folds", "5 folds, 3 seeds"], [0.3, 0.5, 0.8]):
        improvement, rates = simulate_power(SPLITS[name][0], range(first_seed, first_seed + 100), skew)
        print_row(name, skew, f"{improvement:.0f}", format_rates(rates))

    print_header("`cupcf` against `pearson` on ML-100k", "Folds", "Improvement %", "p")
    for fold_count in (2, 5, 10):
        condition = evaluate_condition(["cupcf", "pearson"], folds=fold_count, ranking="none")
        estimate = compute_improvement(condition, MAE, "cupcf", "pearson")
        print_row(fold_count, f"{estimate.value:.2f}", f"{estimate.p_value:.1g}")


SUITES = {"seeds": run_seeds_suite, "noise": run_noise_suite, "power": run_power_suite}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", choices=SUITES)
    parser.add_argument("--first-seed", type=int, default=1000, help="The test was chosen on seeds below 1000.")
    arguments = parser.parse_args()
    for suite in arguments.suites or SUITES:
        SUITES[suite](arguments.first_seed)
