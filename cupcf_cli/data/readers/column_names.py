"""Recognize the meaning of common column names."""

import re
from enum import StrEnum

from cupcf_cli.data.readers.cells import Row, is_number

ROLES = ("user", "item", "rating", "timestamp", "title")

_ID_SUFFIX = "(s|ids?|idx|index|no|number|key)?"
_USER = (
    "(user|customer|cust|reviewer|member|rater|person|reader|profile|visitor|student|respondent|participant"
    "|critic|viewer)"
)
_ITEM = (
    "(item|movie|film|product|book|anime|joke|song|track|game|business|recipe|artist|show|restaurant|course|album"
    "|article)"
)
_ROLE_PATTERNS = {  # In order of precedence.
    "user": (
        "users?(id)?|uid",
        f"{_USER}{_ID_SUFFIX}|u",
        f"{_USER}name",
        "(buyer|shopper|client|account)id",
        "(user)?session(id|key)?",
    ),
    "item": (
        "(item|movie)s?(id)?|iid",
        f"{_ITEM}{_ID_SUFFIX}|asin|isbn|mid|i",
        "parentasin",
        f"{_ITEM}?sku{_ID_SUFFIX}",
        f"{_ITEM}?(title|name)",
    ),
    "rating": (
        "ratings?",
        f"({_ITEM}|user|review|your|my|overall)(rating|score)|stars?|starrating|score|overall|rate|r",
        "value|grade|vote",
    ),
    "timestamp": (
        "timestamps?|unix(review)?time",
        "time|date|datetime|ts|(rated|created)(at|on)|(rating|review|event)(date|time)|daterated",
        "(order|purchase|invoice|transaction)(date|time)",
    ),
    "title": (f"{_ITEM}?title",),
}


class NamePattern(StrEnum):
    """Regular expressions for names that do not give a role, but rule some out or identify a matrix's axes."""

    ROW_NUMBER = "|index|id|row(id|num|number)?|unnamed0|x|no|sn"
    ID = r"\w*(id|ids|code|key|sku|session|uri|url)"
    QUANTITY = "quantity|qty"
    COUNT = (
        "(play|listen|click|view|visit|purchase|checkin|watch)(s|count|time)|(num|n)(plays|clicks|views|visits)"
        f"|counts?|freq(uency)?|{QUANTITY}|hours(played)?"
    )
    OUTCOME = (
        "(is|has|was|did)?(click(ed)?|purchased?|bought|buy|liked?|watched|viewed|played|listened|booked|booking"
        "|converted|conversion|interacted|interaction|relevant|positive|label|target|response|reward|outcome|y)"
    )
    NEGATIVE_OUTCOME = "(is|has|was)?(skip(ped)?|disliked?|returned|refunded|cancell?ed|hidden|dismissed|negative)"
    EVENT_COLUMN = "(event|action|behaviou?r)(type|name)?|(interaction|activity)?type"
    EVENT_TYPE = (
        "(page|product|item|detail)?(view|click)(s|ed|item)?|pv|impressions?|(add(ed)?to|removefrom)?(cart|basket)s?"
        "|(addto)?wishlist|fav(ou?rite)?|(begin)?checkout|purchase[sd]?|buys?|order(s|ed)?|transactions?"
    )
    METADATA = (
        "(release|birth|pub|publication)?(year|month|day|hour|week)|age|gender|sex|occupation|zip(code)?|country|city"
        "|price|genres?|category|duration|runtime|email(address)?|timestamp|date"
        "|(n|num|numberof|total)?(ratings|rated|votes)|ratings?count"
    )
    METADATA_DATE = r"\w*(birth|dob|release|publi|regist|signup|join)\w*"
    TOTAL = "(grand|sub|row|column)?(totals?|sum|average|avg|mean)(rating)?"
    USER_LABEL = rf"{_USER}\w{{0,6}}|u[0-9]+"
    ITEM_LABEL = rf"{_ITEM}\w{{0,6}}|titles?|[im][0-9]+"

    # The columns of feature tables and trust links.
    ENTITY_ID = f"({_USER}|{_ITEM}|u|i)?id|user|item"
    ROW_COUNTER = "|index|row(id|num|number)?|unnamed0"
    TITLE = f"({_USER}|{_ITEM}|original|english|first|last|full|display)?(title|name)"
    FREE_TEXT = (
        rf"({_ITEM}|short|long)?(description|desc|overview|summary|synopsis|plot|text|abstract|tagline|bio|comments?)"
        r"|\w*(url|link|email)\w?"
    )
    CATEGORY = "gender|sex|occupation|zip(code)?|post(al)?code|genres?|category|categories|tags|region|cluster|isbn"
    TAGS = "genres|tags|keywords"
    AGE_OR_YEAR = r"age|\w*year"
    TRUSTER = "(trust[eo]r|source|src|from|follower)(user)?(id)?"
    TRUSTEE = "(trustee|trusted|target|dst|to|followee|friend)(user)?(id)?"
    WEIGHT = "weight|trust(value|score|rating|level)?|value|score|rating|strength"

    def matches(self, name: str) -> bool:
        return re.fullmatch(self.value, _normalize_name(name)) is not None


def _normalize_name(name: str) -> str:
    return re.sub(r":(token|float)$|\([^()]*\)|[\W_]", "", name[:100].lower())


def find_named_roles(header: Row) -> dict[str, list[int]]:
    """Return the indices of the cells of `header` that name each role."""
    names = list(map(_normalize_name, header))
    indices_by_role = {}
    for role, patterns in _ROLE_PATTERNS.items():
        for pattern in patterns:
            if indices := [index for index, name in enumerate(names) if re.fullmatch(pattern, name)]:
                indices_by_role[role] = indices
                break
    return indices_by_role


def is_known_header(row: Row) -> bool:
    """Return whether `row` names at least two roles. A sentence that mentions users or ratings does not."""
    if len(row) < 2 or not row[1] or any(map(is_number, row)):
        return False
    return len(find_named_roles(row).keys() - {"title"}) >= 2


def is_axis_label(corner: str) -> bool:
    """Return whether `corner` is empty or names users or items, as the top left cell of a matrix does."""
    row_axis = get_row_axis_name(corner)
    names_entity = NamePattern.USER_LABEL.matches(row_axis) or NamePattern.ITEM_LABEL.matches(row_axis)
    return names_entity or corner.lower() in ("", "name")


def get_row_axis_name(corner: str) -> str:
    """Return the first part of a top left cell such as "user/movie", which names the rows."""
    return re.split(r"[/\\]", corner)[0]


def is_range_header(row: Row) -> bool:
    """Return whether `row` is 0, 1, 2 and so on, optionally after an empty cell."""
    numbers = row if row[0] else row[1:]
    return len(numbers) > 1 and numbers == list(map(str, range(len(numbers))))
