"""Write input files and read them back, for the tests of the readers."""

from pathlib import Path

import pandas as pd

from cupcf_cli.data.read_options import ReadOptions
from cupcf_cli.data.readers.reader import read_ratings
from support.samples import load_file, to_rows

SMALL_ROWS = [("1", "10", 4.0), ("1", "11", 2.5), ("2", "10", 0.0), ("3", "11", 5.0)]
SMALL_CSV = "1,10,4\n1,11,2.5\n2,10,0\n3,11,5\n"

BOOK_ROWS = [(f"u{user}", f"Book {(user + step) % 5}", 1 + (user + step) % 4) for user in range(6) for step in range(3)]
BOOK_FRAME = pd.DataFrame(BOOK_ROWS, columns=["user", "item", "rating"])


def to_bytes(content):
    return content if isinstance(content, bytes) else content.encode()


def load_content(content, name="ratings.txt", **options):
    """Write `content` to a file, and load it with the filters of a run."""
    Path(name).write_bytes(to_bytes(content))
    return load_file(name, ReadOptions(**options))


def read_rows(data, **options):
    """Return the unfiltered (user, item, rating) rows of a file or an object."""
    dataset, _ = read_ratings(data, ReadOptions(**options))
    return to_rows(dataset)
