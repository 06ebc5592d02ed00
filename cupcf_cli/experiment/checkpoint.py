"""Store the results of finished work items until the run ends, so that `resume` can load them."""

import hashlib
import inspect
import json
import math
import shutil
import time
import zipfile
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from cupcf_cli.errors import Parameter
from cupcf_cli.kernels.types import Array
from cupcf_cli.parallel.progress import Reporter
from cupcf_cli.storage.files import get_cache_directory, save_arrays

SAVE_AFTER_SECONDS = 1.0
"""Results that finish earlier in the run are cheaper to recompute than to write."""
RETENTION_SECONDS = 30 * 86_400


def compute_digest(*chunks: bytes) -> str:
    """Return a short SHA-256 digest of `chunks`."""
    return hashlib.sha256(b"\0".join(chunks)).hexdigest()[:16]


@cache
def compute_code_fingerprint() -> str:
    """Return a digest of this package's source."""
    return compute_digest(*(path.read_bytes() for path in sorted(Path(__file__).parents[1].glob("**/*.py"))))


def hash_content(value: object) -> str:
    """Return a digest of `value` that is the same in every process.

    `hash` is salted per process, and pickles depend on object identity and on the iteration order of sets.
    """
    return compute_digest(json.dumps(value, default=_encode_as_json).encode())


def _encode_as_json(value: Any) -> object:
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, compute_digest(value.tobytes())
    if isinstance(value, partial):
        return value.func, value.args, sorted(value.keywords.items())
    if inspect.isclass(value) or inspect.isroutine(value):  # The checkpoint directory's name covers their source.
        return value.__module__, value.__qualname__
    if is_dataclass(value):
        return type(value), {field.name: getattr(value, field.name) for field in fields(value) if field.compare}
    if isinstance(value, Set):
        return sorted(map(hash_content, value))
    if isinstance(value, Mapping):
        return list(value.items())
    return repr(value)


class Checkpoint:
    """A directory with one file for each finished work item.

    The directory is named by `input_hashes`, so no other run can use it. A file is named by its fold and the content
    of its work item, so the order in which work items run, and whether others failed, does not matter.
    """

    def __init__(self, input_hashes: Mapping[str, str], resume: bool, reporter: Reporter) -> None:
        self._input_hashes = input_hashes
        self._resume = resume
        self._reporter = reporter
        self._directory = get_cache_directory() / "unfinished" / "-".join(input_hashes.values())
        self._save_start_time = time.monotonic() + SAVE_AFTER_SECONDS
        if not resume:
            return
        if file_count := len(list(self._directory.glob("*.npz"))):
            reporter.note(f"Resuming with {file_count:,} finished work items.")
        else:
            reporter.note(f"Nothing to resume: {self._describe_mismatch()}. Starting from the beginning.")

    def load[T](self, fold_name: str, work_item: object, result_type: type[T]) -> list[T] | None:
        """Return the saved results of `work_item`, or None if the run is not resuming or has no readable file."""
        if not self._resume:
            return None
        path = self._get_path(fold_name, work_item)
        with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), np.load(path) as archive:
            arrays_by_result: dict[str, dict[str, Array]] = {}
            for key, array in archive.items():
                result_index, _, field_name = key.partition("-")
                arrays_by_result.setdefault(result_index, {})[field_name] = array
            return [result_type(**arrays) for arrays in arrays_by_result.values()]
        return None

    def save(self, fold_name: str, work_item: object, results: Sequence[Any]) -> None:
        """Save the named tuples that `work_item` returned. After an OSError, the run continues without saving."""
        if time.monotonic() < self._save_start_time:
            return
        arrays = {
            f"{result_index}-{field_name}": array
            for result_index, result in enumerate(results)
            for field_name, array in result._asdict().items()
            if array is not None
        }
        try:
            save_arrays(self._get_path(fold_name, work_item), arrays, sync=False)
        except OSError as error:
            self._save_start_time = math.inf
            self._reporter.note(t"Progress is not being saved for {Parameter('resume', True)}: {error.strerror}.")

    def clear(self) -> None:
        """Delete this run's directory, and any other that is older than `RETENTION_SECONDS`."""
        with suppress(OSError):
            for directory in self._directory.parent.glob("*-*-*"):
                if directory == self._directory or directory.stat().st_mtime < time.time() - RETENTION_SECONDS:
                    shutil.rmtree(directory, ignore_errors=True)

    def _get_path(self, fold_name: str, work_item: object) -> Path:
        return self._directory / f"{fold_name}-{hash_content(work_item)}.npz"

    def _describe_mismatch(self) -> str:
        mismatches = []
        for directory in self._directory.parent.glob("*-*-*"):
            hash_pairs = zip(self._input_hashes.items(), directory.name.split("-"), strict=False)
            mismatches.append([name for (name, current), saved in hash_pairs if current != saved])
        if closest := min(mismatches, key=len, default=[]):
            return f"the closest interrupted run had other {' and '.join(closest)}"
        return "no work was saved"
