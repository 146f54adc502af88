#!/usr/bin/env bash
# Builds gpuxfer into .venv, unless the build there is of these sources and this toolkit.
set -euo pipefail
cd "$(dirname "$0")/.."
source ci/setup.sh

if ! is_current; then
  set_up
  install_gpuxfer
fi
