"""The tables of an audit, and the lines that say how to rerun its variants."""

from collections.abc import Sequence

import numpy as np

from cupcf_cli.auditing.inference import AuditResult
from cupcf_cli.auditing.rerun import RerunCommand
from cupcf_cli.auditing.variants import (
    ERROR_CHOICES,
    METHOD_CHOICES,
    PREDICTION_CHOICES,
    SPLIT_CHOICES,
    STANDARD_CHOICES,
    ProtocolVariant,
    describe_choice,
)
from cupcf_cli.auditing.verdict import format_verdict
from cupcf_cli.reporting.captions import format_metric_title, format_threshold, join_with_and
from cupcf_cli.reporting.table import Column, Row, Table
from cupcf_cli.results.records import MetricValue
from cupcf_cli.text.formatting import format_count

MAX_DISPLAYED_VARIANTS = 6
MAX_DISPLAYED_COMMANDS = 3


def format_rerun_lines(result: AuditResult, commands: Sequence[RerunCommand]) -> list[str]:
    """Return the lines that say how to rerun the valid variants that fit."""
    if result.verdict != "sound":
        return []
    if not commands:
        return ["No settings of evaluate express the valid variants that fit."]
    heading = f"Settings can express {len(commands)} of the valid variants that fit."
    if any(command.settings.get("covered") for command in commands):
        heading += " With --covered, read the covered errors."
    lines = [f"{heading} To rerun them:", *(f"  {command}" for command in commands[:MAX_DISPLAYED_COMMANDS])]
    if len(commands) > MAX_DISPLAYED_COMMANDS:
        lines.append("  ...")
    return lines


def format_variant(result: AuditResult, index: int) -> str:
    """List the non-default choices of the variant at `index`. A choice that `vary` added has no default."""
    defaults = _get_defaults(result)
    variant = result.variants[index]
    assignments = [
        f"{name}={variant[name]}" for name in result.grid.choices if variant[name] not in ("", defaults.get(name))
    ]
    return ", ".join(assignments) or "the defaults"


def format_metric(cell: MetricValue) -> str:
    """Return the title of the metric of `cell`, with its relevance threshold."""
    return format_metric_title(cell.key) + format_threshold(cell.key.threshold)


def format_omissions(result: AuditResult) -> list[str]:
    """Return a note on the choices that had no effect, and one on each value that could not be tried."""
    notes = [
        f"{name}={value} was not tried, since it does not support side=item."
        for name, value in result.grid.unsupported_values.items()
    ]
    if result.grid.inert_choices:
        notes.append(f"No value of this table depends on {join_with_and(result.grid.inert_choices)}.")
    return notes


def build_variants_table(result: AuditResult) -> Table:
    """Build the machine-readable table of all the variants, in rank order. A choice without effect is empty."""

    def build_choice_column(name: str) -> Column:
        return [(variant[name] or None) if name in result.grid.choices else None for variant in result.variants]

    names = METHOD_CHOICES | PREDICTION_CHOICES | ERROR_CHOICES | result.grid.choices
    columns: dict[str, Column] = {
        "rank": np.arange(1, len(result.variants) + 1),
        "distance": result.distances,
        "fits": result.fit_mask.astype(np.int64),
        "flaw": [_format_flaws(variant) or None for variant in result.variants],
        **{name: build_choice_column(name) for name in names if name not in SPLIT_CHOICES},
        "allowance": result.tolerances.round(8),
        **{name: build_choice_column(name) for name in SPLIT_CHOICES},
        "log_likelihood": result.log_likelihoods,
    }
    return Table("", list(columns), [list(columns.values())])


def build_display_tables(result: AuditResult, include_verdict: bool = True) -> dict[str, Table]:
    """Build the human-readable tables, by file stem."""
    tables = {"nearest": _build_nearest_table(result, include_verdict)}
    if result.fitting_variants and result.grid.choices:
        tables["choices"] = _build_choices_table(result)
    tables["values"] = _build_values_table(result)
    return tables


def _build_nearest_table(result: AuditResult, include_verdict: bool) -> Table:
    row_count = min(MAX_DISPLAYED_VARIANTS, len(result.variants))
    rows: list[Row] = [
        (
            index + 1,
            float(result.distances[index]),
            round(float(result.log_likelihoods[index]), 1) + 0.0,  # The addition turns -0.0 into 0.0.
            "yes" if result.fit_mask[index] else "no",
            _format_flaws(result.variants[index]),
            format_variant(result, index),
        )
        for index in sorted({*range(row_count), result.best_valid_index})
    ]
    notes = [format_verdict(result)] if include_verdict else []
    notes.append(
        "Distance is the root mean square of the differences from the table. The log likelihood, relative to the "
        "highest, weighs those differences by how much other folds and the table's rounding could change them."
    )
    if defaults := _get_defaults(result):
        notes.append(f"The defaults are {join_with_and([f'{name}={value}' for name, value in defaults.items()])}.")
    if fixed_assignments := _format_fixed_choices(result):
        notes.append(f"Every variant has {join_with_and(fixed_assignments)}.")
    splits = [estimate.split for estimate in result.grid.estimates]
    if any(split["test_sets"] == "one" for split in splits):
        notes.append("test_sets=one is a single fold instead of the mean of all.")
    if any(split["folds"] == "all" for split in splits):
        notes.append("folds=all leaves out one rating at a time, and is extrapolated from 5 and 10 folds.")
    notes += format_omissions(result)
    cell_count = format_count(len(result.grid.cells), "published value")
    title = f"The most likely protocol variants for {cell_count}: {result.grid.data_description}"
    headings = ["#", "Distance", "Log likelihood", "Fits", "Flaw", "Variant"]
    return Table.from_rows(title, headings, rows, notes, {"Log likelihood": ".1f"})


def _build_choices_table(result: AuditResult) -> Table:
    rows = []
    for name, values in result.plausible_values.items():
        if name in result.identified:
            rows.append((name, "identified", values[0], describe_choice(name, values[0])))
        else:
            rows.append((name, "not identified", " or ".join(values), ""))
    note = (
        "A value is plausible if a variant that has it fits, or is not clearly less likely once causes that were not "
        "tried are allowed for."
    )
    headings = ["Choice", "Status", "Plausible values", "Meaning"]
    return Table.from_rows("Choices that the table identifies", headings, rows, [note])


def _build_values_table(result: AuditResult) -> Table:
    minimums, maximums = result.valid_range
    columns: dict[str, Column] = {
        "Method": [cell.method for cell in result.grid.cells],
        "Metric": list(map(format_metric, result.grid.cells)),
        "Published": [cell.value for cell in result.grid.cells],
        "Lowest valid": minimums,
        "Highest valid": maximums,
    }
    if len(result.grid.cells) > 1:  # A single value identifies no variant, so none is shown.
        for index in (0, result.best_valid_index):
            columns[f"Variant {index + 1}"] = result.values[index].tolist()
    return Table("The published values beside the variants", list(columns), [list(columns.values())])


def _get_defaults(result: AuditResult) -> dict[str, str]:
    defaults = {name: values[0] for name, values in (STANDARD_CHOICES | SPLIT_CHOICES).items()}
    return {name: defaults[name] for name in result.grid.choices if name in defaults}


def _format_fixed_choices(result: AuditResult) -> list[str]:
    """List the choices that all variants share and that are not at their default, since `format_variant` omits them."""
    varied_names = {*result.grid.choices, *result.grid.inert_choices}
    return [
        f"{name}={value}"
        for name, (default, *_) in (STANDARD_CHOICES | SPLIT_CHOICES).items()
        if name not in varied_names and (value := result.variants[0][name]) not in ("", default)
        if all(variant[name] == value for variant in result.variants)
    ]


def _format_flaws(variant: ProtocolVariant) -> str:
    return "+".join(variant.flaws)
