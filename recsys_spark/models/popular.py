"""The items that most users like."""

from recsys_spark.blocks.dataset import Dataset
from recsys_spark.blocks.scorer import Formula
from recsys_spark.models.learned import Learned
from recsys_spark.models.recommender import Recommender


class Popular(Recommender):
    """score(u, i) = the share of users who like i, each liking decayed by its age."""

    name = "popular"

    def learn(self, data: Dataset) -> Learned:
        return Learned(data.catalogue)

    def ranking(self, learned: Learned) -> tuple[Formula, None]:
        return Formula(lambda block: block.seen, prior=learned.catalogue.popularity), None
