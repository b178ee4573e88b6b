#!/usr/bin/env bats
# Checkpoints that are large enough to be written while training goes on.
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
