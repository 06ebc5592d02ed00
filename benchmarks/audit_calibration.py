"""Measure how often `cupcf audit` is right about tables that were planted under known protocols.

    python benchmarks/audit_calibration.py [SEED]

The audit's variants are evaluated once, on ML-100k. Each planting protocol is then run under another seed, and tables
are sampled from its variants. Half of the tables come from protocols that the audit does not try.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from cupcf_cli.auditing.choice_selection import select_choices
from cupcf_cli.auditing.estimates import VariantGrid
from cupcf_cli.auditing.inference import AuditResult
from cupcf_cli.auditing.runner import evaluate_folds, evaluate_variants, get_axis_names
from cupcf_cli.auditing.variants import STANDARD_CHOICES, ProtocolVariant, enumerate_variants
from cupcf_cli.evaluation.metrics.base import MetricKey
from cupcf_cli.experiment.executors import open_executor
from cupcf_cli.experiment.session import Session
from cupcf_cli.kernels.types import FloatArray
from cupcf_cli.parallel.progress import Reporter
from cupcf_cli.results.records import MetricValue

DEFAULT_PROBABILITY = 0.7
"""A planted variant has each choice at its default with this probability."""
PLANTED_EFFECTS = {"training": "leak", "select": "global", "rounding": "half-up"}
DECIMAL_COUNT = 3


@dataclass(frozen=True)
class Protocol:
    """A way to produce tables. `folds` is the audit's value of that choice, or empty if the audit does not try it."""

    name: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    folds: str = ""
    k_factor: float = 1


PROTOCOLS = (
    Protocol("5 folds", {"folds": 5}, folds="5"),
    Protocol("10 folds", {"folds": 10}, folds="10"),
    Protocol("40 folds", {"folds": 40}, folds="all"),
    Protocol("70% training", {"split": "per-user", "holdout": 0.3}),
    Protocol("50% training", {"folds": 2}),
    Protocol("k halved", k_factor=0.5),
    Protocol("k 1.5 times", k_factor=1.5),
    Protocol("20-core", {"core": 20}),
)


@dataclass(frozen=True)
class TableLayout:
    """The data, and the measures, values of k and metrics whose product gives a table's cells."""

    data: Any = "ml-100k"
    measures: Sequence[str] = ("pearson", "cos", "nhsm")
    neighbor_counts: Sequence[int] = (20, 80)
    metrics: Sequence[str] = ("mae", "rmse")

    def create_session(self, protocol: Protocol, seed: int) -> tuple[Session, list[MetricValue]]:
        """Return a session of the table's methods under `protocol`, and the cells, with placeholder values."""
        labels = [f"{name}:k={k}" for name in self.measures for k in self.neighbor_counts]
        settings = {"data": self.data, "methods": labels, "seed": seed, **protocol.settings}
        cells = [
            MetricValue(method=label, fold=None, key=MetricKey(metric), value=0)
            for metric in self.metrics
            for label in labels
        ]
        return Session(None, settings, reporter=Reporter(True)), cells


class PlantedRun(NamedTuple):
    """The values of one protocol, as folds × variants × cells."""

    protocol: Protocol
    variants: list[ProtocolVariant]
    values: FloatArray


def evaluate_grid(layout: TableLayout) -> VariantGrid:
    """Evaluate the variants of an audit with the default settings."""
    session, cells = layout.create_session(Protocol("audit"), seed=42)
    return evaluate_variants([session], cells, {})


def run_protocol(layout: TableLayout, protocol: Protocol, seed: int) -> PlantedRun:
    """Evaluate the standard choices under `protocol`."""
    session, cells = layout.create_session(protocol, seed)
    (plan,) = session.create_plans()
    choices = select_choices(cells, plan.methods, {})
    with (
        session.reporter.track_progress(protocol.name, len(plan.folds)) as progress,
        open_executor(session.config.execution, session.plugins, progress) as executor,
    ):
        values = evaluate_folds(plan, plan.folds, cells, choices, executor, protocol.k_factor)
    return PlantedRun(protocol, enumerate_variants(choices, get_axis_names(choices)), values)


def select_grid_cells(grid: VariantGrid, indices: list[int]) -> VariantGrid:
    """Return the grid of a table that has only the cells at `indices`."""
    estimates = [
        replace(
            estimate,
            means=estimate.means[:, indices],
            deviations=estimate.deviations[..., indices],
            variance_ratios=estimate.variance_ratios[:, indices],
            fraction_effects=estimate.fraction_effects[:, indices],
            k_effects=estimate.k_effects[:, indices],
        )
        for estimate in grid.estimates
    ]
    return replace(grid, cells=[grid.cells[index] for index in indices], estimates=estimates)


def plant_table(run: PlantedRun, random: np.random.Generator) -> tuple[dict[str, str], FloatArray]:
    """Draw a variant, and return it with its values: the mean of the folds, or in a third of cases one fold."""
    truth = dict(run.variants[0])
    for name, (_, *alternatives) in STANDARD_CHOICES.items():
        if random.random() > DEFAULT_PROBABILITY and any(variant[name] != truth[name] for variant in run.variants):
            truth[name] = str(random.choice(alternatives))
    fold_values = run.values[:, run.variants.index(ProtocolVariant(truth))]
    is_one_split = run.protocol.folds != "all" and random.random() < 1 / 3
    values = random.choice(fold_values) if is_one_split else fold_values.mean(axis=0)
    return truth | {"folds": run.protocol.folds, "test_sets": "one" if is_one_split else "all"}, values


def score_audit(result: AuditResult, truth: dict[str, str]) -> Iterator[tuple[str, bool]]:
    """Yield each outcome that applies to a table planted under `truth`, and whether it occurred."""
    yield "wrongly identified", any(truth[name] != value for name, value in result.identified.items())
    if not ProtocolVariant(truth).flaws:
        yield "flaw alleged", result.verdict == "flawed"
    if not truth["folds"]:
        return
    true_values = {name: truth[name] for name in result.grid.choices}
    yield "true variant fits", any(true_values.items() <= variant.items() for variant in result.fitting_variants)
    for name, value in PLANTED_EFFECTS.items():
        if truth[name] == value:
            yield "effect identified", result.identified.get(name) == value
            yield f"{name}={value} identified", result.identified.get(name) == value


def measure_outcomes(
    grid: VariantGrid, runs: Sequence[PlantedRun], cell_indices: list[int], table_count: int, seed: int
) -> dict[str, list[bool]]:
    """Audit `table_count` tables of the cells at `cell_indices`, alternately from tried and untried protocols."""
    random = np.random.default_rng(seed)
    grid = select_grid_cells(grid, cell_indices)
    run_groups = [[run for run in runs if bool(run.protocol.folds) == is_tried] for is_tried in (True, False)]
    resolutions = np.full(len(cell_indices), 10.0**-DECIMAL_COUNT)
    outcomes = defaultdict(list)
    for table_index in range(table_count):
        group = run_groups[table_index % 2]
        truth, values = plant_table(group[table_index // 2 % len(group)], random)
        published_values = values[cell_indices].round(DECIMAL_COUNT).tolist()
        cells = [cell._replace(value=value) for cell, value in zip(grid.cells, published_values, strict=True)]
        for name, occurred in score_audit(AuditResult.from_grid(replace(grid, cells=cells), resolutions), truth):
            outcomes[name].append(occurred)
    return outcomes


def main() -> None:
    """Print the rate of each outcome, for three kinds of table."""
    seed = int(sys.argv[1]) if len(sys.argv) > 1 else 3
    layout = TableLayout()
    grid = evaluate_grid(layout)
    runs = [run_protocol(layout, protocol, 100 * seed + index) for index, protocol in enumerate(PROTOCOLS)]
    tables = {"6 MAEs": [0, 1, 2, 3, 4, 5], "3 MAEs and 3 RMSEs": [0, 2, 4, 6, 8, 10], "2 MAEs": [1, 5]}
    for title, cell_indices in tables.items():
        print(title)
        for name, outcomes in sorted(measure_outcomes(grid, runs, cell_indices, 600, seed).items()):
            print(f"  {name:30}{np.mean(outcomes):7.1%} of {len(outcomes)}")


if __name__ == "__main__":
    main()
