"""The reproduction report. Every number in its sentences is computed from the saved runs."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cupcf_cli.errors import RunFolderError
from cupcf_cli.evaluation.significance import SIGNIFICANCE_LEVEL
from cupcf_cli.reporting.condition_tables import ConditionTables
from cupcf_cli.reporting.contents import build_all_tables
from cupcf_cli.reporting.notes import SWEEP_NOTE, describe_test_sets
from cupcf_cli.reporting.published import is_reproduced
from cupcf_cli.reporting.renderers.text import render_markdown
from cupcf_cli.reporting.reproduction import claims
from cupcf_cli.reporting.reproduction.explanations import build_audit_section, read_audits
from cupcf_cli.reporting.table import Table
from cupcf_cli.results.run_directory import is_run_directory
from cupcf_cli.results.serialization import load_run
from cupcf_cli.version import __version__

type Section = Iterator[str | Table]


class _BenchmarkRow(NamedTuple):
    method: str
    source: str
    side_information: str
    mae: float | None
    rmse: float


MANIFEST = "report.json"
CONFIGS = (
    "cupcf",
    "cupcf-literal",
    "relativeness",
    "baselines",
    "sweeps",
    "sweeps-small",
    "beyond",
    "records",
    "ranking",
    "cold-start",
)
STATE_OF_THE_ART = (
    _BenchmarkRow(
        "myFM, ordinal likelihood (Ohtsuki)", "published", "who rated what, dates, attributes", 0.6921, 0.8808
    ),
    _BenchmarkRow("GLocal-K (Han et al. 2021)", "published", "nothing", None, 0.8889),
)
"""The lowest published errors on ML-100k's split u1 that we know of."""
SIDE_INFORMATION = {
    "cupcf-plus": "who rated what, training times",
    "bayes-mf": "who rated what, training times",
    "cupcf-plus:times=use": "who rated what, training and test times",
    "bayes-mf:times=use": "who rated what, training and test times",
    "cupcf-plus:times=use,features=use": "who rated what, training and test times, attributes",
    "bayes-mf:times=use,features=use": "who rated what, training and test times, attributes",
    "bayes-mf:times=ignore": "who rated what",
}


def render_report_files(directory: Path) -> dict[str, bytes]:
    """Render the report and its figure from the bundled configs' run directories in `directory`."""
    for name in CONFIGS:
        if not is_run_directory(directory / name):
            raise RunFolderError(f"The report needs {directory / name}. Run `make tables`, or `cupcf evaluate {name}`.")
    audits = read_audits(directory)
    runs = {name: load_run(directory / name) for name in CONFIGS}
    tables = {name: ConditionTables(run, run.conditions[0]) for name, run in runs.items()}
    try:
        blocks = [
            *_build_summary_section(tables["cupcf"], tables["relativeness"]),
            *_build_top_n_section(tables["cupcf"], tables["cupcf-literal"]),
            *_build_baseline_section(tables["baselines"]),
            *_build_relativeness_section(tables["relativeness"]),
            *build_audit_section(audits, tables["relativeness"]),
            *_build_sweep_section(tables["sweeps"], tables["sweeps-small"]),
            *_build_extension_section(tables["beyond"]),
            *_build_benchmark_section(tables["records"]),
            *_build_ranking_section(tables["ranking"]),
            *_build_cold_start_section(tables["cold-start"]),
        ]
    except (LookupError, ValueError) as error:
        raise RunFolderError(f"The runs in {directory} are not the bundled configs' own. Run `make tables`.") from error
    text = "\n\n".join(
        block if isinstance(block, str) else "".join(render_markdown([block])).strip() for block in blocks
    )
    files = {"README.md": f"{text}\n".encode(), "gains.png": claims.plot_improvement_claims(tables["baselines"])}
    manifest = {"versions": {"cupcf": __version__}, "files": sorted(files)}
    return files | {MANIFEST: f"{json.dumps(manifest)}\n".encode()}


def _link_runs(*names: str) -> str:
    return f"Every fold, and the tables as CSV and LaTeX: {', '.join(f'[{name}]({name}/tables.md)' for name in names)}."


def _get_means(tables: ConditionTables, metric: str) -> dict[str, float]:
    key = tables.condition.resolve_key(metric)
    return {label: tables.condition.get_mean(label, key) for label in tables.run.method_labels}


def _build_summary_section(cupcf: ConditionTables, relativeness: ConditionTables) -> Section:
    yield "# Reproduction report"
    yield "`make tables` writes this directory from MovieLens ratings (Harper and Konstan 2015). It covers two papers:"
    yield (
        "- **CUPCF**: Khalaji and Mohammadnejad, *CUPCF: Combining Users Preferences in Collaborative Filtering "
        "for Better Recommendation*, 2019, doi:10.1007/s42452-019-1071-6.\n"
        "- **Relativeness**: Sharma and Sharma, *Improved Prediction Technique Based on CF For Recommendation Systems*."
    )
    yield (
        f"{claims.VERDICT_RULE} The authors' folds and samples are unknown, so means are compared. A difference may "
        "come from a step that a paper leaves unstated; [docs/methods.md](../docs/methods.md) gives our "
        "interpretations."
    )
    yield claims.build_main_claims_table(cupcf, relativeness)


def _build_top_n_section(rounded: ConditionTables, literal: ConditionTables) -> Section:
    thresholds = [threshold for threshold in rounded.condition.thresholds if threshold is not None]
    keys = [*claims.get_top_n_keys(rounded, threshold) for threshold in thresholds]
    rounded_count = sum(is_reproduced(*claims.get_published_and_measured(rounded, key)) for key in keys)
    literal_count = sum(is_reproduced(*claims.get_published_and_measured(literal, key)) for key in keys)
    yield "## CUPCF's Tables 6 and 7"
    yield (
        "The paper does not say that predictions are rounded before they meet the relevance threshold T; we infer it. "
        f"With rounding, {rounded_count} of the {len(keys)} means are reproduced; read literally, {literal_count} are."
    )
    yield "![Accuracy, precision and recall by N, reproduced and published](cupcf/test-items.png)"
    for threshold in thresholds:
        yield claims.build_top_n_claim_table(rounded, literal, threshold)
    yield _link_runs("cupcf", "cupcf-literal")


def _build_baseline_section(tables: ConditionTables) -> Section:
    all_claims = claims.compute_improvement_claims(tables)
    large_claims = [claim for claim in all_claims if claim.claimed > 10]
    measured = [claim.measured.value for claim in large_claims]
    significant = [claim.measured.value for claim in all_claims if claim.measured.p_value < SIGNIFICANCE_LEVEL]
    yield "## CUPCF's Fig. 3"
    yield (
        f"The paper takes its baselines' errors from three other papers. On equal folds, its {len(large_claims)} "
        f"claimed relative improvements of {large_claims[-1].claimed:g}% to {large_claims[0].claimed:g}% measure "
        f"{min(measured):.1f}% to {max(measured):.1f}%. Of the {len(all_claims)} baselines, "
        f"{sum(value > 0 for value in significant)} are worse than CUPCF at p < {SIGNIFICANCE_LEVEL}, "
        f"{sum(value < 0 for value in significant)} are better, and {len(all_claims) - len(significant)} do not differ "
        "significantly."
    )
    yield "![MAE and relative improvement of each method, measured and published](gains.png)"
    yield claims.build_improvement_table(tables)
    yield _link_runs("baselines")


def _build_relativeness_section(tables: ConditionTables) -> Section:
    config = tables.run.config
    data = tables.condition.data
    draw_errors = tables.condition.get_draw_errors("relativeness")
    matching_count = int((draw_errors <= tables.get_published_errors("relativeness")).all(axis=1).sum())
    yield "## Relativeness"
    yield (
        f"The paper's data is the 2016 ml-latest-small: {data.user_count:,} users and {data.item_count:,} rated "
        f"films (its film count is the highest id). It reports one sample of {config['draw_pairs']} pairs from "
        f"{config['draw_users']} users. Of {len(draw_errors)} such samples, {matching_count} "
        "reach both published errors. The paper's improvements over earlier work set that sample against other papers' "
        "figures, from methods that it does not specify, so they cannot be rerun."
    )
    yield "![MAE and RMSE of each draw, with the published point](relativeness/draws.png)"
    yield tables.build_draw_table()
    yield tables.build_error_table()
    yield _link_runs("relativeness")


def _describe_best_value(tables: ConditionTables, option: str) -> str:
    maes = _get_means(tables, "mae")
    errors = {method.params[option]: maes[method.label] for method in tables.run.methods if option in method.params}
    best_value = min(errors, key=errors.__getitem__)
    return f"{option} = {best_value} on {tables.condition.data.name} ({errors[best_value]:.4f})"


def _build_sweep_section(large: ConditionTables, small: ConditionTables) -> Section:
    yield "## The hyperparameters that the papers fix"
    yield SWEEP_NOTE
    yield f"CUPCF uses k = 300. Its MAE is lowest at {_describe_best_value(large, 'k')}."
    yield "![MAE by k](sweeps/mae-by-k.png)"
    yield (
        "The relativeness paper uses a threshold of 75 and leaves the choice as future work. The MAE is lowest at "
        f"{_describe_best_value(small, 'threshold')} and at {_describe_best_value(large, 'threshold')}."
    )
    yield "![By threshold, on ml-latest-small](sweeps-small/mae-by-threshold.png)"
    yield "![By threshold, on ML-100k](sweeps/mae-by-threshold.png)"
    yield (
        "It also suggests seeking related users only within a k-means cluster; one cluster is the plain method. "
        f"The MAE is lowest at {_describe_best_value(small, 'clusters')} and "
        f"at {_describe_best_value(large, 'clusters')}."
    )
    yield "![By clusters, on ml-latest-small](sweeps-small/mae-by-clusters.png)"
    yield _link_runs("sweeps", "sweeps-small")


def _build_extension_section(tables: ConditionTables) -> Section:
    key = tables.condition.resolve_key("precision")
    test_item_precisions = _get_means(tables, "precision")
    catalog_precisions = _get_means(tables, "catalogue_precision")
    yield "## Beyond the papers"
    yield "`cupcf-plus` applies CUPCF's blending to stronger base methods: `bayes-mf`, `item-knn`, `mf` and `bias`."
    yield tables.build_leaderboard(claims.MAE)
    yield "![Relative improvement of each method over CUPCF](beyond/comparison.png)"
    yield (
        f"The papers' protocol ranks only films that the user went on to rate. CUPCF's Top-{key.top_n} precision at "
        f"T = {key.threshold:g} is {test_item_precisions['cupcf']:.3f} there, and {catalog_precisions['cupcf']:.3f} "
        "when it must choose from the whole catalogue, where the popularity baseline gets "
        f"{catalog_precisions['popular']:.3f}. That protocol has its own bias: a film that the user never rated counts "
        "as a miss, which favours popular films."
    )
    yield "![Precision and nDCG under both protocols](beyond/lists.png)"
    yield tables.build_list_table()
    yield "![MAE by user activity](beyond/profile.png)"
    yield _link_runs("beyond")


def _build_benchmark_section(tables: ConditionTables) -> Section:
    maes = _get_means(tables, "mae")
    rmses = _get_means(tables, "rmse")
    rows = [
        _BenchmarkRow(label, "this run", SIDE_INFORMATION.get(label, "nothing"), maes[label], rmses[label])
        for label in tables.run.method_labels
    ]
    yield "## Beside the published records"
    yield (
        "These all train on `u1.base` and test on `u1.test`, but they do not all use the same side information. Only "
        "with `times=use` is one of our methods told when each test rating was given, so those rows are for comparison "
        "with records that use dates. [docs/results.md](../docs/results.md) has the records on ML-1M."
    )
    yield Table.from_rows(
        "Errors on ML-100k's split u1",
        ["Method", "Source", "Side information", "MAE", "RMSE"],
        sorted([*rows, *STATE_OF_THE_ART], key=lambda row: row.rmse),
        list(filter(None, [describe_test_sets([tables.condition])])),
    )
    yield _link_runs("records")


def _build_ranking_section(tables: ConditionTables) -> Section:
    key = tables.condition.resolve_key("ndcg")
    ndcgs = _get_means(tables, "ndcg")
    yield "## Lists from the whole catalogue"
    yield (
        f"Ordered by predicted rating, as in the paper, CUPCF's lists have an nDCG@{key.top_n} of "
        f"{ndcgs['cupcf by prediction']:.3f}, against {ndcgs['popular']:.3f} for the popularity baseline. Ordered "
        f"by the sum of the same neighbours' votes, they have {ndcgs['cupcf']:.3f}. "
        f"`cupcf-plus` has {ndcgs['cupcf-plus']:.3f}."
    )
    yield tables.build_leaderboard(key)
    yield _link_runs("ranking")


def _build_cold_start_section(tables: ConditionTables) -> Section:
    maes = _get_means(tables, "mae")
    yield "## Cold start"
    yield (
        "CUPCF is proposed for cold start and sparsity, which its paper does not test. Here each test user keeps only "
        f"a few ratings. With {tables.condition.given_count}, CUPCF's MAE is {maes['cupcf']:.3f}, against "
        f"{maes['pearson']:.3f} for Pearson alone, {maes['item-mean']:.3f} for the film's mean rating and "
        f"{maes['cupcf-plus']:.3f} for `cupcf-plus`."
    )
    yield "![MAE by the number of ratings kept](cold-start/mae-by-given.png)"
    yield build_all_tables(tables.run)["mae-by-given"]
    yield _link_runs("cold-start")
