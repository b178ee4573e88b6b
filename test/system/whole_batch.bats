#!/usr/bin/env bats
# Random graphs give one process's values from any number of slices. whole_batch.py runs more seeds, and keeps failures.
# shellcheck disable=SC2154 # the helpers set these

# bats file_tags=sweep

load helpers

seeds=100

whole_batch() {
    TMPDIR=$PWD python3 "$top/test/system/whole_batch.py" dtf-run "$@" 3>&-
}

@test "the random graphs use every op" {
    same "$(whole_batch 1 "$seeds" --ops)" "$(dtf-inspect ops --json | jq -r '[.ops[].name] | sort[]')"
}

@test "a few random graphs mean one whole batch, in slices and on each kind of cluster" {
    whole_batch 1 14 --cluster-every 1
}

# bats test_tags=slow
@test "so do many more" {
    whole_batch 15 "$seeds"
}

ragged_batch() {
    TMPDIR=$PWD python3 "$top/test/system/ragged_batch.py" dtf-run "$@" 3>&-
}

@test "so do a few whose lists are as long as each batch's longest" {
    ragged_batch 1 16 --cluster-every 1
}

# bats test_tags=slow
@test "and many more of those" {
    ragged_batch 17 "$seeds"
}
