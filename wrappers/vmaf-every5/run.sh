#!/usr/bin/env bash
# The metric is declared in wrapper.toml.
set -euo pipefail
BENCHKIT_WRAPPER="$(dirname "$0")" exec "${BENCHKIT_PYTHON:-python3}" -m benchkit.baseline "$@"
