"""Zip and gzip archives, and MovieLens directories."""

import gzip
import io
import zipfile
from pathlib import Path

import pytest

from cupcf_cli.data.read_options import ReadOptions
from cupcf_cli.data.readers import source
from cupcf_cli.errors import DataError
from support.input_files import BOOK_FRAME, BOOK_ROWS, SMALL_CSV, SMALL_ROWS, load_content, read_rows
from support.samples import load_file, to_rows


def test_movielens_metadata_is_read_from_a_directory_or_a_zip():
    Path("ml-1m").mkdir()
    Path("ml-1m/ratings.dat").write_text(SMALL_CSV.replace(",", "::"))
    Path("ml-1m/movies.dat").write_bytes("10::Amélie: Two (2001)::Comedy\n".encode("latin-1"))
    Path("ml-1m/users.dat").write_text("1::F::25::3::0\n2::M::35::3::0\n3::F::1::9::0\n")
    with zipfile.ZipFile("set.zip", "w") as archive:
        for file in Path("ml-1m").iterdir():
            archive.write(file)
    Path("ml-1m").rename("renamed")
    for path in ("renamed", "set.zip"):
        dataset = load_file(path, ReadOptions())
        assert (to_rows(dataset), dataset.titles) == (SMALL_ROWS, {"10": "Amélie: Two (2001)"})
        columns = [
            dataset.user_features.gather_values(name, dataset.user_ids) for name in ("age", "gender", "occupation")
        ]
        assert [column.tolist() for column in columns] == [[25, 35, 1], [0, 1, 0], [0, 0, 1]]


def test_directory_is_read_through_its_only_archive():
    Path("data/nested").mkdir(parents=True)
    with zipfile.ZipFile("data/nested/set.zip", "w") as archive:
        archive.writestr("ratings.csv", SMALL_CSV)
    assert to_rows(load_file("data", ReadOptions())) == SMALL_ROWS


@pytest.mark.parametrize("compression", ["gz", "zip"])
def test_archive_over_the_size_limit_is_rejected(monkeypatch, compression):
    monkeypatch.setattr(source, "RATIO_EXEMPT_SIZE", 1000)
    content = SMALL_CSV.encode() * 50_000
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", content)
    with pytest.raises(DataError, match="more than the limit"):
        load_content(buffer.getvalue() if compression == "zip" else gzip.compress(content))


@pytest.mark.parametrize("compression", ["ZIP_DEFLATED", "ZIP_BZIP2", "ZIP_LZMA", "ZIP_ZSTANDARD"])
def test_damaged_archive_raises_data_error(compression):
    with zipfile.ZipFile("ratings.zip", "w", getattr(zipfile, compression)) as archive:
        archive.writestr("ratings.csv", BOOK_FRAME.to_csv(index=False))
    content = Path("ratings.zip").read_bytes()
    assert read_rows("ratings.zip") == BOOK_ROWS
    for damaged in (content[:41] + b"\xff" * 20 + content[61:], content[:-30]):
        Path("damaged").write_bytes(damaged)
        with pytest.raises(DataError, match="Download or compress it again"):
            read_rows("damaged")
