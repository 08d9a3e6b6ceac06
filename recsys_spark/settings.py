"""A job's settings: from a TOML file, `--set` and options, checked before Spark starts."""

import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PositiveInt

from recsys_spark.data.frames import DataSettings
from recsys_spark.data.settings import ListSettings
from recsys_spark.data.sources import CATALOG
from recsys_spark.errors import SettingsError
from recsys_spark.evaluation.settings import EvaluateSettings, TuneSettings
from recsys_spark.evaluation.tuning import RECIPES, Trials, labelled
from recsys_spark.models.recommender import Recommender
from recsys_spark.options import Names, Options, checked, nearest_hint
from recsys_spark.runs.checks import CheckSettings
from recsys_spark.runs.ids import checked_run_id

JOBS = ("recommend", "evaluate", "predict", "tune")
MOST_TRIALS = 1000
# What `run` takes as a short way to write the command's options.
SHORTHANDS = {"input": "input.path", "output": "output.path", "test": "evaluate.test"}
SHORTHANDS |= {"pairs": "predict.pairs", "models": "compare", "model": "model.name"}


class RecommendSettings(ListSettings):
    block_items: str | None = None
    allow_items: str | None = None
    exclude_pairs: str | None = None
    users: str | None = None


class PredictSettings(Options):
    pairs: str | None = None


class OutputSettings(Options):
    path: str | None = None
    table: Annotated[str, Field(pattern=r"^\w+(\.\w+){0,2}$")] | None = None
    keep: PositiveInt | None = None


class Settings(DataSettings):
    model: dict[str, Any] = {}
    models: dict[str, dict[str, Any]] = {}
    compare: Names | None = None
    recommend: RecommendSettings = RecommendSettings()
    predict: PredictSettings = PredictSettings()
    evaluate: EvaluateSettings = EvaluateSettings()
    tune: TuneSettings = TuneSettings()
    checks: CheckSettings = CheckSettings()
    output: OutputSettings = OutputSettings()
    from_run: str | None = None
    run_id: str | None = None

    @property
    def uses_catalog(self) -> bool:
        return bool(self.output.table) or f'"{CATALOG}' in self.model_dump_json()

    def recipe(self, job: str) -> Recommender:
        for key, value in self.model.items():
            if isinstance(value, list):
                raise SettingsError(
                    f"model.{key} is a list, and {job} fits one model. Sweep with tune."
                )
        return _recipe("model", self.model, "baseline_knn" if job == "predict" else "item_knn")

    def sweeps(self) -> dict[str, Trials]:
        """For each model to compare, its trials. Empty where the settings name none."""
        if not self.compare and not self.models:
            name = str(self.model.get("name", "item_knn"))
            return {name: _sweep("model", name, self.model)} if self.model else {}
        sweeps = {}
        for label in self.compare or self.models:
            if label in self.models:
                sweeps[label] = _sweep(f"models.{label}", label, self.models[label])
            elif label in RECIPES:
                own = self.model if self.model.get("name", "item_knn") == label else {}
                sweeps[label] = _sweep("model", label, own)
            else:
                hint = nearest_hint(label, [*self.models, *RECIPES])
                raise SettingsError(f"--models names {label}, which is no label or model. {hint}")
        return sweeps


def job_settings(job: str, values: Mapping[str, Any]) -> Settings:
    """Check nested or dotted `values`, and that they suit the job."""
    if job not in JOBS:
        raise SettingsError(f"{job} is not a job. {nearest_hint(job, list(JOBS))}")
    settings = checked(Settings, "", merged(values))
    needs = {"--input": settings.input.path, "--output": settings.output.path}
    for option, value in (needs | {"--pairs": settings.predict.pairs or job != "predict"}).items():
        if not value:
            raise SettingsError(f"{job} needs {option} PATH.")
    if settings.run_id is not None:
        checked_run_id(settings.run_id)
    if job in ("evaluate", "tune"):
        if settings.from_run:
            raise SettingsError(f"{job} fits its own models. Leave out --from-run.")
        _sweep("model", "item_knn", settings.model)
        settings.sweeps()
    elif not settings.from_run:
        recipe = settings.recipe(job)
        if job == "recommend" and settings.recommend.reasons and not recipe.gives_reasons:
            raise recipe.cannot_explain()
        if job == "predict" and not recipe.can_predict:
            raise recipe.cannot_predict()
    return settings


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """One nested dictionary, in which later layers win. None leaves a key as it was."""
    result: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            key = key if isinstance(value, Mapping) else SHORTHANDS.get(key, key)
            # An event's name may hold dots.
            _put(result, key.split(".", 2), value)
    return result


def _put(target: dict[str, Any], path: list[str], value: Any) -> None:
    if value is None:
        return
    for part in path[:-1]:
        if not isinstance(target.get(part), dict):
            target[part] = {}
        target = target[part]
    if isinstance(value, Mapping) and value:
        for key, inner in value.items():
            _put(target, [path[-1], str(key)], inner)
    elif not isinstance(value, Mapping) or path[-1] not in target:
        target[path[-1]] = str(value) if isinstance(value, Path) else value


def read_config(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"{path} cannot be read: {error.strerror}. Check --config.") from None
    except UnicodeError:
        raise SettingsError(
            f"{path} is not UTF-8 text, as TOML must be. Save it as UTF-8."
        ) from None
    except tomllib.TOMLDecodeError as error:
        advice = "Use plain spaces and straight quotes, and single ones around backslashes"
        raise SettingsError(f"{path} is not valid TOML: {error}. {advice}.") from None


def assignments(texts: Iterable[str]) -> dict[str, Any]:
    """`key=value` pairs. A value is TOML where that is plain, and text otherwise."""
    values: dict[str, Any] = {}
    for text in texts:
        key, equals, value = text.partition("=")
        key = key.strip()
        if not equals or not key:
            raise SettingsError(f"--set {text} needs the form section.key=value.")
        values[key] = value
        if value[:1] in "[{\"'" or value == "true" or value == "false":
            with suppress(tomllib.TOMLDecodeError):
                values[key] = tomllib.loads(f"value = {value}")["value"]
        if key.startswith(("model.", "models.")) and values[key] == value and "," in value:
            values[key] = [part.strip() for part in value.strip("[]").split(",")]
    return values


def _recipe(section: str, values: Mapping[str, Any], default: str) -> Recommender:
    settings = dict(values)
    name = str(settings.pop("name", default))
    if name not in RECIPES:
        hint = nearest_hint(name, list(RECIPES))
        raise SettingsError(f"{section}.name cannot be {name!r}: there is no such model. {hint}")
    return RECIPES[name](section, **settings)


def _sweep(section: str, label: str, values: Mapping[str, Any]) -> Trials:
    swept = {key: value for key, value in values.items() if isinstance(value, list)}
    trials: Trials = {}
    for choice in product(*swept.values()):
        chosen = dict(zip(swept, choice, strict=True))
        default = label if label in RECIPES else "item_knn"
        trials[labelled(label, chosen)] = _recipe(section, {**values, **chosen}, default)
        if len(trials) > MOST_TRIALS:
            raise SettingsError(f"{section} sweeps over {MOST_TRIALS} trials. Shorten its lists.")
    if not trials:
        raise SettingsError(f"{section} has an empty list. Give it values, or remove it.")
    return trials
