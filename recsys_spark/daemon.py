"""Spark's Python daemon, with the libraries loaded once before it forks its workers.

Only for a local master, where the workers share the driver's installation.
"""

import gc
import os
import sys
import warnings

if __name__ == "__main__":
    # Before every task a worker re-reads the index of each archive on its path. The installed
    # pyspark package holds the same code as Spark's archives.
    sys.path[:] = [entry for entry in sys.path if not os.path.isfile(entry)]

    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")

    import numpy as np
    import pandas  # noqa: F401  (pyarrow and pyspark import it on first use)
    import pyspark.worker  # noqa: F401
    from pyspark import daemon

    import recsys_spark.models  # noqa: F401
    from recsys_spark.kernels.loops import grouped

    grouped(np.zeros(1, np.uint32), 1)  # numba sets itself up on its first call
    gc.freeze()  # a worker collects garbage after every task, and need not visit these objects
    daemon.manager()
