"""Convert the manifests of formats 2 to 4 to the current layout.

Format 4 has no `plugin_metrics` or `learning_curves`, and lists the errors by user activity as the protocol
`by-profile`.

Formats 2 and 3 also have no labels, number each seed's folds on from the previous seed's, and hold search spaces and
negatives only as display text. Format 2 also lacks what orders each method's lists and the size of the test set, which
tables then omit. Older runs have at most one `metric`, and no `published_tables`.
"""

import re
from typing import Any

from cupcf_cli.config.fields import Range

_NEGATIVES_ID = re.compile(r"^\d+|[0-9a-f]{8}(?=\)$)")
_DOMAIN_SEPARATOR = re.compile(r",(?=\w+=)")
_RANGE = re.compile(r"([-+.\de]+?)\.\.([-+.\de]+)")
_METHOD_DEFAULTS: dict[str, Any] = {
    "reconstruction": False,
    "sweep": "",
    "point": [],
    "defaults": [],
    "neighbour_rule": "",
    "list_order": "",
    "spec": "",
    "shared_options": {},
    "trial_count": None,
    "min_votes": None,
    "version": "",
}


def migrate_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    """Return `manifest` in the current layout."""
    if manifest["format"] < 4:
        manifest = _migrate_to_format_4(manifest)
    if manifest["format"] < 5:
        further_conditions = list(map(_migrate_condition_to_format_5, manifest["further_conditions"]))
        manifest = _migrate_condition_to_format_5(manifest) | {"further_conditions": further_conditions}
    return manifest


def _migrate_condition_to_format_5(entry: dict[str, Any]) -> dict[str, Any]:
    protocols = [name for name in entry["protocols"] if name != "by-profile"]
    return entry | {"plugin_metrics": [], "learning_curves": [], "protocols": protocols}


def _migrate_to_format_4(manifest: dict[str, Any]) -> dict[str, Any]:
    config = manifest["config"]
    metrics = config["metric"] or []
    return _migrate_condition(manifest, config["seed"]) | {
        "config": config | {"metric": [metrics] if isinstance(metrics, str) else metrics},
        "further_conditions": [_migrate_condition(entry, config["seed"]) for entry in manifest["further_conditions"]],
        "methods": [_METHOD_DEFAULTS | method for method in manifest["methods"]],
        "published_tables": manifest.get("published_tables") or [""] * len(manifest["published"]),
    }


def _parse_negatives_id(description: str) -> str:
    """Extract the count of negatives, or their file's hash, from their description."""
    match = _NEGATIVES_ID.search(description)
    return match[0] if match else description


def _migrate_condition(entry: dict[str, Any], run_seed: int) -> dict[str, Any]:
    split = entry["split"]
    seeds = split.get("seeds", [run_seed])

    def unpack_fold(packed_number: int) -> dict[str, int]:
        seed_index, fold_index = divmod(packed_number - 1, split.get("folds_per_seed", packed_number))
        return {"seed": seeds[seed_index], "fold": fold_index + 1}

    def unpack_row(row: list[Any]) -> list[Any]:
        method, packed_number, *cells = row
        return [method, *unpack_fold(packed_number).values(), *cells]

    labels = {"data": entry["data"]["name"], "given": entry["given"], "train_share": entry["train_share"]}
    folds = list(map(unpack_fold, split["folds"]))
    negatives = split.get("negatives")
    return entry | {
        "labels": {name: value for name, value in labels.items() if value is not None},
        "data": {"core_of": None} | entry["data"],
        "split": {
            "description": split["description"],
            "folds": [fold["fold"] for fold in folds],
            "fold_seeds": [fold["seed"] for fold in folds],
            "fold_fingerprints": split.get("fold_fingerprints") or [""] * len(folds),
            "fingerprint": split["fingerprint"],
            "validation": split.get("validation", "a random tenth of the training ratings"),
            "tested": split.get("tested"),
            "negatives": negatives and {"description": negatives, "id": _parse_negatives_id(negatives)},
            "retests": split.get("retests", 0.0),
        },
        "choices": [
            {"at_edge": [], "search_space": _parse_search_space(choice.get("searched", ""))}
            | choice
            | unpack_fold(choice["fold"])
            for choice in entry["choices"]
        ],
        "trials": list(map(unpack_row, entry.get("trials", ()))),
        "timings": [unpack_row([*row, ""][:5]) for row in entry.get("timings", ())],
    }


def _parse_search_space(text: str) -> list[dict[str, Any]]:
    domains = []
    for assignment in filter(None, _DOMAIN_SEPARATOR.split(text)):
        name, _, values = assignment.partition("=")
        if ends := _RANGE.fullmatch(values):
            is_logarithmic = Range(float(ends[1]), float(ends[2])).is_logarithmic
            domains.append({"name": name, "values": ends.groups(), "range": True, "log": is_logarithmic})
        else:
            domains.append({"name": name, "values": values.split("/"), "range": False, "log": False})
    return domains
