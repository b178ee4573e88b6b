# What the scripts that make archives share. They run at the top of the source tree, with the build folder as $1.
# shellcheck shell=bash
# shellcheck disable=SC2034 # the scripts read these variables

set -euo pipefail
shopt -s nullglob inherit_errexit
umask 022
export LC_ALL=C

build=$1
out=$build/dist
mkdir -p "$out"
stage=$(realpath "$(mktemp -d "$out/stage-XXXXXX")")
trap 'rm -rf "$stage"' EXIT

cuda_notice="lib/dtf/cuda.so contains NVIDIA's CUDA runtime (libcudart_static.a), which is under the CUDA Toolkit's End \
User License Agreement: https://docs.nvidia.com/cuda/eula/"

fail() {
    echo "${0##*/}: $*" >&2
    exit 1
}

version_in() {
    sed -n 's/^#define DTF_VERSION "\(.*\)"$/\1/p'
}
version=$(version_in <lib/base/version.h)

# Every file of the tarball has its commit's time.
if [[ -z ${SOURCE_DATE_EPOCH:-} ]]; then
    SOURCE_DATE_EPOCH=$(git --git-dir=.git log -1 --format=%ct 2>/dev/null || stat -c %Y LICENSE)
fi
export SOURCE_DATE_EPOCH

# stage_install FOLDER: without symbols for debugging, or the list for `make uninstall`.
stage_install() {
    contrib/install/files install "" "$1" "$build" >/dev/null
    rm "$1/share/dtf/installed.txt"
    strip --strip-unneeded --remove-section=.comment "$1"/bin/* "$1"/lib/dtf/*.so
}

# find_library SONAME...: the path of the first that this host has.
find_library() {
    local name path
    for name; do
        path=$(PATH=$PATH:/sbin:/usr/sbin ldconfig -p | awk -v name="$name" '$1 == name && !seen++ { print $NF }')
        [[ -z $path ]] || { echo "$path" && return; }
    done
    return 1
}

# The oneDNN whose headers the programs were built with, if any.
find_onednn() {
    local major
    major=$(cc -E -dM -include oneapi/dnnl/dnnl_version.h - </dev/null 2>/dev/null |
        awk '$2 == "DNNL_VERSION_MAJOR" { print $3 }') || true
    find_library "libdnnl.so.$major" libdnnl.so.3 libdnnl.so.2
}

# package_of FILE: the Debian package that has it. dpkg may know /usr/lib as /lib.
package_of() {
    local path owner
    path=$(realpath "$1")
    owner=$(dpkg-query --search "$path" 2>/dev/null || dpkg-query --search "${path#/usr}" 2>/dev/null) || return
    echo "${owner%%:*}"
}
