"""DataFrames, Parquet files and sparse matrices."""

import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

import cupcf_cli as cf
from cupcf_cli.errors import DataError
from support.input_files import SMALL_ROWS, load_content, read_rows
from support.samples import generate_rows, to_dataframe, to_rows

FRAME = to_dataframe(generate_rows(20, 15, seed=1))[["user", "item", "rating"]]


def test_parquet_is_recognized_by_its_signature():
    frame = pd.DataFrame(SMALL_ROWS, columns=["userId", "movieId", "rating"]).astype(
        {"userId": int, "rating": "float32"}
    )
    dataset = load_content(frame.assign(timestamp=pd.Timestamp("2001-09-09 01:46:40")).to_parquet())
    assert (to_rows(dataset), dataset.timestamps[0]) == (SMALL_ROWS, 1e9)


@pytest.mark.parametrize(
    ("cell", "dtype"),
    [
        (["a", "b"], pa.list_(pa.string())),
        ([1], pa.large_list(pa.int64())),
        ([0.5, 1], pa.list_(pa.float32(), 2)),
        ({"a": [1]}, pa.struct([("a", pa.list_(pa.int8()))])),
        ([("a", 1)], pa.map_(pa.string(), pa.int8())),
        (b"\xff", pa.binary()),
        (None, pa.null()),
    ],
    ids=str,
)
def test_unused_arrow_column_is_ignored(cell, dtype):
    frame = FRAME.assign(tags=pd.arrays.ArrowExtensionArray(pa.array([None] + [cell] * (len(FRAME) - 1), dtype)))
    assert read_rows(frame) == read_rows(FRAME)
    assert len(cf.fit("bias", frame).recommend([1], n=2)) == 2


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float32[pyarrow]"])
def test_single_precision_keeps_its_decimals(dtype):
    frame = FRAME.assign(rating=(FRAME.rating + 0.1).round(1))
    assert read_rows(frame.astype({"rating": dtype})) == read_rows(frame)


def test_half_precision_is_read():
    assert read_rows(FRAME.astype({"rating": "float16"})) == read_rows(FRAME)


def test_redundant_index_levels_are_dropped():
    pivot = FRAME.pivot(index="user", columns="item")
    for frame in (
        pivot,
        pivot.reset_index(),
        pivot.T,
        FRAME.pivot_table(index="user", columns="item", aggfunc=["mean"]),
        FRAME.groupby(["user", "item"]).agg({"rating": ["mean"]}),
    ):
        assert sorted(read_rows(frame)) == sorted(read_rows(FRAME))
    assert cf.fit("bias", pivot).recommend([1], n=2).item.dtype.kind == "i"
    with pytest.raises(DataError, match="Select the ratings"):
        read_rows(FRAME.assign(seen=1).pivot(index="user", columns="item"))


@pytest.mark.parametrize("storage", ["coo", "csr", "csc", "lil", "dok", "dia", "bsr"])
def test_every_sparse_format_is_read_in_row_order(storage):
    shuffled = FRAME.sample(frac=1, random_state=0)
    matrix = sparse.coo_array((shuffled.rating, (shuffled.user, shuffled.item)), shape=(30, 30))
    stored = matrix.tobsr((2, 2)) if storage == "bsr" else matrix.asformat(storage)
    assert read_rows(stored) == read_rows(FRAME.sort_values(["user", "item"]))


@pytest.mark.parametrize("dtype", [object, "category", pd.ArrowDtype(pa.binary())], ids=str)
def test_ids_in_bytes_are_decoded(dtype):
    texts = FRAME.assign(user=FRAME.user.astype(str), item="é" + FRAME.item.astype(str))
    frame = texts.assign(**{role: texts[role].map(str.encode).astype(dtype) for role in ("user", "item")})
    assert read_rows(frame) == read_rows(texts)
    lists = cf.fit("bias", frame).recommend([b"1", "2"], n=2)
    assert list(map(bytes.decode, lists.item)) == cf.fit("bias", texts).recommend(["1", "2"], n=2).item.tolist()
