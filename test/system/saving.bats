#!/usr/bin/env bats
# Writing checkpoints: large ones while training goes on, and the folder that they go to.
# shellcheck disable=SC2154 # the helpers set variables
# bats file_tags=threads

load helpers

setup() {
    setup_scratch
    cat >big.json <<'END'
{"nodes": [{"name": "w", "op": "Variable", "shape": [4500, 1000], "init": {"type": "normal", "stddev": 0.001}},
           {"name": "loss", "op": "L2Loss", "inputs": ["w"]}],
 "train": {"loss": "loss", "optimizer": {"type": "momentum", "learning_rate": 0.01, "momentum": 0.5}}}
END
}

@test "a checkpoint written in the background holds the step at which it began" {
    exits 0 dtf-run big.json --ps 2 --workers 1 --steps 7 --checkpoint-dir ckpt --checkpoint-every 3 --keep 9 --json
    same "$(jq -cs 'map(select(.event == "checkpoint") | .step)' <<<"$output")" "[3,6,7]"
    rm -r ckpt/ckpt-6 ckpt/ckpt-7
    exits 0 dtf-run big.json --steps 3 --checkpoint-dir ckpt --export found.safetensors
    exits 0 dtf-run big.json --steps 3 --export calm.safetensors
    cmp found.safetensors calm.safetensors
}

@test "a failure of a write in the background ends the run, and leaves no part behind" {
    # Files may not grow past 1 MB, as on a full disk.
    exits 1 bash -c 'trap "" XFSZ; ulimit -f 1000; exec "$@"' - \
        dtf-run big.json "${forever[@]}" --checkpoint-dir ckpt --checkpoint-every 2
    contains "$stderr" "saving step 2" "too large"
    same "$(ls ckpt)" ""
}

@test "two runs cannot write one folder" {
    start first dtf-run "$small" "${forever[@]}" --checkpoint-dir ckpt --json --log-every 1000000
    wait_for_event first '.event == "start"'
    refuses "two runs cannot write one folder" dtf-run "$small" --checkpoint-dir ckpt
    contains "$stderr" "$(head -n 1 first.out | jq -r .run)"
}

# bats test_tags=slow
@test "a folder that a task does not share is found at the start" {
    mkdir ckpt
    unshare --user --map-root-user --mount mount -t tmpfs private ckpt 2>/dev/null ||
        skip "mount namespaces are not permitted"
    plan_cluster 1 1
    start_task worker 0
    serve ps0 unshare --user --map-root-user --mount bash -c 'mount -t tmpfs private ckpt && exec "$@"' - \
        dtf-ps --cluster_spec "$spec" --task_index 0
    refuses "is not shared" dtf-run "$small" --master "${worker_addresses[0]}" --checkpoint-dir ckpt
    contains "$stderr" "/job:ps/task:0"
}
