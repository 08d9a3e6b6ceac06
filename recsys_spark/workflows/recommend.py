"""The main job: fit, rank, and write each user's list and each item's neighbours."""

from collections import Counter
from typing import Any

from recsys_spark.blocks.dataset import build_dataset
from recsys_spark.blocks.outputs import ListCounts
from recsys_spark.blocks.scorer import Wanted
from recsys_spark.data.events import Role
from recsys_spark.data.source import Source
from recsys_spark.evaluation.measuring import Bench, Result
from recsys_spark.evaluation.moments import Figure
from recsys_spark.evaluation.splits import with_split
from recsys_spark.models.recommender import Recommender
from recsys_spark.runs.tables import metrics_table
from recsys_spark.spark.context import union_accumulator
from recsys_spark.workflows.job import Job


def recommend(job: Job) -> None:
    settings, lists = job.settings, job.settings.recommend
    checking = settings.checks.min_ndcg is not None
    sides = {Role.REQUESTED: lists.users, Role.EXCLUDED: lists.exclude_pairs}
    source = job.read(sides, splitting=checking or settings.model.get("name") == "auto")
    model, data = job.fitted(source, "ndcg")
    output = {"held_out_ndcg": _held_out_ndcg(job, source, model.recipe)} if checking else {}
    del source  # frees the scanned rows
    allowed, titles = job.allowed(data), job.titles(data)

    counts = union_accumulator(job.spark)
    with job.stages.stage("Rank and write the lists"):
        model.lists(data, lists, allowed, job.sink("recommendations"), counts)
    with job.stages.stage("Write the similar items"):
        model.similar(lists.similar_n, allowed, job.sink("similar_items"))
    with job.stages.stage("Save the model"):
        model.save(f"{job.folder}/model")
        if titles is not None:
            job.write("titles", titles)

    job.facts["output"] = output = _summary(counts.value, len(data.catalogue)) | output
    names = {"users": "users_served", "model_users": "users_served_by_model"}
    names["coverage"] = f"coverage@{lists.top_n}"
    figures = {names.get(name, name): Figure(value) for name, value in output.items()}
    job.write("metrics", metrics_table([Result(model.recipe.name, model.recipe, figures, {})]))


def _summary(counts: ListCounts | None, items: int) -> dict[str, Any]:
    total = sum(counts.slices.values(), Counter[str]()) if counts else Counter()
    return {
        "rows": total["rows"],
        "users": total["users"],
        "model_users": total["model_users"],
        "coverage": int(counts.covered.sum()) / items if counts else 0.0,
        "fallback_share": (total["rows"] - total["model_rows"]) / max(1, total["rows"]),
    }


def _held_out_ndcg(job: Job, source: Source, recipe: Recommender) -> float:
    """Fit a second time, without some rows, and score the lists on those."""
    settings = job.settings.evaluate.model_copy(update={"metrics": "ranking"})
    with job.stages.stage("Check the lists on held-out rows"):
        source, lists = source.without(Role.REQUESTED), job.settings.recommend
        data = build_dataset(source, with_split(source, settings), allow_seen=lists.allow_seen)
        bench = Bench(data, settings, Wanted.of(lists, job.allowed(data)), job.settings.tune.users)
        return bench.measure(recipe.name, recipe)[0].value(f"ndcg@{settings.k}") or 0.0
