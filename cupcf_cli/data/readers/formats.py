"""Open a file or a Python object as a `RawTable`. Each format is parsed by one call to its library."""

import io
import os
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd
lazy from scipy.io import mminfo, mmread

from cupcf_cli.data.readers.cells import Row
from cupcf_cli.data.readers.delimited import DelimitedTable
from cupcf_cli.data.readers.json_table import parse_json_table
from cupcf_cli.data.readers.raw_table import DataFrameTable, RawTable
from cupcf_cli.data.readers.source import Source, decode_text, locate_source
from cupcf_cli.data.readers.workbook import WorksheetTable, read_worksheet
from cupcf_cli.errors import DataError, Parameter

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")

UNSUPPORTED_FORMATS = {
    "a MATLAB file": ((".mat",), rb"MATLAB "),
    "an old Excel workbook": ((".xls",), rb"\xd0\xcf\x11\xe0"),
    "a spreadsheet in a format other than .xlsx": ((".ods", ".numbers", ".xlsb"), None),
    "a NumPy file": ((".npy", ".npz"), rb"\x93NUMPY"),
    "a Python pickle": ((".pkl", ".pickle"), rb"\x80[\x02-\x05]"),
    "an HDF5 file": ((".h5", ".hdf5"), rb"\x89HDF"),
    "an SQLite database": ((".db", ".sqlite"), rb"SQLite format"),
    "an R, SPSS, Stata or SAS file": ((".rds", ".rda", ".rdata", ".sav", ".dta", ".sas7bdat"), None),
    "an Arrow file": ((".feather", ".arrow"), rb"ARROW1"),
    "a Weka ARFF file": ((".arff",), rb"(?i:@relation )"),
    "an XML or HTML page": ((".xml", ".html", ".htm"), rb"(?i:\s*<(\?xml|!doctype|html))"),
    "a PDF document": ((".pdf",), rb"%PDF"),
    "an archive other than zip or gzip": ((".7z", ".rar", ".tar", ".tgz", ".bz2", ".xz", ".zst"), None),
    "in the Netflix Prize's format, with a block of lines for each film": ((), rb"[0-9]+:\r?\n[0-9]+,[0-9]"),
}
"""The suffixes and the signature of each format that an error message names."""


def open_table(
    data: Any,
    encoding: str,
    min_width: int,
    is_header: Callable[[Row], bool],
    sheet: Parameter | None = None,
    has_list_cells: bool = False,
) -> RawTable:
    """Open a path, a `Source`, a DataFrame or a sparse matrix.

    Args:
        data: The input.
        encoding: The encoding of a text file.
        min_width: The number of columns that delimited text must have.
        is_header: Recognizes the header, and so the end of any title.
        sheet: The parameter that selects a worksheet, with its value, or None if this input has no such parameter.
        has_list_cells: Whether a cell of delimited text may hold a list, with a separator of its own.
    """
    source = locate_source(Path(data)) if isinstance(data, str | os.PathLike) else data
    suffix = PurePath(source.name.lower().removesuffix(".gz")).suffix if isinstance(source, Source) else ""
    if sheet and sheet.value is not None and suffix not in WORKBOOK_SUFFIXES:
        suffixes = " or ".join(WORKBOOK_SUFFIXES)
        raise DataError(t"{Parameter(sheet.name)} is for Excel workbooks, which end in {suffixes}. Remove it.")
    if isinstance(data, pd.DataFrame):
        return DataFrameTable("The DataFrame", data)
    if hasattr(data, "tocoo"):
        return _convert_matrix("The matrix", _to_canonical_csr(data), first_id=0)
    if not isinstance(source, Source):
        raise DataError("The data must be a named set, a path, a DataFrame or a SciPy sparse matrix.")
    name = str(source)
    content = source.read_bytes()
    _validate_format(name, suffix, content)
    if content.startswith(b"PAR1") and content.endswith(b"PAR1"):
        with _translate_parser_errors(name, "Parquet"):
            frame = pd.read_parquet(io.BytesIO(content), engine="pyarrow", dtype_backend="numpy_nullable")
        return DataFrameTable(name, frame)
    if suffix in WORKBOOK_SUFFIXES:
        with _translate_parser_errors(name, "an Excel workbook"):
            sheet_name, text = read_worksheet(source, content, sheet)
        return WorksheetTable(name, sheet_name, text, min_width, is_header)
    text = decode_text(source, content, encoding)
    if suffix == ".mtx" or text.startswith("%%MatrixMarket"):
        with _translate_parser_errors(name, "Matrix Market"):
            matrix = _parse_matrix_market(text)
        return _convert_matrix(name, matrix, first_id=1)
    if suffix in (".jsonl", ".ndjson", ".json") or re.match(r'\s*\[?\s*\{\s*["\']', text[:100]):
        with _translate_parser_errors(name, "JSON"):
            frame, notes = parse_json_table(name, text)
        return DataFrameTable(name, frame, notes)
    return DelimitedTable(name, text, min_width, is_header, has_list_cells=has_list_cells)


def _validate_format(file_name: str, suffix: str, content: bytes) -> None:
    for description, (suffixes, signature) in UNSUPPORTED_FORMATS.items():
        if suffix in suffixes or (signature and re.match(signature, content[:100])):
            raise DataError(
                f"{file_name} is {description}, which cupcf does not read. "
                "Save it as CSV with the columns user,item,rating."
            )


@contextmanager
def _translate_parser_errors(file_name: str, format_name: str) -> Iterator[None]:
    """Raise DataError for a damaged file, on which libraries raise exceptions of every type."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except DataError:
        raise
    except ImportError as error:
        raise DataError(f"{file_name} is {format_name}. Install the extra: pip install '.[parquet]'.") from error
    except Exception as error:
        cause = str(error)[:200].rstrip(".")
        raise DataError(f"{file_name} cannot be read as {format_name}: {cause}. Save it again.") from error


def _parse_matrix_market(text: str) -> Any:
    content = text.encode(errors="replace").rstrip() + b"\n"
    entry_count = mminfo(io.BytesIO(content))[2]
    if entry_count > len(content):
        raise ValueError(f"its size line declares {entry_count:,} entries, more than the file can hold")
    return mmread(io.BytesIO(content))


def _to_canonical_csr(matrix: Any) -> Any:
    """Sort the entries by row and column. Folds depend on their order, which must not depend on the sparse format."""
    if matrix.ndim != 2:
        raise DataError("The matrix must have users in rows and items in columns.")
    csr = matrix.tocsr(copy=True)
    csr.sum_duplicates()  # This also sorts each row.
    if getattr(matrix, "blocksize", (1, 1)) != (1, 1):
        csr.eliminate_zeros()  # The BSR format pads its blocks with zeros.
    return csr


def _convert_matrix(name: str, matrix: Any, first_id: int) -> RawTable:
    """Return a table of the stored entries of a sparse matrix, or of every cell of a dense one."""
    if isinstance(matrix, np.ndarray):
        users, items = np.indices(matrix.shape).reshape(2, -1)
        ratings = matrix.ravel()
    else:
        coo = matrix.tocoo(copy=True)
        coo.sum_duplicates()  # SciPy defines repeated entries as their sum.
        if coo.nnz == matrix.nnz:
            coo = matrix.tocoo()  # Summing sorted the entries. Without duplicates, they keep their order.
        users, items = coo.coords
        ratings = coo.data
    columns = {"user": users + first_id, "item": items + first_id, "rating": ratings * 1}
    return DataFrameTable(name, pd.DataFrame(columns))
