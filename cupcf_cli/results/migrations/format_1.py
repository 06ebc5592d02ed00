"""Convert format 1, which has one condition and per-user sums for MAE alone, to format 2."""

import csv
import io
from typing import Any

from cupcf_cli.kernels.types import Array
from cupcf_cli.results.run_directory import DRAWS, METRICS
from cupcf_cli.results.user_sums import encode_index
from cupcf_cli.text.escaping import sanitize_label


def migrate_files(
    manifest: dict[str, Any], csv_texts: dict[str, str], arrays: dict[str, Array]
) -> tuple[dict[str, Any], dict[str, str], dict[str, Array]]:
    """Return a run directory's manifest, CSV files and arrays as format 2 has them."""
    config = manifest["config"]
    old_labels = [method["label"] for method in manifest["methods"]]
    labels = list(map(sanitize_label, old_labels))
    for old_label, label in zip(old_labels, labels, strict=True):  # Format 1 allowed labels that CSV cannot hold.
        cell = old_label.encode(errors="replace").decode()
        csv_texts = {
            name: text.replace(f"\n{cell},", f"\n{label},").replace(f'\n"{cell}",', f'\n"{label}",')
            for name, text in csv_texts.items()
        }
    is_enabled = {"errors": True, "covered": config["covered"]}
    protocols = [name for name in is_enabled if is_enabled[name]]
    protocols += [name for name in reversed(config["ranking"]) if name != "none"]
    manifest = manifest | {
        "config": config | {"metric": None, "reference": config["reference"] and sanitize_label(config["reference"])},
        "source": manifest.get("source", ""),
        "data": manifest["data"] | {"implicit": False},
        "protocols": protocols,
        "likes": config["like"],
        "lengths": config["top_n"],
        "given": config["given"][0] if len(config["given"]) == 1 else None,
        "train_share": 1.0,
        "choices": [choice | {"method": sanitize_label(choice["method"])} for choice in manifest["choices"]],
        "further_conditions": [],
        "methods": [method | {"label": sanitize_label(method["label"])} for method in manifest["methods"]],
        "rows": {METRICS: _infer_row_count(manifest, csv_texts[METRICS], arrays), DRAWS: config["draws"] * len(labels)},
    }
    index = [[0, label, ["mae", None, None, ""], "errors", row, "pairs", 0] for row, label in enumerate(labels)]
    arrays = {"index": encode_index(index), "errors": arrays["errors"], "pairs": arrays["pairs"][None]}
    return manifest, csv_texts, arrays


def _infer_row_count(manifest: dict[str, Any], text: str, arrays: dict[str, Array]) -> int:
    """Infer how many rows `metrics.csv` must have from the config and the pair counts. Format 1 does not store it."""
    config = manifest["config"]
    method_count = len(manifest["methods"])
    rows = [row for row in csv.reader(io.StringIO(text)) if row][1:]
    profile_rows = [row for row in rows if "[" in row[2]]
    pair_count = sum(float(row[5]) for row in profile_rows if "pairs[" in row[2])
    if profile_rows and pair_count != arrays["pairs"].sum() * method_count:
        raise ValueError(f"{METRICS} is truncated")
    threshold_count = len(config["like"])
    rankings = config["ranking"]
    rows_per_length = 3 * threshold_count * ("test-items" in rankings)
    rows_per_length += (3 * threshold_count + 1) * ("catalogue" in rankings)
    rows_per_fold = 3 + 2 * config["covered"] + rows_per_length * len(config["top_n"])
    expected_count: int = len(profile_rows) + method_count * len(manifest["split"]["folds"]) * rows_per_fold
    # Runs that were merged and then saved kept each member's further errors, whatever their config said.
    is_merged = len(config["methods"]) < method_count and rankings == ["none"]
    return max(expected_count, len(rows)) if is_merged else expected_count
