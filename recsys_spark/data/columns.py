"""Which column plays which role."""

import re
from collections.abc import Sequence

from recsys_spark.errors import InputError


def _with_ids(nouns: str, others: str) -> frozenset[str]:
    return frozenset(
        [noun + suffix for noun in nouns.split() for suffix in ("", "id")] + others.split()
    )


USUAL_NAMES = {
    "user": _with_ids("user customer visitor client member account reviewer listener", "uid"),
    "item": _with_ids(
        "item movie product article track song artist book video game content sku",
        "stockcode productcode itemcode asin isbn iid",
    ),
    "time": _with_ids(
        "", "time timestamp ts date datetime eventtime invoicedate orderdate createdat ratedat"
    ),
    "rating": _with_ids("", "rating ratings"),
    "weight": _with_ids("", "weight count quantity qty plays playcount"),
    "event": _with_ids("", "event eventtype eventname action"),
    "title": _with_ids("", "title name description productname itemname"),
}


def simplified(name: str) -> str:
    """A name without its case, padding and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def matching(columns: Sequence[str], name: str) -> list[str]:
    exact = [column for column in columns if column == name]
    return exact or [column for column in columns if simplified(column) == simplified(name)]


def listed(columns: Sequence[str]) -> str:
    shown = ", ".join(column[:40] for column in columns[:20])
    return shown + (f" and {len(columns) - 20} more" if len(columns) > 20 else "")


def find_column(
    table: str, columns: Sequence[str], role: str, given: str | None, *, lenient: bool = False
) -> str | None:
    """The column named `given`, or else the one with a usual name for `role`.

    A `lenient` search is for side tables, which may or may not share the input's names.
    """
    if given == "":
        return None
    found = matching(columns, given) if given else []
    if given and not found and not lenient:
        raise InputError(
            f"{table} has no column {given}, which input.{role} names. "
            f"Its columns are {listed(columns)}."
        )
    found = found or [column for column in columns if simplified(column) in USUAL_NAMES[role]]
    if len(found) > 1:
        distinct = len(set(found)) > 1
        remedy = f"Choose with --set input.{role}={found[0]}" if distinct else "Rename one of them."
        raise InputError(f"{table} has {len(found)} {role} columns: {listed(found)}. {remedy}")
    return found[0] if found else None


def require_column(
    table: str, columns: Sequence[str], role: str, given: str | None, *, lenient: bool = False
) -> str:
    found = find_column(table, columns, role, given, lenient=lenient)
    if found is None:
        raise InputError(
            f"{table} has no {role} column. Its columns are {listed(columns)}.\n"
            f"Name it with --set input.{role}=NAME. For a file without a header, set "
            "input.columns=user,item,… and for a column per item, input.layout=wide."
        )
    return found
