"""Read a named data set from local files, and compute the fingerprint that verifies it."""

import hashlib
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from cupcf_cli.data.dataset import Dataset, FileRole
from cupcf_cli.data.datasets.catalog import DatasetSpec
from cupcf_cli.data.read_options import ReadOptions
from cupcf_cli.data.readers.movielens import add_side_files
from cupcf_cli.data.readers.reader import read_ratings
from cupcf_cli.data.readers.source import Source, decode_text, is_zip_archive, list_zip_members, locate_source
from cupcf_cli.errors import DataError


def find_dataset_files(spec: DatasetSpec, path: Path) -> list[Source]:
    """Find a data set's files in a directory or archive. Any other `path` is the first, with the rest beside it."""
    if not spec.file_names:
        return [locate_source(path)]
    if path.is_dir() or is_zip_archive(path):
        return [_find_file(name, path) for name in spec.file_names]
    return [Source(path), *(_find_file(name, path.parent) for name in spec.companion_files)]


def _find_file(name: str, container: Path) -> Source:
    if container.is_dir():
        sources = [Source(path) for path in sorted(container.iterdir()) if path.is_file()]
    else:
        sources = [Source(container, member) for member in list_zip_members(container)]
    matches = [source for source in sources if source.name.lower().removesuffix(".gz") == name.lower()]
    if not matches:
        raise DataError(f"There is no {name} in {container}.")
    if len({PurePosixPath(source.member).parent for source in matches}) > 1:
        raise DataError(f"{container} has several files named {name}. Extract it, and pass the right directory.")
    return matches[0]


def read_dataset_files(spec: DatasetSpec, files: list[Source]) -> Dataset:
    """Read the result of `find_dataset_files`, including any test file, negatives and side information."""
    options = ReadOptions(columns=spec.columns, scale=spec.scale)
    dataset, _ = read_ratings(files[0], options, {FileRole.TEST: files[1]} if spec.test_file else {})
    # Not every source has the other side inputs, and results must not depend on the source.
    dataset = dataset.with_side_inputs(dict.fromkeys(dataset.side_inputs.keys() - spec.side_files.keys()))
    dataset = add_side_files(dataset, files[0], spec.side_files)
    if dataset.test_file_mask is None:
        return dataset
    # Copies of a published split differ in their row order. Sorted, they all give the same results.
    dataset = dataset.select_rows(np.lexsort((dataset.item_indices, dataset.user_indices, dataset.test_file_mask)))
    if spec.negatives_file:
        return replace(dataset, negatives_text=decode_text(files[2], files[2].read_bytes(), "utf-8"))
    return dataset


def compute_content_fingerprint(dataset: Dataset) -> str:
    """Hash the ratings. For a published split, the hash also covers the test rows and their negatives."""
    if dataset.test_file_mask is None:
        return dataset.fingerprint
    negative_lines = sorted(
        " ".join(sorted(line.split())) for line in dataset.negatives_text.split("\n") if line.strip()
    )
    text = "\n".join([dataset.fingerprint, str(dataset.test_file_mask.sum()), *negative_lines])
    return hashlib.sha256(text.encode()).hexdigest()
