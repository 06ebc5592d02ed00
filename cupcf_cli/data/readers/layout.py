"""The columns that an input must have, and the layout in which it has them."""

from dataclasses import dataclass, field
from typing import NamedTuple

LONG = "long"
"""One row for each interaction. The other shapes are values of the `columns` option."""
MATRIX = "matrix"
USERS_MATRIX = "users-matrix"
ITEMS_MATRIX = "items-matrix"
BARE_MATRIX = "bare-matrix"
LISTS = "lists"
BASKETS = "baskets"
MATRIX_SHAPES = (MATRIX, USERS_MATRIX, ITEMS_MATRIX, BARE_MATRIX)
LIST_SHAPES = (LISTS, BASKETS)


class ExpectedSchema(NamedTuple):
    """The id columns that a kind of input requires, and whether it may have ratings."""

    id_roles: tuple[str, ...]
    allows_rating: bool


RATINGS_SCHEMA = ExpectedSchema(("user", "item"), allows_rating=True)
PAIRS_SCHEMA = ExpectedSchema(("user", "item"), allows_rating=False)
PROFILE_SCHEMA = ExpectedSchema(("item",), allows_rating=True)


@dataclass(frozen=True)
class Layout:
    """How a table's cells are interpreted.

    Attributes:
        shape: `LONG`, or one of `MATRIX_SHAPES` or `LIST_SHAPES`.
        has_header: Whether the first row is a header.
        roles: In the long format, the column index of each role.
        note: What was assumed, for the user.
        is_explicit: Whether the `columns` option gave the layout.
        has_named_ids: Whether the header names both the user and the item column.
    """

    shape: str
    has_header: bool
    roles: dict[str, int] = field(default_factory=dict)
    note: str = ""
    is_explicit: bool = False
    has_named_ids: bool = False
