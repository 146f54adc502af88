#!/usr/bin/env bash
# Builds gpuxfer into .venv, unless the build there is of these sources and this toolkit. It exits 2
# without building if this machine's driver or GPUs could not run the result.
set -euo pipefail
cd "$(dirname "$0")/.."
source ci/setup.sh

refuse() {
  echo "Nothing was built, because $*" >&2
  exit 2
}

# A line for each GPU. An old driver does not know the first field.
gpus() {
  local ask=(nvidia-smi '--format=csv,noheader') found
  found=$("${ask[@]}" --query-gpu=compute_cap,driver_version) && echo "$found" && return
  "${ask[@]}" --query-gpu=driver_version | sed 's/^/unknown, /'
}

# Machine code runs on later minor versions of its architecture, and PTX on every later one.
cudaarchs_cover() {
  local wanted=$1 entries entry
  IFS=';' read -ra entries <<<"${CUDAARCHS:-all}"
  for entry in "${entries[@]}"; do
    [[ $entry =~ ^([0-9]+)([af]?)(-real|-virtual)?$ ]] || return 0
    local built=${BASH_REMATCH[1]} particular=${BASH_REMATCH[2]} form=${BASH_REMATCH[3]}
    ((built <= wanted)) || continue
    [[ $particular != a ]] || ((built == wanted)) || continue
    [[ -z $particular && $form != -real ]] || ((built / 10 == wanted / 10)) || continue
    return 0
  done
  return 1
}

refuse_a_build_that_cannot_run() {
  # Without an nvcc, set_up installs CUDA 13, as PyPI has no nvcc before it.
  local nvcc cuda=13 oldest_driver=580 oldest_gpu=75 capability driver
  local instead='Install the CUDA 12 toolkit, put its nvcc on PATH or in CUDACXX, and run this again.'
  if nvcc=$(find_nvcc) && [[ $("$nvcc" --version) == *'release 12.'* ]]; then
    cuda=12 oldest_driver=525 oldest_gpu=60
  fi
  # With NVIDIA's forward-compatibility package, an old driver runs a newer CUDA.
  if [[ $(nvidia-smi 2>/dev/null) =~ CUDA\ Version:\ ([0-9]+) ]] && ((BASH_REMATCH[1] >= cuda)); then
    oldest_driver=0
  fi
  while IFS=', ' read -r capability driver; do
    if [[ $driver =~ ^([0-9]+)\. ]] && ((BASH_REMATCH[1] < oldest_driver)); then
      ((BASH_REMATCH[1] >= 525)) || instead='Upgrade the driver, and run this again.'
      refuse "CUDA $cuda needs driver $oldest_driver or newer, and this machine has $driver. $instead"
    fi
    [[ $capability =~ ^[0-9]+\.[0-9]$ ]] || continue
    ((${capability/./} >= 60)) ||
      refuse "gpuxfer needs compute capability 6.0 or more, and a GPU here has $capability."
    ((${capability/./} >= oldest_gpu)) ||
      refuse "CUDA $cuda has no code for this machine's GPU of compute capability $capability. $instead"
    cudaarchs_cover "${capability/./}" ||
      refuse "CUDAARCHS=$CUDAARCHS has no code for this machine's GPU of compute capability" \
        "$capability. Add ${capability/./} to CUDAARCHS, or unset it."
  done < <(gpus 2>/dev/null)
}

if ! is_current; then
  refuse_a_build_that_cannot_run
  set_up
  install_gpuxfer
fi
