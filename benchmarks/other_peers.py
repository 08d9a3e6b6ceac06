"""Peers that need no part of this project, so that they can run in an environment of their own.

other_peers.py replay TABLE OUTPUT
other_peers.py column_similarities TABLE
other_peers.py surprise TRAINING TEST
other_peers.py bare_spark FILE OUTPUT
"""

import os
import sys
from typing import Any

from measure import Clock


def session() -> Any:
    from pyspark.sql import SparkSession

    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    conf = {"spark.driver.memory": "8g", "spark.sql.shuffle.partitions": "4"}
    conf |= {"spark.ui.enabled": "false"}
    return SparkSession.builder.master("local[*]").config(map=conf).getOrCreate()


def replay(clock: Clock, path: str, output: str) -> None:
    from replay.data import Dataset, FeatureHint, FeatureInfo, FeatureSchema, FeatureType
    from replay.models import ItemKNN

    columns = {
        "user_id": (FeatureType.CATEGORICAL, FeatureHint.QUERY_ID),
        "item_id": (FeatureType.CATEGORICAL, FeatureHint.ITEM_ID),
        "rating": (FeatureType.NUMERICAL, FeatureHint.RATING),
    }
    schema = FeatureSchema([FeatureInfo(name, *kinds) for name, kinds in columns.items()])
    rows = session().read.parquet(path)
    rows = rows.selectExpr("int(user) user_id", "int(item) item_id", "1D rating").cache()
    rows.count()
    data, model = Dataset(schema, rows, check_consistency=False), ItemKNN(num_neighbours=100)
    with clock("work"):
        with clock("fit"):
            model.fit(data)
            model.similarity.count()
        model.predict(data, k=10, recs_file_path=f"{output}/recommendations")
        nearest = model.get_nearest_items(rows.select("item_id").distinct(), k=20)
        nearest.write.parquet(f"{output}/similar_items")


def column_similarities(clock: Clock, path: str) -> None:
    from pyspark.mllib.linalg.distributed import RowMatrix

    rows = session().read.parquet(path).cache()
    rows.count()
    with clock("work"):
        found: Any = RowMatrix(jvm_rows(rows)).columnSimilarities()
        found._java_matrix_wrapper._java_model.entries().count()


def jvm_rows(rows: Any) -> Any:
    """A sparse 0/1 vector for each user, made without leaving the JVM."""
    from pyspark.ml.feature import CountVectorizerModel
    from pyspark.mllib.util import MLUtils
    from pyspark.sql import functions as F

    baskets = rows.groupBy("user").agg(F.collect_list(F.col("item").cast("string")).alias("items"))
    items = [str(row.item) for row in rows.select("item").distinct().collect()]

    vectors = CountVectorizerModel.from_vocabulary(items, "items", "vector").transform(baskets)
    return MLUtils.convertVectorColumnsFromML(vectors.select("vector"))


def surprise(clock: Clock, training: str, test: str) -> None:
    import pandas as pd
    from surprise import Dataset, KNNBaseline, Reader

    rows, pairs = (pd.read_parquet(path)[["user", "item", "rating"]] for path in (training, test))
    rows = Dataset.load_from_df(rows, Reader(rating_scale=(0.5, 5))).build_full_trainset()
    options = {"name": "pearson_baseline", "user_based": False}
    with clock("work"):
        KNNBaseline(30, sim_options=options, verbose=False).fit(rows).test(pairs.values.tolist())


def bare_spark(_: Clock, path: str, output: str) -> None:
    spark = session()
    spark.read.csv(path, header=True).write.parquet(output)
    spark.stop()


if __name__ == "__main__":
    times = Clock()
    globals()[sys.argv[1]](times, *sys.argv[2:])
    times.report()
