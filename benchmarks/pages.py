"""Put tables of figures into the docs, between comments that name them."""

import re
from pathlib import Path
from typing import Any


def shown(value: Any, digits: int) -> str:
    if isinstance(value, float):
        return f"{value:,.{digits}f}"
    return "" if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def fill(page: Path, name: str, rows: list[dict[str, Any]], digits: int = 1) -> None:
    header = list(dict.fromkeys(key for row in rows for key in row))
    rules = ["---" if isinstance(rows[0].get(key), str) else "---:" for key in header]
    places = {key: max(digits, 2) if re.search("Times|/", key) else digits for key in header}
    cells = [[shown(row.get(key), places[key]) for key in header] for row in rows]
    text = "".join(f"| {' | '.join(line)} |\n" for line in [header, rules, *cells])
    start, end = f"<!-- {name} -->\n", "<!-- end -->"
    before, after = page.read_text(encoding="utf-8").split(start)
    page.write_text(before + start + text + after[after.index(end) :], encoding="utf-8")
