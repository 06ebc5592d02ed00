"""The report's section on why the papers' numbers differ, from the audits that `make tables` saves."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cupcf_cli.errors import RunFolderError
from cupcf_cli.reporting.captions import join_with_and
from cupcf_cli.reporting.condition_tables import ConditionTables
from cupcf_cli.reporting.table import Table

AUDIT_TITLES = {
    "mae": "CUPCF's MAE",
    "table-7": "Table 7, with the MAE",
    "fig-3-nhsm-pip-cos": "Fig. 3: nhsm, pip and cos",
    "fig-3-src": "Fig. 3: src",
    "relativeness": "Relativeness: MAE and RMSE",
}
_VERDICTS = {"sound": "a valid variant fits", "flawed": "only a flawed variant fits", "none": "no variant fits"}


def read_audits(results_directory: Path) -> dict[str, dict[str, Any]]:
    """Read each audit's summary, by the name of its directory."""
    directory = results_directory / "audits"
    try:
        return {name: json.loads((directory / name / "audit.json").read_bytes()) for name in AUDIT_TITLES}
    except (OSError, ValueError) as error:
        raise RunFolderError(f"The report needs the audits in {directory}. Run `make tables`.") from error


def build_audit_section(audits: dict[str, dict[str, Any]], relativeness: ConditionTables) -> Iterator[str | Table]:
    """Yield the paragraphs and tables on what explains each difference, and what stays unexplained."""
    variant_count = sum(audit["readings"] for audit in audits.values())
    yield "## Why the numbers differ"
    yield (
        "[`cupcf audit`](../docs/audit.md) reruns a table under every protocol variant: each combination of the "
        f"choices that its paper leaves unstated. These audits try {variant_count:,} variants in all. With so many, a "
        "near one is a possibility and not a finding, so the `cupcf` config keeps its own variant."
    )
    yield _build_audit_table(audits)
    yield (
        f"**CUPCF's MAE.** {_describe_outcome(audits['mae'], capitalize=True)} The paper says that it predicts for "
        "each user separately in each fold, which `training=others-whole` would express. One number cannot settle that."
    )
    yield f"**Table 7.** {_describe_outcome(audits['table-7'], capitalize=True)}"
    yield "![Table 7 against the spread of the variants](audits/table-7/audit.png)"
    audit = audits["fig-3-nhsm-pip-cos"]
    range_checks = [
        f"{label}'s {value:.3f} is {'inside' if low <= value <= high else 'outside'} its {low:.3f} to {high:.3f}"
        for label, value, low, high in zip(audit["methods"], audit["published"], *audit["sound_range"], strict=True)
    ]
    yield (
        "**The four large improvements of Fig. 3.** These baselines' errors come from two other papers, whose k may "
        f"not be 300, so k is varied too. For nhsm, pip and cos, which share a source: {_describe_outcome(audit)} "
        f"Against the range of the valid variants, {join_with_and(range_checks)}. "
        f"For src: {_describe_outcome(audits['fig-3-src'])}"
    )
    draw_maes = relativeness.condition.get_draw_errors("relativeness")[:, 0]
    published_mae = audits["relativeness"]["published"][0]
    yield (
        f"**The relativeness paper's {published_mae:g}.** By cross-validation, "
        f"{_describe_outcome(audits['relativeness'])} "
        f"The paper's own sample is small enough for chance to matter: {(draw_maes <= published_mae).mean():.1%} of "
        f"our {len(draw_maes)} repetitions have an MAE that low."
    )
    if unexplained_claims := [AUDIT_TITLES[name] for name in audits if audits[name]["verdict"] == "none"]:
        yield f"No variant explains these: {'; '.join(unexplained_claims)}."
    else:
        yield "Some variant fits every claim."
    yield f"Each audit's tables: {', '.join(f'[{name}](audits/{name}/tables.md)' for name in audits)}."


def _build_audit_table(audits: dict[str, dict[str, Any]]) -> Table:
    rows = [
        (
            AUDIT_TITLES[name],
            audit["readings"],
            audit["fitting"],
            _VERDICTS[audit["verdict"]],
            audit["nearest_sound"]["distance"],
            # Audits that were saved before the key `identified` existed identify nothing.
            ", ".join(f"{choice}={value}" for choice, value in audit.get("identified", {}).items()) or "nothing",
        )
        for name, audit in audits.items()
    ]
    headings = ["Claim", "Variants", "That fit", "Verdict", "Distance", "Identified"]
    note = "Distance is the root mean square of the most likely valid variant's differences from the table."
    return Table.from_rows("Audits", headings, rows, [note])


def _describe_outcome(audit: dict[str, Any], capitalize: bool = False) -> str:
    """Give the verdict, and the most likely valid variant."""
    verdict = _VERDICTS[audit["verdict"]]
    if capitalize:
        verdict = verdict.capitalize()
    if audit["fitting"] > 1:
        verdict += f", among {audit['fitting']} that do"
    nearest = audit["nearest_sound"]
    if len(audit["published"]) == 1:
        distance = f"gives {nearest['values'][0]:.4f} against {audit['published'][0]:.4f}"
    else:
        distance = f"is {nearest['distance']:.4f} away"
    return f"{verdict}. The most likely valid one, `{nearest['reading']}`, {distance}."
