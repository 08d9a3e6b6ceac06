"""The crowded start of each 0/1 row as bits, which add up 32 columns at a time.

Items are numbered by popularity, so a long history fills most of its first columns, and long
histories are nearly all the work of comparing items.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from recsys_spark.kernels.jit import Array, kernel

WORD = 32
WORD_COST = 3.5  # adding a word takes as long as adding this many single entries
LEAST_SAVING = 0.1  # below this share of the work, looking the words up costs more


class Bitmaps(NamedTuple):
    """Row r's `words` run from `starts[r]`, and stand for its entries before `cuts[r]`."""

    starts: Array
    words: Array
    cuts: Array


def bitmaps_of(starts: Array, columns: Array) -> Bitmaps | None:
    """None where the rows are too sparse to gain."""
    word_starts, cuts, saving = _best_cuts(starts, columns)
    if saving <= LEAST_SAVING:
        return None
    bitmaps = Bitmaps(word_starts, np.zeros(word_starts[-1], np.uint32), cuts)
    _set_bits(starts, columns, bitmaps)
    return bitmaps


@intrinsic  # type: ignore[untyped-decorator]
def add_word(typing_context: Any, totals: Any, first: Any, word: Any, weight: Any) -> Any:
    """totals[first + b] += weight, for each set bit b. numba does not vectorise that loop."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array, at, bits, term = arguments
        lanes, index = ir.VectorType(term.type, WORD), ir.IntType(32)
        data = context.make_array(signature.args[0])(context, builder, array).data
        cells = builder.bitcast(builder.gep(data, [at]), lanes.as_pointer())
        single = builder.insert_element(lanes(None), term, index(0))
        repeated = builder.shuffle_vector(single, single, ir.VectorType(index, WORD)(None))
        marks = builder.bitcast(bits, ir.VectorType(ir.IntType(1), WORD))
        terms = builder.select(marks, repeated, lanes(None))
        builder.store(builder.fadd(builder.load(cells, align=4), terms), cells, align=4)

    return types.void(totals, first, types.uint32, totals.dtype), generate


@kernel
def _best_cuts(starts: Array, columns: Array) -> tuple[Array, Array, float]:
    """Also the share of the work saved, given that a row is added once for each of its entries."""
    word_starts, cuts = np.zeros(len(starts), np.int64), starts[:-1].copy()
    saved, work = 0.0, 1.0
    for row in range(len(cuts)):
        best, words, reached = 0.0, 0, 0
        for entry in range(starts[row], starts[row + 1]):
            reached = max(reached, int(columns[entry]) // WORD + 1)
            gain = entry + 1 - starts[row] - WORD_COST * reached
            if gain > best:
                best, words, cuts[row] = gain, reached, entry + 1
        word_starts[row + 1] = word_starts[row] + words
        length = float(starts[row + 1] - starts[row])
        saved, work = saved + best * length, work + length * length
    return word_starts, cuts, saved / work


@kernel
def _set_bits(starts: Array, columns: Array, bitmaps: Bitmaps) -> None:
    for row in range(len(bitmaps.cuts)):
        for entry in range(starts[row], bitmaps.cuts[row]):
            word, bit = divmod(int(columns[entry]), WORD)
            bitmaps.words[bitmaps.starts[row] + word] |= 1 << bit
