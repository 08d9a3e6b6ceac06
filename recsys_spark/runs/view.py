"""A catalog view on the published run."""

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from recsys_spark.data.table import quoted
from recsys_spark.errors import SettingsError
from recsys_spark.spark.files import java_reason, unglobbed


def check_view(spark: SparkSession, name: str) -> None:
    """Fail before the work, and not after it."""
    database = name.rpartition(".")[0]
    try:
        if database and not spark.catalog.databaseExists(_identifier(database)):
            raise SettingsError(f"output.table is in {database}, which does not exist. Create it.")
        taken = spark.catalog.tableExists(_identifier(name))
        if taken and spark.catalog.getTable(_identifier(name)).tableType != "VIEW":
            raise SettingsError(f"output.table names {name}, a table. Name a view, or a new name.")
    except (Py4JJavaError, PySparkException) as error:
        raise SettingsError(f"output.table cannot be checked: {java_reason(error)}") from None


def point_view(spark: SparkSession, name: str, folder: str) -> None:
    # ALTER is one change in the metastore, where REPLACE drops the view and makes it again.
    verb = "ALTER" if spark.catalog.tableExists(_identifier(name)) else "CREATE"
    query = f"SELECT * FROM parquet.{quoted(unglobbed(folder))}"
    spark.sql(f"{verb} VIEW {_identifier(name)} AS {query}")


def _identifier(name: str) -> str:
    return ".".join(map(quoted, name.split(".")))
