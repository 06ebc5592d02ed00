"""Hints for unknown names: what other tools' names are called here, and corrections of typos.

Names of algorithms are short and alike, so the similarity ratio in `suggest_similar` would offer `msd` for `svd`.
"""

import re
from collections.abc import Collection
from enum import Enum
from typing import NamedTuple
lazy from difflib import SequenceMatcher

from cupcf_cli.config.suggestions import suggest_similar
from cupcf_cli.errors import Message, Parameter
from cupcf_cli.text.formatting import quote_value

MIN_LENGTH_FOR_TRANSPOSITION = 4
MIN_LENGTH_FOR_ANY_EDIT = 6
"""Shorter words are often acronyms, in which one letter makes another algorithm."""


class NameKind(Enum):
    """What a name refers to. A setting is a flag, a config key or a keyword of the API."""

    METHOD = "method"
    OPTION = "option"
    SETTING = "setting"
    METRIC = "metric"
    COMMAND = "command"


class ForeignName(NamedTuple):
    """Other tools' spellings of one concept, and its name here. `remark` states any difference."""

    kind: NameKind
    spellings: tuple[str, ...]
    local_name: str
    remark: Message = ""


FOREIGN_NAMES = (
    ForeignName(NameKind.METHOD, ("pcc",), "pearson"),
    ForeignName(NameKind.METHOD, ("cpcc", "constrained-pearson"), "cpc"),
    ForeignName(NameKind.METHOD, ("spearman", "srcc"), "src"),
    ForeignName(NameKind.METHOD, ("acos",), "adjusted-cosine"),
    ForeignName(NameKind.METHOD, ("ubcf", "user-cf"), "user-knn", "Any measure, such as 'cosine', is user-based too."),
    ForeignName(NameKind.METHOD, ("ibcf", "item-cf"), "item-knn", "Any measure is item-based with side=item."),
    ForeignName(NameKind.METHOD, ("knn",), "user-knn", "The item-based method is 'item-knn'."),
    ForeignName(
        NameKind.METHOD,
        ("svd",),
        "mf",
        "It is a biased matrix factorization like Surprise's SVD, but fitted by alternating least squares. "
        "A truncated SVD for ranking is 'pure-svd'.",
    ),
    ForeignName(NameKind.METHOD, ("svd++",), "svdpp"),
    ForeignName(NameKind.METHOD, ("nmf",), "non-negative-mf"),
    ForeignName(NameKind.METHOD, ("als",), "ials", "Alternating least squares on explicit ratings is 'mf'."),
    ForeignName(NameKind.METHOD, ("wrmf", "wmf"), "ials"),
    ForeignName(NameKind.METHOD, ("bpr-mf",), "bpr"),
    ForeignName(NameKind.METHOD, ("ease-r",), "ease"),
    ForeignName(NameKind.METHOD, ("most-popular", "most-pop", "top-pop"), "popular"),
    ForeignName(NameKind.OPTION, ("regularization", "regularisation", "reg"), "penalty"),
    ForeignName(NameKind.OPTION, ("iterations", "n_epochs", "rounds", "sweeps"), "epochs"),
    ForeignName(NameKind.OPTION, ("patience",), "early_stopping_epochs"),
    ForeignName(NameKind.OPTION, ("lr", "rate"), "learning_rate"),
    ForeignName(NameKind.OPTION, ("alpha0",), "unobserved"),
    ForeignName(
        NameKind.OPTION, ("topk",), "k", t"It counts neighbours. The length of the lists is {Parameter('top_n', 'N')}."
    ),
    ForeignName(NameKind.OPTION, ("random_state",), "seed"),
    ForeignName(NameKind.SETTING, ("random_state",), "seed"),
    ForeignName(
        NameKind.SETTING,
        ("test_size",),
        "holdout",
        t"It splits by time, unless {Parameter('split', 'per-user')} asks for a random fraction of each user's rows.",
    ),
    ForeignName(NameKind.SETTING, ("n_splits",), "folds"),
    ForeignName(NameKind.SETTING, ("n_jobs",), "jobs", "It changes no result, so it is not a config key."),
    ForeignName(NameKind.SETTING, ("min_interactions",), "core", "It filters both users and items."),
    ForeignName(NameKind.SETTING, ("relevance_threshold",), "like"),
    ForeignName(NameKind.METRIC, ("hr", "hit", "hit_ratio"), "hit_rate"),
    ForeignName(
        NameKind.COMMAND, ("recommend",), "predict", t"With {Parameter('top', 'N')} it lists each user's top N items."
    ),
)


def get_foreign_name_hint(name: str, kind: NameKind, known_names: Collection[str] = ()) -> Message:
    """Say what another tool's `name` is in cupcf, or that it has no equivalent. Return "" for an unlisted name.

    Args:
        name: The unknown name. Case, hyphens and underscores are ignored.
        kind: What the user gave it as. Options and settings are easily confused, so each falls back to the other.
        known_names: The valid methods or options, for those kinds.
    """
    entries = {
        entry.kind: entry for entry in FOREIGN_NAMES if _normalize_name(name) in map(_normalize_name, entry.spellings)
    }
    entry = entries.get(kind)
    if kind in (NameKind.OPTION, NameKind.SETTING):
        entry = entry or entries.get(NameKind.OPTION) or entries.get(NameKind.SETTING)
    if entry is None:
        return ""
    if entry.kind is NameKind.METHOD and entry.local_name not in known_names:
        return t"cupcf has no equivalent of {quote_value(name)}. {Parameter('plugins', 'FILE')} adds your own method."
    if entry.kind is NameKind.SETTING:
        hint = t"Use {Parameter(entry.local_name)} instead."
    elif kind is NameKind.SETTING:
        example = Parameter("options", f"{entry.local_name}=VALUE")
        hint = t"Use the method option '{entry.local_name}' instead, as in {example}."
    elif kind is NameKind.OPTION and entry.local_name not in known_names:
        hint = t"Methods that have this option call it '{entry.local_name}'."
    else:
        hint = t"Use '{entry.local_name}' instead."
    return t"{hint} {entry.remark}" if entry.remark else hint


def format_name_hint(name: str, kind: NameKind, known_names: Collection[str], fallback: Message = "") -> Message:
    """Return the hint for `name`, or else the correction of a typo, or else `fallback` or all of `known_names`."""
    if hint := get_foreign_name_hint(name, kind, known_names):
        return hint
    if kind in (NameKind.METHOD, NameKind.METRIC):
        return suggest_typo_correction(name, known_names, fallback)
    return suggest_similar(name, known_names, fallback)


def suggest_typo_correction(name: str, known_names: Collection[str], fallback: Message = "") -> Message:
    """Like `suggest_similar`, but offer only a name that differs in case, in separators, or by one typing error."""
    respellings = [candidate for candidate in known_names if _normalize_name(candidate) == _normalize_name(name)]
    if matches := respellings or [candidate for candidate in known_names if _has_one_typo(name, candidate)]:
        return f"Did you mean '{matches[0]}'?"
    return fallback or f"Choose from: {', '.join(known_names)}."


def _split_words(name: str) -> list[str]:
    return re.split(r"[-_ ]", name.lower())


def _normalize_name(name: str) -> str:
    return "".join(_split_words(name))


def _has_one_typo(name: str, known_name: str) -> bool:
    words = _split_words(name)
    known_words = _split_words(known_name)
    if len(words) != len(known_words):
        return False
    differing_pairs = [pair for pair in zip(words, known_words, strict=True) if pair[0] != pair[1]]
    return len(differing_pairs) == 1 and _is_mistyped_word(*differing_pairs[0])


def _is_mistyped_word(word: str, known_word: str) -> bool:
    if len(known_word) < MIN_LENGTH_FOR_TRANSPOSITION:
        return False
    for index in range(1, len(known_word)):
        prefix = known_word[: index - 1]
        first = known_word[index - 1]
        second = known_word[index]
        suffix = known_word[index + 1 :]
        if word in (prefix + second + first + suffix, prefix + first + second + second + suffix):
            return True
    if len(known_word) < MIN_LENGTH_FOR_ANY_EDIT or word[:1] != known_word[0]:  # That suggests another algorithm.
        return False
    edits = [
        (word[start:end], known_word[known_start:known_end])
        for tag, start, end, known_start, known_end in SequenceMatcher(None, word, known_word).get_opcodes()
        if tag != "equal"
    ]
    return len(edits) == 1 and all(re.fullmatch("[a-z]?", text) for text in edits[0])
