"""What a run read, in sentences, for the terminal and the report."""

from typing import Any

NOTED = {
    "repeats_merged": "repeated rows merged",
    "rows_outside_window": "rows before signals.window",
    "users_below_least_count": "users below signals.min_user_count",
    "users_thinned": "users past signals.max_history, thinned for fitting",
    "pairs_with_unknown_items": "pairs with items that the model does not know",
    "requested_users_new": "requested users without a history",
    "test_pairs_seen_in_training": "test pairs dropped, as already seen in training",
    "test_pairs_with_new_users": "test pairs with new users",
    "test_pairs_with_new_items": "test pairs with new items",
    "test_users_new": "test users new to the model",
    "asked_pairs_with_new_users": "pairs with new users",
    "asked_pairs_with_new_items": "pairs with new items",
}


def profile(manifest: dict[str, Any]) -> list[tuple[str, str]]:
    read, counts = manifest["input"], manifest["counts"]
    sizes = f"{read['rows']:,} rows, {read['users']:,} users, {read['items']:,} items"
    lines = [
        ("Input", f"{read['path']}: {sizes}"),
        ("Columns", ", ".join(f"{role} = {name}" for role, name in read["columns"].items())),
        ("Dropped", _dropped(read) or "no rows"),
    ]
    if "min_rating" in read:
        scale = f"{read['lowest']:g} to {read['highest']:g}"
        lines.append(("Ratings", f"{scale}; {read['min_rating']:g} and up is a liking"))
    for side in manifest["side_tables"].values():
        if side["dropped"]:
            lines.append(("Dropped", f"from {side['path']}: {_dropped(side)}"))
    if "split" in manifest:
        lines.append(("Held out", f"{manifest['split']}: {counts.get('test_pairs', 0):,} pairs"))
    if noted := [f"{counts[key]:,} {text}" for key, text in NOTED.items() if counts.get(key)]:
        lines.append(("Noted", "; ".join(noted)))
    return lines


def _dropped(table: dict[str, Any]) -> str:
    return ", ".join(f"{count:,} rows ({reason})" for reason, count in table["dropped"].items())
