# shellcheck shell=bash disable=SC2154
# Sourced by wheel.sh. It sets up the tools that build for aarch64 on x86-64.

source ci/setup.sh
[[ -z $testing ]] || install_packages qemu-user
target=$work/target
create "$tools" "${packages[@]}" gxx_impl_linux-aarch64=14
CONDA_SUBDIR=linux-aarch64 CONDA_OVERRIDE_GLIBC=2.28 create "$target" fmt libstdcxx

# nvcc makes the same device code for any host. Only the runtime library is Arm's own.
if [[ ! -d $tools/targets/sbsa-linux ]]; then
  pip install -q --no-deps --only-binary :all: --platform manylinux2014_aarch64 \
    --target "$work/runtime" 'nvidia-cuda-runtime-cu12==12.9.*'
  mkdir "$tools/targets/sbsa-linux"
  ln -s ../x86_64-linux/{bin,include,nvvm} "$work/runtime/nvidia/cuda_runtime/lib" "$tools/targets/sbsa-linux"
fi

export CC=${CXX%++}cc CUDAFLAGS="-target-dir sbsa-linux" LDFLAGS="-L$target/lib -Wl,-rpath,$target/lib"
export CMAKE_PREFIX_PATH=$target:$tools CMAKE_TOOLCHAIN_FILE=$work/aarch64.cmake
cat >"$CMAKE_TOOLCHAIN_FILE" <<END
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L $tools/aarch64-conda-linux-gnu/sysroot)
set(CMAKE_IGNORE_PREFIX_PATH / /usr /usr/local)
END

# Builds one of the distribution's source packages for the target.
from_source() {
  local package=$1 folder=$work/$1 release
  shift
  [[ -f $folder/installed ]] && return
  mkdir -p "$folder/lists/partial" "$folder/source"
  release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
  # shellcheck disable=SC2016 # apt fills these in.
  apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)' "Release: $release" \
    "Identifier: Packages" | sort -u >"$folder/sources.list"
  local apt=(apt-get -qq -o "Dir::Etc::SourceList=$folder/sources.list" -o Dir::Etc::SourceParts=-
    -o "Dir::State::Lists=$folder/lists" -o "Dir::Cache=$folder" -o "APT::Sandbox::User=$(id -un)")
  "${apt[@]}" update
  (cd "$folder" && "${apt[@]}" source --download-only "$package")
  tar xf "$folder"/*.orig.tar.?z --strip-components=1 -C "$folder/source"
  cmake -S "$folder/source" -B "$folder/build" -G Ninja -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_POLICY_VERSION_MINIMUM=3.5 -DCMAKE_INSTALL_PREFIX="$target" -DCMAKE_INSTALL_LIBDIR=lib "$@" >/dev/null
  cmake --build "$folder/build" --target install >/dev/null
  touch "$folder/installed"
}

from_source benchmark -DBENCHMARK_ENABLE_TESTING=OFF -DBENCHMARK_ENABLE_WERROR=OFF -DHAVE_STD_REGEX=ON \
  -DHAVE_STEADY_CLOCK=ON -DHAVE_POSIX_REGEX=ON -DHAVE_GNU_POSIX_REGEX=OFF
[[ -z $testing ]] || from_source googletest
