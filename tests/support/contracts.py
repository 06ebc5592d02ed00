"""Datasets, method and splitter lists, and assertions for the contract tests.

The contracts use only the documented interfaces: `import cupcf_cli as cf`, the plug-in API and the command line.
"""

import io
import tempfile
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cupcf_cli as cf
from support.samples import NEURAL_NAMES, create_side_information

USER_COUNT = 24
ITEM_COUNT = 20
LIST_LENGTH = 5
FIRST_TIMESTAMP = 1_600_000_000
SECONDS_PER_DAY = 86_400
FEEDBACK_TYPES = ["explicit", "implicit"]

# The last user and the last item have no features.
SIDE_INFORMATION = create_side_information(range(1, USER_COUNT), range(101, 100 + ITEM_COUNT))

SPLITTER_SETTINGS = {
    "shuffled": {"split": "shuffled", "folds": 2},
    "official": {"split": "official", "folds": 3, "only_fold": 1},
    "files": {},  # `create_settings` adds the test file.
    "time": {"split": "time"},
    "leave-one-out": {"split": "leave-one-out"},
    "per-user": {"split": "per-user"},
    "per-user-time": {"split": "per-user-time"},
    "given": {"given": 3, "folds": 2, "only_fold": 1},
    "held-out-users": {"test_users": 6},
    "held-out-items": {"split": "held-out-items", "holdout": 0.4},
    "time-windows": {"split": "time", "folds": 2, "holdout": 0.15, "target": "last"},
    "time-repeats": {"split": "time", "allow_repeats": True},  # `create_settings` adds repeated pairs.
}
HISTORY_SPLITTERS = ["held-out-users", "time-windows"]

# Read at import, before any test declares a plug-in.
BUILTIN_NAMES = [name for name in cf.list_methods().method if name not in NEURAL_NAMES]

# The specifications that stand for a registered name. `file` needs an exported file and has its own contract.
METHOD_SPECS = {
    "blend": [
        "blend:of=jaccard+popular",
        "blend:of=cosine+popular,weights=learned",
        "blend:of=cosine+popular,weights=0.3",
    ],
    "bayes-mf": ["bayes-mf", "bayes-mf:features=use"],
    "ials": ["ials", "ials:factors=4,epochs=auto,max_epochs=3"],
    "ease": ["ease", "ease:features=use"],
    "cupcf-plus": ["cupcf-plus", "cupcf-plus:features=use"],
    "cosine": ["cosine", "cosine:side=item,k=5", "cosine:k=2/8,tune=ndcg@5"],
    "pearson": ["pearson", "pearson:k=2/8,tune=mae", "pearson:rank=prediction,k=5"],
    "file": [],
}

KEY_COLUMNS = ["method", "fold", "metric", "threshold", "top_n", "trial", "epoch", "user", "item", "neighbour", "rank"]
TEXT_COLUMNS = dict.fromkeys(["method", "user", "item", "neighbour"], str)

parametrize_feedback = pytest.mark.parametrize("feedback", FEEDBACK_TYPES)
parametrize_splitter = pytest.mark.parametrize("splitter", SPLITTER_SETTINGS)


@dataclass(frozen=True)
class Outputs:
    """The tables of one evaluation. `predictions` is None if the data is implicit."""

    metrics: pd.DataFrame
    choices: pd.DataFrame
    trials: pd.DataFrame
    learning_curves: pd.DataFrame
    lists: pd.DataFrame
    predictions: pd.DataFrame | None
    results: cf.Results

    def get_tables(self):
        """Return the tables by name, in the order in which a run computes them."""
        names = ["learning_curves", "trials", "choices", "predictions", "lists", "metrics"]
        tables = {name: getattr(self, name) for name in names}
        return {name: table for name, table in tables.items() if table is not None}


def create_interactions(feedback, has_tied_timestamps=True):
    """Create a small dataset in random row order, with text ids.

    User 1 gives one constant rating, the last user has one row, and the last item has one row.
    With `has_tied_timestamps`, all rows fall on 12 days, so most users have several rows with one timestamp.
    """
    generator = np.random.default_rng(0)
    affinity = generator.normal(size=(USER_COUNT, 2)) @ generator.normal(size=(2, ITEM_COUNT))
    ratings = np.clip(np.rint(3.3 + affinity + generator.normal(scale=0.7, size=affinity.shape)), 1, 5)
    ratings[0] = 4
    is_observed = generator.random(affinity.shape) < np.linspace(0.75, 0.3, ITEM_COUNT)
    is_observed[-1] = np.arange(ITEM_COUNT) == 0
    is_observed[:, -1] = np.arange(USER_COUNT) == 1
    users, items = generator.permutation(np.argwhere(is_observed)).T
    days = generator.permutation(len(users))
    if has_tied_timestamps:
        days %= 12
    days[users == USER_COUNT - 1] = -1  # A user who first appears in the test period has a separate test.
    interactions = pd.DataFrame(
        {
            "user": (users + 1).astype(str),
            "item": (items + 101).astype(str),
            "rating": ratings[users, items].astype(int),
            "timestamp": FIRST_TIMESTAMP + SECONDS_PER_DAY * days,
        }
    )
    if feedback == "implicit":
        return interactions.drop(columns="rating")
    return interactions


def create_interactions_with_special_ids():
    """Create explicit data whose ids a CSV writer must quote or escape, or a reader could parse as another type."""
    special_ids = ["=a", "'=a", "''=a", "'a", "+a", "@a", "-a", "-7", "70", "070", "70.0", "a,b", 'a"b', "true", "é"]
    interactions = create_interactions("explicit")
    return interactions.assign(
        user=interactions.user.replace({str(number): text for number, text in enumerate(special_ids, 1)}),
        item=interactions.item.replace({str(number): text for number, text in enumerate(special_ids, 101)}),
    )


@cache
def list_method_specs(feedback):
    """List a specification of every registered method that accepts this feedback type."""
    specs = [spec for name in BUILTIN_NAMES for spec in METHOD_SPECS.get(name, [name])]
    if feedback == "explicit":
        return specs
    return [spec for spec in specs if accepts_implicit_feedback(spec)]


def accepts_implicit_feedback(spec):
    """Return whether the method fits implicit data. Any error other than the documented rejection propagates."""
    try:
        cf.fit(spec, create_interactions("implicit"), lazy=True, quiet=True, **SIDE_INFORMATION)
    except cf.ConfigError as error:
        if "implicit" not in str(error):
            raise
        return False
    return True


def partition_method_specs(feedback, splitter):
    """Assign each method to one splitter, for the contracts whose full product would be slow."""
    splitter_index = list(SPLITTER_SETTINGS).index(splitter)
    return list_method_specs(feedback)[splitter_index :: len(SPLITTER_SETTINGS)]


def create_settings(feedback, splitter, interactions=None):
    """Create the keywords of `cf.evaluate` and `cf.split` that select the data and the splitter."""
    if interactions is None:
        interactions = create_interactions(feedback)
    if splitter == "files":
        is_test = np.arange(len(interactions)) % 5 == 0
        return {"data": interactions[~is_test], "test": interactions[is_test], **SIDE_INFORMATION}
    if splitter == "time-repeats":
        repeats = interactions[::5].assign(timestamp=lambda rows: rows.timestamp + 2 * SECONDS_PER_DAY)
        interactions = pd.concat([interactions, repeats], ignore_index=True)
    return {"data": interactions, **SPLITTER_SETTINGS[splitter], **SIDE_INFORMATION}


def create_metric_settings(feedback):
    """Create the keywords that measure every protocol, whichever methods a run has."""
    ranking = ["catalogue"] if feedback == "implicit" else ["test-items", "catalogue"]
    return {"ranking": ranking, "top_n": LIST_LENGTH}


def run_evaluation(feedback, **settings):
    """Call `cf.evaluate`, and return its tables and exported files."""
    with tempfile.TemporaryDirectory() as directory:
        lists_path = Path(directory, "lists.csv")
        predictions_path = Path(directory, "predictions.csv") if feedback == "explicit" else None
        settings = create_metric_settings(feedback) | {"jobs": 1} | SIDE_INFORMATION | settings
        results = cf.evaluate(lists=lists_path, predictions=predictions_path, quiet=True, **settings)
        predictions = read_csv(predictions_path) if predictions_path else None
        return Outputs(
            results.metrics,
            results.choices,
            results.trials,
            results.learning_curves,
            read_csv(lists_path),
            predictions,
            results,
        )


@cache
def get_reference_outputs(feedback, splitter):
    """Evaluate every method through the API, once for each process. Callers must not modify the tables."""
    return run_evaluation(feedback, methods=list_method_specs(feedback), **create_settings(feedback, splitter))


def select_methods(outputs, labels):
    """Restrict every table of an evaluation to these method labels."""
    tables = {name: table[table.method.isin(labels)] for name, table in outputs.get_tables().items()}
    return replace(outputs, **tables)


def read_csv(source):
    """Read one of the CSV outputs, with ids and labels as text."""
    return pd.read_csv(source, dtype=TEXT_COLUMNS, keep_default_na=False, na_values=[""])


def create_arguments(settings):
    """Convert API keywords to command-line arguments. Each DataFrame is written to the working directory."""
    arguments = []
    for key, value in settings.items():
        flag = "--method" if key == "methods" else f"--{key.replace('_', '-')}"
        if isinstance(value, pd.DataFrame):
            value.to_csv(f"{key}.csv", index=False)
            arguments += [flag, f"{key}.csv"]
        elif value is True:
            arguments.append(flag)
        else:
            for element in value if isinstance(value, list) else [value]:
                arguments += [flag, str(element)]
    return arguments


def find_differences(actual, expected, tolerance=1e-9):
    """Return the rows that differ between two tables, joined on their key columns."""
    assert list(actual.columns) == list(expected.columns)
    if actual.equals(expected):
        return actual[:0]
    actual = normalize_table(actual)
    expected = normalize_table(expected)
    keys = [column for column in KEY_COLUMNS if column in expected]
    joined = actual.merge(expected, "outer", keys, suffixes=("_actual", "_expected"), indicator=True, validate="1:1")
    is_different = joined["_merge"] != "both"
    for column in expected.columns.difference(keys):
        left = joined[f"{column}_actual"]
        right = joined[f"{column}_expected"]
        if pd.api.types.is_float_dtype(left) and pd.api.types.is_float_dtype(right):
            is_different |= ~np.isclose(left, right, rtol=tolerance, atol=tolerance, equal_nan=True)
        else:
            is_different |= (left != right) & ~(left.isna() & right.isna())
    return joined[is_different]


def normalize_table(table):
    """Give a table the types that it has after a round trip through CSV."""
    return read_csv(io.StringIO(table.to_csv(index=False)))


def assert_tables_equal(actual, expected, name="table", tolerance=1e-9):
    """Assert that two tables have the same rows in any order, and name the methods that differ."""
    __tracebackhide__ = True
    differences = find_differences(actual, expected, tolerance)
    if not differences.empty:
        methods = differences.method.unique().tolist() if "method" in differences else []
        pytest.fail(f"{name}: {len(differences)} rows differ, for {methods}\n{differences.head(8).to_string()}")


def assert_outputs_equal(actual, expected, transform=lambda table: table):
    """Assert that two evaluations agree in every table, after `transform` is applied to both sides."""
    __tracebackhide__ = True
    assert not transform(expected.metrics).empty
    for name, table in expected.get_tables().items():
        assert_tables_equal(transform(getattr(actual, name)), transform(table), name)
