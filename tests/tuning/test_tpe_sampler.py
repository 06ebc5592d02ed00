"""The sampler proposes no point twice, and exhausts a finite space if its budget allows."""

import itertools

import optuna
import pytest

from cupcf_cli.config.fields import Integer, Number, Option, Range
from cupcf_cli.tuning.sampler import Sampler

INTEGER = Option(Integer(), "")
REAL = Option(Number(), "")


def run_search(sampler, trial_count):
    points = []
    for start in range(0, trial_count, 4):
        batch = sampler.propose_points(min(4, trial_count - start))
        sampler.report_losses(batch, [len(points) + index for index in range(len(batch))])
        points += [tuple(params.values()) for params in batch]
    return points


@pytest.mark.parametrize("extra_trials", [0, 6])
@pytest.mark.parametrize(
    ("domain", "option", "expected_values"),
    [
        ((0.01, 0.1, 50), REAL, [0.01, 0.1, 50]),
        ((1, 1, 2), INTEGER, [1, 2]),
        (Range(1, 12), INTEGER, range(1, 13)),
        (Range(1000, 1004), INTEGER, range(1000, 1005)),
        (Range(3, 120, is_coarse=True), INTEGER, [3, 5, 10, 20, 50, 100]),
        (Range(0.001, 0.02, is_coarse=True), REAL, [0.001, 0.002, 0.005, 0.01, 0.02]),
    ],
)
def test_sampler_proposes_each_point_of_a_finite_space_once(domain, option, expected_values, extra_trials):
    expected = list(itertools.product(expected_values, "ab"))
    trial_count = len(expected) + extra_trials
    sampler = Sampler({"x": domain, "y": ("a", "b")}, {"x": option, "y": Option(None, "")}, {}, trial_count, seed=0)
    assert sorted(run_search(sampler, trial_count)) == expected


@pytest.mark.parametrize("domain", [Range(1000, 1004), Range(0.9999, 0.99999), Range(0, 1)])
def test_sampler_spends_its_budget_on_distinct_values_of_a_real_range(domain):
    points = run_search(Sampler({"x": domain}, {"x": REAL}, {}, 30, seed=0), 30)
    assert len(set(points)) == 30
    assert all(domain.low <= value <= domain.high for (value,) in points)


def test_sampler_keeps_pending_trials_running(monkeypatch):
    study = optuna.create_study()
    monkeypatch.setattr(optuna, "create_study", lambda sampler: study)
    sampler = Sampler({"x": Range(0, 1)}, {"x": REAL}, {}, 8, seed=0)
    points = sampler.propose_points(3)
    assert [trial.state.name for trial in study.trials] == ["RUNNING"] * 3
    sampler.report_losses(points, [0.3, 0.1, 0.2])
    assert [trial.value for trial in study.trials] == [0.3, 0.1, 0.2]
