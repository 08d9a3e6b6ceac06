"""Search models and their settings on a validation split, and write the winner's settings."""

import tomli_w

from recsys_spark.data.events import Role
from recsys_spark.evaluation.splits import with_split
from recsys_spark.evaluation.tuning import Auto, Search, grid_of
from recsys_spark.runs.redaction import redacted
from recsys_spark.workflows.evaluate import split_facts, write_comparison
from recsys_spark.workflows.job import Job


def tune(job: Job) -> None:
    source = job.read({Role.EXCLUDED: job.settings.recommend.exclude_pairs}, splitting=True)
    grids = []
    for label, sweep in job.settings.sweeps().items():
        only = sweep.get(label)  # absent where the settings hold a sweep of their own
        if not isinstance(only, Auto):
            grids.append(sweep if only is None else grid_of(only, label))
    recipes = [recipe for grid in grids for recipe in grid.values()]
    rating = source.history.kind == "rating" and recipes and all(r.can_predict for r in recipes)
    by_rating = rating or job.settings.evaluate.metrics == "rating"
    search = job.tuner(source).search(grids, metric="rmse" if by_rating else "ndcg")
    job.describe(search.bench.data)
    job.record(search)
    splits = with_split(source, job.settings.evaluate)
    job.facts["split"] = split_facts(job, splits)
    write_comparison(job, search.results, {})
    job.output.files.write_text(f"{job.folder}/best.toml", _best_settings(job, search))


def _best_settings(job: Job, search: Search) -> str:
    """The winner, with the settings that gave the input its meaning."""
    kept = job.settings.model_dump(
        mode="json",
        include={"seed", "input", "signals", "recommend"},
        exclude={"input": {"path", "as_of"}},
        exclude_defaults=True,
    )
    sections = {name: values for name, values in kept.items() if values}
    heading = f"# Best of {len(search.results)} trials, by {search.metric} on validation rows.\n"
    return heading + tomli_w.dumps(redacted(sections | {"model": search.best.recipe.described()}))
