"""How to split and measure, and how long to search."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from recsys_spark.options import Duration, Moment, OpenShare, Options

RANKING_METRICS = ("precision", "recall", "ndcg", "map")
METRIC = rf"^(({'|'.join(RANKING_METRICS)}|rated_precision)(@[1-9]\d*)?|rmse|mae|spearman)$"


class EvaluateSettings(Options):
    test: str | None = None
    split: Literal["random", "last", "time"] = "random"
    test_share: OpenShare = 0.1
    last_n: PositiveInt = 1
    cut: Moment | None = None
    k: int = Field(default=20, ge=1, le=10_000)
    rated_k: PositiveInt = 25
    threshold: float = 3.5
    metrics: Literal["all", "ranking", "rating"] = "all"
    sample_users: int = Field(default=0, ge=0, le=100)

    @property
    def time_for(self) -> str | None:
        return None if self.split == "random" else f"evaluate.split={self.split}"


class TuneSettings(Options):
    metric: Annotated[str, Field(pattern=METRIC)] | None = None
    trials: PositiveInt | None = None
    time: Duration | None = None
    users: PositiveInt = 20_000
