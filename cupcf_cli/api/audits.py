"""Audit a published table."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

lazy import pandas as pd

from cupcf_cli.api.results import PathLike
from cupcf_cli.auditing import report
from cupcf_cli.auditing.files import MANIFEST_NAME, render_audit_files
from cupcf_cli.auditing.inference import AuditResult
from cupcf_cli.auditing.published_table import read_resolutions
from cupcf_cli.auditing.rerun import RerunCommand, create_rerun_commands
from cupcf_cli.auditing.runner import evaluate_variants
from cupcf_cli.auditing.variants import Choices
from cupcf_cli.auditing.verdict import format_verdict
from cupcf_cli.errors import ConfigError, Parameter
from cupcf_cli.experiment.loaded_config import LoadedConfig, validate_single_seed
from cupcf_cli.experiment.session import Session
from cupcf_cli.experiment.setting_validation import validate_setting
from cupcf_cli.parallel.progress import Reporter
from cupcf_cli.reporting.renderers.html import render_html
from cupcf_cli.results import run_directory
from cupcf_cli.results.value_tables import average_folds, read_values


class Audit:
    """The return value of `audit`. Jupyter displays it as tables.

    Attributes:
        result: The arrays from which the tables are built.
        rerun_commands: The arguments from which `commands` are formatted.
    """

    def __init__(
        self, result: AuditResult, rerun_commands: Sequence[RerunCommand], input_paths: Collection[Path]
    ) -> None:
        self.result = result
        self.rerun_commands = rerun_commands
        self._input_paths = input_paths

    @property
    def readings(self) -> pd.DataFrame:
        """Every protocol variant, those that fit first, with the columns of `cupcf audit --format csv`."""
        return report.build_variants_table(self.result).to_frame()

    @property
    def verdict(self) -> str:
        """`"sound"` if a valid variant fits, `"flawed"` if only a flawed one does, and otherwise `"none"`."""
        return self.result.verdict

    @property
    def choices(self) -> dict[str, tuple[str, ...]]:
        """The plausible values of each choice: those of the variants that fit or are not clearly less likely."""
        return self.result.plausible_values

    @property
    def identified(self) -> dict[str, str]:
        """The choices that the table identifies, with their values."""
        return self.result.identified

    @property
    def notes(self) -> list[str]:
        """The choices that had no effect on the table, and the values that could not be tried."""
        return report.format_omissions(self.result)

    @property
    def commands(self) -> list[str]:
        """A shell command for each valid variant that fits and that `cupcf evaluate` can run."""
        return list(map(str, self.rerun_commands))

    def save(self, out: PathLike) -> None:
        """Write the tables, the figure and their LaTeX floats to a directory.

        Args:
            out: The directory. Only files that an earlier audit wrote there are replaced.
        """
        run_directory.replace_files(Path(out), render_audit_files(self.result), self._input_paths, MANIFEST_NAME)

    def _repr_html_(self) -> str:
        return "".join(render_html(report.build_display_tables(self.result).values()))

    def __repr__(self) -> str:
        return format_verdict(self.result)


def audit(
    config: PathLike | None = None,
    *,
    against: PathLike | None = None,
    vary: Any = (),
    out: PathLike | None = None,
    plugins: Any = (),
    jobs: int | None = None,
    scheduler: str | None = None,
    quiet: bool = False,
    reporter: Reporter | None = None,
    **settings: Any,
) -> Audit:
    """Run a table's methods under every variant of the protocol choices that papers leave unstated.

    Args:
        config: A YAML file or the name of a bundled config. The other arguments override it.
        against: The table, in the layout of `metrics.csv`. By default, the config's `published`.
        vary: Additional choices, or fewer values of the standard ones, as in `{"k": [20, 50], "folds": [5, 10]}`.
        out: A directory to save the audit in.
        plugins: Python files, or functions, that declare your own measures, predictors and methods.
        jobs: The number of threads, by default one for each core.
        scheduler: The address of a Dask scheduler to run on.
        quiet: Whether to hide the progress bar.
        reporter: Receives the notes and the progress. By default, notes go to the logger `cupcf`.
        **settings: Config keys, such as `data` and `methods`. The default methods are the table's labels.

    Returns:
        The variants, ranked by their likelihood, and the verdict.
    """
    reporter = reporter or Reporter(quiet)
    overrides = {key: value for key, value in settings.items() if value is not None}
    base_config = LoadedConfig.load(config, overrides).config
    validate_single_seed(base_config, "an audit runs one")
    if (table := against or base_config.evaluation.published) is None:
        raise ConfigError(t"Name the published table with {Parameter('against', 'FILE')}.")
    table_path = Path(table)
    rows = average_folds(read_values(table_path, base_config.data.encoding)[0])
    if not base_config.training.methods:
        overrides["methods"] = list(dict.fromkeys(row.method for row in rows))
    varied_choices = _parse_varied_choices(vary)
    for name, values in dict(base_config.training.options).items():
        if len(values) > 1:
            raise ConfigError(t"To try several values of {name}, give them to {Parameter('vary')}.")

    split_variants = [{"split": name} for name in varied_choices.get("split", ())] or [{}]
    sessions = [Session(config, {**overrides, **split}, plugins, jobs, scheduler, reporter) for split in split_variants]
    input_paths = [*sessions[0].input_paths, table_path]
    if out:
        run_directory.validate_output_directory(Path(out), [MANIFEST_NAME, "tables.md"], input_paths, MANIFEST_NAME)
    grid = evaluate_variants(sessions, rows, varied_choices)
    result = AuditResult.from_grid(grid, read_resolutions(table_path, base_config.data.encoding, grid.cells))

    plugin_list = plugins if isinstance(plugins, list | tuple) else [plugins]
    completed_audit = Audit(result, create_rerun_commands(result, sessions[0], overrides, plugin_list), input_paths)
    if out:
        completed_audit.save(out)
        reporter.note(f"Wrote {out}")
    return completed_audit


def _parse_varied_choices(vary: Any) -> Choices:
    grid = validate_setting("options", vary, t"{Parameter('vary')}") if vary else {}
    return {name: tuple(dict.fromkeys(map(str, values))) for name, values in grid.items()}
