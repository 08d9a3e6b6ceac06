from recsys_spark.models.item_knn import ItemKNN


class Hybrid(ItemKNN):
    name = "hybrid"
