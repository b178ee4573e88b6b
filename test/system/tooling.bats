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

# source_file PATH LINE...
source_file() {
    mkdir -p "$(dirname "$1")"
    printf '%s\n' "${@:2}" >"$1"
}

@test "a module, with its subfolders, may include only those on earlier rows" {
    source_file lib/ir/a.c '#include "base/map.h"' '#include "ir/op.h"'
    source_file lib/cpu/gemm/a.c '#include "ir/op.h"' '#include "cpu/conv/conv.h"'
    "$top/contrib/check-layers" lib

    source_file lib/cpu/gemm/deep/b.h '#include "exec/plan.h"'
    source_file lib/ir/b.c '#include "net/http.h"' '#include "base/../front/job.h"' '#include "op.h"'
    source_file lib/novel/c.c '// new'
    run "$top/contrib/check-layers" lib
    [ "$status" -eq 1 ]
    [[ ${lines[0]} == "lib/cpu/gemm/deep/b.h:1: cpu may not include exec"* ]]
    [[ ${lines[1]} == "lib/ir/b.c:1: ir may not include net"* ]]
    [[ ${lines[2]} == "lib/ir/b.c:2: expected"* ]]
    [[ ${lines[3]} == "lib/ir/b.c:3: expected"* ]]
    [[ ${lines[4]} == *'"novel" has no row'* ]]
}

@test "a module's files may not use each other in a circle, by header, function or table" {
    source_file lib/ops/all.h 'void dtf_a(void);' 'int dtf_b(void);' 'extern const int dtf_table[];'
    source_file lib/ops/a.h '#pragma once'
    source_file lib/ops/a.c '#include "ops/a.h"' '#include "ops/all.h"' 'void dtf_a(void) {' '    dtf_b();' '}'
    source_file lib/ops/b.c '#include "ops/all.h"' 'int dtf_b(void) {' '    return dtf_table[0];' '}'
    source_file lib/ops/sub/c.c '#include "ops/all.h"' 'const int dtf_table[] = {1}; // for dtf_a' \
        'static void say(void) {' '    puts("dtf_a }");' '}'
    "$top/contrib/check-layers" lib

    source_file lib/ops/sub/c.h '#include "ops/a.h"'
    run "$top/contrib/check-layers" lib
    [ "$status" -eq 1 ]
    [ "$output" = 'files use each other in a circle: lib/ops/a -> lib/ops/b -> lib/ops/sub/c -> lib/ops/a
    lib/ops/a names dtf_b
    lib/ops/b names dtf_table
    lib/ops/sub/c includes "ops/a.h"' ]

    source_file lib/ops/sub/c.h '#define AGAIN() dtf_b()'
    run "$top/contrib/check-layers" lib
    [[ ${lines[0]} == *": lib/ops/b -> lib/ops/sub/c -> lib/ops/b" ]]
}

@test "no type name is defined twice in lib and cmd" {
    source_file lib/ir/a.h 'typedef struct dtf_opaque dtf_opaque;' 'typedef struct dtf_tagged {' '    int a;' \
        '} dtf_tagged;' 'typedef enum { A } dtf_kind;' 'typedef int (*dtf_hook)(dtf_kind kind);'
    source_file lib/ops/b.c 'typedef struct dtf_opaque dtf_opaque;' 'struct dtf_opaque {' '    struct dtf_tagged *a;' '};'
    "$top/contrib/check-layers" lib

    source_file cmd/tool/main.c 'enum dtf_tagged { B };' 'typedef struct {' '    int a;' '} dtf_kind;' \
        'typedef char dtf_hook[4];'
    run "$top/contrib/check-layers" lib
    [ "$status" -eq 1 ]
    [ "$output" = 'cmd/tool/main.c:1: the type name dtf_tagged is also defined at lib/ir/a.h:2
cmd/tool/main.c:2: the type name dtf_kind is also defined at lib/ir/a.h:5
cmd/tool/main.c:5: the type name dtf_hook is also defined at lib/ir/a.h:6' ]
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
