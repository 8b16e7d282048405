#!/usr/bin/env bash
set -euo pipefail
python="${EXTERNAL_BENCH_DOVER_PYTHON:-python3}"
if ! command -v "$python" >/dev/null; then
  echo "No interpreter at $python. Set EXTERNAL_BENCH_DOVER_PYTHON to the one with DOVER's requirements." >&2
  exit 3
fi
# -B keeps bytecode out of the user's checkout.
exec "$python" -B "$(dirname "$0")/adapter.py" "$@"
