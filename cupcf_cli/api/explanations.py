"""Tabulate the members and the neighbors' contributions that a prediction or a score consists of."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from cupcf_cli.api.tables import StreamingResult
from cupcf_cli.data.dataset import Dataset
from cupcf_cli.experiment.serving import MemberOutput
from cupcf_cli.models.prediction import Contributions
from cupcf_cli.reporting.table import Batch, Table
from cupcf_cli.text.formatting import format_count

MAX_DISPLAYED_NEIGHBORS = 10
_LEADING_COLUMNS = "user,item,prediction,part,share,part_prediction,start,neighbour,weight,rating,contribution"
_FORMULA_COLUMNS = (
    "side,formula,votes,co_rated,weight_sum,damping,mean,neighbour_mean,deviation,neighbour_deviation,"
    "baseline,neighbour_baseline,scale_min,scale_max"
)
_TERM_DESCRIPTIONS = {
    "mean": "the {side}'s mean rating",
    "deviation": "the standard deviation of the {side}'s ratings",
    "baseline": "what the method bias predicts for this pair",
}
_BACKFILL = MemberOutput("popular", np.nan, np.nan, None, None)


class PairExplanation(NamedTuple):
    """The members' outputs for one pair.

    Attributes:
        score: The score, if the pair is on a list. The members then add up to it, rather than to `prediction`.
        members: Empty for popularity backfill.
    """

    user_id: Any
    item_id: Any
    prediction: float
    score: float | None
    members: list[MemberOutput]


def create_explanation_result(
    dataset: Dataset, summary: Table, explanations: Iterable[PairExplanation]
) -> StreamingResult:
    """Tabulate `explanations`, of which there is one for each row of `summary`, a table of predictions or lists."""
    names = _LEADING_COLUMNS.split(",")
    if "score" in summary.columns:
        names += ["score", "part_score"]
    names += _FORMULA_COLUMNS.split(",")

    def iterate_batches() -> Iterator[Batch]:
        for explanation in explanations:
            records = list(_iterate_records(dataset, explanation))
            yield [[record.get(name) for record in records] for name in names]

    def iterate_display_tables() -> Iterator[Table]:
        yield summary
        for explanation in explanations:
            yield _create_member_table(explanation)
            for member in explanation.members:
                if member.contributions and len(member.contributions.neighbor_indices):
                    yield _create_neighbor_table(dataset, member, is_clipped=explanation.score is None)

    return StreamingResult(Table("", names, iterate_batches()), iterate_display_tables())


def _iterate_records(dataset: Dataset, explanation: PairExplanation) -> Iterator[dict[str, Any]]:
    """Yield a record for each neighbor of each member, or a single one for a member without neighbors."""
    for member in explanation.members or [_BACKFILL]:
        record = {
            "user": explanation.user_id,
            "item": explanation.item_id,
            "prediction": explanation.prediction,
            "score": explanation.score,
            "part": member.label,
            "share": member.weight,
            "votes": member.vote_count,
            "part_score": member.value,
            "part_prediction": None if member.vote_count is None else member.value,
            "scale_min": dataset.scale.low,
            "scale_max": dataset.scale.high,
        }
        neighbors = []
        if contributions := member.contributions:
            record |= {"start": contributions.start, "side": contributions.side, "formula": contributions.formula}
            record |= _get_scalar_terms(contributions)
            neighbors = _list_neighbor_records(dataset, contributions)
        for neighbor in neighbors or [{}]:
            yield record | neighbor


def _create_member_table(explanation: PairExplanation) -> Table:
    title = f"User {explanation.user_id}, item {explanation.item_id}"
    if not explanation.members:
        note = "The method scored too few items, so this one is popularity backfill."
        return Table.from_rows(title, ["part"], [["popular"]], [note])
    if explanation.score is None:
        quantity = "prediction"
        title += f": prediction {explanation.prediction:.4f}"
        note = "The prediction is the sum of share × prediction, clipped to the scale."
    else:
        quantity = "score"
        title += f": score {explanation.score:.4f}"
        note = "The score is the sum of share × score."
    columns: dict[str, list[Any]] = {
        "part": [member.label for member in explanation.members],
        "share": [member.weight for member in explanation.members],
        quantity: [member.value for member in explanation.members],
    }
    if any(member.vote_count is not None for member in explanation.members):
        columns["votes"] = [member.vote_count for member in explanation.members]
    return Table(title, list(columns), [list(columns.values())], [note])


def _create_neighbor_table(dataset: Dataset, member: MemberOutput, is_clipped: bool) -> Table:
    """Tabulate a member's strongest neighbors, with its formula and the formula's terms as notes."""
    contributions = member.contributions
    assert contributions is not None
    records = _list_neighbor_records(dataset, contributions)
    total = contributions.start + contributions.values.sum()
    notes = [f"{contributions.formula} = {total:z.4f}"]
    if is_clipped and not dataset.scale.low <= round(total, 9) <= dataset.scale.high:
        notes[0] += f", which is clipped to {member.value:g}"
    terms = _get_scalar_terms(contributions)
    for name, description in _TERM_DESCRIPTIONS.items():
        if name in terms:
            notes.append(f"{name} = {terms[name]:z.4f}, {description.format(side=contributions.side)}")
    if "weight_sum" in terms:
        notes.append(f"Σ|weight| = {terms['weight_sum']:#.5g}, over {format_count(len(records), 'vote')}")
    if "damping" in terms:
        notes.append(f"damping = {terms['damping']:g}")

    names = [name for name in records[0] if not all(_is_missing(record[name]) for record in records)]
    if remainder := records[MAX_DISPLAYED_NEIGHBORS:]:
        contribution = sum(record["contribution"] for record in remainder)
        records[MAX_DISPLAYED_NEIGHBORS:] = [{"neighbour": f"{len(remainder)} more", "contribution": contribution}]
    return Table.from_rows(
        f"{member.label}: {contributions.start:z.4f} plus these contributions",
        [f"neighbour {contributions.side}", *names[1:]],
        [[record.get(name) for name in names] for record in records],
        notes,
        {"weight": "#.4g", "rating": "g", "contribution": "+.4f"},
    )


def _list_neighbor_records(dataset: Dataset, contributions: Contributions) -> list[dict[str, Any]]:
    """Return a record for each neighbor, by descending absolute weight, or by contribution if a weight is NaN."""
    columns = {
        "weight": contributions.weights,
        "rating": contributions.ratings,
        **{name: term for name, term in contributions.terms.items() if isinstance(term, np.ndarray)},
        "contribution": contributions.values,
    }
    strengths = contributions.values if np.isnan(contributions.weights).any() else contributions.weights
    order = np.argsort(-abs(strengths), kind="stable")
    sorted_columns = [column[order].tolist() for column in columns.values()]
    ids = dataset.original_ids[contributions.side]
    return [
        {
            "neighbour": ids[neighbor],
            **dict(zip(columns, values, strict=True)),
            "title": dataset.item_titles[neighbor] if contributions.side == "item" else None,
        }
        for neighbor, *values in zip(contributions.neighbor_indices[order].tolist(), *sorted_columns, strict=True)
    ]


def _get_scalar_terms(contributions: Contributions) -> dict[str, float]:
    """Return the formula's terms that do not vary by neighbor."""
    return {name: float(term) for name, term in contributions.terms.items() if not isinstance(term, np.ndarray)}


def _is_missing(value: object) -> bool:
    return value is None or value != value
