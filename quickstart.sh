#!/usr/bin/env bash
# Set up .venv on first use, then run the tests or any recsys-spark command:
#   ./quickstart.sh demo
#   ./quickstart.sh test
set -euo pipefail

here="$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")"
venv="$here/.venv"

if ! cmp -s "$here/pyproject.toml" "$venv/installed.toml"; then
  python=""
  for candidate in python3 python3.13 python3.12 python3.11; do
    if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      python="$candidate"
      break
    fi
  done
  if [ -z "$python" ]; then
    echo "Python 3.11 or later was not found. Install it, and run this again." >&2
    exit 2
  fi
  # Before the download, so that a missing Java shows at once.
  PYTHONPATH="$here" "$python" -m recsys_spark.spark.java
  echo "Installing into $venv, once" >&2
  "$python" -m venv "$venv"
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --editable "$here[test]"
  cp "$here/pyproject.toml" "$venv/installed.toml"
fi

if [ "${1:-}" = test ]; then
  cd "$here"
  exec "$venv/bin/python" -m pytest "${@:2}"
fi
exec "$venv/bin/recsys-spark" "$@"
