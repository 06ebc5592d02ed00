"""Feature tables and trust links, in the shapes in which people store them."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cupcf_cli.data.readers.side_reader import read_side_input
from cupcf_cli.errors import DataError
from support.samples import to_dataset

DATASET = to_dataset([(number, number, 3) for number in range(1, 5)])
IDS = ["1", "2", "3", "4"]
GENRES = [[1, 1, 0], [1, 0, 0], [0, 1, 1], [0, 0, 0]]


def read_input(content, key="item_features"):
    if isinstance(content, str):
        Path("side.txt").write_text(content)
        content = "side.txt"
    return read_side_input(key, content, DATASET)


def read_matrix(content, key="item_features"):
    return read_input(content, key).to_matrix(IDS).toarray()


@pytest.mark.parametrize(
    "content",
    [
        "item,genres\n1,Action|Drama\n2,Action\n3,Drama|War\n",
        "movieId,genres\n3,War|Drama\n2,action\n4,(no genres listed)\n1,Drama|Action\n",
        "title,kind,movie_id\nA,Action; Drama,1\nB,Action,2\nC,Drama; War,3\n",
        'id,kind\n1,"Action, Drama"\n2,Action\n3,"Drama, War"\n',
        "id,genres\n1,Action Drama\n2,Action\n3,Drama War\n",
        "id,kind\n1,\"['Action', 'Drama']\"\n2,['Action']\n3,\"['Drama', 'War']\"\n4,[]\n",
        ",item_id,kind\n0,1,Action|Drama\n1,2,Action\n2,3,Drama|War\n",
        "1::Action|Drama\n2::Action\n3::Drama|War\n",
        "item,War,Drama,Action,Western\n1,0,1,1,0\n2,0,0,1,0\n3,1,1,0,0\n4,0,0,0,0\n",
        "item_id:token\tmovie_title:token_seq\tclass:token_seq\n1\tA b\t5 6\n2\tC\t5\n3\tD\t6 7\n",
        '{"id": 1, "kind": ["Action", "Drama"]}\n{"id": 2, "kind": ["Action"]}\n{"id": 3, "kind": ["Drama", "War"]}\n',
        pd.DataFrame({"kind": [["Action", "Drama"], ["Action"], ["Drama", "War"]]}, pd.Index([1, 2, 3], name="item")),
    ],
)
def test_every_layout_of_genres_gives_the_same_matrix(content):
    assert read_matrix(content).tolist() == GENRES


def test_numbers_are_standardized_over_the_file_and_missing_ones_are_zero():
    matrix = read_matrix("user,city,age\n1,New York,20\n2,Los Angeles,?\n3,New York,30\n99,Rome,70\n", "user_features")
    z_scores = (np.array([20, 30]) - 40) / np.std([20, 30, 70])
    expected = [[z_scores[0], 1, 0, 0], [0, 0, 1, 0], [z_scores[1], 1, 0, 0], [0, 0, 0, 0]]
    assert matrix == pytest.approx(np.array(expected))


def test_each_column_is_described():
    numbers = range(1, 41)
    frame = pd.DataFrame(
        {
            "item": numbers,
            "label": [f"Film {number} ({1960 + number})" for number in numbers],
            "blurb": [f"A long and moving story of the number {number % 3}" for number in numbers],
            "imdbId": numbers,
            "brand_id": [number % 3 for number in numbers],
            "price": [f"${number},200" for number in numbers],
            "added": [f"{1980 + number}-01-31" for number in numbers],
            "shop": "web",
        }
    )
    table = read_input(frame)
    assert table.describe_content() == [
        "year numeric, standardized",
        "price numeric, standardized",
        "added numeric, standardized",
        "brand_id one-hot, 3 values",
        "label ignored (titles)",
        "blurb ignored (free text)",
        "imdbId ignored (nearly unique)",
        "shop ignored (constant)",
    ]
    assert [table.gather_values(name, ["1"])[0] for name in ("year", "price", "added")] == [1961, 1200, 1981]


def test_both_layouts_of_movielens_users_give_the_same_features():
    pipes = read_input("1|24|M|student|85711\n2|53|F|none|94043\n3|23|M|student|32067\n", "user_features")
    colons = read_input("1::M::24::4::85711\n2::F::53::0::94043\n3::M::23::4::32067\n", "user_features")
    assert pipes.compute_fingerprint() == colons.compute_fingerprint()
    assert pipes.to_matrix(IDS).toarray()[:3, 1:].tolist() == [[1, 0, 1, 0], [0, 1, 0, 1], [1, 0, 1, 0]]


@pytest.mark.parametrize(
    "content",
    [
        "1 2 0.5\r\n3 1 1\r\n",
        "truster,trustee,weight\n3,1,1\n1,2,0.5\n1,2,0.5\n4,4,1\n",
        "weight;trustee;date;truster\n0,5;2;2020-01-01;1\n1;1;2020-01-02;3\n",
        "source_id:token\ttarget_id:token\tw:float\n1\t2\t0.5\n3\t1\t1\n",
        pd.read_csv(io.StringIO("a,b,c\n1,2,0.5\n3,1,1\n")),
    ],
)
def test_every_layout_of_trust_gives_the_same_matrix(content):
    assert read_matrix(content, "trust").tolist() == [[0, 0.5, 0, 0], [0] * 4, [1, 0, 0, 0], [0] * 4]


@pytest.mark.parametrize("content", ["1 2\n3 1\n", "user_id,friend_id\n1,2\n3,1\n", "1,2,1600000000\n3,1,1600000001\n"])
def test_links_without_weights_have_weight_one(content):
    assert read_matrix(content, "trust").tolist() == [[0, 1, 0, 0], [0] * 4, [1, 0, 0, 0], [0] * 4]


@pytest.mark.parametrize(
    ("key", "content", "message"),
    [
        ("user_features", "user,children\nu1,1\nu2,2\n", "matches no user"),
        ("user_features", "u1,1\nu2,2\n", "matches no user"),
        ("item_features", "item,kind\n1,a\n2,b\n1,c\n", "line 4: the item '1' has a second row"),
        ("item_features", "item,kind\n001,a\n002,b\n", "formatted differently"),
        ("item_features", "user_id,age\n1,20\n2,30\n", "a row for each user"),
        ("item_features", "item,title\n1,A\n2,B\n", "no numeric or categorical column: title ignored"),
        ("item_features", np.eye(4), "a path or a DataFrame"),
        ("trust", "8,9\n9,8\n", "matches no user"),
        ("trust", "1,2,1\n2,3,high\n", "line 2: the link from '2' to '3' has a weight that is not a finite number"),
        ("trust", "1,2,1\n1,2,0.5\n", "line 2: .* has a second row"),
        ("trust", "1,1\n", "no link between two users"),
    ],
)
def test_invalid_input_is_rejected(key, content, message):
    with pytest.raises(DataError, match=message):
        read_input(content, key)
