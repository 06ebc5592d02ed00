"""The verdict of an audit, in three sentences for a review. A fit proves nothing of a paper, so none accuses."""

import math
from itertools import compress

from cupcf_cli.auditing.inference import AuditResult
from cupcf_cli.auditing.variants import FLAWS, STANDARD_CHOICES, describe_choice
from cupcf_cli.reporting.captions import join_with_and

_NO_VALID_VARIANT = "We tried no valid protocol variant, so one may well fit."


def format_verdict(result: AuditResult) -> str:
    """State what fits, what the table identifies, and what does not follow from that."""
    cell_count = len(result.grid.cells)
    table = f"the {cell_count:,} published values" if cell_count > 1 else "the published value"
    total = f"{len(result.variants):,} that we tried"
    match result.verdict:
        case "sound":
            valid_count = int((result.fit_mask & result.valid_mask).sum())
            sentences = [
                f"A valid protocol variant fits {table} to within sampling error ({valid_count:,} of the {total}).",
                _describe_identified_choices(result),
                "A fit is a possible explanation, not proof of what the authors did.",
            ]
        case "flawed":
            has_valid_variant = result.valid_mask.any()
            sentences = [
                f"No valid protocol variant fits {table}, of the {total}." if has_valid_variant else _NO_VALID_VARIANT,
                f"The values would be explained if {_describe_flaws(result)}.",
                "That is one possible explanation, not evidence of what the authors did, and their code or a fuller "
                "description of the protocol would settle it.",
            ]
        case "none":
            sentences = [
                f"No protocol variant fits {table}, of the {total}.",
                _describe_best_valid_variant(result),
                "That does not imply an error, since the difference may come from something that we did not try, such "
                "as other data, another k or another formula.",
            ]
    return " ".join(sentences)


def _describe_best_valid_variant(result: AuditResult) -> str:
    if not result.valid_mask.any():
        return _NO_VALID_VARIANT
    distance = result.distances[result.best_valid_index]
    if math.isnan(distance):
        return "Every valid variant leaves some value undefined."
    return f"The most likely valid one is off by {distance:.4f} (root mean square)."


def _describe_identified_choices(result: AuditResult) -> str:
    if len(result.grid.cells) == 1:
        return "A single number cannot identify a variant, since many can produce it."
    departures = [
        describe_choice(name, value)
        for name, value in result.identified.items()
        if name not in STANDARD_CHOICES or value != STANDARD_CHOICES[name][0]
    ]
    if departures:
        return f"In every variant that is not clearly less likely, {join_with_and(departures)}."
    if result.identified:
        return "The values identify no departure from the default protocol."
    return "The values do not identify any choice of protocol."


def _describe_flaws(result: AuditResult) -> str:
    """Describe the flaws that all plausible variants have, or else those that any of them has."""
    variants = list(compress(result.variants, result.plausible_mask))
    flaws = {describe_choice(name, value): [row[name] == value for row in variants] for name, value in FLAWS.items()}
    shared_flaws = [description for description, mask in flaws.items() if all(mask)]
    return " and ".join(shared_flaws) or ", or if ".join(
        description for description, mask in flaws.items() if any(mask)
    )
