"""A model's default seed is derived from the run's seed and the fold."""

import numpy as np

import cupcf_cli as cf
from support.samples import generate_rows, to_dataframe

RATINGS = to_dataframe(generate_rows(30, 20, seed=1))


def record_seeds(method_spec_text, **settings):
    seeds = []

    @cf.method("recorder")
    class Recorder:
        def __init__(self, train, seed: int = 0, offset: int = 0):
            seeds.append(seed)

        def predict(self, users, items):
            return np.full(len(users), 3.0)

    cf.evaluate(data=RATINGS, methods=method_spec_text, jobs=1, **settings)
    return seeds


def test_every_fold_of_every_run_seed_has_a_distinct_model_seed():
    assert len(set(record_seeds("recorder", seed=[1, 2, 3]))) == 15


def test_only_fold_keeps_the_folds_model_seed():
    assert record_seeds("recorder", only_fold=3) == record_seeds("recorder")[2:3]


def test_tuning_and_blends_use_the_folds_model_seed():
    expected = set(record_seeds("recorder"))
    assert set(record_seeds("recorder:offset=0/1,tune=mae")) == expected
    assert set(record_seeds("blend:of=recorder+bias,weights=learned")) == expected


def test_explicit_seed_applies_to_every_fold():
    assert record_seeds("recorder:seed=42") == [42] * 5
