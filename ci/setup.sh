# shellcheck shell=bash
# Sourced from the repository's root by the scripts beside it, on Debian or Ubuntu.

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

install_packages() {
  local missing=() package
  for package in "$@"; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}"
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Leaves .venv active, and CUDACXX naming an nvcc of CUDA 12 or later.
set_up() {
  install_packages g++ cmake ninja-build python3-venv ca-certificates \
    libbenchmark-dev nlohmann-json3-dev libfmt-dev libcli11-dev
  [[ -x .venv/bin/pip ]] || python3 -m venv .venv
  export PATH=$PWD/.venv/bin:$PATH
  pip install -q 'nvidia-nvml-dev>=13,<14'

  local nvcc
  for nvcc in "${CUDACXX:-}" "$(command -v nvcc)" "${CUDA_HOME:-/usr/local/cuda}/bin/nvcc"; do
    if "$nvcc" --version 2>/dev/null | grep -Eq 'release (1[2-9]|[2-9][0-9])\.'; then
      export CUDACXX=$nvcc
      return
    fi
  done

  echo "There is no nvcc of CUDA 12 or later here, so NVIDIA's CUDA 13.0 goes into .venv."
  pip install -q 'cuda-toolkit[nvcc,crt,nvvm,cudart,cccl]==13.0.*'
  local toolkit
  toolkit=$(python -c 'import sysconfig; print(sysconfig.get_path("platlib"))')/nvidia/cu13
  ln -sfn lib "$toolkit/lib64" # nvcc looks there.
  export CUDACXX=$toolkit/bin/nvcc
}
