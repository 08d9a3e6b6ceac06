"""A few users' histories beside their lists, for the report."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from recsys_spark.blocks.scorer import Ranked
from recsys_spark.blocks.user_block import UserBlock
from recsys_spark.evaluation.measuring import Bench, Sample
from recsys_spark.kernels.jit import Array
from recsys_spark.models.model import Model
from recsys_spark.spark.packed import Keyed, Step, total_of

SHOWN = 10


def example_lists(bench: Bench, model: Model, titles: pa.Table | None) -> list[dict[str, Any]]:
    """The same users for every model."""
    data, count = bench.data, bench.settings.sample_users
    sample = Sample((3 * count + 10) / data.counts["test_users"], data.seed)

    def audience(block: UserBlock) -> Array:
        return sample.rows(block, block.wanted).lengths > 0

    def finish(block: UserBlock, lists: Ranked) -> Iterator[Keyed]:
        assert block.wanted is not None
        for row, user in enumerate(lists.users):
            listed, own = lists.rows.slice(row, row + 1), np.array([user])
            hits = listed.found_in(block.wanted.take(own))
            history = block.liked.take(own).columns
            found = (history[:SHOWN], len(history), listed.columns, hits)
            yield Keyed(0, None, [(block.hashes[user], block.users[user].as_py(), *found)])

    wanted = replace(bench.wanted, top_n=SHOWN, reasons=0, audience=audience)
    found = total_of(model.ranked(data, wanted, finish, Step()), data.blocks.partitions) or []
    named = {} if titles is None else dict(zip(*titles.to_pydict().values(), strict=True))

    def names(positions: Array) -> list[str]:
        return [
            str(named.get(item, item)) for item in data.catalogue.ids.take(positions).to_pylist()
        ]

    return [
        {
            "user": user,
            "history": names(history),
            "liked": liked,
            "list": list(zip(names(items), hits, strict=True)),
        }
        for _, user, history, liked, items, hits in sorted(found, key=lambda row: row[0])[:count]
    ]
