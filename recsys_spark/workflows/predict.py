"""A rating for every row of a table of pairs."""

from recsys_spark.data.events import Role
from recsys_spark.evaluation.measuring import Result
from recsys_spark.evaluation.moments import Figure
from recsys_spark.runs.tables import metrics_table
from recsys_spark.workflows.job import Job


def predict(job: Job) -> None:
    tuning = job.settings.model.get("name") == "auto"
    source = job.read({Role.ASKED: job.settings.predict.pairs}, splitting=tuning)
    model, data = job.fitted(source, "rmse")
    with job.stages.stage("Predict and write the ratings"):
        model.predictions(data, source, job.sink("predictions"))
    with job.stages.stage("Save the model"):
        model.save(f"{job.folder}/model")
    job.facts["output"] = output = {
        "rows": data.counts["asked_pairs"],
        "rows_with_new_users": data.counts["asked_pairs_with_new_users"],
        "rows_with_new_items": data.counts["asked_pairs_with_new_items"],
    }
    figures = {name: Figure(value) for name, value in output.items()}
    job.write("metrics", metrics_table([Result(model.recipe.name, model.recipe, figures, {})]))
