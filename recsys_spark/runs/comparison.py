"""A comparison of models as rows of text, the same in the terminal and in the report."""

from dataclasses import dataclass
from typing import Any

DASH = "\N{EN DASH}"
RANKING = ("ndcg@", "recall@", "precision@", "map@", "coverage@", "novelty@")
RATING = ("rmse", "mae", "rated_precision@", "spearman", "training_rmse")


@dataclass(frozen=True)
class Comparison:
    title: str
    lead: str  # the metric whose interval is shown
    trivial: str
    trials: list[dict[str, Any]]
    header: list[str]
    rows: list[list[str]]
    notes: list[str]


def comparisons(trials: list[dict[str, Any]], chosen: str | None = None) -> list[Comparison]:
    """One for the ranking metrics and one for the rating metrics, where there are any."""
    found = []
    for title, kinds, trivial, timing in (
        ("Top-N lists", RANKING, "popular", "recommend_seconds"),
        ("Rating prediction", RATING, "mean", "predict_seconds"),
    ):
        own = [t for t in trials if any(name.startswith(kinds[0]) for name in t["metrics"])]
        if not own:
            continue
        names = [name for kind in kinds for name in own[0]["metrics"] if name.startswith(kind)]
        lead = chosen if chosen and chosen in names else names[0]
        names = [lead, *(name for name in names if name != lead)]
        header = ["model", lead, f"vs {trivial} (95%)", *names[1:], "fit s", "score s"]
        rows = []
        for trial in own:
            metrics = trial["metrics"]
            values = [_number(metrics[name]["value"]) for name in names]
            times = [f"{metrics[name]['value']:.1f}" for name in ("fit_seconds", timing)]
            rows.append([trial["label"], values[0], _gain(metrics[lead]), *values[1:], *times])
        found.append(Comparison(title, lead, trivial, own, header, rows, _notes(own, names)))
    return found


def _number(value: float | None) -> str:
    return DASH if value is None else f"{value:.4f}"


def _gain(figure: dict[str, Any]) -> str:
    if figure["low"] is None or max(abs(figure["low"]), abs(figure["high"])) < 1e-6:
        return DASH
    return f"{figure['difference']:+.4f} ± {figure['high'] - figure['difference']:.4f}"


def _notes(trials: list[dict[str, Any]], names: list[str]) -> list[str]:
    metrics = trials[0]["metrics"]
    if "rmse" not in names:
        return [f"Means over {metrics[names[0]]['users']:,} users with a liked test item."]
    long = next(name for name in metrics if name.startswith("users_with_over_"))
    defined = max(trial["metrics"]["spearman"]["users"] for trial in trials)
    return [
        f"Of {metrics['rmse']['users']:,} test users, {metrics[long]['value']:,} have over "
        f"{long.split('_')[3]} test items; the others get the same rated_precision at that cut-off "
        f"from every model. Spearman is defined for up to {defined:,}."
    ]
