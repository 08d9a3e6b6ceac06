"""The checks that a run must pass before it is published."""

from dataclasses import asdict, dataclass
from typing import Any

from recsys_spark.options import Duration, Options, Share, seconds_in


class CheckSettings(Options):
    min_rows_ratio: Share = 0.5
    min_users_ratio: Share = 0.5
    max_input_age: Duration | None = None
    min_coverage: Share | None = None
    max_fallback: Share | None = None
    min_ndcg: Share | None = None


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    finding: str


def run_checks(
    settings: CheckSettings, manifest: dict[str, Any], published: dict[str, Any] | None
) -> list[dict[str, Any]]:
    """`published` is the manifest of the run that this one would replace."""
    if "output" not in manifest:
        return []
    output, checks = manifest["output"], []
    checks.append(Check("not_empty", output["rows"] > 0, f"it has {output['rows']:,} rows"))
    for name, section, key, noun in (
        ("min_rows_ratio", "input", "kept", "input rows"),
        ("min_users_ratio", "output", "model_users", "users with lists from the model"),
    ):
        if published and key in manifest[section]:
            now, before = manifest[section][key], published[section][key]
            finding = f"it has {now:,} {noun}, and the published run has {before:,}"
            checks.append(Check(name, now >= getattr(settings, name) * before, finding))
    if settings.max_input_age:
        age = manifest["input"]["age_seconds"]
        fresh = age is not None and age <= seconds_in(settings.max_input_age)
        finding = (
            "no row has a time" if age is None else f"the last row is {age / 3600:,.1f} hours old"
        )
        checks.append(Check("max_input_age", fresh, f"{finding}, against {settings.max_input_age}"))
    for name, key, sign in (
        ("min_coverage", "coverage", 1),
        ("max_fallback", "fallback_share", -1),
        ("min_ndcg", "held_out_ndcg", 1),
    ):
        limit = getattr(settings, name)
        if limit is not None and key in output:
            finding = f"its {key} is {output[key]:.4f}, against {limit:g}"
            checks.append(Check(name, sign * output[key] >= sign * limit, finding))
    return [asdict(check) for check in checks]
