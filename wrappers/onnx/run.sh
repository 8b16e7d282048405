#!/usr/bin/env bash
set -euo pipefail
export ORT_DISABLE_TELEMETRY=1
exec "${BENCHKIT_PYTHON:-python3}" "$(dirname "$0")/adapter.py" "$@"
