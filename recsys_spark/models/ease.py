from recsys_spark.models.item_knn import ItemKNN


class EASE(ItemKNN):
    name = "ease"
