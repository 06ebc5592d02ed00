"""The protocol choices that papers leave unstated. A protocol variant has one value for each choice."""

import itertools
from collections.abc import Sequence

type Choices = dict[str, tuple[str, ...]]
"""The values of each choice. In the standard choices, the first value is the default."""

METHOD_CHOICES: Choices = {
    "select": ("raters", "global"),
    "negatives": ("keep", "drop"),
    "predictor": ("centred", "weighted"),
}
PREDICTION_CHOICES: Choices = {"training": ("held-out", "others-whole", "leak"), "fallback": ("mean", "skip", "zero")}
ERROR_CHOICES: Choices = {"rounding": ("none", "half-up"), "average": ("pairs", "users")}
TOP_N_CHOICES: Choices = {
    "top_n_rounding": ("half-up", "none", "before-ranking"),
    "top_n_average": ("pooled", "users"),
    "undefined": ("skip", "zero", "one"),
    "min_test_ratings": ("1", "5", "10", "20"),
}
EVALUATION_CHOICES = PREDICTION_CHOICES | ERROR_CHOICES | TOP_N_CHOICES
STANDARD_CHOICES = METHOD_CHOICES | EVALUATION_CHOICES
SPLIT_CHOICES: Choices = {"folds": ("5", "10", "all"), "test_sets": ("all", "one")}
"""The standard choices for shuffled folds. They only sample the training fractions, so they are never identified."""
SPLIT_KEYS = ("split", *SPLIT_CHOICES)
"""The choices that determine the test sets."""

FLAWS = {"training": "leak", "fallback": "zero"}
"""The value of each choice that makes a variant invalid."""

_DESCRIPTIONS = {
    ("select", "raters"): "the k nearest neighbours are selected among each item's raters",
    ("select", "global"): "each user has one set of k neighbours",
    ("negatives", "keep"): "neighbours with negative similarity contribute",
    ("negatives", "drop"): "neighbours with negative similarity are dropped",
    ("predictor", "centred"): "ratings are centred on each user's mean",
    ("predictor", "weighted"): "ratings are averaged without centring",
    ("training", "held-out"): "the whole test fold is held out",
    ("training", "others-whole"): "only the target user's test ratings are held out",
    ("training", "leak"): "similarities were computed from all ratings, including the test set",
    ("fallback", "mean"): "an uncovered pair gets the user's mean",
    ("fallback", "skip"): "an uncovered pair is excluded",
    ("fallback", "zero"): "uncovered pairs were predicted as 0",
    ("rounding", "none"): "errors are computed from unrounded predictions",
    ("rounding", "half-up"): "errors are computed from rounded predictions",
    ("average", "pairs"): "errors are averaged over all pairs",
    ("average", "users"): "errors are averaged for each user first",
    ("top_n_rounding", "half-up"): "predictions are rounded before the threshold T applies",
    ("top_n_rounding", "none"): "the threshold T applies to unrounded predictions",
    ("top_n_rounding", "before-ranking"): "predictions are rounded before they are ranked",
    ("top_n_average", "pooled"): "Top-N counts are pooled over users",
    ("top_n_average", "users"): "Top-N ratios are averaged over users",
    ("undefined", "skip"): "a user's undefined ratio is excluded",
    ("undefined", "zero"): "a user's undefined ratio counts as 0",
    ("undefined", "one"): "a user's undefined ratio counts as 1",
    ("min_test_ratings", "1"): "every user is tested",
}


class ProtocolVariant(frozendict[str, str]):
    """The value of each choice, by name."""

    @property
    def flaws(self) -> list[str]:
        """The values that make this variant invalid."""
        return [value for name, value in FLAWS.items() if self[name] == value]


def enumerate_variants(choices: Choices, names: Sequence[str]) -> list[ProtocolVariant]:
    """Return every combination of the values of the choices in `names`. The last choice varies fastest."""
    combinations = itertools.product(*(choices[name] for name in names))
    return [ProtocolVariant(zip(names, values, strict=True)) for values in combinations]


def is_method_option(name: str) -> bool:
    """Return whether the choice `name` sets an option of the methods."""
    return name not in EVALUATION_CHOICES and name not in SPLIT_KEYS


def describe_choice(name: str, value: str) -> str:
    """Return a clause that explains one value of a choice."""
    if (name, value) in _DESCRIPTIONS:
        return _DESCRIPTIONS[name, value]
    if name == "min_test_ratings":
        return f"only users with {value} test ratings or more are tested"
    return f"{name} is {value}"
