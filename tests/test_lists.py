import numpy as np
import pytest

import reference
from recsys_spark import ItemKNN, SettingsError, UserKNN
from support import assert_best, frame_of, grouped, lists, random_table, rows_of, table

COSINE = ItemKNN(similarity="cosine")


@pytest.fixture(scope="module")
def model(five_users):
    return COSINE.fit(five_users)


def test_popular_items_fill_a_short_list_and_are_marked(model, five_users):
    rows = table(model.recommend(five_users, 50))
    assert grouped(rows)["u5"] == ["B", "C", "D"]
    assert grouped(rows, shown="source")["u5"] == ["model", "model", "popular"]
    assert grouped(rows, shown="rank")["u5"] == [1, 2, 3]


def test_a_blocked_item_is_nowhere_and_shortens_no_list(model, five_users):
    found = lists(model.recommend(five_users, 1, block_items=["B"]))
    assert found == {"u1": ["D"], "u2": ["D"], "u3": ["D"], "u4": ["A"], "u5": ["C"]}
    similar = table(model.similar_items(block_items=["B"]))
    assert grouped(similar, "item", "neighbour") == {"A": ["C"], "C": ["A"]}


def test_similar_items_stay_full_when_few_are_allowed(spark):
    x, allowed = random_table(3), list(range(0, 30, 3))
    model = ItemKNN(similarity="cosine", neighbours=3).fit(frame_of(spark, rows_of(x)))
    mask = np.isin(np.arange(30), allowed)
    expected = reference.without_selves(reference.cosine(x)) * np.outer(mask, mask)
    rows = table(model.similar_items(3, allow_items=allowed))
    assert_best(rows, expected, 3, ("item", "neighbour", "similarity"))


def test_requested_users_and_excluded_pairs(spark, model, five_users):
    users = frame_of(spark, [("u5",), ("stranger",)])
    excluded = frame_of(spark, [("u5", "B"), ("stranger", "A"), ("u1", "unknown")])
    rows = table(model.recommend(five_users, 2, users=users, exclude_pairs=excluded))
    assert grouped(rows) == {"u5": ["C", "D"], "stranger": ["B", "C"]}
    assert grouped(rows, shown="source")["stranger"] == ["popular", "popular"]


@pytest.mark.parametrize(("column", "good", "bad"), [("rating", 5, 1), ("quantity", 2, -2)])
def test_a_disliked_or_returned_item_is_no_offer_and_no_reason(spark, column, good, bad):
    rows = [("a", "P", good), ("a", "Q", good), ("b", "R", good), ("b", "S", good)]
    rows += [("c", "P", bad), ("c", "R", good), *[("c", "P", good)] * (bad < 0)]
    frame = frame_of(spark, rows, f"user item {column}")
    model = COSINE.fit(frame)
    assert lists(model.recommend(frame, fallback="none"))["c"] == ["S"]
    assert sorted(lists(model.recommend(frame, allow_seen=True))["c"]) == ["Q", "R", "S"]


def test_reasons_add_up_to_the_score_in_the_array_layout(spark):
    x = random_table(4, density=0.12)
    frame, cosines = frame_of(spark, rows_of(x)), reference.cosine(x)
    users = table(COSINE.fit(frame).recommend(frame, 4, reasons=20, layout="array"))
    assert len(users) == len(x)
    for row in users:
        assert [entry["rank"] for entry in row["items"]] == [1, 2, 3, 4]
        for entry in row["items"]:
            causes = entry["reasons"]
            terms = [x[row["user"], c["item"]] * cosines[entry["item"], c["item"]] for c in causes]
            assert [c["contribution"] for c in causes] == pytest.approx(terms, rel=1e-5)
            assert [c["share"] * entry["score"] for c in causes] == pytest.approx(terms, rel=1e-5)
            assert sum(terms) == pytest.approx(entry["score"], rel=1e-5)


def test_a_model_without_reasons_says_so(five_users):
    with pytest.raises(SettingsError, match="no reasons"):
        UserKNN().fit(five_users).recommend(five_users, reasons=1)


def test_new_histories_are_ranked_without_fitting(spark, model):
    newcomer = frame_of(spark, [("new", "D"), ("new", "never seen")])
    assert lists(model.recommend(newcomer, fallback="none")) == {"new": ["B"]}


def test_a_list_of_text_matches_integer_ids_and_a_stray_one_is_reported(job, write, tmp_path):
    import pandas as pd

    pd.DataFrame({"user": [1, 1, 1, 2], "item": [41, 42, 43, 41]}).to_parquet(tmp_path / "in")
    settings = {"block_items": write("blocked.txt", "42\n"), "users": write("users.txt", "2\n")}
    assert lists(job("recommend", input=tmp_path / "in", recommend=settings)) == {2: [43]}
    settings = {"block_items": write("blocked.txt", "item\nSKU-42\n")}
    (warning,) = job("recommend", input=tmp_path / "in", recommend=settings)["warnings"]
    assert "'SKU-42'" in warning
    assert "41" in warning


@pytest.mark.parametrize("kind", ["date", "decimal(20,2)", "binary"])
def test_spark_reads_a_written_array_layout_back_with_its_id_types(spark, job, kind):
    items = {"date": "date_add(date'2024-01-01', item)", "binary": "binary(string(item))"}
    frame = frame_of(spark, [(1, 1), (1, 2), (2, 1)])
    frame = frame.selectExpr("user", f"cast({items.get(kind, 'item')} as {kind}) as item")
    frame.createOrReplaceTempView("typed")
    run = job("recommend", input="table:typed", recommend={"layout": "array", "reasons": True})
    (row,) = table(spark.read.parquet(f"{run['folder']}/recommendations"))
    (entry,), ids = row["items"], [row["item"] for row in table(frame)]
    assert (row["user"], entry["item"], entry["reasons"][0]["item"]) == (2, ids[1], ids[0])
