"""Evaluating and printing top-N lists, end to end."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cupcf_cli as cf
from support.dense_scores import ROWS
from support.samples import to_csv_text, to_dataframe


def test_ranker_has_scores_but_no_mae(cupcf, ratings_file):
    table = cupcf.read_frame(f"compare --data {ratings_file} --method bias --method ease").set_index("method")
    assert table.mae.isna().to_dict() == {"bias": False, "ease": True}
    assert set(table.metric) == {"ndcg@10"}
    prediction = cupcf.read_frame(f"predict --data {ratings_file} --method ease --user 1 --item 1")
    assert list(prediction) == ["user", "item", "score"]


def test_lists_have_unclipped_scores_and_popularity_backfill(cupcf):
    Path("r.csv").write_text(to_csv_text([(1, 1, 5), (1, 2, 4), (2, 1, 3), (2, 2, 1), (2, 3, 4), (2, 4, 5), (3, 5, 1)]))
    table = cupcf.read_frame("predict --data r.csv --method pearson:rank=prediction,k=1 --user 1 --top 3")
    assert table.item.tolist() == ["4", "3", "5"]
    assert table.prediction[0] == 5
    assert table.score[:2].tolist() == [4.5 + 1.75, 4.5 + 0.75]
    assert table.fallback.fillna("").tolist() == ["", "", "popular"]


def test_novelty_matches_a_worked_example(cupcf):
    # Of eight users, four have item 1 and two have item 2. Those are 1 and 2 bits, and the last user's whole list.
    train_rows = [(user, item, 1) for item, degree in ((1, 4), (2, 2), (3, 8)) for user in range(degree)]
    Path("train.csv").write_text(to_csv_text(train_rows))
    Path("test.csv").write_text(to_csv_text([(7, 1, 1)]))
    table = cupcf.read_frame("evaluate --data train.csv --test test.csv --implicit --method popular --top-n 2")
    assert table.value[table.metric == "novelty"].item() == pytest.approx(1.5)


def test_implicit_data_gets_only_rankers_and_ranking_metrics(cupcf, ratings_file):
    table = cupcf.read_frame(f"evaluate --data {ratings_file} --implicit")
    assert set(table.method) == {"cupcf-plus"}
    assert table.threshold.isna().all()
    assert "mae" not in set(table.metric)
    assert "rp3beta" in cupcf.read_error(f"evaluate --data {ratings_file} --implicit --method pearson -q")


def test_positive_flag_equals_a_file_of_the_positive_ratings(cupcf, ratings_file):
    pd.read_csv(ratings_file).query("rating >= 4")[["user", "item"]].to_csv("positives.csv", index=False)
    expected = cupcf.read_frame("evaluate --data positives.csv")
    assert cupcf.read_frame(f"evaluate --data {ratings_file} --positive 4").equals(expected)


def test_k_core_iterates_to_a_fixed_point(cupcf):
    core_rows = [(user, item, user + item) for user in (1, 2) for item in (1, 2)]
    Path("r.csv").write_text(to_csv_text([*core_rows, (3, 2, 1), (3, 3, 1), (4, 3, 1), (4, 4, 1)]))
    assert "2 users, 2 items, 4 ratings" in cupcf("similarity --data r.csv --core 2").stderr


def test_negatives_file_matches_a_worked_example(cupcf):
    # Items 1 to 5 have 4, 3, 2, 2 and 1 users. User 8 ranks item 2 second. User 9 ranks item 3 third, as it loses
    # its tie.
    train_rows = [(user, item, 1) for item, degree in enumerate((4, 3, 2, 2, 1), 1) for user in range(degree)]
    Path("train.csv").write_text(to_csv_text([*train_rows, (8, 6, 1), (9, 6, 1)]))
    Path("test.csv").write_text(to_csv_text([(8, 2, 1), (9, 3, 1)]))
    Path("test.negative").write_text("(8,2)\t1\t2\t5\n(9,3)\t1\t4\t5\n")
    command = "evaluate --data train.csv --test test.csv --negatives test.negative --method popular --ranking none"
    metrics = cupcf.read_frame(f"{command} --top-n 2 --top-n 3").set_index(["metric", "top_n"]).value
    assert metrics.sampled_hit_rate.tolist() == [0.5, 1]
    assert metrics.sampled_ndcg.tolist() == pytest.approx([0.5 / np.log2(3), 0.5 / np.log2(3) + 0.25])


def compute_sampled_metrics(rows, negatives):
    results = cf.evaluate(
        data=to_dataframe(rows), implicit=True, methods="ease", split="leave-one-out", negatives=negatives, top_n=5
    )
    return results.metrics.set_index("metric").value


def test_sampling_all_negatives_equals_full_ranking():
    rng = np.random.RandomState(0)
    rows = [(user, item, 1) for user in range(40) for item in rng.permutation(25)[:8]]
    metrics = compute_sampled_metrics(rows, negatives=25 - 8)
    assert (metrics.sampled_hit_rate, metrics.sampled_ndcg) == pytest.approx((metrics.hit_rate, metrics.ndcg))


def test_sampled_hit_rate_is_1_with_fewer_negatives_than_top_n():
    assert compute_sampled_metrics(ROWS, negatives=4).sampled_hit_rate == 1


def test_tuning_by_ndcg_rejects_a_bad_value(cupcf, movielens):
    result = cupcf("evaluate --method rp3beta:beta=4/0.3,tune=ndcg@10 --only-fold 1 --format csv")
    assert "chose beta=0.3" in result.stderr


@pytest.mark.parametrize(
    ("config", "flags", "published_value"), [("gowalla", "", "0.1699"), ("ncf", "--negatives 9", "0.4494")]
)
def test_published_split_configs_run_on_given_files(cupcf, config, flags, published_value):
    assert "--test" in cupcf.read_error(f"compare {config} --data train")
    pairs = to_dataframe(ROWS)[["user", "item"]]
    train_mask = pairs.user.duplicated()
    pairs[train_mask].to_csv("train", sep=" ", index=False, header=False)
    pairs[~train_mask].to_csv("test", sep=" ", index=False, header=False)
    assert published_value in cupcf(f"compare {config} --data train --test test {flags}").stdout
