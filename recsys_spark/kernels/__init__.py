"""numba and BLAS routines on plain arrays. Nothing here imports Spark."""
