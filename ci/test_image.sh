#!/usr/bin/env bash
# Builds the Containerfile around a wheel, and runs the image on a simulated machine. It needs root,
# buildah and mmdebstrap, and no registry: the base is made from this machine's own apt sources.
#
# Usage: ci/test_image.sh WHEEL
set -euo pipefail
wheel=$(realpath "$1")
cd "$(dirname "$0")/.."

work=$(mktemp -d)
trap 'rm -rf --one-file-system "$work"' EXIT
chmod 755 "$work"
export BUILDAH_ISOLATION=chroot
buildah() { command buildah --root "$work/images" --runroot "$work/run" --storage-driver vfs "$@"; }

suite=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
# shellcheck disable=SC2016 # apt fills these in.
mirror=$(apt-get indextargets --format '$(REPO_URI)' "Release: $suite" | head -n 1)
mmdebstrap --quiet --variant=essential --include=python3-venv,libstdc++6 --skip=check/empty \
  "$suite" "$work/base" "deb $mirror $suite main"
# pip must trust what this machine trusts, and use its index.
install -D -m 644 /etc/ssl/certs/ca-certificates.crt "$work/base/etc/ssl/machine.crt"
printf '[global]\ncert = /etc/ssl/machine.crt\n' >"$work/base/etc/pip.conf"
[[ -z ${PIP_INDEX_URL:-} ]] || echo "index-url = $PIP_INDEX_URL" >>"$work/base/etc/pip.conf"
base=$(buildah from scratch)
buildah add -q "$base" "$work/base" /
buildah commit -q --rm "$base" localhost/base >/dev/null

install -D -t "$work/context/dist" "$wheel"
cp Containerfile .dockerignore "$work/context"
buildah build -q --pull-never --build-arg BASE=localhost/base -t localhost/gpuxfer "$work/context" >/dev/null
container=$(buildah from --pull-never localhost/gpuxfer)

install -d -m 1777 "$work/tmp"
install -D -t "$work/sim" build/gpuxfer-bench-sim bench/tests/machines/{healthy/one_gpu,faulty/link_slow}.json

# As a user whom the image does not know, and who can write only to /tmp.
expect() {
  local wanted=$1 text=$2 status=0 said
  shift 2
  said=$(buildah run --user 4242:4242 -v "$work/tmp:/tmp" -v "$work/sim:/sim:ro" "$container" -- "$@" 2>&1) || status=$?
  [[ $status == "$wanted" && $said == *"$text"* && $said != *[Ww]arning* ]] && return
  printf '%s\nexited %s, and should exit %s with "%s":\n%s\n' "$*" "$status" "$wanted" "$text" "$said" >&2
  exit 1
}
libraries=$(echo "$(buildah mount "$container")"/opt/gpuxfer/lib/python*/site-packages/gpuxfer/bin)
on() { echo env GPUXFER_BENCH=/sim/gpuxfer-bench-sim "LD_LIBRARY_PATH=/opt/${libraries#*/opt/}" "GPUXFER_SIM_MACHINE=/sim/$1.json"; }

read -ra healthy < <(on one_gpu)
read -ra slow < <(on link_slow)
expect 0 "" gpuxfer-bench --version
expect 0 /usr/local/nvidia/lib64 printenv LD_LIBRARY_PATH
expect 0 "" python -c 'import ctypes, gpuxfer.measuring.bench as bench; ctypes.CDLL(*bench.nccl_of_this_python().values()).ncclAllReduce'
expect 0 HEALTHY "${healthy[@]}" gpuxfer health
expect 1 UNHEALTHY "${slow[@]}" gpuxfer health
expect 0 report.html "${healthy[@]}" gpuxfer check --init --profile quick
expect 2 "how to reach Kubernetes" env KUBECONFIG=/none gpuxfer fleet --kubernetes --image none
