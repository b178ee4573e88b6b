#!/usr/bin/env bats
# Short runs of chaos.py. DTF_CHAOS_FAULTS and DTF_CHAOS_SEED make them longer or different.
# shellcheck disable=SC2154 # helpers.bash sets these

load helpers

chaos() {
    seq 1 1500 >numbers.txt
    python3 "$top/test/system/chaos.py" "$top/test/system/recovery/$1.json" --mode "$2" \
        --faults "${DTF_CHAOS_FAULTS:-12}" --seed $((${DTF_CHAOS_SEED:-0} + BATS_TEST_NUMBER)) "${@:3}" 3>&-
}

@test "a dense model in sync ends on a calm run's bits" { chaos dense sync; }
# bats test_tags=slow
@test "a sparse model in sync ends on a calm run's bits" { chaos sparse sync; }
# bats test_tags=slow
@test "a dense model in allreduce ends on a calm run's bits" { chaos dense allreduce; }
@test "a sparse model in allreduce ends on a calm run's bits" { chaos sparse allreduce; }
@test "a masked loss and BatchNorm in sync end on a calm run's bits" { chaos masked sync; }
# bats test_tags=slow
@test "a masked loss and BatchNorm in allreduce end on a calm run's bits" { chaos masked allreduce --slices 5; }
@test "async keeps learning" { chaos dense async; }

# bats test_tags=slow
@test "links that are cut and mended change no bit" {
    unshare --user --map-root-user --net ip link add hub type bridge 2>/dev/null ||
        skip "network namespaces are not permitted"
    chaos dense sync --links --faults "${DTF_CHAOS_FAULTS:-4}"
}
