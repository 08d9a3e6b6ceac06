"""Hashes of ids, the same on every machine. Every seeded choice is made from them."""

import numpy as np
import pyarrow as pa

from recsys_spark.kernels.jit import Array, kernel


def mixed(hashes: Array, salt: Array | int = 0) -> Array:
    """SplitMix64's finaliser of hashes ⊕ salt."""
    word = (hashes ^ np.asarray(salt, np.uint64)) + np.uint64(0x9E3779B97F4A7C15)
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


def uniform(hashes: Array, seed: int) -> Array:
    """A number in [0, 1) for each hash."""
    return (mixed(mixed(hashes), seed) >> np.uint64(11)) / float(1 << 53)


def hash_ids(ids: pa.Array) -> Array:
    """Hash each id's text, so that 42 and "42" get the same block and the same split."""
    if not (pa.types.is_binary(ids.type) or pa.types.is_large_binary(ids.type)):
        ids = ids.cast(pa.large_string())
    texts = ids.cast(pa.large_binary()).fill_null(b"")
    _, ends, data = texts.buffers()
    starts = np.frombuffer(ends, np.int64)[texts.offset : texts.offset + len(texts) + 1]
    return mixed(_fnv(starts.copy(), np.frombuffer(data or b"", np.uint8).copy()))


@kernel
def _fnv(starts: Array, data: Array) -> Array:
    hashes = np.empty(len(starts) - 1, np.uint64)
    for text in range(len(hashes)):
        word = np.uint64(0xCBF29CE484222325)
        for at in range(starts[text], starts[text + 1]):
            word = (word ^ np.uint64(data[at])) * np.uint64(0x100000001B3)
        hashes[text] = word
    return hashes
