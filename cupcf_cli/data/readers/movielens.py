"""Read movie titles and side information from the files that accompany MovieLens ratings."""

import io
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import pandas as pd

from cupcf_cli.data.dataset import Dataset
from cupcf_cli.data.readers.side_reader import read_side_input
from cupcf_cli.data.readers.source import Source
from cupcf_cli.errors import DataError

# The keys are the names of the ratings files.
_SIDE_FILES = {
    "u.data": {"user_features": "u.user", "item_features": "u.item"},
    "ratings.dat": {"user_features": "users.dat", "item_features": "movies.dat"},
    "ratings.csv": {"item_features": "movies.csv"},
}
_DELIMITERS = {"u.item": "|", "movies.dat": "::", "movies.csv": ","}


def add_movielens_metadata(dataset: Dataset, source: Source) -> Dataset:
    """Return `dataset` with the titles and features in the directory of its `source`, if there are any."""
    file_names = _SIDE_FILES.get(source.name)
    if file_names is None:
        return dataset
    if movies_source := source.find_sibling(file_names["item_features"]):
        dataset = replace(dataset, titles=_read_titles(movies_source) or dataset.titles)
    return add_side_files(dataset, source, file_names)


def add_side_files(dataset: Dataset, ratings_source: Source, file_names: Mapping[str, str]) -> Dataset:
    """Add the side inputs that `dataset` lacks from the files beside `ratings_source`. `file_names` has their names.

    The user did not ask for these files, so one that is absent or invalid is skipped.
    """
    for key, name in file_names.items():
        if key not in dataset.side_inputs and (source := ratings_source.find_sibling(name)):
            with suppress(DataError):
                dataset = dataset.with_side_inputs({key: read_side_input(key, source, dataset)})
    return dataset


def _read_titles(source: Source) -> dict[str, str]:
    """Return the titles by id, or none if the file is not in GroupLens's layout."""
    content = source.read_bytes()
    try:
        text = content.decode()
    except UnicodeDecodeError:  # GroupLens wrote Latin-1 up to ML-1M and UTF-8 since, under the same file names.
        text = content.decode("latin-1")
    delimiter = _DELIMITERS[source.name]
    try:
        frame = pd.read_csv(
            io.StringIO(text),
            sep=delimiter,
            header=None,
            usecols=[0, 1],
            dtype=str,
            na_filter=False,
            engine="python" if delimiter == "::" else "c",
        )
    except ValueError:
        return {}
    return dict(frame.to_numpy().tolist())
