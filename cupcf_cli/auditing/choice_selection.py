"""Select the choices that an audit tries, from the table's metrics, the methods, the split and `vary`."""

from collections.abc import Sequence

from cupcf_cli.auditing.evaluation import list_free_options
from cupcf_cli.auditing.variants import (
    ERROR_CHOICES,
    EVALUATION_CHOICES,
    SPLIT_CHOICES,
    SPLIT_KEYS,
    STANDARD_CHOICES,
    TOP_N_CHOICES,
    Choices,
    ProtocolVariant,
    enumerate_variants,
)
from cupcf_cli.config.name_hints import NameKind, format_name_hint
from cupcf_cli.config.suggestions import suggest_similar
from cupcf_cli.errors import ConfigError, Parameter
from cupcf_cli.experiment.planner import Plan
from cupcf_cli.experiment.setting_validation import validate_setting
from cupcf_cli.models.base import NamedMethod, Task
from cupcf_cli.models.composite import get_base_methods
from cupcf_cli.models.knn.method import Neighbours
from cupcf_cli.results.records import MetricValue
from cupcf_cli.splitting.kfold import KFoldSplitter
from cupcf_cli.text.formatting import quote_value


def select_choices(cells: Sequence[MetricValue], methods: Sequence[NamedMethod], varied_choices: Choices) -> Choices:
    """Return all choices but the split's. Those for a kind of metric that `cells` lack have only their default."""
    _validate_varied_choices(varied_choices, methods)
    choices = dict(STANDARD_CHOICES)
    if all(cell.key.top_n for cell in cells):
        choices |= {name: values[:1] for name, values in ERROR_CHOICES.items()}
    if not any(cell.key.top_n for cell in cells):
        choices |= {name: values[:1] for name, values in TOP_N_CHOICES.items()}
    for name, unsupported_value in get_unsupported_values(methods, varied_choices).items():
        choices[name] = tuple(value for value in choices[name] if value != unsupported_value)
    return choices | {name: values for name, values in varied_choices.items() if name not in SPLIT_KEYS}


def get_unsupported_values(methods: Sequence[NamedMethod], varied_choices: Choices) -> dict[str, str]:
    """Return the values of standard choices that cannot be applied to all of `methods`."""
    base_methods = get_base_methods([named.method for named in methods], Task.RATING_PREDICTION)
    sides = {method.side for method in base_methods if isinstance(method, Neighbours)}
    if "item" in {*sides, *varied_choices.get("side", ())} and "training" not in varied_choices:
        return {"training": "others-whole"}  # It would need separate item similarities for each test user.
    return {}


def enumerate_splits(
    plans: Sequence[Plan], cells: Sequence[MetricValue], varied_choices: Choices
) -> list[list[ProtocolVariant]]:
    """Return each plan's combinations of the `SPLIT_KEYS`. A key that does not apply to its splitter is empty."""
    splits_by_plan = []
    for plan, split_name in zip(plans, varied_choices.get("split", [""]), strict=True):
        splitter = plan.folds[0].splitter
        choices: Choices = dict.fromkeys(SPLIT_CHOICES, ("",))
        if "folds" in splitter.config_keys and len(plan.folds) > 1:
            choices = {"folds": (str(plan.config.split.folds),), "test_sets": ("all",)}
            allows_leave_one_out = isinstance(splitter, KFoldSplitter) and not any(cell.key.top_n for cell in cells)
            if isinstance(splitter, KFoldSplitter):
                fold_counts = [folds for folds in SPLIT_CHOICES["folds"] if folds != "all" or allows_leave_one_out]
                choices = SPLIT_CHOICES | {"folds": tuple(dict.fromkeys([*choices["folds"], *fold_counts]))}
            choices |= {name: varied_choices[name] for name in SPLIT_CHOICES if name in varied_choices}
            if "all" in choices["folds"] and not allows_leave_one_out:
                raise ConfigError(t"{Parameter('vary')}: folds=all needs shuffled folds and no Top-N values.")
        splits = enumerate_variants(choices | {"split": (split_name,)}, SPLIT_KEYS)
        # Leave-one-out has no single split: that would test one rating.
        splits_by_plan.append([split for split in splits if (split["folds"], split["test_sets"]) != ("all", "one")])

    for name in SPLIT_CHOICES:
        tried_values = {split[name] for splits in splits_by_plan for split in splits}
        if missing_values := [value for value in varied_choices.get(name, ()) if value not in tried_values]:
            raise ConfigError(t"{Parameter('vary')}: {name}={missing_values[0]} does not apply to this split.")
    return splits_by_plan


def _validate_varied_choices(varied_choices: Choices, methods: Sequence[NamedMethod]) -> None:
    allowed_names = [*STANDARD_CHOICES, *SPLIT_KEYS, *(*list_free_options(named) for named in methods)]
    enumerated_choices = EVALUATION_CHOICES | SPLIT_CHOICES  # The config and the methods validate the other values.
    for name, values in varied_choices.items():
        if name not in allowed_names:
            hint = format_name_hint(
                name, NameKind.OPTION, allowed_names, "An option that a method specifies or tunes is fixed."
            )
            raise ConfigError(
                t"{Parameter('vary')}: {quote_value(name)} is neither a protocol choice nor a free option of these "
                t"methods. {hint}"
            )
        for value in values:
            if value in enumerated_choices.get(name, values) or (name == "min_test_ratings" and value.isdecimal()):
                continue
            if name != "folds" or not value.isdecimal():
                hint = suggest_similar(value, enumerated_choices[name])
                raise ConfigError(t"{Parameter('vary')}: {name} cannot be {quote_value(value)}. {hint}")
            if validate_setting("folds", value, t"{Parameter('vary')}: folds") == 1:
                raise ConfigError(
                    t"{Parameter('vary')}: folds must be at least 2. For a single split, use test_sets=one."
                )
