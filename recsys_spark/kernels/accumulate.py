"""Add up weighted sparse rows: the inner loop of both similarity and scoring."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from recsys_spark.kernels.bitmaps import WORD, Bitmaps, add_word
from recsys_spark.kernels.jit import Array, kernel
from recsys_spark.kernels.loops import span

LINE = 16  # 32-bit entries in a cache line
AHEAD = 512  # past this many entries of a row, the processor's own prefetcher has caught on


def aligned_zeros(size: int, kind: type[np.floating]) -> Array:
    """Zeros that start on a cache line, so that no vector of them straddles two."""
    cells = np.zeros(size + LINE, kind)
    first = -cells.ctypes.data % (4 * LINE) // cells.itemsize
    return cells[first : first + size]


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        flag = ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], shape)
        builder.call(function, [address, flag(0), flag(3), flag(1)])

    return types.void(array, index), generate


@kernel
def add_rows(
    totals: Array,
    starts: Array,
    columns: Array,
    values: Array | None,
    bitmaps: Bitmaps | None,
    rows: Array,
    weights: Array | None,
    first: int,
    last: int,
) -> int:
    """totals += Σ weights[e] × row rows[e], for e from `first` to `last`. Returns the terms added.

    With `bitmaps`, `totals` must be padded to whole words.

    The rows lie far apart in memory. Fetching the next while adding this one doubles the speed.
    """
    work, final = 0, len(rows) - 1
    for entry in range(first, last):
        row, upcoming = rows[entry], rows[min(entry + 2, final)]
        distant = np.int64(rows[min(entry + 6, final)])
        prefetch(starts, distant)
        begin, end, ahead = starts[row], starts[row + 1], starts[upcoming]
        weight = np.float32(1) if weights is None else weights[entry]
        work += end - begin
        if bitmaps is not None:
            word_starts, words, cuts = bitmaps
            prefetch(word_starts, distant)
            prefetch(cuts, distant)
            for line in range(word_starts[upcoming], word_starts[upcoming + 1], LINE):
                prefetch(words, line)
            begin, ahead, cell = cuts[row], cuts[upcoming], 0
            for word in span(word_starts, row):
                add_word(totals, cell, words[word], weight)
                cell += WORD
        for line in range(ahead, min(starts[upcoming + 1], ahead + AHEAD), LINE):
            prefetch(columns, line)
            if values is not None:
                prefetch(values, line)
        for link in range(np.uint64(begin), np.uint64(end)):
            totals[columns[link]] += weight if values is None else weight * values[link]
    return work
