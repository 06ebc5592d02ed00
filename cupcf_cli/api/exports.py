"""Write a run's predictions and lists as CSV files, which the method `file:path=` can read back."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cupcf_cli.errors import ConfigError, Message, Parameter
from cupcf_cli.evaluation.method_output import MethodOutput, OutputKind
from cupcf_cli.evaluation.test_set import TestSet
from cupcf_cli.experiment.planner import Plan, get_varying_labels
from cupcf_cli.experiment.runner import OutputSink
from cupcf_cli.kernels.types import Array, IndexArray
from cupcf_cli.reporting.renderers.machine_readable import render_csv
from cupcf_cli.reporting.table import Batch, CategoricalColumn, Table
from cupcf_cli.results.run_directory import is_run_directory
from cupcf_cli.splitting.base import Labels, format_label
from cupcf_cli.storage.files import write_atomically
lazy from cupcf_cli.reporting.files import is_run_file

BATCH_ROW_COUNT = 200_000

type Entries = tuple[IndexArray, IndexArray, Array]
"""The user, the item and the value of each row."""


class Export(NamedTuple):
    """A kind of output file.

    Attributes:
        parameter: The keyword of `evaluate` that names the file.
        output_kind: The `needs` of the evaluation protocols that produce its content.
        unavailable_message: The error for a run without such a protocol.
        value_column: The name of the column after `user` and `item`.
        get_entries: Extracts the rows from one method's output, or returns None if the method has none.
    """

    parameter: str
    output_kind: OutputKind
    unavailable_message: Message
    value_column: str
    get_entries: Callable[[TestSet, MethodOutput], Entries | None]


def _get_prediction_entries(test: TestSet, output: MethodOutput) -> Entries | None:
    if output.prediction is None:
        return None
    return test.pair_users, test.queries.items, output.prediction.value


def _get_list_entries(test: TestSet, output: MethodOutput) -> Entries | None:
    if output.lists is None:
        return None
    rows, positions = np.nonzero(output.lists.valid_mask)
    return test.users[rows], output.lists.items[rows, positions], positions + 1


PREDICTIONS = Export(
    "predictions",
    OutputKind.PREDICTION,
    t"This run predicts no ratings. Remove {Parameter('predictions')}.",
    "prediction",
    _get_prediction_entries,
)
LISTS = Export(
    "lists",
    OutputKind.LISTS,
    t"This run evaluates no lists over the whole catalogue. Add {Parameter('ranking', 'catalogue')}.",
    "rank",
    _get_list_entries,
)


def validate_export_paths(
    export_paths: Mapping[Export, Path], input_paths: Collection[Path], run_directory: Path | None
) -> None:
    """Raise ConfigError for a path that is an input, is reserved in a run directory, or is given twice."""
    for export, path in export_paths.items():
        hint = t"Choose another file for {Parameter(export.parameter)}."
        if path.exists() and not path.is_file():
            raise ConfigError(t"{path} is not a regular file. {hint}")
        if path.exists() and any(_is_within(path, input_path) for input_path in input_paths):
            raise ConfigError(t"{path} is an input of this run. {hint}")
        is_in_this_run = run_directory is not None and path.resolve().parent == run_directory.resolve()
        if (is_in_this_run or is_run_directory(path.parent)) and is_run_file(path.name):
            raise ConfigError(t"A run directory has a {path.name} of its own. {hint}")
    if len({path.resolve() for path in export_paths.values()}) < len(export_paths):
        raise ConfigError(t"{Parameter('predictions')} and {Parameter('lists')} name the same file. Change one.")


def _is_within(path: Path, input_path: Path) -> bool:
    return input_path.exists() and (path.samefile(input_path) or input_path.resolve() in path.resolve().parents)


@contextmanager
def open_export(export: Export, path: Path, plans: Sequence[Plan]) -> Iterator[OutputSink]:
    """Yield a sink that writes each fold's rows. The file appears only if the run succeeds."""
    if all(protocol.needs != export.output_kind for plan in plans for protocol in plan.protocols):
        raise ConfigError(export.unavailable_message)
    label_names = get_varying_labels(plans)
    columns = ["method", "fold", "user", "item", export.value_column, *label_names]

    def iterate_batches(plan: Plan, labels: Labels, test: TestSet, outputs: dict[str, MethodOutput]) -> Iterator[Batch]:
        dataset = plan.data.dataset
        for method_label, output in outputs.items():
            if (entries := export.get_entries(test, output)) is None:
                continue
            for start in range(0, len(entries[0]), BATCH_ROW_COUNT):
                users, items, values = (column[start : start + BATCH_ROW_COUNT] for column in entries)
                zeros = np.zeros(len(users), int)
                yield [
                    CategoricalColumn(zeros, [method_label]),
                    CategoricalColumn(zeros, [labels["fold"]]),
                    CategoricalColumn(users, dataset.user_ids),
                    CategoricalColumn(items, dataset.item_ids),
                    values,
                    *(CategoricalColumn(zeros, [format_label(labels[name])]) for name in label_names),
                ]

    def write_fold(plan: Plan, labels: Labels, test: TestSet, outputs: dict[str, MethodOutput]) -> None:
        chunks = render_csv(Table("", columns, iterate_batches(plan, labels, test, outputs)))
        file.writelines(map(str.encode, islice(chunks, 1, None)))  # The first chunk is the header.

    with write_atomically(path, save_on_conflict=True) as file:
        file.write(f"{','.join(columns)}\n".encode())
        yield write_fold
