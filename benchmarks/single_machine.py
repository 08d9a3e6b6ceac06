"""The benchmark's work with a single-machine library, from Parquet to Parquet.

single_machine.py similaripy|implicit TABLE OUTPUT
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.sparse import csr_matrix

from measure import Clock

NEIGHBOURS, TOP_N, SIMILAR_N = 100, 10, 20


def with_similaripy(x: csr_matrix, clock: Clock) -> tuple[csr_matrix, csr_matrix]:
    import similaripy

    options: dict[str, Any] = {"verbose": False, "format_output": "csr"}
    with clock("fit"):
        nearest = without_selves(similaripy.cosine(x.T, k=NEIGHBOURS + 1, **options))
    with clock("score"):
        return nearest, similaripy.dot_product(x, nearest.T, k=TOP_N, filter_cols=x, **options)


def with_implicit(x: csr_matrix, clock: Clock) -> tuple[csr_matrix, csr_matrix]:
    from implicit.nearest_neighbours import CosineRecommender, NearestNeighboursScorer

    model = CosineRecommender(K=NEIGHBOURS + 1)
    with clock("fit"):
        model.fit(x.astype(np.float64), show_progress=False)
        nearest = without_selves(model.similarity)
    with clock("score"):
        # It sums over each history item's neighbours, so turn them round for the same lists.
        model.scorer = NearestNeighboursScorer(nearest.T.tocsr())
        items, scores = model.recommend(np.arange(x.shape[0]), x.astype(np.float64), N=TOP_N)
    users, found = np.indices(items.shape)[0], scores > 0
    return nearest, csr_matrix((scores[found], (users[found], items[found])), x.shape)


def without_selves(matrix: Any) -> csr_matrix:
    matrix = csr_matrix(matrix)
    matrix.data[matrix.indices == owners_of(matrix)] = 0
    matrix.eliminate_zeros()
    return matrix


def owners_of(matrix: csr_matrix) -> Any:
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))


def write_best(matrix: Any, n: int, ids: dict[str, pa.Array], value: str, path: Path) -> None:
    owners = owners_of(matrix)
    # Positive floats sort as their bits do, so one integer sort orders every row.
    keys = (owners.astype(np.int64) << 32) - matrix.data.astype(np.float32).view(np.int32)
    ranks = np.arange(1, len(owners) + 1) - matrix.indptr[owners]
    best = np.argsort(keys)[ranks <= n]
    places = zip(ids.items(), (owners[best], matrix.indices[best]), strict=True)
    columns = {name: known.take(at) for (name, known), at in places}
    ranks = ranks[ranks <= n].astype(np.int32)
    pq.write_table(pa.table(columns | {"rank": ranks, value: matrix.data[best]}), path)


def main(library: str, source: str, output: Path) -> None:
    clock, rows = Clock(), pq.read_table(source, columns=["user", "item"])
    users, items = (column.dictionary_encode().combine_chunks() for column in rows.columns)
    del rows
    places = (users.indices.to_numpy(), items.indices.to_numpy())
    x = csr_matrix((np.ones(len(users), np.float32), places))
    x.data[:] = 1
    nearest, lists = {"similaripy": with_similaripy, "implicit": with_implicit}[library](x, clock)
    output.mkdir(parents=True, exist_ok=True)
    users, items = users.dictionary, items.dictionary
    write_best(lists, TOP_N, {"user": users, "item": items}, "score", output / "recommendations")
    pairs = {"item": items, "neighbour": items}
    write_best(nearest, SIMILAR_N, pairs, "similarity", output / "similar_items")
    clock.report()


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
