"""Decide which columns of a table to read, and as what."""

import re
from collections import Counter

from recsys_spark.data.columns import find_column, listed, require_column
from recsys_spark.data.events import Cleaner, Role
from recsys_spark.data.ids import check_id_type
from recsys_spark.data.settings import InputSettings, SignalSettings
from recsys_spark.data.table import Table
from recsys_spark.errors import InputError

NOT_REMARKS = "true|false|null|none"
CELL = rf"[-+\d.,]+|n/?a|nan|{NOT_REMARKS}"


def plan_reading(
    table: Table,
    role: Role,
    settings: InputSettings,
    signals: SignalSettings,
    time_for: str | None = None,
    every_row_timed: bool = True,
) -> Cleaner:
    """`time_for` names the setting, if any, that cannot work without a time column."""
    if settings.layout == "wide" and role == Role.HISTORY:
        if time_for or signals.events:
            needing = time_for or "signals.events"
            raise InputError(f"{needing} needs a long table, and input.layout is wide. Unset one.")
        return _plan_wide(table, settings)
    lenient = role != Role.HISTORY

    def find(part: str) -> str | None:
        given = getattr(settings, part)
        return find_column(table.name, table.columns, part, given, lenient=lenient)

    def require(part: str) -> str:
        given = getattr(settings, part)
        return require_column(table.name, table.columns, part, given, lenient=lenient)

    if role == Role.REQUESTED:
        columns = {"user": table.columns[0] if len(table.columns) == 1 else require("user")}
    else:
        columns = {"user": require("user"), "item": require("item")}
    for column in columns.values():
        check_id_type(table.name, column, table.type_of(column))
    if role in (Role.HISTORY, Role.TEST):
        weighted = settings.weight or signals.events
        rating = find("rating") if settings.rating or not weighted else None
        weight = find("weight") if settings.weight or not settings.rating else None
        if rating and (weight or signals.events):
            raise InputError(
                f"{table.name} has both ratings ({rating}) and weights ({weight or 'its events'}). "
                f"Choose with --set input.rating={rating} or --set input.weight={weight or 'NAME'}"
            )
        found = {"rating": rating, "weight": weight}
        if signals.events:
            found["event"] = require("event")
        if time_for and role == Role.HISTORY and not find("time"):
            raise InputError(
                f"{time_for} needs times, and {table.name} has no time column. Its columns are "
                f"{listed(table.columns)}. Name it with --set input.time=NAME"
            )
        if time_for or rating or settings.as_of or settings.time:
            found["time"] = find("time")
        columns |= {part: name for part, name in found.items() if name}
    for name, uses in Counter(columns.values()).items():
        if uses > 1:
            raise InputError(f"Column {name} of {table.name} has two roles. Name another for one.")
    timed = bool(time_for) and every_row_timed and role == Role.HISTORY
    return Cleaner(role, columns, [], settings, signals.events, timed, table.semicolons)


def _plan_wide(table: Table, settings: InputSettings) -> Cleaner:
    user = find_column(table.name, table.columns, "user", settings.user)
    if user is None:
        user = table.columns[0]
        if doubt := _doubt_about_ids(table.sample(user)):
            raise InputError(
                f"{table.name} has no user column: its first, {user}, has {doubt}, as an item's "
                "would. Add one, or name it with --set input.user=NAME"
            )
    check_id_type(table.name, user, table.type_of(user))
    # pandas and R write their row numbers under an empty name.
    items = [c for c in table.columns if c != user and not re.fullmatch(r"(Unnamed: \d+)?", c)]
    items = [column for column in items if not _holds_remarks(table.sample(column))]
    repeated = [name for name, uses in Counter(items).items() if uses > 1]
    if repeated or not items:
        fault = f"several columns named {listed(repeated)}" if repeated else "no item columns"
        raise InputError(f"{table.name} has {fault}. Its header must name each item once.")
    return Cleaner(Role.HISTORY, {"user": user}, items, settings, semicolons=table.semicolons)


def _doubt_about_ids(cells: list[str]) -> str | None:
    filled = [cell for cell in cells if cell]
    if len(set(filled)) < len(filled):
        return "repeated values"
    if any(re.fullmatch(r"\d[.,]\d+", cell) for cell in filled):
        return "fractions"
    if len(filled) < len(cells) and all(re.fullmatch(CELL, cell, re.I) for cell in filled):
        return "empty cells among numbers"
    return None


def _holds_remarks(cells: list[str]) -> bool:
    worded = (
        re.search(r"[^\W\d]{4}", cell) and not re.fullmatch(NOT_REMARKS, cell, re.I)
        for cell in cells
    )
    return len(cells) > 1 and all(worded)


def meaning_of_cells(name: str, settings: InputSettings, counts: Counter[str]) -> tuple[str, bool]:
    """Whether a wide table holds ratings or weights, and whether its zeros are nothing."""
    ticks = not counts["other cells"]
    kind = settings.cells or ("weight" if ticks or counts["large cells"] else "rating")
    if settings.zeros:
        return ("rating", False) if settings.zeros == "rating" else (kind, True)
    if kind == "rating" and not ticks and counts["zero cells"] and counts["empty cells"]:
        raise InputError(
            f"{name} has empty cells, zeros and other values, so a zero could be a rating or "
            "nothing. Say which with --set input.zeros=rating or --set input.zeros=nothing"
        )
    return kind, True
