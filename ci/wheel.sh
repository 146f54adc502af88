#!/usr/bin/env bash
# Builds the release wheel into dist/. It needs micromamba, mamba or conda on PATH.
#
# The tools come from conda-forge. CUDA 12 makes the wheel run on drivers from 525 on and on GPUs from
# Pascal on, and the sysroot makes it need no glibc newer than 2.28. With --test, the same toolchain
# also builds and runs the C++ tests.
set -euo pipefail
cd "$(dirname "$0")/.."

conda=$(command -v micromamba || command -v mamba || command -v conda) || {
  echo "ci/wheel.sh needs micromamba, mamba or conda on PATH." >&2
  exit 2
}
machine=$(uname -m)
platform=linux-${machine/x86_64/64}
tools=$PWD/build-release/tools
[[ -d $tools ]] || "$conda" create -q -y -p "$tools" --override-channels -c conda-forge \
  cuda-nvcc=12.9 cuda-cudart-static cuda-nvml-dev "gxx_$platform=13" "sysroot_$platform=2.28" \
  benchmark=1.9.5 nlohmann_json cli11 fmt gtest gmock cmake ninja python=3.12 pip wheel

export PATH=$tools/bin:$PATH CMAKE_PREFIX_PATH=$tools CUDACXX=$tools/bin/nvcc
export CXX=$tools/bin/$machine-conda-linux-gnu-g++ CUDAHOSTCXX=$tools/bin/$machine-conda-linux-gnu-g++
export LDFLAGS=-Wl,-rpath,$tools/lib

if [[ ${1:-} == --test ]]; then
  cmake -S . -B build-release/tests -G Ninja -DCMAKE_CUDA_ARCHITECTURES=60
  cmake --build build-release/tests
  ctest --test-dir build-release/tests -j "$(nproc)" | tail -n 60
fi

unpacked=build-release/wheel
rm -rf "$unpacked"
pip wheel -q --no-deps -w "$unpacked" -C cmake.define.GPUXFER_BUNDLE_CXX_RUNTIME=ON .
wheel unpack -d "$unpacked" "$unpacked"/*.whl >/dev/null

newest=$("$machine-conda-linux-gnu-objdump" -T "$unpacked"/*/gpuxfer/bin/* | grep -o 'GLIBC_[0-9.]*' | sort -V | tail -n 1)
if [[ $(printf '%s\n' "$newest" GLIBC_2.28 | sort -V | tail -n 1) != GLIBC_2.28 ]]; then
  echo "The wheel needs $newest, which is newer than 2.28." >&2
  exit 1
fi

mkdir -p dist
name=$(wheel tags --remove --platform-tag "manylinux_2_28_$machine" "$unpacked"/*.whl)
mv "$unpacked/$name" dist/
echo "dist/$name needs $newest at most."
