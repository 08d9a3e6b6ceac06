"""What every model promises."""

import gc
import json
import shutil

import numpy as np
import pytest

from recsys_spark import InputError, ItemKNN, SettingsError, load_model
from recsys_spark.models import MODELS
from support import (
    PROJECT,
    assert_same_lists,
    frame_of,
    grouped,
    lists,
    random_table,
    rows_of,
    table,
)

RATINGS = random_table(5, rated=True)
SAVED = PROJECT / "tests" / "saved" / "version-1"


@pytest.fixture(scope="module")
def frame(spark):
    return frame_of(spark, rows_of(RATINGS))


@pytest.fixture(scope="module", params=MODELS)
def fitted(request, frame):
    model = MODELS[request.param]().fit(frame)
    return model, table(model.recommend(frame, 10))


def test_lists_are_full_ordered_and_unseen(fitted):
    rows = fitted[1]
    scores = grouped([row for row in rows if row["source"] == "model"], shown="score")
    assert len(scores) > len(RATINGS) * 0.9
    assert all(
        own == sorted(own, reverse=True) and np.isfinite(own).all() for own in scores.values()
    )
    for user, items in grouped(rows).items():
        assert len(set(items)) == len(items) == 10
        assert not RATINGS[user, items].any()


def test_a_saved_model_gives_the_same_lists_and_a_shorter_one_is_their_start(
    spark, frame, fitted, tmp_path
):
    model, rows = fitted
    model.save(tmp_path / "model")
    assert {p.suffix for p in tmp_path.rglob("*") if p.is_file()} <= {
        ".json",
        ".parquet",
        ".crc",
        "",
    }
    again = lists(load_model(spark, tmp_path / "model").recommend(frame, 5))
    assert again == {user: items[:5] for user, items in grouped(rows).items()}


def test_blocks_change_no_list_and_filters_act_inside_it(frame, fitted):
    model, rows = fitted
    engine = {"user_blocks": 3, "column_blocks": 2, "model_splits": 2}
    blocked = grouped(rows)[0][0]
    found = table(model.recipe.fit(frame, engine=engine).recommend(frame, 9, block_items=[blocked]))
    left = [row for row in rows if row["item"] != blocked]
    starts = {user: items[:9] for user, items in grouped(left).items()}
    assert_same_lists(found, [row for row in left if row["item"] in starts[row["user"]]])


def test_predictions_cover_every_pair_or_are_refused(spark, frame, fitted):
    model, asked = fitted[0], [(0, 1), (0, 1), (0, 999), (999, 1), (999, 999), (None, 1)]
    pairs = frame_of(spark, asked)
    if not model.recipe.can_predict:
        with pytest.raises(SettingsError, match="predicts no ratings"):
            model.predict(frame, pairs)
        return
    rows = table(model.predict(frame, pairs))
    assert sorted(str((row["user"], row["item"])) for row in rows) == sorted(map(str, asked))
    assert all(1 <= row["prediction"] <= 5 for row in rows)
    (stranger,) = (row for row in rows if row["user"] == row["item"] == 999)
    assert stranger["prediction"] == pytest.approx(RATINGS[RATINGS > 0].mean())


def test_fits_leave_no_cache_and_no_setting_behind(spark, frame):
    def state():
        gc.collect()
        return set(spark.sparkContext._jsc.getPersistentRDDs()), spark.sql("set").collect()

    cached, settings = state()
    for name in ("item_knn", "baseline_knn", "svd", "ease"):
        MODELS[name]().fit(frame).recommend(frame).count()
    assert state()[0] <= cached
    assert state()[1] == settings


def test_freeing_one_model_leaves_its_twin_working(five_users):
    first, second = ItemKNN().fit(five_users), ItemKNN().fit(five_users)
    del first
    assert second.learned.neighbours.parts.frame.storageLevel.useMemory


@pytest.mark.parametrize("name", MODELS)
def test_models_of_format_1_give_the_lists_that_they_gave(spark, name):
    expected = json.loads((SAVED / "lists.json").read_text())
    history = frame_of(spark, [tuple(row) for row in expected["history"]])
    assert_same_lists(table(load_model(spark, SAVED / name).recommend(history, 3)), expected[name])


def test_a_newer_format_is_refused_by_name(spark, tmp_path):
    path = shutil.copytree(SAVED / "popular", tmp_path / "model") / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(InputError, match="format version 99"):
        load_model(spark, path.parent)
