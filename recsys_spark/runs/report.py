"""report.html: one page that needs no script and no other file."""

import io
from base64 import b64encode
from importlib.resources import files
from typing import Any

import numpy as np
from jinja2 import Environment

from recsys_spark.runs.comparison import Comparison, comparisons
from recsys_spark.runs.profile import profile
from recsys_spark.runs.redaction import redacted

INK, MUTED = "#2563a8", "#9aa5b1"


def report_page(facts: dict[str, Any], warnings: list[str], examples: dict[str, Any]) -> str:
    facts = redacted(facts)
    tuning, results = facts.get("tuning"), facts.get("results", [])
    sections = [("Test", comparison) for comparison in comparisons(results)]
    if tuning:
        sections += [("Validation", c) for c in comparisons(tuning["trials"], tuning["metric"])]
    trials = results or (tuning["trials"] if tuning else [])
    template = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    return (
        Environment(autoescape=True, trim_blocks=True)
        .from_string(template)
        .render(
            facts=facts,
            profile=profile(facts),
            warnings=redacted(warnings),
            tuning=tuning,
            sections=[
                (rows, comparison, _comparison_chart(comparison)) for rows, comparison in sections
            ],
            energy=_energy_chart([t for t in trials if "total_energy" in t["details"]]),
            trials=trials,
            examples=examples,
        )
    )


def _figure(height: float) -> Any:
    from matplotlib.figure import Figure

    return Figure(figsize=(10, height), layout="constrained")


def _label(text: str) -> str:
    return text[:70].replace("$", r"\$")  # matplotlib reads $…$ as mathematics


def _comparison_chart(comparison: Comparison) -> str:
    trials, lead = comparison.trials[::-1], comparison.lead
    figure, places = _figure(0.9 + 0.27 * len(trials)), np.arange(len(trials))
    gains, costs = figure.subplots(1, 2, sharey=True, width_ratios=[3, 2])
    difference, high = (
        np.array([t["metrics"][lead][key] for t in trials], float) for key in ("difference", "high")
    )
    gains.axvline(0, color=MUTED, linewidth=1)
    gains.errorbar(difference, places, xerr=high - difference, fmt="o", color=INK, capsize=3)
    gains.set_yticks(places, [_label(trial["label"]) for trial in trials])
    gains.set_xlabel(f"{lead}: difference from {comparison.trivial}, with its 95% interval")
    fit, score = (np.array([float(row[at]) for row in comparison.rows[::-1]]) for at in (-2, -1))
    costs.barh(places, fit, color=INK, height=0.55, label="fit")
    costs.barh(places, score, left=fit, color=MUTED, height=0.55, label="score")
    costs.set_xlabel("seconds")
    figure.legend(frameon=False, loc="outside right upper")
    return _as_url(figure)


def _energy_chart(trials: list[dict[str, Any]]) -> str | None:
    if not trials:
        return None
    figure = _figure(3)
    axes = figure.subplots()
    for trial in trials[:10]:
        shares = (
            np.cumsum(np.square([0, *trial["details"]["singular_values"]]))
            / trial["details"]["total_energy"]
        )
        axes.plot(
            shares,
            marker="o",
            markevery=[-1],
            label=_label(f"{trial['label']}: rank {len(shares) - 1}"),
        )
    axes.set(xlabel="singular values kept", ylabel="share of the energy")
    figure.legend(frameon=False, loc="outside right upper")
    return _as_url(figure)


def _as_url(figure: Any) -> str:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    image = io.BytesIO()
    figure.savefig(image, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + b64encode(image.getvalue()).decode()
