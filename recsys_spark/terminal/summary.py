"""The closing summary of a job."""

from typing import Any

from recsys_spark.runs.comparison import comparisons
from recsys_spark.runs.profile import profile
from recsys_spark.terminal.console import print_table, say

STATES = {
    "published": "published",
    "complete": "complete",
    "superseded": "complete, but not published: a later run is",
    "withdrawn": "complete, but rolled back; publish it to bring it back",
}


def print_summary(manifest: dict[str, Any]) -> None:
    lines, tuning, output = profile(manifest), manifest.get("tuning"), manifest.get("output", {})
    trials = manifest.get("results") or (
        tuning["trials"] if tuning and manifest["job"] == "tune" else []
    )
    for comparison in comparisons(trials, tuning and tuning["metric"]):
        say(comparison.title, "bold")
        print_table(comparison.header, comparison.rows, range(1, len(comparison.header)))
        say("\n".join(comparison.notes) + "\n")
    if tuning:
        untried = f"; the budget left {tuning['untried']} untried" if tuning["untried"] else ""
        count = f"of {len(tuning['trials'])} trials{untried}"
        lines.append(
            ("Best", f"{tuning['best']}, by {tuning['metric']} on validation rows, {count}")
        )
        lines += [
            ("Skipped", f"{t['label']}: {t['skipped']}") for t in tuning["trials"] if t["skipped"]
        ]
    if model := manifest.get("model"):
        shown = [f"{key}={value}" for key, value in model.items() if key not in ("name", "details")]
        lines.append(("Model", " ".join([model["name"], *shown])))
        lines += [("Model", model["details"]["note"])] if "note" in model["details"] else []
    if "coverage" in output:
        reach = f"{output['coverage']:.1%} of the items, {output['fallback_share']:.1%} fallback"
        lines.append(("Lists", f"{output['rows']:,} rows for {output['users']:,} users; {reach}"))
    elif output:
        lines.append(("Ratings", f"{output['rows']:,} predicted"))
    lines += [("Warning", warning) for warning in manifest["warnings"]]
    if manifest["deleted"]:
        lines.append(("Deleted", ", ".join(manifest["deleted"])))
    again = " (done earlier, and left as it was)" if manifest["repeated"] else ""
    lines.append(("Result", f"{manifest['folder']} is {STATES[manifest['state']]}{again}"))
    for label, text in lines:
        say(f"{label:<9}{text}")
