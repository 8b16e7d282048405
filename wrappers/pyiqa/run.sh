#!/usr/bin/env bash
set -euo pipefail
if ! command -v "${BENCHKIT_PYIQA_PYTHON:-}" >/dev/null; then
  echo "Set BENCHKIT_PYIQA_PYTHON to an interpreter that has pyiqa; it names no executable." >&2
  exit 3
fi
exec "$BENCHKIT_PYIQA_PYTHON" -B "$(dirname "$0")/adapter.py" "$@"
