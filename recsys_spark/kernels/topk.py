"""Keep the k best of a stream of (score, position), ties going to the smaller position.

Each pair is one int64 key that sorts as the pair should. Keys pile up in a buffer, and a
selection without branches thins it when it fills, which is several times faster than a heap.
"""

from typing import Any

import numpy as np

from recsys_spark.kernels.jit import Array, inlined, kernel

# Scans test this many cells at once against the threshold, and skip them if none passes.
STRIDE = 64
POSITION_BITS = 0xFFFFFFFF
SIGN_FLIP = 0x7FFFFFFF


def padded(width: int) -> int:
    """The cells that a row of this width needs, in whole strides."""
    return -(-width // STRIDE) * STRIDE


@inlined
def key_of(score: Any, position: Any) -> Any:
    bits = np.int64(np.float32(score).view(np.int32))
    ordered = bits ^ ((bits >> 31) & SIGN_FLIP)
    return (ordered << 32) | (POSITION_BITS - np.int64(position))


@inlined
def score_of(key: Any) -> Any:
    ordered = key >> 32
    return np.int32(ordered ^ ((ordered >> 31) & SIGN_FLIP)).view(np.float32)


@inlined
def position_of(key: Any) -> Any:
    return np.uint32(POSITION_BITS - (key & POSITION_BITS))


@kernel
def to_keys(scores: Array, positions: Array) -> Array:
    keys = np.empty(len(scores), np.int64)
    for at in range(len(keys)):
        keys[at] = key_of(scores[at], positions[at])
    return keys


@kernel
def from_keys(keys: Array) -> tuple[Array, Array]:
    scores, positions = np.empty(len(keys), np.float32), np.empty(len(keys), np.uint32)
    for at, key in enumerate(keys):
        scores[at], positions[at] = score_of(key), position_of(key)
    return scores, positions


@inlined
def new_buffer(k: int) -> Array:
    return np.empty(3 * k + 2 * STRIDE, np.int64)


@kernel
def select(keys: Array, count: int, k: int) -> Any:
    """Move the k largest of the first `count` keys to the front, and return the k-th's score."""
    low, high = 0, count - 1
    while low < high:
        middle = (low + high) >> 1
        if (keys[middle] > keys[low]) != (keys[middle] > keys[high]):
            keys[middle], keys[high] = keys[high], keys[middle]
        elif (keys[low] > keys[middle]) != (keys[low] > keys[high]):
            keys[low], keys[high] = keys[high], keys[low]
        pivot = keys[high]
        split = np.uint64(low)
        for at in range(np.uint64(low), np.uint64(high)):
            key = keys[at]
            keys[at] = keys[split]
            keys[split] = key
            split += np.uint64(key > pivot)
        keys[high] = keys[split]
        keys[split] = pivot
        place: Any = np.int64(split)
        if place == k - 1:
            break
        if place < k:
            low = place + 1
        else:
            high = place - 1
    return score_of(keys[k - 1])


@kernel
def write_best(keys: Array, count: Any, k: int, positions: Array, scores: Array, at: Any) -> Any:
    """Write the best k keys from `at` on, best first, and return where they end."""
    if count > k:
        select(keys, count, k)
        count = k
    for first in range(count):
        key = keys[first]
        # Counting the larger keys vectorises, and beats a sort at the lengths of real lists.
        cell = at
        for other in range(count):
            cell += keys[other] > key
        positions[cell] = position_of(key)
        scores[cell] = score_of(key)
    return at + count
