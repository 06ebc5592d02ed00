"""The cache directory, and atomic file writes."""

import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
from platformdirs import user_cache_path
lazy from filelock import FileLock

from cupcf_cli.errors import Message, RunFolderError


class FileInUseError(RunFolderError):
    """A file could not be replaced, as on Windows while Excel has it open. The new content is saved elsewhere."""

    @classmethod
    def from_path(cls, path: Path, hint: Message) -> Self:
        """Create the error for `path`, with a `hint` that says where the new content is."""
        return cls(t"Cannot replace {path}: it is open in another program, or protected. Close it. {hint}")


def get_cache_directory() -> Path:
    """Return the directory for downloaded data sets and checkpoints."""
    return Path(os.path.expanduser(os.environ.get("CUPCF_DATA_DIR") or user_cache_path("cupcf")))


def find_unused_path(path: Path) -> Path:
    """Return the first sibling of `path` that does not exist, of those with the stems STEM-2, STEM-3 and so on."""
    candidates = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    return next(candidate for candidate in candidates if not os.path.lexists(candidate))


@contextmanager
def write_atomically(path: Path, sync: bool = True, save_on_conflict: bool = False) -> Iterator[IO[bytes]]:
    """Open a temporary file that replaces `path` if the block succeeds.

    Args:
        path: The destination. Its directory is created if necessary.
        sync: Whether the write must also be atomic under a power failure. This also deletes the temporary files
            that killed processes left for `path`.
        save_on_conflict: Whether to save the file under another name, and raise FileInUseError, if `path` cannot be
            replaced.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".cupcf-{zlib.crc32(os.fsencode(path.name)):08x}"
    temporary_path = path.with_name(f"{prefix}-{os.urandom(8).hex()}.part")
    with ExitStack() as stack:
        if sync:
            for stale_path in path.parent.glob(f"{prefix}-*.part"):
                with suppress(OSError), _acquire_lock(stale_path):
                    stale_path.unlink()
            stack.enter_context(_acquire_lock(temporary_path))
        stack.callback(temporary_path.unlink, missing_ok=True)
        with temporary_path.open("wb") as file:
            yield file
            file.flush()
            if sync:
                os.fsync(file.fileno())
        try:
            temporary_path.replace(path)
        except PermissionError as error:
            if not save_on_conflict:
                raise PermissionError(error.errno, error.strerror, str(path)) from error
            fallback_path = temporary_path.rename(find_unused_path(path))
            raise FileInUseError.from_path(path, f"The new file is {fallback_path}.") from error


@contextmanager
def _acquire_lock(temporary_path: Path) -> Iterator[None]:
    """Hold the lock of a temporary file, or raise OSError if a running writer holds it."""
    lock_path = temporary_path.with_suffix(".lock")
    lock = FileLock(lock_path, timeout=0)
    lock.acquire()
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):
            lock_path.unlink()


def save_arrays(path: Path, arrays: Mapping[str, Any], sync: bool = True) -> None:
    """Write an .npz file atomically."""
    with write_atomically(path, sync) as file:
        np.savez(file, **arrays)
