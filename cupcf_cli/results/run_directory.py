"""Replace a directory's results atomically, without touching any other file.

New files are written to a staging directory. Renaming that is the commit: before it, a crash leaves the old results;
after it, the next process to open the directory finishes moving the new ones in. If another program has locked one of
the old files, nothing is committed, and the new results get a subdirectory of their own.
"""

import json
import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

lazy from filelock import FileLock

from cupcf_cli.errors import Parameter, RunFolderError
from cupcf_cli.storage.files import FileInUseError, find_unused_path

MANIFEST = "run.json"
"""Lists, under `files`, what else the run wrote."""
METRICS = "metrics.csv"
DRAWS = "draws.csv"
USER_SUMS = "user-errors.npz"
_STAGING = ".cupcf-staging"
_COMMITTED = ".cupcf-committed"
_LOCK = ".cupcf-lock"


def validate_output_directory(
    directory: Path, names: Collection[str], inputs: Collection[Path], manifest: str = MANIFEST
) -> None:
    """Raise RunFolderError if writing `names` in `directory` would replace an input, or a file that no run wrote."""
    hint = t"choose another directory with {Parameter('out')}."
    ancestor = next(path for path in (directory, *directory.absolute().parents) if path.exists())
    if not ancestor.is_dir() or not os.access(ancestor, os.W_OK):
        raise RunFolderError(t"Cannot write to {directory}: {ancestor} is not a writable directory, so {hint}")
    owned_names = _list_owned_files(directory, manifest) | _list_owned_files(directory / _COMMITTED, manifest)
    for name in sorted({*names, *owned_names}):
        path = directory / name
        if path.exists() and any(input_path.exists() and path.samefile(input_path) for input_path in inputs):
            raise RunFolderError(t"{path} is an input of this run, which would replace it, so {hint}")
        conflicts = [parent for parent in _list_parents(directory, name) if parent.is_symlink() or parent.is_file()]
        if os.path.lexists(path) and (name not in owned_names or path.is_dir()):
            conflicts.append(path)
        if conflicts:
            raise RunFolderError(t"{conflicts[0]} was not written by an earlier run. Move it, or {hint}")


def replace_files(
    directory: Path, files: Mapping[str, bytes | Iterable[bytes]], inputs: Collection[Path], manifest: str = MANIFEST
) -> None:
    """Replace what an earlier run wrote in `directory` with `files`, one of which is named `manifest`."""
    directory.mkdir(parents=True, exist_ok=True)
    with FileLock(directory / _LOCK):
        with suppress(PermissionError):  # A locked file is reported below, once the new files are safe.
            _apply_commit(directory, manifest)
        validate_output_directory(directory, files, inputs, manifest)
        staging = directory / _STAGING
        shutil.rmtree(staging, ignore_errors=True)
        try:
            _write_files(staging, files)
            for name in sorted(_list_owned_files(directory, manifest)):
                if _is_locked(directory / name):
                    fallback = staging.rename(find_unused_path(directory / "results"))
                    hint = f"{directory} still has the earlier results, and the new ones are in {fallback}."
                    raise FileInUseError.from_path(directory / name, hint)
            staging.rename(directory / _COMMITTED)
        except OSError as error:
            raise RunFolderError(
                f"Cannot write to {directory}: {error.strerror}. What it held is unchanged."
            ) from error
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        _apply_commit(directory, manifest)


@contextmanager
def lock_for_reading(directory: Path) -> Iterator[None]:
    """Finish any interrupted commit, and exclude writers. A read-only directory is read without the lock."""
    with ExitStack() as stack:
        if is_run_directory(directory):
            with suppress(OSError):
                stack.enter_context(FileLock(directory / _LOCK))
            _apply_commit(directory, MANIFEST)
        yield


def is_run_directory(directory: Path) -> bool:
    """Whether a run has been written to `directory`."""
    return (directory / MANIFEST).is_file() or (directory / _COMMITTED).is_dir()


def _write_files(directory: Path, files: Mapping[str, bytes | Iterable[bytes]]) -> None:
    directory.mkdir()
    for name, content in files.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            file.writelines([content] if isinstance(content, bytes) else content)
            file.flush()
            os.fsync(file.fileno())


def _is_locked(path: Path) -> bool:
    """Whether another program prevents replacing a file. Windows then rejects even renaming it to its own name."""
    try:
        path.rename(path)
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


def _apply_commit(directory: Path, manifest: str) -> None:
    """Move the committed files into `directory`. The manifest goes last, so this can be interrupted and repeated."""
    committed = directory / _COMMITTED
    if (committed / manifest).exists():
        for name in _list_owned_files(directory, manifest) - _list_owned_files(committed, manifest):
            (directory / name).unlink(missing_ok=True)
            for parent in _list_parents(directory, name):
                with suppress(OSError):  # It stays unless it is empty.
                    parent.rmdir()
        for path in sorted(filter(Path.is_file, committed.rglob("*")), key=lambda path: path == committed / manifest):
            target = directory / path.relative_to(committed)
            target.parent.mkdir(parents=True, exist_ok=True)
            path.replace(target)
    if committed.exists():
        shutil.rmtree(committed)


def _list_owned_files(directory: Path, manifest: str) -> set[str]:
    """Return the names of the files that cupcf wrote in `directory`, according to its manifest."""
    try:
        content = json.loads((directory / manifest).read_bytes())
        names = {manifest, *content["files"]} if "cupcf" in content["versions"] else set()
        return {name for name in names if _is_inside(directory, name)}
    except OSError, ValueError, KeyError, TypeError:
        return set()


def _is_inside(directory: Path, name: str) -> bool:
    """A manifest is untrusted, so it may name neither hidden files nor anything outside its directory."""
    is_plain = all(segment and segment == Path(segment).name and segment[0] != "." for segment in name.split("/"))
    return is_plain and not any(parent.is_symlink() for parent in _list_parents(directory, name))


def _list_parents(directory: Path, name: str) -> list[Path]:
    """Return the subdirectories of `directory` on the path to the file `name`, innermost first."""
    return [directory / parent for parent in Path(name).parents[:-1]]
