"""A small grocer's orders, the real job, and some shoppers' lists."""

import csv
import random
import tempfile
from functools import partial
from pathlib import Path

from pyspark.sql import SparkSession

from recsys_spark.settings import job_settings
from recsys_spark.spark.context import task_progress
from recsys_spark.terminal.console import print_table, say, watched
from recsys_spark.terminal.show import LocalRuns, lists_of
from recsys_spark.terminal.summary import print_summary
from recsys_spark.workflows.running import run_checked

SHELVES = [
    "flour, butter, sugar, eggs, yeast, baking powder, vanilla, cocoa",
    "spaghetti, parmesan, basil, olive oil, passata, mozzarella, pesto, capers",
    "tortillas, black beans, avocado, limes, salsa, jalapeños, coriander, sour cream",
    "sushi rice, nori, soy sauce, wasabi, miso, tofu, pickled ginger, sesame oil",
    "oats, yoghurt, honey, blueberries, granola, bananas, almond milk, chia seeds",
    "basmati, lentils, turmeric, cumin, coconut milk, naan, ghee, mango chutney",
    "charcoal, sausages, burger buns, ketchup, mustard, corn, coleslaw, ribs",
]
SHOPPERS, SHOWN = 600, 5


def baskets() -> dict[str, list[str]]:
    """Each shopper keeps to one shelf, and strays to another now and then."""
    draw, shelves = random.Random(0), [shelf.split(", ") for shelf in SHELVES]
    result = {}
    for number in range(SHOPPERS):
        own = shelves[number % len(shelves)]
        items = draw.sample(own, draw.randint(3, 5)) + draw.sample(
            draw.choice(shelves), draw.randint(0, 1)
        )
        result[f"shopper-{number + 1}"] = list(dict.fromkeys(items))
    return result


def demo(spark: SparkSession, output: str | None) -> None:
    folder = Path(output or tempfile.mkdtemp(prefix="recsys-spark-demo-"))
    bought = baskets()
    with tempfile.TemporaryDirectory() as scratch:
        orders = Path(scratch, "orders.csv")
        with orders.open("w", encoding="utf-8", newline="") as file:
            rows = [(shopper, item) for shopper, items in bought.items() for item in items]
            csv.writer(file).writerows([("customer", "product"), *rows])
        values = {"input": orders, "output": folder.absolute(), "recommend.reasons": 2}
        progress = partial(watched, tasks=partial(task_progress, spark))
        manifest = run_checked("recommend", job_settings("recommend", values), spark, progress)
    print_summary(manifest)
    table = []
    for shopper in list(bought)[:SHOWN]:
        best = lists_of(LocalRuns(), manifest["folder"], shopper)[:3]
        table.append([shopper, ", ".join(bought[shopper]), ", ".join(row["item"] for row in best)])
    say()
    print_table(["user", "bought", "recommended"], table)
    say(f"\nSee more with: recsys-spark show {folder} --user shopper-1")
