"""Send rows to the exact partition that they are meant for.

`repartition(n, key)` hashes, so with n keys about a third of the partitions would stay empty
and others would get double. A slot is a key whose hash lands on a chosen partition. Only the
balance depends on this copy of Spark's hash, never a result.
"""

from functools import cache
from itertools import count

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

WORD = 0xFFFFFFFF


def _rotated(word: int, bits: int) -> int:
    return ((word << bits) | (word >> (32 - bits))) & WORD


def spark_hash(value: int) -> int:
    """Murmur3 of one 32-bit integer, with Spark's seed."""
    word = _rotated(value * 0xCC9E2D51 & WORD, 15) * 0x1B873593 & WORD
    word = (_rotated(42 ^ word, 13) * 5 + 0xE6546B64 & WORD) ^ 4
    word = (word ^ word >> 16) * 0x85EBCA6B & WORD
    word = (word ^ word >> 13) * 0xC2B2AE35 & WORD
    word ^= word >> 16
    return word - (word >> 31 << 32)


@cache
def slots(partitions: int) -> list[int]:
    """For each partition, a key that hashes to it."""
    found: dict[int, int] = {}
    keys = count()
    while len(found) < partitions:
        key = next(keys)
        found.setdefault(spark_hash(key) % partitions, key)
    return [found[partition] for partition in range(partitions)]


def slot_of(key: str, partitions: int) -> Column:
    listed = ",".join(map(str, slots(partitions)))
    return F.expr(f"array({listed})[cast(pmod({key}, {partitions}) as int)]")


def placed(frame: DataFrame, key: str, partitions: int) -> DataFrame:
    """Shuffle each row to partition `key` modulo `partitions`."""
    return frame.repartition(partitions, slot_of(key, partitions))
