"""The models. Each file holds one: its settings and its formula."""

from recsys_spark.models.baseline import Baseline
from recsys_spark.models.baseline_knn import BaselineKNN
from recsys_spark.models.cur import CUR
from recsys_spark.models.ease import EASE
from recsys_spark.models.hybrid import Hybrid
from recsys_spark.models.item_knn import ItemKNN
from recsys_spark.models.popular import Popular
from recsys_spark.models.recommender import Recommender
from recsys_spark.models.svd import SVD
from recsys_spark.models.user_knn import UserKNN

MODELS: dict[str, type[Recommender]] = {
    model.name: model
    for model in (ItemKNN, UserKNN, BaselineKNN, Baseline, SVD, CUR, Popular, Hybrid, EASE)
}
