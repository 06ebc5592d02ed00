"""Select a run's tables: those that `evaluate` shows, those that `compare` shows, and those of a run directory."""

from dataclasses import replace

from cupcf_cli.evaluation.metrics.base import MetricKey
from cupcf_cli.evaluation.metrics.registry import LIST_PROTOCOLS, list_metrics
from cupcf_cli.reporting.condition_tables import ConditionTables
from cupcf_cli.reporting.notes import TestSetNote
from cupcf_cli.reporting.published import build_published_tables
from cupcf_cli.reporting.ranks import build_rank_table
from cupcf_cli.reporting.study import Study
from cupcf_cli.reporting.summary import build_summary_table, has_further_lengths
from cupcf_cli.reporting.table import Table
from cupcf_cli.reporting.timings import build_timing_tables
from cupcf_cli.reporting.tuning import build_choice_table, build_tuning_warnings
from cupcf_cli.results.comparison import get_covered_keys
from cupcf_cli.results.records import Run
from cupcf_cli.text.labels import make_slug


def build_evaluate_tables(run: Run, every_fold: bool = False) -> dict[str, Table]:
    """Return any published tables, and then a plain run's own or the summary of a study.

    Unless `every_fold` is set, published tables replace the single folds, and the tables that they cover.
    """
    study = Study(run)
    published_tables = build_published_tables(run, study.main_conditions)
    if study.needs_summary or (_has_several_metrics(run) and not every_fold):
        return published_tables | build_compare_tables(run)
    fold_tables = _build_fold_tables(study, omit_published=bool(published_tables) and not every_fold)
    return _attach_warnings(run, published_tables | fold_tables | _build_appendix_tables(study))


def build_compare_tables(run: Run) -> dict[str, Table]:
    """Return the methods ranked and tested, or the summary of a study."""
    study = Study(run)
    summary = {"summary": build_summary_table(study)} if _has_several_metrics(run) else {}
    if study.needs_summary:
        tables = _drop_repeated_notes(_build_study_tables(study, summary)) | build_timing_tables(study)
    else:
        tables = (summary or _build_leaderboards(study)) | _build_appendix_tables(study)
    return _attach_warnings(run, tables)


def build_all_tables(run: Run, for_paper: bool = False) -> dict[str, Table]:
    """Return every table, by file name. With `for_paper` they have means only, with the best and the tests marked."""
    study = Study(run, for_paper)
    tables = {"summary": build_summary_table(study)}
    if has_further_lengths(study):
        tables["summary-by-length"] = build_summary_table(study, by_length=True)
    if len(run.methods) > 1:
        tables |= _build_rank_tables(study) | _build_leaderboards(study)
    if "catalogue" in run.conditions[0].protocols and not study.needs_summary:
        tables["lists"] = ConditionTables(run, run.conditions[0], for_paper).build_list_table()
    if not (study.needs_summary if for_paper else run.dimensions):
        tables |= _build_fold_tables(study)
    for dimension, metric, views in study.iterate_views(include_secondary=True):
        for view in views:
            suffix = "" if dimension == "data" else study.get_file_suffix(view.ticks[0].condition)
            tables[f"{metric}-by-{make_slug(dimension)}{suffix}"] = view.build_table()
    return tables | _build_appendix_tables(study)


def _attach_warnings(run: Run, tables: dict[str, Table]) -> dict[str, Table]:
    """Attach the warnings on tuning to the last table."""
    if tables:
        name = next(reversed(tables))
        tables[name] = replace(tables[name], warnings=build_tuning_warnings(run))
    return tables


def _has_several_metrics(run: Run) -> bool:
    return len(run.config["metric"] or ()) > 1


def _build_study_tables(study: Study, summary: dict[str, Table]) -> dict[str, Table]:
    """Return two screens: `summary` or both main metrics across the data sets, and each other dimension on one."""
    data_tables = {}
    other_tables = {}
    shown_dimensions = set()
    for dimension, metric, views in study.iterate_views():
        if dimension == "data":
            data_tables[f"{metric}-by-data"] = views[0].build_table()
        elif dimension not in shown_dimensions or len(study.main_conditions) == 1:
            other_tables[f"{metric}-by-{dimension}"] = views[0].build_table()
        shown_dimensions.add(dimension)
    return (summary or data_tables) | _build_rank_tables(study) | other_tables


def _build_rank_tables(study: Study) -> dict[str, Table]:
    return {"ranks": build_rank_table(study.dataset_ranks)} if study.dataset_ranks else {}


def _build_leaderboards(study: Study) -> dict[str, Table]:
    """For each data set, rank the methods by each main metric on which there is something to compare."""
    tables = {}
    for suffix, builder in study.get_main_tables().items():
        primary_key, *other_keys = study.comparison.get_main_keys(builder.condition)
        tables[f"comparison{suffix}"] = builder.build_leaderboard(primary_key)
        for key in other_keys:
            shows_covered_errors = not key.top_n and bool(get_covered_keys(builder.condition))
            if len(builder.get_methods(key)) > 1 or len(builder.run.methods) == 1 or shows_covered_errors:
                tables[f"comparison-{key.name}{suffix}"] = builder.build_leaderboard(key)
    return tables


def _build_fold_tables(study: Study, omit_published: bool = False) -> dict[str, Table]:
    """Return the errors and each Top-N protocol, fold by fold, of a run with one condition.

    With `omit_published`, they have means only, and those that the published tables cover are omitted.
    """
    (condition,) = study.run.conditions
    builder = ConditionTables(study.run, condition, study.for_paper, show_folds=not omit_published)

    def is_shown(keys: list[MetricKey]) -> bool:
        return condition.has_metric(keys[0]) and not (omit_published and all(map(builder.is_published, keys)))

    tables = {}
    if is_shown([condition.resolve_key("mae"), MetricKey("mae_covered")]):
        tables["errors"] = builder.build_error_table()
    for protocol in LIST_PROTOCOLS:
        first_metric = list_metrics(protocol, condition.plugin_metrics)[0]
        for threshold in condition.thresholds:
            if is_shown([first_metric.create_key(threshold, top_n) for top_n in condition.list_lengths]):
                suffix = "" if threshold is None else f"-t{threshold:.12g}"
                tables[protocol.name + suffix] = builder.build_top_n_table(protocol.name, threshold)
    return tables


def _build_appendix_tables(study: Study) -> dict[str, Table]:
    """Return the tables that `evaluate`, `compare` and the run directory all end with."""
    tables = {}
    for name, group_tables in study.get_group_tables().items():
        tables[name] = group_tables.build_table()
    if any(condition.choices for condition in study.run.conditions):
        tables["choices"] = build_choice_table(study.run, study.for_paper)
    tables |= build_timing_tables(study)
    for suffix, builder in study.get_draw_tables().items():
        tables[f"draws-summary{suffix}"] = builder.build_draw_table()
    return tables


def _drop_repeated_notes(tables: dict[str, Table]) -> dict[str, Table]:
    """Keep each note once. Every table keeps its first, which names its reference, and the size of its test set."""
    seen_notes: set[str] = set()
    for name, table in tables.items():
        other_notes = table.notes[1:]
        new_notes = [note for note in other_notes if note not in seen_notes or isinstance(note, TestSetNote)]
        tables[name] = replace(table, notes=[*table.notes[:1], *new_notes])
        seen_notes.update(other_notes)
    return tables
