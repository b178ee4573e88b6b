#!/usr/bin/env bats
# dtf as a user gets it: from a clone, from the tarball, and from the package. Each is built from the last commit, and
# its source is gone before it runs.
# shellcheck disable=SC2154 # the helpers set top and stderr

load helpers
load roots

# shellcheck disable=SC2034 # bats reads it
BATS_TEST_TIMEOUT=1800

# All builds are in one folder, so that ccache serves those after the first.
setup_file() {
    [[ -e $top/.git ]] || skip "this is no git checkout"
    export source=$BATS_FILE_TMPDIR/source CCACHE_DIR=${CCACHE_DIR:-$BATS_FILE_TMPDIR/ccache}
    export PATH=/usr/lib/ccache:$PATH
    export CUDA_ARCHITECTURES=75 # ccache does not serve nvcc, and one architecture is enough here
    unset MAKEFLAGS MAKELEVEL
}

# The programs of the source tree are kept out of PATH.
setup() {
    DTF_BIN="$BATS_TEST_TMPDIR/my prefix/bin" setup_scratch
    rm -rf "$source"
    version=$(git -C "$top" show HEAD:lib/base/version.h | sed -n 's/.*DTF_VERSION "\(.*\)"/\1/p')
}

build() {
    make -C "$source" -j "$(nproc)" "$@"
}

unpack_tarball() {
    git clone -q "file://$top" clone
    make -C clone dist
    tar -xf "clone/build/dist/dtf-$version.tar.gz"
    mv "dtf-$version" "$source"
    rm -rf clone
    mkdir no-git
    ln -s /bin/false no-git/git
    PATH=$PWD/no-git:$PATH
}

# As examples/README.md and the examples' own notes say.
works_as_installed() {
    local dtf="$PWD/my prefix/share/dtf"
    rm -rf "$source"
    same "$(command -v dtf-run)" "$PWD/my prefix/bin/dtf-run"
    contains "$(dtf-run --version)" "dtf-run $version "
    "$dtf/examples/wide-and-deep/clicks.py" clicks
    exits 0 dtf-run "$dtf/examples/wide-and-deep/graph.json" --data-dir clicks --ps 2 --workers 2 --json
    same "$(field eval '.metrics.auc > 0.77')" true
    PORTS=$(free_ports 4 | xargs) exits 0 env -u DTF_BIN "$dtf/examples/cluster/start.sh"
    PORTS=$(free_ports 3 | xargs) exits 0 env -u DTF_BIN "$dtf/examples/schemes/clients.sh"
    cp -r "$dtf" copy
    rm copy/examples/resnet/graph.json
    copy/examples/resnet/build.py
    cmp {copy,"$dtf"}/examples/resnet/graph.json
    same "$(man -w dtf-run)" "$PWD/my prefix/share/man/man1/dtf-run.1"
}

@test "installed from a clone, it trains an example on a local cluster" {
    git clone -q "file://$top" "$source"
    build install PREFIX="$PWD/my prefix"
    same "$(git -C "$source" status --porcelain)" ""
    works_as_installed
}

@test "one commit always gives the same tarball" {
    git clone -q "file://$top" first
    make -C first dist
    (umask 077 && git clone -q "file://$top" second && touch -d 2001-01-01 second/* && TZ=Asia/Tokyo make -C second dist)
    cmp {first,second}/build/dist/"dtf-$version.tar.gz"
}

@test "installed from the tarball, without git, it trains an example on a local cluster" {
    unpack_tarball
    build install PREFIX="$PWD/my prefix"
    works_as_installed
}

# Those that are installed here, with all that they depend on.
# shellcheck disable=SC2016 # for dpkg-query
depends_of() {
    dpkg-deb --field "$1" Depends | sed 's/([^)]*)//g' | tr -s ',| ' '\n' |
        xargs apt-cache depends --recurse --important --installed | grep '^[a-z0-9]' |
        xargs dpkg-query --show --showformat='${db:Status-Status} ${binary:Package}\n' 2>/dev/null | sed -n 's/^installed //p'
}

@test "the package passes lintian, and trains an example in a root with only what it depends on" {
    need_root
    need_program lintian dpkg-shlibdeps
    unpack_tarball
    build make-deb
    mv "$source/build/dist/dtf_${version}_$(dpkg --print-architecture).deb" dtf.deb
    rm -rf "$source"
    lintian --fail-on error,warning dtf.deb

    mapfile -t packages < <(depends_of dtf.deb)
    same "$(printf '%s\n' "${packages[@]}" | grep -E 'mpi|cuda|nccl')" ""
    make_root root "${packages[@]}"
    # The links that update-alternatives made for OpenBLAS.
    cp -P --parents /usr/lib/*/libopenblas.so.0 /etc/alternatives/libopenblas.so.0-* root
    mkdir -p root/var/lib/dpkg/{info,updates}
    dpkg-query --status "${packages[@]}" >root/var/lib/dpkg/status
    dpkg --root=root --log=dpkg.log --install dtf.deb 2>dpkg.err

    exits 0 chroot root /usr/bin/dtf-run /usr/share/dtf/examples/cluster/graph.json --ps 1 --workers 2 --json
    same "$(field step '.metrics.slope * 1000 | round')" 2000
    cp -r "$cases/conv" root/case
    loads root /usr/bin/dtf-run /case/graph.json >loaded.txt
    grep -q libopenblas loaded.txt
    if dpkg-query --status libdnnl-dev >/dev/null 2>&1; then grep -q libdnnl loaded.txt; fi

    dpkg --root=root --log=dpkg.log --purge dtf 2>>dpkg.err
    same "$(find root/usr -name '*dtf*')" ""
}
