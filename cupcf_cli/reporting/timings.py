"""The table of running times."""

from collections.abc import Sequence

from cupcf_cli.reporting import captions
from cupcf_cli.reporting.study import Study
from cupcf_cli.reporting.table import Column, Table
from cupcf_cli.results.records import Condition, MethodInfo, compute_mean

MEASUREMENT_NOTE = (
    "Wall-clock seconds for one fold, as a mean over the folds and seeds; 0.000 is under half a millisecond. Each "
    "method ran alone, after any tuning. Inference is predicting or ranking for all the test users."
)
NEIGHBOR_NOTE = (
    "Neighbour methods are memory-based: they compute similarities during inference and need almost no fitting, so "
    "compare the totals."
)


def build_timing_tables(study: Study) -> dict[str, Table]:
    """Tabulate each method's fit, inference and total time on each data set, if the run measured them."""
    conditions = [condition for condition in study.main_conditions if condition.timings]
    if not conditions:
        return {}
    methods = study.summary_run.methods
    has_groups = len(conditions) > 1
    headings = [("", "Method")]
    columns: list[Column] = [list(map(captions.format_method, methods))]
    for condition in conditions:
        group = condition.data.name if has_groups else ""
        headings += [(group, title) for title in ("Fit (s)", "Inference (s)", "Total (s)")]
        method_timings = [
            [timing for timing in condition.timings if timing.method == method.label] for method in methods
        ]
        fit_seconds = [compute_mean(timing.fit_seconds for timing in timings) for timings in method_timings]
        inference_seconds = [compute_mean(timing.inference_seconds for timing in timings) for timings in method_timings]
        total_seconds = list(map(sum, zip(fit_seconds, inference_seconds, strict=True)))
        columns += [fit_seconds, inference_seconds, total_seconds]
    flat_headings = [" ".join(heading).strip() for heading in headings]
    table = Table(
        title=f"Running times: {captions.describe_conditions(*conditions)}",
        columns=flat_headings,
        batches=[columns],
        notes=_build_notes(conditions, methods),
        formats=dict.fromkeys(flat_headings, ".3f"),
        headings=headings if has_groups else (),
    )
    return {"times": table}


def _build_notes(conditions: Sequence[Condition], methods: Sequence[MethodInfo]) -> list[str]:
    environments = {
        timing.method: timing.environment or "unrecorded hardware"
        for condition in conditions
        for timing in condition.timings
    }
    timed_methods = [method for method in methods if method.label in environments]
    notes = [MEASUREMENT_NOTE]
    if any(method.neighbor_rule for method in timed_methods):
        notes.append(NEIGHBOR_NOTE)
    if timed_methods:
        notes.append(f"Measured with {captions.describe_by_method(environments, timed_methods)}.")
    return notes
