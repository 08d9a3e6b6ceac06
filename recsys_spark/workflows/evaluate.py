"""Compare models on one split."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from recsys_spark.blocks.dataset import build_dataset
from recsys_spark.blocks.merging import Split
from recsys_spark.blocks.scorer import Wanted
from recsys_spark.data.events import Role
from recsys_spark.data.source import Source
from recsys_spark.evaluation.examples import example_lists
from recsys_spark.evaluation.measuring import Bench, Result
from recsys_spark.evaluation.splits import with_split
from recsys_spark.evaluation.tuning import Auto, Trials, trivial_model
from recsys_spark.models import BaselineKNN, ItemKNN
from recsys_spark.runs.report import report_page
from recsys_spark.runs.tables import metrics_table, trial_summaries
from recsys_spark.workflows.job import Job


def evaluate(job: Job) -> None:
    settings, lists = job.settings.evaluate, job.settings.recommend
    trials = {label: r for sweep in job.settings.sweeps().values() for label, r in sweep.items()}
    tuning = any(isinstance(recipe, Auto) for recipe in trials.values())
    sides = {Role.TEST: settings.test, Role.EXCLUDED: lists.exclude_pairs}
    source = job.read(sides, splitting=tuning or not settings.test)
    splits = () if settings.test else with_split(source, settings)
    if tuning:
        trials = _with_winner(job, source, splits, trials)
    with job.stages.stage("Split and build the user blocks"):
        data = build_dataset(source, splits, allow_seen=lists.allow_seen)
    del source  # frees the scanned rows
    job.describe(data)
    job.facts["split"] = split_facts(job, splits)
    bench = Bench(data, settings, Wanted.of(lists, job.allowed(data)))
    titles = job.titles(data) if settings.sample_users else None

    results, examples = [], {}
    for label, recipe in (trials or _default_trials(bench)).items():
        with job.stages.stage(f"Fit and measure {label}"):
            result, model = bench.measure(label, recipe)
            results.append(result)
            if settings.sample_users and bench.ranks:
                examples[label] = example_lists(bench, model, titles)
            del model
    results += _trivial_results(job, bench, results)
    job.facts["results"] = trial_summaries(results)
    write_comparison(job, results, examples)


def write_comparison(job: Job, results: list[Result], examples: dict[str, Any]) -> None:
    with job.stages.stage("Write the metrics and the report"):
        job.write("metrics", metrics_table(results))
        page = report_page(
            {"job": job.name, "run_id": job.run_id, **job.facts}, job.warnings, examples
        )
        job.output.files.write_text(f"{job.folder}/report.html", page)


def split_facts(job: Job, splits: tuple[Split, ...]) -> str:
    settings = job.settings.evaluate
    if not splits:
        return f"the rows of {settings.test}"
    if settings.split == "time":
        return (
            f"the rows from {datetime.fromtimestamp(splits[0].cut, UTC):%Y-%m-%d %H:%M:%S} UTC on"
        )
    if settings.split == "last":
        return f"each user's last {settings.last_n}"
    return f"a random {settings.test_share:.0%} of each user's items (seed {job.settings.seed})"


def _with_winner(job: Job, source: Source, splits: tuple[Split, ...], trials: Trials) -> Trials:
    metric = "rmse" if job.settings.evaluate.metrics == "rating" else "ndcg"
    search = job.tuner(source).search(outer=splits, metric=metric)
    job.record(search)
    return {label: search.best.recipe if isinstance(r, Auto) else r for label, r in trials.items()}


def _default_trials(bench: Bench) -> Trials:
    recipes = [ItemKNN()] * (bench.ranks or not bench.rates) + [BaselineKNN()] * bench.rates
    return {recipe.name: recipe for recipe in recipes}


def _trivial_results(job: Job, bench: Bench, results: list[Result]) -> list[Result]:
    found = []
    for rating, metric in ((False, f"ndcg@{bench.settings.k}"), (True, "rmse")):
        label, recipe = trivial_model(rating)
        present = any(result.label == label and result.recipe == recipe for result in results)
        if not present and any(metric in result.figures for result in results):
            with job.stages.stage(f"Fit and measure {label}"):
                result = bench.measure(label, recipe, ranks=not rating)[0]
            taken = any(other.label == label for other in results)
            found.append(replace(result, label=f"trivial {label}") if taken else result)
    return found
