#!/usr/bin/env bash
# Run a job through spark-submit:
#   ./submit.sh JOB ARGS… [--environment ARCHIVE|none] [-- SPARK-SUBMIT OPTIONS…]
# docs/cluster.md has the set-ups.
set -euo pipefail

here="$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")"
has_libraries='import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, ["numba", "typer", "pyspark"])))'

for python in "${PYSPARK_DRIVER_PYTHON:-}" python3 "$here/.venv/bin/python" "${PYSPARK_PYTHON:-}"; do
  if [ -n "$python" ] && "$python" -c "$has_libraries" 2>/dev/null; then
    export PYTHONPATH="$here${PYTHONPATH:+:$PYTHONPATH}"
    exec "$python" -m recsys_spark.terminal.submit "$here/jobs" "$@"
  fi
done
echo "No Python here has recsys-spark's libraries. Run: pip install '$here'" >&2
exit 2
