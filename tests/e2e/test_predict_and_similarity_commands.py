"""`cupcf predict` and `cupcf similarity`."""

from pathlib import Path

import pandas as pd
import pytest

import cupcf_cli as cf
from support.samples import generate_rows, to_dataframe


def test_similarity_of_one_user_all_users_and_the_matrix_agree(cupcf, ratings_file):
    line = f"similarity --data {ratings_file} --method nhsm"
    all_users = cupcf.read_frame(f"{line} --top 4")
    matrix = cupcf.read_frame(f"{line} --matrix").set_index("user")
    assert all_users.columns[:3].tolist() == ["user", "neighbour", "similarity"]
    assert all_users[all_users.user == "7"].reset_index(drop=True).equals(cupcf.read_frame(f"{line} --top 4 --user 7"))
    assert all_users.similarity.tolist() == [value for user in matrix.index for value in matrix.loc[user].nlargest(4)]
    assert len(cupcf(f"similarity --data {ratings_file} --top 29").stdout.splitlines()) == 30 * 29 + 3


def test_similar_items_have_titles(cupcf, movielens):
    assert cupcf.read_frame("similarity --item 50 --top 1").title.tolist() == ["Return of the Jedi (1983)"]
    assert "Empire Strikes Back, The (1980)" in cf.fit("mf").similar(item=50, n=3).title.tolist()


def test_predict_marks_the_reason_for_each_fallback(cupcf):
    Path("r.csv").write_text("007,a,1\n007,b,5\n7,a,2\n7,b,4\n7,c,3\n8,d,3\n")
    Path("pairs.csv").write_text("user,item\n007,c\nNA,a\n7,z\n8,a\n007,c\n")
    frame = cupcf.read_frame("predict --data r.csv --pairs pairs.csv")
    assert frame.user.tolist() == ["007", "NA", "7", "8", "007"]
    assert frame.fallback.fillna("").tolist() == ["", "unknown user", "unknown item", "no votes", ""]
    assert frame.prediction.tolist() == [3] * 5


def test_top_n_list_has_the_highest_predictions_among_unrated_items(cupcf, ratings_file):
    Path("pairs.csv").write_text("".join(f"5,{item}\n" for item in range(1, 21)))
    rated = pd.read_csv(ratings_file, dtype=str).query("user == '5'").item
    scored = cupcf.read_frame(f"predict --data {ratings_file} --pairs pairs.csv")
    best = scored[~scored.item.isin(rated) & (scored.votes >= 12)].nlargest(3, "prediction")
    listed = cupcf.read_frame(f"predict --data {ratings_file} --user 5 --top 3 --min-votes 12")
    assert listed.iloc[:, :4].to_numpy().tolist() == best.iloc[:, :4].to_numpy().tolist()


def test_predict_notes_pairs_in_the_training_set(cupcf):
    Path("r.csv").write_text("user,item,rating\na,x,4\na,y,2\nb,x,5\nb,y,1\nb,z,3\n")
    Path("pairs.csv").write_text("user,item\na,x\na,z\nb,z\nc,x\n")
    assert "User a has already rated item y as 2." in cupcf("predict --data r.csv --user a --item y").stderr
    assert "already" not in cupcf("predict --data r.csv --user a --item z").stderr.lower()
    assert "Already in the data: 2 pairs of 4." in cupcf("predict --data r.csv --pairs pairs.csv").stderr


def test_predict_restricts_lists_to_items_and_scores_pairs(cupcf):
    rows = to_dataframe(generate_rows(24, 18, seed=7))
    rows.assign(title="Film " + rows.item.astype(str)).to_csv("r.csv", index=False)
    Path("stock.txt").write_text("item\n4\n9\nsold-out\n")
    line = "predict --data r.csv --method ease:positive=none"
    lists = cupcf.read_frame(f"{line} --top 5 --items stock.txt")
    assert set(lists.item) == {"4", "9"}
    lists[["user", "item"]].to_csv("pairs.csv", index=False)
    scores = cupcf.read_frame(f"{line} --pairs pairs.csv")
    assert list(scores) == ["user", "item", "score", "title"]
    assert scores.score.tolist() == pytest.approx(lists.score.tolist())
    assert "applies to Top-N lists" in cupcf.read_error(f"{line} --pairs pairs.csv --items stock.txt")
