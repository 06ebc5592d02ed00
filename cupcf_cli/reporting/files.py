"""Render every file of a run directory."""

import re
from collections.abc import Collection
from pathlib import Path

from cupcf_cli.reporting import csv_tables
from cupcf_cli.reporting.contents import build_all_tables
from cupcf_cli.reporting.protocol import render_protocol
from cupcf_cli.reporting.renderers.latex import render_latex
from cupcf_cli.reporting.renderers.machine_readable import render_csv
from cupcf_cli.reporting.renderers.text import render_markdown
from cupcf_cli.reporting.study import Study
from cupcf_cli.results.records import Run
from cupcf_cli.results.run_directory import DRAWS, METRICS, validate_output_directory
from cupcf_cli.results.serialization import add_run_files
lazy from cupcf_cli.reporting import figures
lazy from cupcf_cli.reporting.plotting import use_figure_style
lazy from cupcf_cli.reporting.renderers import latex_floats

TABLE_DIGITS = 8
"""Derived values such as p-values differ between processors in their last digits, so fewer are stored."""

_RUN_FILE = re.compile(
    r"run\.json|tables\.(md|tex)|user-errors\.npz|(metrics|choices|catalogue|sampled)\.csv|test-items\.png"
    r"|(summary|trials|timings|times)\.csv|tuning(-[\w-]+)?\.png|paper/((summary|times)\.tex|tuning(-[\w-]+)?\.pdf)"
    r"|learning-curves(\.csv|(-[\w-]+)?\.png)|paper/learning-curves(-[\w-]+)?\.pdf"
    r"|(test-items|catalogue|sampled)-t[-0-9.e+]+\.csv|(errors|lists|ranks)\.(csv|png)"
    r"|((comparison|profile|popularity|draws)(-[\w-]+)?|[\w-]+-by-[\w-]+)\.(csv|png)"
    r"|paper/(protocol|preview|choices|errors|lists|ranks|(test-items|catalogue|sampled)(-t[-0-9.e+]+)?|figure-[\w-]+"
    r"|(comparison|profile|popularity|draws)(-[\w-]+)?|[\w-]+-by-[\w-]+)\.(tex|pdf)"
)


def is_run_file(name: str) -> bool:
    """Whether a run could write a file of this name."""
    return _RUN_FILE.fullmatch(name) is not None


def validate_run_directory(directory: Path, inputs: Collection[Path]) -> None:
    """Raise RunFolderError if `directory` has a user's file under a name that a run could write."""
    names = (path.relative_to(directory).as_posix() for pattern in ("*", "paper/*") for path in directory.glob(pattern))
    validate_output_directory(directory, ["paper/protocol.tex", *filter(is_run_file, names)], inputs)


def render_run_files(run: Run) -> dict[str, bytes]:
    """Return the content of each file, by name."""
    return add_run_files(run, _render_tables(run) | _render_paper_and_figures(run))


def _render_tables(run: Run) -> dict[str, bytes]:
    tables = build_all_tables(run)
    chunks = {
        f"{name}.csv": render_csv(table, escape_controls=True, digits=TABLE_DIGITS) for name, table in tables.items()
    }
    chunks["tables.md"] = render_markdown(tables.values())
    chunks["tables.tex"] = render_latex(tables.values())
    chunks[METRICS] = render_csv(csv_tables.build_metrics_csv_table(run))
    if ranks := Study(run).dataset_ranks:
        chunks["ranks.csv"] = render_csv(csv_tables.build_ranks_csv_table(ranks), digits=TABLE_DIGITS)
    if any(condition.draws for condition in run.conditions):
        chunks[DRAWS] = render_csv(csv_tables.build_draws_csv_table(run))
    if any(condition.trials for condition in run.conditions):
        chunks["trials.csv"] = render_csv(csv_tables.build_trials_csv_table(run))
    if any(condition.learning_curves for condition in run.conditions):
        chunks["learning-curves.csv"] = render_csv(csv_tables.build_learning_curves_csv_table(run))
    if any(condition.timings for condition in run.conditions):
        chunks["timings.csv"] = render_csv(csv_tables.build_timings_csv_table(run))
    return {name: "".join(file_chunks).encode() for name, file_chunks in chunks.items()}


def _render_paper_and_figures(run: Run) -> dict[str, bytes]:
    files = {}
    latex = {
        name: latex_floats.render_table_float(name, table)
        for name, table in build_all_tables(run, for_paper=True).items()
    }
    with use_figure_style():
        for name, chart in figures.iterate_charts(run):
            latex[f"figure-{name}"] = latex_floats.render_figure_float(name, chart)
            files[f"paper/{name}.pdf"] = chart.render_pdf()
            files[f"{name}.png"] = chart.render_png()
    latex |= {"protocol": render_protocol(run), "preview": latex_floats.render_preview(list(latex))}
    return files | {f"paper/{name}.tex": text.encode() for name, text in latex.items()}
