#!/usr/bin/env bats
# Short runs of chaos.py. DTF_CHAOS_FAULTS and DTF_CHAOS_SEED make them longer or different.
# shellcheck disable=SC2154 # helpers.bash sets these

# bats file_tags=sweep

load helpers

# chaos CASE FAULTS FLAG...
chaos() {
    TMPDIR=$PWD python3 -B "$top/test/system/chaos.py" "$1" --faults "${DTF_CHAOS_FAULTS:-$2}" \
        --seed "${DTF_CHAOS_SEED:-1}" "${@:3}" 3>&-
}

# The same without the faults that take as long as a time-out.
quick_chaos() {
    chaos "$@" --only '^(kill|term|pause)'
}

@test "a dense model in sync ends on a calm run's bits" { quick_chaos dense-sync 8; }
# bats test_tags=slow
@test "a sparse model in sync ends on a calm run's bits" { quick_chaos sparse-sync 8; }
# bats test_tags=slow
@test "a dense model in allreduce ends on a calm run's bits" { quick_chaos dense-allreduce 8; }
@test "a sparse model in allreduce ends on a calm run's bits" { quick_chaos sparse-allreduce 8; }
@test "a masked loss and BatchNorm in sync end on a calm run's bits" { quick_chaos masked-sync 8; }
# bats test_tags=slow
@test "a masked loss and BatchNorm in allreduce end on a calm run's bits" { quick_chaos masked-allreduce 8; }
@test "a Table with min_count and ttl in sync ends on a calm run's bits" { quick_chaos table-sync 8; }
# bats test_tags=slow
@test "a Table with min_count and ttl in allreduce ends on a calm run's bits" { quick_chaos table-allreduce 8; }
@test "async keeps learning" { quick_chaos dense-async 8; }
@test "backup workers end on a calm run's bits" { quick_chaos quorum 8; }
# bats test_tags=threads
@test "a detached run ends on a calm run's bits, and its watcher sees the end" { quick_chaos detached 8; }

# bats test_tags=slow
@test "a prediction has a calm run's bits" { quick_chaos predict 6; }
# bats test_tags=slow
@test "so has one that is handed over in parts" { quick_chaos predict-in-parts 3; }
# bats test_tags=slow
@test "an evaluation comes once, with a calm run's bits" { chaos eval 6 --only '(kill|term) (ps|master)'; }
# bats test_tags=threads
@test "each fetch comes once, with a calm run's bits" { quick_chaos fetch 8; }
@test "an export has a calm run's bits" { quick_chaos export 6; }
# bats test_tags=slow
@test "so has an export to a TensorFlow checkpoint" { quick_chaos export-ckpt 6; }

# bats test_tags=slow
@test "a pause of all processes for longer than the time-out goes unnoticed" {
    chaos fetch 1 --only 'long-pause all' --timeout 3
}

# bats test_tags=slow
@test "so does one of the client" {
    chaos export 1 --only 'long-pause client' --timeout 3
}

# bats test_tags=slow
@test "a task that is paused for longer than the time-out changes no bit" {
    chaos quorum 1 --only 'long-pause (ps|worker)' --timeout 3
}

# bats test_tags=slow
@test "links that are cut and mended change no bit" {
    unshare --user --map-root-user --net ip link add hub type bridge 2>/dev/null ||
        skip "network namespaces are not permitted"
    chaos dense-sync 4 --links
}
