"""Time worst-case inputs at two sizes, a factor of ten apart, to detect superlinear growth in time or memory."""

from functools import partial

import numpy as np
import pandas as pd
from input_files import export_dataset, write_uniform_ratings
from markdown_table import print_header, print_row
from process_timing import measure_cupcf

RECOMMEND = "predict --format csv --method item-knn --top 10"
EVALUATE = "evaluate --ranking none"
JOBS = list("abcdefghij")


def write_side_information(directory, user_count):
    """Write two features and five trust links for each user, and return the flags that read them."""
    generator = np.random.default_rng(0)
    users = np.arange(user_count)
    features = {"user": users, "age": generator.normal(40, 12, user_count), "job": generator.choice(JOBS, user_count)}
    pd.DataFrame(features).to_csv(directory / f"users-{user_count}.csv", index=False)
    links = pd.DataFrame({"truster": users.repeat(5), "trustee": generator.integers(user_count, size=5 * user_count)})
    links.drop_duplicates().query("truster != trustee").to_csv(directory / f"trust-{user_count}.csv", index=False)
    return f"--user-features users-{user_count}.csv", f"--trust trust-{user_count}.csv"


def create_side_information_cases(directory, factor):
    """Return the cases of the measures over side information. The users grow, and the 1,000 items do not."""
    write_ratings = partial(write_uniform_ratings, directory, item_count=1000, ratings_per_user=20)
    features_flag, _ = write_side_information(directory, 2000 * factor)
    _, trust_flag = write_side_information(directory, 10_000 * factor)
    return {
        "`feature-cosine`, one fold of 2,000 or 20,000 users: 100 times the pairs": (
            f"{EVALUATE} --only-fold 1 --data {write_ratings(2000 * factor)} {features_flag} --method feature-cosine"
        ),
        "`moletrust`, one fold of 10,000 or 100,000 users with five links each": (
            f"{EVALUATE} --only-fold 1 --data {write_ratings(10_000 * factor)} {trust_flag} --method moletrust"
        ),
    }


def create_cases(directory, factor):
    """Write the inputs at `factor` times their base size, and return cupcf's arguments by case description."""
    write_ratings = partial(write_uniform_ratings, directory)
    sparse_file = export_dataset("sparse", directory)
    return {
        "`item-knn` lists for 1,000 users, one of whom rated all 900 or 9,000 items": (
            f"{RECOMMEND} --data {write_ratings(1000, 900 * factor, 20, has_dense_user=True)}"
        ),
        "The `item-knn` list of one of 50 users, from 20,000 or 200,000 items": (
            f"{RECOMMEND} --user 1 --data {write_ratings(50, 20_000 * factor, 20, has_dense_user=True)}"
        ),
        "Top 300 or 3,000 for all users of ML-1M, as CSV": f"predict --format csv --data ml-1m --top {300 * factor}",
        "40 or 400 folds of the sparse dataset": f"{EVALUATE} --data {sparse_file} --folds {40 * factor}",
        "`kmeans` with 100 or 1,000 clusters on the sparse dataset": (
            f"{EVALUATE} --data {sparse_file} --method kmeans:clusters={100 * factor}"
        ),
        "Star ratings: 40 or 400 users, who each rated 3,000 items": (
            f"{EVALUATE} --data {write_ratings(40 * factor, 3000, 3000)}"
        ),
        "The same with continuous ratings": (
            f"{EVALUATE} --data {write_ratings(40 * factor, 3000, 3000, rating_step=0.002)}"
        ),
        **create_side_information_cases(directory, factor),
    }


def run_growth_suite(directory, options):
    small_cases = create_cases(directory, factor=1)
    large_cases = create_cases(directory, factor=10)
    measure = partial(measure_cupcf, directory=directory, max_run_count=2, capture_stdout=False)
    print_header("Growth", "Case", "Seconds", "Seconds at 10×", "MB", "MB at 10×")
    for description in small_cases:
        small = measure(small_cases[description])
        large = measure(large_cases[description])
        print_row(
            description,
            f"{small.seconds:.1f}",
            f"{large.seconds:.1f}",
            f"{small.peak_megabytes:.0f}",
            f"{large.peak_megabytes:.0f}",
        )
