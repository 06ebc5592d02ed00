"""A run of several seeds equals the single-seed runs, and pools them in the significance test."""

import shutil

import numpy as np
import pandas as pd
import pytest

import cupcf_cli as cf

SEEDS = [7, 4_000_000_001]
SEED_FLAGS = f"--seed {SEEDS[0]} --seed {SEEDS[1]}"


def generate_simultaneous_ratings():
    random = np.random.RandomState(0)
    pairs = np.argwhere(random.rand(30, 20) < 0.25)
    frame = pd.DataFrame(pairs, columns=["user", "item"])
    return frame.assign(rating=random.randint(1, 6, len(pairs)), timestamp=10**9)


@pytest.mark.parametrize(
    "split_settings",
    [
        {"folds": 2, "negatives": 3},
        {"given": [1, 2], "folds": 2},
        {"split": "per-user-time", "core": 3},
        {"only_fold": 2},
    ],
)
def test_each_seed_matches_its_single_seed_run(split_settings):
    label = "kmeans:clusters=4"
    settings = {"data": generate_simultaneous_ratings(), "methods": [label, "cosine:k=1/3,tune=mae"], "top_n": 3}
    settings |= split_settings
    combined_results = cf.evaluate(seed=SEEDS, **settings)
    results_by_seed = {seed: cf.evaluate(seed=seed, **settings) for seed in SEEDS}
    for seed, results in results_by_seed.items():
        for table_name in ("metrics", "choices"):
            rows = getattr(combined_results, table_name).query(f"seed == {seed}").drop(columns="seed")
            pd.testing.assert_frame_equal(rows.reset_index(drop=True), getattr(results, table_name))

    combined = combined_results.run.conditions[0]
    first = results_by_seed[SEEDS[0]].run.conditions[0]
    second = results_by_seed[SEEDS[1]].run.conditions[0]
    key = combined.resolve_key("mae")
    assert combined.get_seed_means(label, key) == first.get_seed_means(label, key) | second.get_seed_means(label, key)
    expected_total = first.user_sums[label, key].numerators.sum() + second.user_sums[label, key].numerators.sum()
    assert combined.user_sums[label, key].numerators.sum() == pytest.approx(expected_total)


def test_stored_run_of_several_seeds_can_be_loaded_checked_and_compared(cupcf, ratings_file):
    flags = f"--data {ratings_file} --folds 2 --method bias --method user-mean"
    metrics = cupcf.read_frame(f"evaluate {flags} {SEED_FLAGS} --out both")
    pd.testing.assert_frame_equal(cf.load_run("both").metrics, metrics, check_dtype=False)
    assert set(cupcf.read_frame(f"compare {flags} {SEED_FLAGS} --against both").status) == {"ok"}
    checks = cupcf.read_frame(f"compare {flags} --seed 7 --against both", code=1).dropna(subset="expected")
    assert checks.groupby("seed").status.agg(set).tolist() == [{"ok"}, {"missing"}]
    shutil.copytree("both", "copy")
    assert len(cupcf.read_frame("compare both copy")) == 4
    cf.evaluate(data=ratings_file, folds=2, method="bias", seed=7, out="single")
    assert "seeds differ" in cupcf.read_error("compare both single")


def test_repeating_a_fixed_split_leaves_the_p_value_unchanged():
    ratings = generate_simultaneous_ratings()
    settings = {
        "data": ratings[20:],
        "test": ratings[:20].assign(user=range(10, 30)),
        "metric": "ndcg@5",
        "methods": ["ials:factors=2,seed=1", "ease"],  # No scores tie, so the run's seed has no effect.
    }
    expected = cf.evaluate(seed=1, **settings).compare().p_value.max()
    assert expected < 1
    assert cf.evaluate(seed=[1, 2, 3], **settings).compare().p_value.max() == pytest.approx(expected)


def test_seeds_that_create_new_splits_are_further_fits_with_overlapping_test_sets(ratings_file):
    (condition,) = cf.evaluate(data=ratings_file, method="popular", folds=2, seed=[1, 2, 3]).run.conditions
    assert len(condition.split.fits) == 6
    assert condition.split.retest_rate == 2


def test_repeating_fixed_folds_leaves_the_p_value_unchanged():
    data = generate_simultaneous_ratings().sample(frac=1, random_state=0)
    settings = {"data": data, "split": "official", "methods": ["bias", "item-mean"], "ranking": "none"}
    expected = cf.evaluate(seed=1, **settings).compare().p_value.max()
    assert expected < 1
    assert cf.evaluate(seed=[1, 2, 3], **settings).compare().p_value.max() == pytest.approx(expected)


@pytest.mark.parametrize("command", ["predict --user 1 --top 3", "audit cupcf"])
def test_single_seed_command_rejects_several_seeds(cupcf, ratings_file, command):
    assert "one --seed" in cupcf.read_error(f"{command} --data {ratings_file} {SEED_FLAGS}")


def test_split_writes_a_directory_for_each_seed(cupcf, ratings_file):
    summary = cupcf.read_frame(f"split --data {ratings_file} --split per-user {SEED_FLAGS} --out folds")
    assert summary["folder"].tolist() == [f"folds/seed-{seed}/1" for seed in SEEDS]
