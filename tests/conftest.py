import itertools
import os
from pathlib import Path

import pytest
from hypothesis import settings

from recsys_spark import run
from recsys_spark.settings import merged
from recsys_spark.spark.session import command_session
from support import PROJECT, T, frame_of

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """The one session of the suite. TEST_ANSI=true or false overrides Spark's ANSI mode."""
    start = Path.cwd()
    os.chdir(tmp_path_factory.mktemp("spark"))  # the JVM leaves its warehouse where it starts
    with command_session("local[2]") as session:
        os.chdir(start)
        if "TEST_ANSI" in os.environ:
            session.conf.set("spark.sql.ansi.enabled", os.environ["TEST_ANSI"])
        yield session


@pytest.fixture(scope="session")
def data():
    """Public data sets, which the project does not hold."""
    folder = PROJECT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is absent")
    return folder


@pytest.fixture(scope="session")
def five_users(spark):
    return frame_of(spark, T)


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return write


@pytest.fixture
def job(spark, tmp_path):
    """Run a job, into a new folder unless `output` names one, and return its manifest."""
    numbers = itertools.count()

    def job(name, *layers, **settings):
        output = {"output": tmp_path / f"out{next(numbers)}"}
        return run(name, merged(output, *layers, settings), spark)

    return job
