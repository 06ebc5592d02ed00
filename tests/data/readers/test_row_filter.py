"""The option `where`, the warning about event types, and the headers of event and order logs."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cupcf_cli as cf
from cupcf_cli.data.read_options import ReadOptions
from cupcf_cli.data.readers.inference_inputs import read_pairs, read_profile
from cupcf_cli.data.readers.reader import read_interactions, read_ratings
from cupcf_cli.errors import DataError, format_message

RANDOM = np.random.RandomState(0)
LOG = pd.DataFrame([(user, item) for user in range(1, 31) for item in range(101, 113)], columns=["user", "item"])
LOG["event"] = RANDOM.permutation(["view"] * 180 + ["cart"] * 60 + ["purchase"] * 120)
TIMESTAMPS = 1_600_000_000 + RANDOM.randint(0, 10**7, len(LOG))
DATES = pd.to_datetime(TIMESTAMPS, unit="s")
PURCHASES = LOG[LOG.event == "purchase"]
WHERE_PURCHASE = ReadOptions(where=("event=purchase",))
WRITERS = {
    "log.csv": lambda path: LOG.to_csv(path, index=False),
    "log.tsv": lambda path: LOG.to_csv(path, index=False, sep="\t"),
    "log.xlsx": lambda path: LOG.to_excel(path, index=False),
    "log.jsonl": lambda path: LOG.to_json(path, orient="records", lines=True),
    "log.parquet": LOG.to_parquet,
}


def assert_pairs_equal(interactions, expected):
    assert interactions.users.to_list() == expected.user.astype(str).tolist()
    assert interactions.items.to_list() == expected.item.astype(str).tolist()


def get_warnings(data, **options):
    return list(map(format_message, read_interactions(data, ReadOptions(**options)).warnings))


@pytest.mark.parametrize("path", WRITERS)
def test_every_format_is_filtered(path):
    WRITERS[path](path)
    interactions = read_interactions(path, WHERE_PURCHASE)
    assert_pairs_equal(interactions, PURCHASES)
    assert "240 rows dropped to keep those where event is 'purchase'" in interactions.notes
    assert not interactions.warnings


def test_values_of_one_column_are_alternatives_and_every_column_must_match():
    log = LOG.assign(store=RANDOM.randint(1, 4, len(LOG)) * 1.0)
    log.to_csv("log.csv", index=False)
    interactions = read_interactions("log.csv", ReadOptions(where=("event=Cart", "store=2", "Event = purchase")))
    assert_pairs_equal(interactions, log[(log.event != "view") & (log.store == 2)])
    assert interactions.ratings is None


def test_long_integers_are_matched_exactly():
    log = LOG.assign(category_id=2**60 + LOG.item % 2)
    assert len(read_interactions(log, ReadOptions(where=(f"category_id={2**60}",)))) == 180


def test_rows_are_selected_before_ratings_are_parsed():
    ratings = np.where(LOG.event == "purchase", (1 + LOG.index % 5).astype(str), "not rated")
    interactions = read_interactions(LOG.assign(rating=ratings), WHERE_PURCHASE)
    assert interactions.ratings.tolist() == (1 + PURCHASES.index % 5).tolist()


@pytest.mark.parametrize(("cells", "value"), [((1, 0), "1"), ((True, False), "true"), (("ja", "nein"), "ja")])
def test_where_resolves_an_outcome_column(cells, value):
    log = LOG[["user", "item"]].assign(clicked=np.where(LOG.event == "purchase", *cells))
    assert_pairs_equal(read_interactions(log, ReadOptions(where=(f"clicked={value}",))), PURCHASES)


@pytest.mark.parametrize(
    ("flags", "fragment"),
    [
        ("--where kind=view", "no column 'kind'. Its columns are 'user', 'item', 'event'."),
        ("--where event=view --where event=buy", "values are 'view' (180), 'purchase' (120), 'cart' (60)."),
        ("--where event=view --where 3=cart", "no row where event is 'view' and column 3 is 'cart'"),
        ("--where purchase", "COLUMN=VALUE"),
        ("--where event=view --columns lists", "is read as lists of items"),
        ("--where event=view --columns users-matrix", "is read as a matrix"),
    ],
)
def test_invalid_condition_is_rejected(cupcf, flags, fragment):
    LOG.to_csv("log.csv", index=False)
    assert fragment in cupcf.read_error(f"split --data log.csv --out folds {flags}")


def test_named_dataset_is_rejected(cupcf):
    assert "not the named data set ml-100k" in cupcf.read_error("evaluate --where event=view")


def test_invalid_condition_is_reported_when_the_layout_is_ambiguous():
    with pytest.raises(DataError, match="Its values are"):
        read_interactions(LOG.assign(a=LOG.index % 5, b=LOG.index % 7), ReadOptions(where=("event=buy",)))


@pytest.mark.parametrize(
    ("columns", "reference", "expected_count"),
    [(["event"], "event", 120), (["event"], "3", 120), ([], "event", 300), (["timestamp"], "3", 300)],
)
def test_test_file_is_filtered_if_it_has_the_column(columns, reference, expected_count):
    test = LOG.assign(timestamp=TIMESTAMPS).loc[LOG.event != "cart", ["user", "item", *columns]]
    options = ReadOptions(where=(f"{reference}=purchase", f"{reference}=cart"), columns_parameter="test_columns")
    assert len(read_interactions(test, options, is_test=True)) == expected_count


def test_inference_inputs_are_filtered_only_on_named_columns_that_they_have():
    options = ReadOptions(where=("event=purchase", "2=101"), implicit=True)
    assert len(read_pairs(LOG[["user", "item"]], options)[0]) == len(LOG)
    assert read_profile(pd.DataFrame({"item": [5, 6]}), options)[0] == ["5", "6"]
    assert read_profile(pd.DataFrame({"item": [5, 6], "event": ["view", "purchase"]}), options)[0] == ["6"]


def test_unknown_labels_are_rejected_with_a_condition_for_each(cupcf):
    LOG.assign(clicked=np.where(LOG.event == "view", "nein", "ja")).to_csv("log.csv", index=False)
    assert "--where clicked=ja or --where clicked=nein" in cupcf.read_error("split --data log.csv --out folds")


def test_where_gives_the_results_of_a_filtered_file(cupcf):
    LOG.to_csv("log.csv", index=False)
    PURCHASES.to_csv("purchases.csv", index=False)
    Path("config.yaml").write_text("data:\n  - {path: log.csv, where: event=purchase}\nmethods: [popular]\n")
    expected = cupcf.read_frame("evaluate --data purchases.csv --method popular").value
    assert cupcf.read_frame("evaluate --data log.csv --where event=purchase --method popular").value.equals(expected)
    cupcf("compare config.yaml --out run")
    protocol = " ".join(next(Path("run").rglob("protocol.tex")).read_text().split())
    assert "keep the rows where event is" in protocol
    model = cf.fit("popular", data=LOG, where="event=purchase")
    assert model.recommend(1).equals(cf.fit("popular", data=PURCHASES).recommend(1))


def test_event_types_are_reported_with_their_counts(cupcf):
    LOG.to_csv("log.csv", index=False)
    stderr = cupcf("split --data log.csv --out folds").stderr
    assert stderr.count("'view' (180), 'purchase' (120), 'cart' (60)") == 1
    assert "--where event=purchase" in stderr


def rename_events(*names):
    return LOG.event.map(dict(zip(["view", "cart", "purchase"], names, strict=True)))


PUBLIC_LOGS = {
    "event=transaction": {
        "timestamp": 1000 * TIMESTAMPS,
        "visitorid": LOG.user,
        "event": rename_events("view", "addtocart", "transaction"),
        "itemid": LOG.item,
        "transactionid": LOG.user.where(LOG.event == "purchase"),
    },
    "event_type=purchase": {
        "event_time": DATES,
        "event_type": LOG.event,
        "product_id": LOG.item,
        "category_id": 2**60 + LOG.item % 3,
        "price": LOG.item * 1.1,
        "user_id": LOG.user,
        "user_session": LOG.user * 7,
    },
    "type=orders": {
        "session": LOG.user,
        "aid": LOG.item,
        "ts": TIMESTAMPS,
        "type": rename_events("clicks", "carts", "orders"),
    },
    "behavior_type=4": {
        "user_id": LOG.user,
        "item_id": LOG.item,
        "behavior_type": rename_events(1, 3, 4),
        "time": DATES,
    },
    "4=buy": dict(enumerate([LOG.user, LOG.item, 4000 * LOG.item, rename_events("pv", "cart", "buy"), TIMESTAMPS])),
    "3=purchase": dict(enumerate([LOG.user, LOG.item, LOG.event, TIMESTAMPS])),
    "4=purchase": dict(enumerate([LOG.user, DATES, LOG.item, LOG.event])),
}


@pytest.mark.parametrize("condition", PUBLIC_LOGS)
def test_layouts_of_public_event_logs(condition):
    pd.DataFrame(PUBLIC_LOGS[condition]).to_csv("log.csv", index=False, header=not condition[0].isdigit())
    [warning] = get_warnings("log.csv")
    assert f"where='{condition.partition('=')[0]}=" in warning
    interactions = read_interactions("log.csv", ReadOptions(where=(condition,)))
    assert_pairs_equal(interactions, PURCHASES)
    assert interactions.ratings is None
    assert interactions.timestamps.tolist() == TIMESTAMPS[PURCHASES.index].tolist()


def test_nested_session_events_are_filtered():
    log = LOG.rename(columns={"item": "aid", "event": "type"}).assign(ts=TIMESTAMPS)
    sessions = [
        {"session": user, "events": rows.drop(columns="user").to_dict("records")} for user, rows in log.groupby("user")
    ]
    Path("log.jsonl").write_text("\n".join(map(json.dumps, sessions)))
    assert_pairs_equal(read_interactions("log.jsonl", ReadOptions(where=("type=purchase",))), PURCHASES)


@pytest.mark.parametrize(
    "columns",
    [
        {"category": rename_events("toys", "books", "garden")},
        {"genre": rename_events("Action", "Drama", "Comedy")},
        {"type": np.where(LOG.item % 2, "TV", "Movie")},
        {"Action": LOG.item % 2},
        {"event": "view"},
    ],
)
def test_other_categorical_columns_get_no_warning(columns):
    assert get_warnings(LOG[["user", "item"]].assign(rating=1 + LOG.index % 5, **columns)) == []


def test_returns_in_an_order_log_are_rejected():
    with pytest.raises(DataError, match="the column 'quantity' has '-1' in 180 of 360 rows"):
        read_ratings(LOG[["user", "item"]].assign(quantity=np.where(LOG.event == "view", -1, 2)), ReadOptions())


@pytest.mark.parametrize("user_name", ["customer_id", "session_id", "visitorid"])
def test_order_log_headers_are_recognized(user_name):
    columns = {"order_id": LOG.index // 3, user_name: LOG.user, "sku": LOG.item, "quantity": 1 + LOG.index % 3}
    log = pd.DataFrame(columns).assign(order_date=DATES, ship_date=DATES)
    dataset, notes = read_ratings(log, ReadOptions())
    assert (len(dataset.user_ids), len(dataset.item_ids), notes) == (30, 12, ["no rating column"])
    assert dataset.timestamps.tolist() == TIMESTAMPS.tolist()


def test_category_id_with_thousands_points_is_not_inferred_to_be_the_rating():
    lines = [
        f"{row % 7},{row % 11},{145 + row % 11}.519,{('pv', 'buy')[row % 2]},1.511.544.{100 + row}" for row in range(60)
    ]
    Path("log.csv").write_text("\n".join(lines))
    with pytest.raises(cf.DataError, match="column 3 of this event log could be a rating or an id"):
        cf.fit("popular", "log.csv")
