"""Save and load a run as `run.json`, `metrics.csv`, `draws.csv` and `user-errors.npz`."""

import csv
import io
import json
import math
import platform
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any
lazy from importlib.metadata import version

import numpy as np

from cupcf_cli.errors import Parameter, RunFolderError
from cupcf_cli.evaluation.metrics.base import MetricKey
from cupcf_cli.evaluation.metrics.parsing import bind_plugin
from cupcf_cli.results.manifest import decode_run, encode_run
from cupcf_cli.results.migrations import format_1, option_names
from cupcf_cli.results.migrations.manifest import migrate_manifest
from cupcf_cli.results.records import Draw, MetricValue, Run
from cupcf_cli.results.run_directory import DRAWS, MANIFEST, METRICS, USER_SUMS, lock_for_reading
from cupcf_cli.results.user_sums import load_user_sums, serialize_user_sums
from cupcf_cli.text.escaping import unescape_csv_formula
from cupcf_cli.version import __version__

FORMAT = 5
RECORDED_PACKAGES = ("numpy", "numba", "pandas", "scipy", "matplotlib", "optuna")
_CORRUPTION_ERRORS = (
    FileNotFoundError,
    NotADirectoryError,
    ValueError,
    LookupError,
    TypeError,
    EOFError,
    zipfile.BadZipFile,
    zlib.error,
    csv.Error,
)


def add_run_files(run: Run, files: Mapping[str, bytes]) -> dict[str, bytes]:
    """Return a run's tables and figures together with its per-user sums and its manifest, by file name."""
    files = {**files, USER_SUMS: serialize_user_sums(run.conditions)}
    package_versions = {name: version(name) for name in RECORDED_PACKAGES}
    manifest = {
        "format": FORMAT,
        **encode_run(run),
        "rows": {
            METRICS: sum(len(condition.values) for condition in run.conditions),
            DRAWS: sum(len(condition.draws) for condition in run.conditions),
        },
        "versions": {"cupcf": __version__, "python": platform.python_version(), **package_versions},
        "files": sorted(files),
    }
    return files | {MANIFEST: (json.dumps(manifest, indent=1, allow_nan=False) + "\n").encode()}


def read_manifest(directory: Path) -> dict[str, Any] | None:
    """Return a directory's `run.json`, or None if it has none that a run wrote."""
    try:
        manifest = json.loads((directory / MANIFEST).read_bytes())
    except OSError, ValueError:
        return None
    return manifest if isinstance(manifest, dict) and {"config", "data", "versions"} <= manifest.keys() else None


def load_run(directory: Path) -> Run:
    """Read a run directory of any format."""
    try:
        with lock_for_reading(directory):
            manifest = json.loads((directory / MANIFEST).read_bytes())
            if manifest["format"] > FORMAT:
                raise RunFolderError(f"{directory} was written by a later release. Upgrade to open it.")
            csv_texts = {
                name: (directory / name).read_bytes().decode("utf-8-sig")
                for name in (METRICS, DRAWS)
                if name in manifest["files"]
            }
            with np.load(directory / USER_SUMS) as archive:
                arrays = dict(archive)
        if manifest["format"] == 1:
            manifest, csv_texts, arrays = format_1.migrate_files(manifest, csv_texts, arrays)
        manifest = migrate_manifest(manifest)
        run = decode_run(manifest)
        _load_records(run, manifest, csv_texts)
        load_user_sums(arrays, run.conditions)
        return option_names.migrate_run(run, manifest["versions"]["cupcf"]) if manifest["format"] < 4 else run
    except _CORRUPTION_ERRORS as error:
        raise RunFolderError(
            t"{directory} is not a complete run directory ({error}). Create one with {Parameter('out', 'DIR')}."
        ) from error


def _load_records(run: Run, manifest: Mapping[str, Any], csv_texts: Mapping[str, str]) -> None:
    """Add the rows of `metrics.csv` and `draws.csv` to the conditions that their last cells select."""
    conditions = {tuple(text for _, text in run.get_label_filter(condition)): condition for condition in run.conditions}
    method_labels = set(run.method_labels)
    has_seed_column = run.has_several_seeds
    first_seed = run.conditions[0].split.seeds[0]
    row_keys = set()
    for method, fold, metric, threshold, top_n, value, *labels in _parse_rows(METRICS, manifest, csv_texts):
        seed = int(labels.pop()) if has_seed_column else first_seed
        key = MetricKey.from_csv_row(metric, float(threshold) if threshold else None, int(top_n) if top_n else None)
        key = bind_plugin(key, run.plugin_metrics)
        condition = conditions[tuple(labels)]
        row_key = (condition, method, seed, fold, key)
        if row_key in row_keys or method not in method_labels or (seed, int(fold)) not in condition.split.folds:
            raise ValueError(f"{METRICS} has a repeated or unknown row")
        row_keys.add(row_key)
        condition.values.append(MetricValue(method, int(fold), key, float(value or math.nan), seed=seed))
    if not row_keys:
        raise ValueError(f"{METRICS} is missing")
    for method, number, covered_count, mae, rmse, *labels in _parse_rows(DRAWS, manifest, csv_texts):
        draw = Draw(method, int(number), int(covered_count), float(mae or math.nan), float(rmse or math.nan))
        conditions[tuple(labels)].draws.append(draw)


def _parse_rows(name: str, manifest: Mapping[str, Any], csv_texts: Mapping[str, str]) -> list[list[str]]:
    if name not in csv_texts:
        return []
    text = csv_texts[name]
    unescape = option_names.unescape_cell if manifest["format"] < 4 else unescape_csv_formula
    rows = [list(map(unescape, row)) for row in csv.reader(io.StringIO(text)) if row][1:]
    expected_count = manifest["rows"][name]
    if len(rows) != expected_count or not text.endswith("\n"):
        raise ValueError(f"{name} has {len(rows):,} rows, or is truncated: the run wrote {expected_count:,}")
    return rows
