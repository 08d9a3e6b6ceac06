import pytest

from recsys_spark import ItemKNN, SettingsError
from recsys_spark.runs.redaction import redacted
from recsys_spark.settings import assignments, job_settings, merged, read_config
from recsys_spark.spark.resources import GIB, MIB, EngineSettings, Resources
from support import PROJECT

PATHS = {"input": "in", "output": "out"}


@pytest.mark.parametrize(
    ("typed", "complaint"),
    [
        ("model.neighbors=5", "Did you mean model.neighbours?"),
        ("recomend.top_n=5", "Did you mean recommend.top_n?"),
        ("top_n=5", "Did you mean recommend.top_n?"),
        ("recommend.top_n=0", "recommend.top_n cannot be '0'"),
        ("model.name=itemknn", "Did you mean item_knn?"),
        ("model.neighbours=5,10", "Sweep with tune"),
        ("signals.half_life=30", "with its unit"),
        ("run_id=../up", "cannot be a run id"),
        ("output.table=a; drop table b", "output.table cannot be"),
    ],
)
def test_a_wrong_setting_is_named_with_its_remedy(typed, complaint):
    with pytest.raises(SettingsError) as error:
        job_settings("recommend", merged(PATHS, assignments([typed])))
    assert complaint in str(error.value)


def test_the_library_raises_the_same_errors():
    with pytest.raises(SettingsError, match="Did you mean model.neighbours"):
        ItemKNN(neighbors=5)


def test_an_assignment_wins_over_the_file_and_leaves_its_other_keys(write):
    from pathlib import Path

    config = read_config(
        Path(write("a.toml", "\ufeff[model]\r\nneighbours = 5\r\nalpha = 0.1\r\n"))
    )
    values = merged(PATHS, config, assignments(["model.neighbours=7", "input.user=007"]))
    settings = job_settings("recommend", values)
    assert settings.recipe("recommend") == ItemKNN(neighbours=7, alpha=0.1)
    assert settings.input.user == "007"


@pytest.mark.parametrize("path", sorted(PROJECT.glob("conf/*.toml")), ids=lambda path: path.name)
def test_every_shipped_settings_file_is_valid(path):
    settings = job_settings("evaluate", merged(read_config(path), PATHS))
    assert settings.sweeps()


def test_budgets_follow_pythons_share_of_an_executor():
    conf = {"spark.master": "yarn", "spark.executor.cores": "4", "spark.executor.instances": "10"}
    conf |= {"spark.executor.memory": "30g", "spark.executor.pyspark.memory": "4g"}
    resources = Resources.from_conf(conf, 2, EngineSettings())
    assert (resources.cores, resources.budget) == (40, GIB - 200 * MIB)


@pytest.mark.parametrize(
    "url",
    [
        "s3a://KEY:se/SECRET@bucket/path",
        "https://SECRET@host/path",
        "wasbs://data@host/path?sv=1&sig=SECRET",
        "jdbc:postgresql://host/path;password=SECRET",
    ],
)
def test_credentials_in_urls_are_hidden(url):
    (hidden,) = redacted({"paths": [url]})["paths"]
    assert "SECRET" not in hidden
    assert "/path" in hidden
