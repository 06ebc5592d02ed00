"""Read the text of a file that is plain, gzipped or inside a zip archive."""

import gzip
import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from cupcf_cli.errors import DataError, Parameter

MAX_UNCOMPRESSED_SIZE = 4 << 30
MAX_COMPRESSION_RATIO = 100
"""Ratings compress by a factor of about five. A far higher ratio indicates a decompression bomb."""
RATIO_EXEMPT_SIZE = 64 << 20
"""Up to this uncompressed size, any compression ratio is accepted."""

_MOVIELENS_FILE_NAMES = ("u.data", "ratings.dat", "ratings.csv", "ratings.csv.gz")
_TABLE_SUFFIXES = {".csv", ".tsv", ".dat", ".data", ".txt", ".gz", ".parquet", ".jsonl", ".xlsx", ".mtx"}
_ZIP_BASED_SUFFIXES = {".xlsx", ".xlsm", ".xlsb", ".ods", ".numbers", ".npz"}
_ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")
_GZIP_SIGNATURE = b"\x1f\x8b"


@contextmanager
def _translate_archive_errors(name: object, description: str) -> Iterator[None]:
    """Raise DataError for a damaged archive. Each decompressor has its own exception types, so all are caught."""
    try:
        yield
    except DataError:
        raise
    except Exception as error:
        raise DataError(f"{name} {description} ({error}). Download or compress it again.") from error


def list_zip_members(path: Path) -> list[str]:
    """Return the names of the files in the zip archive at `path`."""
    with _translate_archive_errors(path, "cannot be opened as a zip archive"), zipfile.ZipFile(path) as archive:
        return [name for name in archive.namelist() if name and not name.endswith("/")]


def is_zip_archive(path: Path) -> bool:
    """Return whether `path` has the suffix or the signature of a zip archive, even of a damaged one."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return path.suffix.lower() == ".zip" or file.read(4) in _ZIP_SIGNATURES


@dataclass(frozen=True)
class Source:
    """A file, or one member of a zip archive."""

    path: Path
    member: str = ""

    def __str__(self) -> str:
        return f"{self.path}/{self.member}" if self.member else str(self.path)

    @property
    def name(self) -> str:
        """The file name without its directory."""
        return PurePosixPath(self.member).name if self.member else self.path.name

    def find_sibling(self, name: str) -> Source | None:
        """Return the file `name` in the same directory, if it exists."""
        if not self.member:
            path = self.path.with_name(name)
            return Source(path) if path.is_file() else None
        member = str(PurePosixPath(self.member).with_name(name))
        return Source(self.path, member) if member in list_zip_members(self.path) else None

    def read_bytes(self) -> bytes:
        """Return the decompressed content."""
        compressed_size = self.path.stat().st_size
        content = b"" if self.member else self.path.read_bytes()
        with _translate_archive_errors(self, "cannot be unpacked"):
            if self.member:
                with zipfile.ZipFile(self.path) as archive, archive.open(self.member) as stream:
                    validate_uncompressed_size(self, compressed_size, archive.getinfo(self.member).file_size)
                    content = self._read_stream(stream, compressed_size)
            if content.startswith(_GZIP_SIGNATURE):
                content = self._read_stream(gzip.GzipFile(fileobj=io.BytesIO(content)), compressed_size)
        return content

    def _read_stream(self, stream: IO[bytes] | gzip.GzipFile, compressed_size: int) -> bytes:
        buffer = io.BytesIO()
        while chunk := stream.read(1 << 24):
            buffer.write(chunk)
            validate_uncompressed_size(self, compressed_size, buffer.tell())
        return buffer.getvalue()


def validate_uncompressed_size(source: Source, compressed_size: int, uncompressed_size: int) -> None:
    """Raise if an archive expands far more than ratings would."""
    limit = min(MAX_UNCOMPRESSED_SIZE, max(RATIO_EXEMPT_SIZE, MAX_COMPRESSION_RATIO * compressed_size))
    if uncompressed_size > limit:
        raise DataError(
            f"{source} decompresses to more than the limit of {limit >> 20:,} MiB for an archive of its size. "
            "If it is the intended file, extract it and pass the result."
        )


def locate_source(path: Path) -> Source:
    """Return `path` itself, or the ratings file in it if it is a directory or a zip archive."""
    if path.is_dir():
        files = filter(Path.is_file, [*path.glob("*"), *path.glob("*/*")])
        names = [file.relative_to(path).as_posix() for file in files]
        return locate_source(path / _select_ratings_file(path, names))
    if not path.exists():
        raise DataError(f"There is no file {path}. Check the path.")
    if path.suffix.lower() in _ZIP_BASED_SUFFIXES or not is_zip_archive(path):
        return Source(path)
    names = list_zip_members(path)
    if {"xl/workbook.xml", "content.xml"} & set(names):
        raise DataError(f"{path} is a spreadsheet workbook. Save it as .xlsx, or save the sheet as CSV.")
    return Source(path, _select_ratings_file(path, names))


def _select_ratings_file(container: Path, names: list[str]) -> str:
    files = [file for file in map(PurePosixPath, sorted(names)) if not file.name.startswith(".")]
    movielens_files = [file for file in files if file.name in _MOVIELENS_FILE_NAMES]
    tables = [file for file in files if file.suffix.lower() in _TABLE_SUFFIXES and "readme" not in file.name.lower()]
    candidates = movielens_files or tables or files
    if len(candidates) != 1:
        listing = ", ".join(map(str, candidates[:5])) or "nothing"
        raise DataError(f"Cannot tell which file in {container} to read (found {listing}). Pass the file itself.")
    return str(candidates[0])


def decode_text(source: Source, content: bytes, encoding: str) -> str:
    """Decode the `content` of `source`, with universal newlines and without a byte-order mark."""
    hint = t"Name its encoding with {Parameter('encoding')}, such as latin-1, cp1252 or utf-16."
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding).read().lstrip("\ufeff")
    except UnicodeDecodeError as error:
        line_number = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(t"{source}, line {line_number}: this is not {encoding} text. {hint}") from error
    except (LookupError, ValueError) as error:
        raise DataError(t"Cannot read {source} as '{encoding}' ({error}). {hint}") from error
    if "\0" in text:
        raise DataError(t"{source} contains NUL bytes, so it is not {encoding} text. {hint}")
    return text
