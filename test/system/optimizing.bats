#!/usr/bin/env bats
# Folding, shared expressions and fusion change no bit.
# shellcheck disable=SC2154 # the helpers set these

# bats file_tags=sweep

load helpers

# agree ARGUMENT...
agree() {
    dtf-run "$@" --export fast.safetensors
    dtf-run "$@" --export plain.safetensors --set config.opt_level=0
    cmp fast.safetensors plain.safetensors
}

@test "random elementwise graphs train to the same bits with opt_level 0" {
    for seed in $(seq "${DTF_TEST_GRAPHS:-8}"); do
        python3 "$top/test/system/random_graph.py" "$seed" >"random-$seed.json"
        agree "random-$seed.json"
    done
    agree random-1.json --ps 1 --workers 2 --set config.device_count.CPU=2
}

@test "the conformance cases train to the same bits with opt_level 0" {
    for case in "$cases"/{arrays,batch-norm,conv,ties,wide-and-deep}; do
        agree "$case/graph.json" --init "$case/init.safetensors"
    done
}
