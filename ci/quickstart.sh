#!/usr/bin/env bash
# Builds gpuxfer and installs it into .venv. It then says whether this machine is healthy, and
# makes its first baseline. Arguments go to `gpuxfer check`.
set -euo pipefail
cd "$(dirname "$0")/.."

# With those of the arguments that say what may be measured, and with what.
health() {
  local same=() status=0
  while (($#)); do
    case $1 in
      --devices | --bench | --config) same+=("$1" "${2:-}") ;;
      --devices=* | --bench=* | --config=*) same+=("$1") ;;
      --format* | --list | --help | -h) return ;;
    esac
    shift
  done
  gpuxfer health "${same[@]}" || status=$?
  # An unhealthy machine goes on, so that the check prints the waiver for what is by design.
  case $status in 0 | 1 | 4) echo ;; *) exit "$status" ;; esac
}

ci/install.sh
export PATH=$PWD/.venv/bin:$PATH

if [[ -e /dev/nvidiactl || -e /dev/dxg ]] || nvidia-smi -L >/dev/null 2>&1; then
  health "$@"
  exec gpuxfer check --init "$@"
fi

echo
echo "This machine has no NVIDIA GPU with a driver, so nothing can be measured here."
echo "This is the health of a real GPU, from a recorded run:"
echo
gpuxfer health docs/recorded/after.json.xz
echo
echo "This is the verdict on that run against an earlier one:"
echo
exec gpuxfer compare docs/recorded/before.json.xz docs/recorded/after.json.xz
