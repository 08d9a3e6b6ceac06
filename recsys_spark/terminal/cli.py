"""Arguments to settings, and errors to exit statuses. Heavy imports wait for their command."""

import json
import logging
import sys
import traceback
from base64 import urlsafe_b64decode
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Context, Option

from recsys_spark import __version__
from recsys_spark.errors import RecsysError
from recsys_spark.terminal.console import say, tell, watched

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

TABLE = "a file, folder or glob of Parquet, ORC, JSON Lines or delimited text, or table:NAME"
Text = str | None
Input = Annotated[Text, Option(metavar="PATH", help=f"The interactions: {TABLE}.")]
OutputTo = Annotated[Text, Option(metavar="DIR", help="The folder that gets the run.")]
Config = Annotated[Path | None, Option(metavar="FILE.toml", help="A file of settings.")]
Set = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="A setting. Wins over the file.")
]
Master = Annotated[Text, Option(metavar="URL", help="Spark's master; local[*] by default.")]
RunId = Annotated[Text, Option(metavar="ID", help="Name the run, so that a retry is safe.")]
AsOf = Annotated[Text, Option(metavar="TIME", help="Ignore later rows, and count ages from here.")]
FromRun = Annotated[
    Text, Option(metavar="DIR", help="Score with that run's model, without fitting.")
]
Models = Annotated[
    Text, Option(metavar="A,B", help="Labels from the settings, or names of models.")
]
# The settings, as submit.sh sends them to the driver.
Carried = Annotated[Text, Option(hidden=True)]
Folder = Annotated[str, Argument(metavar="DIR", help="An output folder.")]

OPTION_KEYS = {
    "input": "input.path",
    "output": "output.path",
    "as_of": "input.as_of",
    "run_id": "run_id",
    "from_run": "from_run",
    "models": "compare",
    "test": "evaluate.test",
    "pairs": "predict.pairs",
}


def _version(wanted: bool) -> None:
    if wanted:
        say(f"recsys-spark {__version__}")
        raise typer.Exit


@app.callback()
def about(
    version: Annotated[
        bool, Option("--version", callback=_version, help="Print the version.")
    ] = False,
) -> None:
    """Batch recommendations on Apache Spark."""


@app.command()
def recommend(
    context: Context,
    input: Input = None,
    output: OutputTo = None,
    from_run: FromRun = None,
    config: Config = None,
    set_: Set = None,
    master: Master = None,
    run_id: RunId = None,
    as_of: AsOf = None,
    carried: Carried = None,
) -> None:
    """Fit a model, then write each user's top items and each item's neighbours."""
    _job("recommend", context)


@app.command()
def evaluate(
    context: Context,
    input: Input = None,
    output: OutputTo = None,
    test: Annotated[Text, Option(metavar="PATH", help="Test rows, in place of a split.")] = None,
    models: Models = None,
    config: Config = None,
    set_: Set = None,
    master: Master = None,
    run_id: RunId = None,
    as_of: AsOf = None,
    carried: Carried = None,
) -> None:
    """Compare models on held-out rows."""
    _job("evaluate", context)


@app.command()
def predict(
    context: Context,
    input: Input = None,
    output: OutputTo = None,
    pairs: Annotated[Text, Option(metavar="PATH", help="The users and items to rate.")] = None,
    from_run: FromRun = None,
    config: Config = None,
    set_: Set = None,
    master: Master = None,
    run_id: RunId = None,
    as_of: AsOf = None,
    carried: Carried = None,
) -> None:
    """Predict a rating for every row of --pairs."""
    _job("predict", context)


@app.command()
def tune(
    context: Context,
    input: Input = None,
    output: OutputTo = None,
    models: Models = None,
    config: Config = None,
    set_: Set = None,
    master: Master = None,
    run_id: RunId = None,
    as_of: AsOf = None,
    carried: Carried = None,
) -> None:
    """Search models and settings on a validation split, and write best.toml."""
    _job("tune", context)


@app.command()
def show(
    folder: Folder,
    user: Annotated[Text, Option(metavar="ID", help="Print this user's list.")] = None,
    item: Annotated[Text, Option(metavar="ID", help="Print this item's neighbours.")] = None,
) -> None:
    """Print a user's list, an item's neighbours, or the published run's summary."""
    from recsys_spark.terminal.show import show

    show(folder, user, item)


@app.command()
def rollback(folder: Folder, master: Master = None) -> None:
    """Return to the run that was published before."""
    from recsys_spark.runs.output import Output

    with _session(master, catalog=True) as spark:
        withdrawn, published = Output(spark, folder).rollback()
    say(f"Withdrew {withdrawn}. {published} is published.")


@app.command()
def publish(
    folder: Folder, run_id: Annotated[str, Argument(metavar="RUN_ID")], master: Master = None
) -> None:
    """Publish a complete run, such as one that a check held back."""
    from recsys_spark.runs.output import Output

    with _session(master, catalog=True) as spark:
        Output(spark, folder).publish(run_id)
    say(f"{run_id} is published.")


@app.command()
def demo(output: OutputTo = None, master: Master = None) -> None:
    """Make a small table, run recommend on it, and print some users' lists."""
    from recsys_spark.terminal.demo import demo

    with _session(master, archive=True) as spark:
        demo(spark, output)


@app.command()
def doctor(output: OutputTo = None, master: Master = None) -> None:
    """Check Java, Python and the libraries on the driver and the executors."""
    from recsys_spark.terminal.doctor import doctor

    doctor(_session(master), output)


def settings_of(options: dict[str, Any]) -> dict[str, Any]:
    from recsys_spark.settings import assignments, merged, read_config

    if options.get("carried"):
        return dict(json.loads(urlsafe_b64decode(options["carried"])))
    config = read_config(Path(options["config"])) if options["config"] else {}
    named = {key: options.get(option) for option, key in OPTION_KEYS.items()}
    return merged(config, assignments(options["set_"] or []), named)


def _job(name: str, context: Context) -> None:
    from recsys_spark.settings import job_settings
    from recsys_spark.spark.context import task_progress
    from recsys_spark.spark.warmup import warming_up
    from recsys_spark.terminal.summary import print_summary
    from recsys_spark.workflows.running import run_checked

    settings = job_settings(name, settings_of(context.params))
    session = _session(context.params["master"], settings.uses_catalog, archive=True)
    with session as spark, warming_up(spark):
        progress = partial(watched, tasks=partial(task_progress, spark))
        print_summary(run_checked(name, settings, spark, progress))


@contextmanager
def _session(
    master: Text, catalog: bool = False, archive: bool = False
) -> Iterator["SparkSession"]:
    from recsys_spark.spark.session import command_session

    with ExitStack() as stack:
        with watched("Start Spark"):
            announce = partial(tell, style="dim") if archive else None
            spark = stack.enter_context(command_session(master, catalog=catalog, announce=announce))
        yield spark


@contextmanager
def exits() -> Iterator[None]:
    try:
        yield
    except RecsysError as error:
        tell(error, "red")
        sys.exit(error.exit_status)
    except Exception:
        tell(traceback.format_exc())  # through `tell`, which hides credentials
        sys.exit(1)


def main(arguments: list[str] | None = None) -> None:
    # The summary prints the warnings.
    logging.getLogger("recsys_spark").addHandler(logging.NullHandler())
    with exits():
        app(arguments, prog_name="recsys-spark")
