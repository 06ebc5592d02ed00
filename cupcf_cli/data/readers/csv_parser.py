"""Parse delimited text with pandas, in chunks and on several threads."""

import io
import re
import warnings
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cupcf_cli.kernels.types import Array

CHUNK_SIZE = 2 << 20
MAX_FRAME_ROWS = 1_000_000
THREAD_COUNT = 2
DOUBLE_COLON = "\x1f"
"""Replaces `::`, since pandas' C parser takes a one-character delimiter."""
PARSER_ERRORS = (pd.errors.ParserError, pd.errors.ParserWarning)


@dataclass(frozen=True)
class CSVParser:
    """A parser that preserves the exact text of `text_columns` and the exact values of `numeric_columns`."""

    delimiter: str
    field_count: int
    text_columns: Collection[int]
    numeric_columns: Collection[int]

    def parse(self, text: str, offset: int) -> pd.DataFrame:
        """Return a row for each record of `text` from `offset` on, including the blank ones."""
        has_quotes = '"' in text  # A quoted cell may span lines, so such text is not split.
        boundaries = [offset]
        while boundaries[-1] < len(text):
            newline_index = -1 if has_quotes else text.find("\n", boundaries[-1] + CHUNK_SIZE)
            boundaries.append(len(text) if newline_index < 0 else newline_index + 1)
        with warnings.catch_warnings(), ThreadPoolExecutor(THREAD_COUNT) as thread_pool:
            warnings.simplefilter("error", pd.errors.ParserWarning)  # pandas only warns when it drops cells.
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            results = thread_pool.map(
                lambda start, end: self._parse_chunk(text[start:end].encode(errors="replace")),
                boundaries,
                boundaries[1:],
            )
            return pd.concat([*frames for frames in results], ignore_index=True)

    def _parse_chunk(self, chunk: bytes) -> list[pd.DataFrame]:
        if (frame := self._parse_as_numbers(chunk)) is not None:
            return [frame]
        if self.delimiter == DOUBLE_COLON:
            chunk = chunk.replace(b"::", DOUBLE_COLON.encode())
        dtypes = dict.fromkeys([*self.text_columns, *self.numeric_columns], object)  # "category" would read 007 as 7.
        return list(
            self._read_csv(chunk, dtype=dtypes, chunksize=MAX_FRAME_ROWS, low_memory=False, skipinitialspace=True)
        )

    def _parse_as_numbers(self, chunk: bytes) -> pd.DataFrame | None:
        """Parse `chunk` as numbers, which is several times faster than as text, or return None if that is lossy."""
        if re.search(rb"[^0-9.,;:|\t\n ]", chunk[:1000]) or any(symbol in chunk for symbol in (b"+", b"-", b'"')):
            return None
        characters = np.frombuffer(chunk, np.uint8)
        is_digit = characters - ord("0") < 10
        is_leading_zero = (characters[:-1] == ord("0")) & is_digit[1:]
        is_leading_zero[1:] &= ~is_digit[:-2]
        if is_leading_zero.any():
            return None
        if self.delimiter == DOUBLE_COLON:
            frame = self._parse_double_colons(chunk)
        else:
            frame = self._read_csv(chunk, low_memory=False)
        if frame is None or any(frame[index].dtype.kind != "i" for index in self.text_columns):
            return None
        return frame if all(_is_exact(frame[index].to_numpy()) for index in self.numeric_columns) else None

    def _parse_double_colons(self, chunk: bytes) -> pd.DataFrame | None:
        """Parse `::` as two delimiters around an empty cell, which avoids a copy of `chunk`."""
        is_colon = np.frombuffer(chunk, np.uint8) == ord(":")
        colons_per_row = 2 * (self.field_count - 1)
        fields = range(colons_per_row + 1)
        try:
            frame = self._read_csv(chunk, sep=":", names=fields, usecols=fields[::2])
        except ValueError:
            return None
        pair_count = np.count_nonzero(is_colon[1:] & is_colon[:-1])
        is_rectangular = np.count_nonzero(is_colon) == 2 * pair_count == colons_per_row * len(frame)
        is_numeric = all(dtype.kind in "if" for dtype in frame.dtypes)
        return frame.set_axis(range(self.field_count), axis="columns") if is_rectangular and is_numeric else None

    def _read_csv(self, chunk: bytes, **options: Any) -> Any:
        options.setdefault("sep", r"\s+" if self.delimiter == " " else self.delimiter)
        options.setdefault("names", range(self.field_count))
        return pd.read_csv(io.BytesIO(chunk), index_col=False, na_filter=False, skip_blank_lines=False, **options)


def _is_exact(values: Array) -> bool:
    """Return whether `values` are multiples of 0.25. The C parser may round other decimals incorrectly."""
    return values.dtype.kind == "i" or (values.dtype.kind == "f" and bool((np.rint(4 * values) == 4 * values).all()))
