"""Run the speed suite, or some of its cases, and rewrite the tables and chart of docs/speed.md."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

import against_peers
import own_costs
from measure import HERE
from pages import fill
from runners import Bench

CASES = {case.__name__: case for case in against_peers.CASES + own_costs.CASES}
RESULTS, DOCS = HERE / "speed.json", HERE.parent / "docs"


def draw(rows: list[dict[str, Any]]) -> None:
    figure = Figure(figsize=(9, 0.8 + 0.3 * len(rows)), layout="constrained")
    axes, ratios = figure.subplots(), [row["Times faster"] for row in rows]
    labels = [f"{row['Measure']}: {row['Peer']}" for row in rows]
    colours = ["#2563a8" if ratio >= 1 else "#c2410c" for ratio in ratios]
    bars = axes.barh(labels, [ratio - 1 for ratio in ratios], left=1, color=colours)
    axes.bar_label(bars, [f"{ratio:.1f}×" for ratio in ratios], padding=3)
    axes.set(
        xscale="log", xlabel="times faster than the peer", xlim=(min(1, *ratios), 2 * max(ratios))
    )
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "speed.png", dpi=100)


def publish(results: dict[str, list[dict[str, Any]]]) -> None:
    tables: dict[str, list[dict[str, Any]]] = {}
    for row in (dict(row) for name in CASES for row in results.get(name, [])):
        tables.setdefault(row.pop("table"), []).append(row)
    for name, rows in tables.items():
        fill(DOCS / "speed.md", name, rows)
    if "peers" in tables:
        draw(tables["peers"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; all by default")
    parser.add_argument("--folder", type=Path, required=True, help="for 4 GiB of tables")
    parser.add_argument("--public", type=Path, default=HERE.parent.parent / "shared/data")
    parser.add_argument("--peer-python", default=sys.executable, help="has RePlay and Surprise")
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    if unknown := set(given.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(unknown)}")
    given.folder.mkdir(parents=True, exist_ok=True)
    bench = Bench(given.folder.resolve(), given.repeats, given.peer_python, given.public)
    bench.ours(bench.pairs("movies-1m"))  # compiles the kernels, and archives Spark's classes
    for name in given.cases or CASES:
        rows = []
        for row in CASES[name](bench):
            rows.append({k: round(v, 2) if isinstance(v, float) else v for k, v in row.items()})
            print(*rows[-1].values(), sep=" | ", flush=True)
        results = (json.loads(RESULTS.read_text()) if RESULTS.exists() else {}) | {name: rows}
        RESULTS.write_text(json.dumps(results, indent=1, ensure_ascii=False) + "\n")
        publish(results)


if __name__ == "__main__":
    main()
