#!/usr/bin/env bats
# The scripts that judge everything else must themselves be able to fail.

setup() {
    top=$(realpath "$BATS_TEST_DIRNAME/../..")
    cd "$BATS_TEST_TMPDIR" || return
    mkdir -p build test
    cp "$top/test/run" test/
}

# program NAME SCRIPT
program() {
    printf '#!/bin/sh\n%s\n' "$2" >"$1"
    chmod +x "$1"
}

@test "the runner adds up results, and counts a crash, an early end and silence as failures" {
    program good 'echo 1..3; echo ok 1 - a; echo ok 2 - b; echo "not ok 3 # SKIP c"'
    run test/run build ./good
    [ "$status" -eq 0 ]
    [ "${lines[-1]}" = "2 passed, 0 failed" ]

    program wrong 'echo 1..1; echo not ok 1 - a; exit 1'
    program crashes "echo 1..1; echo ok 1 - a; kill -KILL \$\$"
    program quits 'echo 1..2; echo ok 1 - a'
    program silent true
    run test/run build ./good ./wrong ./crashes ./quits ./silent
    [ "$status" -eq 1 ]
    [ "${lines[-1]}" = "4 passed, 4 failed" ]
}

@test "the runner fails on a sanitizer's report, though every test passed" {
    program leaky 'echo 1..1; echo ok 1 - a; echo ERROR: LeakSanitizer >build/test-logs/reports/report.1'
    run test/run build ./leaky
    [ "$status" -eq 1 ]
    [ "${lines[-1]}" = "1 passed, 1 failed" ]
}

@test "a module may include only those on earlier rows" {
    mkdir -p lib/ir lib/novel
    printf '#include "base/map.h"\n#include "ir/op.h"\n' >lib/ir/a.c
    "$top/contrib/check-layers" lib

    printf '#include "net/http.h"\n#include "../job/job.h"\n' >lib/ir/b.c
    echo '// new' >lib/novel/c.c
    run "$top/contrib/check-layers" lib
    [ "$status" -eq 1 ]
    [[ ${lines[0]} == "lib/ir/b.c:1: graph may not include net"* ]]
    [[ ${lines[1]} == "lib/graph/b.c:2: expected"* ]]
    [[ ${lines[2]} == *'"novel" has no row'* ]]
}

@test "only missing packages are installed, through sudo when not root" {
    mkdir bin
    program bin/dpkg-query 'case "$*" in *libjansson-dev | *openssl-dev) exit 1 ;; *) echo installed ;; esac'
    program bin/id 'echo 1000'
    program bin/sudo 'echo "$*" >>asked'
    program bin/apt-get 'exit 1'

    PATH=$PWD/bin:$PATH run "$top/contrib/packages" explain build
    [[ ${lines[0]} == *"packages: libjansson-dev" ]]
    [ ! -e asked ]

    PATH=$PWD/bin:$PATH run "$top/contrib/packages" install build demo
    [ "$status" -eq 0 ]
    [[ $output == *"with sudo: libjansson-dev" ]]
    [[ $(tail -n 1 asked) == *"apt-get install "*" libjansson-dev" ]]
}

@test "of two packages that will do, the one that apt knows is installed" {
    mkdir bin
    program bin/dpkg-query 'case "$*" in *promtool | *prometheus) exit 1 ;; *) echo installed ;; esac'
    program bin/apt-cache 'case "$*" in *prometheus) echo "Version: 2" ;; esac'
    program bin/id 'echo 1000'
    program bin/sudo 'echo "$*" >>asked'
    program bin/apt-get 'exit 1'

    PATH=$PWD/bin:$PATH run "$top/contrib/packages" install slow
    [ "$status" -eq 0 ]
    [[ $(tail -n 1 asked) == *"Timeout=120 prometheus" ]]
}
