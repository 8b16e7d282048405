#!/usr/bin/env bash
set -euo pipefail
exec "${BENCHKIT_PYTHON:-python3}" "$(dirname "$0")/adapter.py" "$@"
