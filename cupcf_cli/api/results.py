"""The public view of an experiment's results."""

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

lazy import pandas as pd

from cupcf_cli.config.check_criteria import DEFAULT_TOLERANCE, CheckCriteria
from cupcf_cli.errors import ConfigError, Parameter
from cupcf_cli.evaluation.metrics.parsing import disambiguate_metric, parse_metric
from cupcf_cli.experiment.setting_validation import validate_setting
from cupcf_cli.parallel.progress import Reporter
from cupcf_cli.reporting import csv_tables
from cupcf_cli.reporting.contents import build_compare_tables
from cupcf_cli.reporting.method_notes import build_fallback_warnings
from cupcf_cli.reporting.renderers.text import render_aligned_text
from cupcf_cli.reporting.study import Study
from cupcf_cli.reporting.tuning import build_tuning_warnings
from cupcf_cli.results.checks import explain_unmatched_published
from cupcf_cli.results.comparison import select_reference
from cupcf_cli.results.records import Run
from cupcf_cli.results.run_directory import replace_files
lazy from cupcf_cli.reporting.files import render_run_files
lazy from cupcf_cli.reporting.renderers.html import render_html
lazy from cupcf_cli.results.expected_values import ExpectedValues

PathLike = str | os.PathLike[str]
MetricNames = str | Sequence[str] | None


class Results:
    """The results that `evaluate` and `load_run` return. In Jupyter they display as a table.

    Attributes:
        run: The records, per-user sums and settings behind the DataFrames.
    """

    def __init__(self, run: Run, inputs: Collection[Path] = ()) -> None:
        self.run = run
        self._inputs = inputs

    @property
    def metrics(self) -> pd.DataFrame:
        """Every value of every fold, in the layout of `metrics.csv`."""
        return csv_tables.build_metrics_csv_table(self.run).to_frame()

    @property
    def choices(self) -> pd.DataFrame:
        """The hyperparameters and ensemble weights that were selected in each fold."""
        return csv_tables.build_choices_csv_table(self.run).to_frame()

    @property
    def trials(self) -> pd.DataFrame:
        """Every tuning trial with its value on the validation split, in the layout of `trials.csv`."""
        return csv_tables.build_trials_csv_table(self.run).to_frame()

    @property
    def learning_curves(self) -> pd.DataFrame:
        """The validation value after each epoch of early stopping, in the layout of `learning-curves.csv`."""
        return csv_tables.build_learning_curves_csv_table(self.run).to_frame()

    @property
    def timings(self) -> pd.DataFrame:
        """Each method's fit and inference time, in the layout of `timings.csv`. It needs `timings=True`."""
        return csv_tables.build_timings_csv_table(self.run).to_frame()

    @property
    def notes(self) -> list[str]:
        """Warnings that belong beside the numbers, such as that most predictions came from the fallback."""
        return [
            *build_fallback_warnings(self.run.methods, self.run.conditions),
            *build_tuning_warnings(self.run),
            *explain_unmatched_published(self.run),
        ]

    def compare(
        self, metric: MetricNames = None, reference: str | None = None, ranking: str | None = None
    ) -> pd.DataFrame:
        """Rank the methods, and test each against a reference.

        Args:
            metric: What to rank by, such as `"rmse"` or `"ndcg@10"`. By default MAE, or nDCG@10 if a
                method has no MAE.
            reference: The label of the method that improvements are relative to. By default, the first.
            ranking: `"catalogue"` or `"test-items"`, to say which precision, recall or F1 is meant on ratings.

        Returns:
            A row for each method and condition, in the layout of `cupcf compare --format csv`.
        """
        return csv_tables.build_comparison_csv_table(self.with_comparison(metric, reference, ranking).run).to_frame()

    def compare_datasets(
        self, metric: MetricNames = None, reference: str | None = None, ranking: str | None = None
    ) -> pd.DataFrame:
        """Rank the methods on each data set, and test each against a reference with the data sets as the units.

        Args:
            metric: As for `compare`.
            reference: The label of the method that wins, ties, losses and Wilcoxon's test are against.
            ranking: As for `compare`.

        Returns:
            A row for each method, in order of average rank and in the layout of `ranks.csv`.

        Raises:
            ConfigError: The run has fewer than two methods, or fewer than two data sets on which all have a value.
        """
        ranks = Study(self.with_comparison(metric, reference, ranking).run).dataset_ranks
        if ranks is None:
            raise ConfigError(
                t"Average ranks need at least two methods, and two data sets on which each method has a value. "
                t"Add to {Parameter('methods')} or {Parameter('data')}, or call compare() for a single data set."
            )
        return csv_tables.build_ranks_csv_table(ranks).to_frame()

    def with_comparison(
        self, metric: MetricNames = None, reference: str | None = None, ranking: str | Sequence[str] | None = None
    ) -> Results:
        """Change the metric or the reference of all tables.

        Args:
            metric: As for `compare`.
            reference: As for `compare`.
            ranking: As for `compare`.

        Returns:
            A copy with the same values.
        """
        config = dict(self.run.config)
        for key, value in (("metric", metric), ("reference", reference)):
            if value is not None:
                config[key] = validate_setting(key, value)
        for text in config["metric"] if metric else ():
            parse_metric(text, t"{Parameter('metric')}: ", plugins=self.run.plugin_metrics)
        if metric and not all(condition.data.is_implicit for condition in self.run.conditions):
            rankings = validate_setting("ranking", ranking) if ranking else config["ranking"]
            config["metric"] = [
                disambiguate_metric(text, rankings, self.run.plugin_metrics) for text in config["metric"]
            ]
        elif ranking and not metric:
            raise ConfigError(
                t"On a finished run, {Parameter('ranking')} only says what {Parameter('metric')} means. "
                t"Add that, or remove it."
            )
        select_reference(self.run.methods, config["reference"])
        return Results(replace(self.run, config=config), self._inputs)

    def check(
        self,
        against: PathLike,
        tolerance: float | str = DEFAULT_TOLERANCE,
        means: bool = False,
        no_worse: bool = False,
        metric: MetricNames = None,
        ranking: str | None = None,
        significance_level: float | None = None,
    ) -> pd.DataFrame:
        """Check the results against expected values.

        Args:
            against: A run directory, a table in the layout of `metrics.csv`, or `"published"` for the config's own.
            tolerance: The largest difference that is still ok: absolute, or a percentage such as `"2%"`.
            means: Whether to check the means of the folds, as when a table's folds are not the same.
            no_worse: Whether a value that is better than expected is ok too.
            metric: The only metric or metrics to check. One without `@N` is checked at every list length.
            ranking: As for `compare`.
            significance_level: With `no_worse` and a run directory, check the means, and let one differ only if it is
                also significantly worse by the paired test. The p-values are Holm-corrected over the whole check.

        Returns:
            A row for each expected value, with the `status` ok, differs or missing, and any `p_value`.

        Raises:
            RunFolderError: `against` is a run on other data or folds. Pass its `metrics.csv` to compare anyway.
            ConfigError: `significance_level` is set, and `against` is a table or `metric` has no paired test.
        """
        expected = ExpectedValues.read(against, CheckCriteria.parse(tolerance, means, no_worse, significance_level))
        run = self.with_comparison(metric, ranking=ranking).run
        checks, notes = expected.check_run(run, filter_metrics=bool(metric))
        for note in notes:
            Reporter().note(note)
        return csv_tables.build_check_table(run, checks).to_frame()

    def save(self, out: PathLike, keep: Collection[PathLike] = ()) -> None:
        """Write a run directory, with every value, table and figure. It replaces only what an earlier run wrote there.

        Args:
            out: The directory, which is created if it does not exist.
            keep: Files that must not be replaced, beyond the run's own inputs.
        """
        replace_files(Path(out), render_run_files(self.run), [*self._inputs, *map(Path, keep)])

    def _repr_html_(self) -> str:
        return "".join(render_html(build_compare_tables(self.run).values()))

    def __repr__(self) -> str:
        return "\n".join(
            "".join(render_aligned_text(table)) for table in build_compare_tables(self.run).values()
        ).rstrip()
