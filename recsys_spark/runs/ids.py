"""Run ids. They become folder names."""

import re
import secrets
from datetime import UTC, datetime

from recsys_spark.errors import SettingsError


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S}Z-{secrets.token_hex(3)}"


def checked_run_id(run: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.+-]{0,127}", run):
        raise SettingsError(
            f"{run!r} cannot be a run id. Use letters and digits, and after the first, _ . + -"
        )
    return run
