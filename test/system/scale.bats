#!/usr/bin/env bats
# Clusters of many real processes.
# bats file_tags=slow

load helpers

losses() {
    jq -cs 'map(select(.event == "step") | .loss)' <<<"$output"
}

@test "64 workers and 8 ps tasks reach the losses of one process" {
    local alone job=("$small" --json --steps 50 --log-every 1 --init "$cases/mlp-adam/init.safetensors")
    # Uneven slices for every worker, and a part of a variable for every ps task.
    job+=(--set train.batch_size=200 --set config.ps_strategy=round_robin --set nodes.hidden/w.partitions=8)
    exits 0 dtf-run "${job[@]}"
    alone=$(losses)

    exits 0 dtf-run "${job[@]}" --ps 8 --workers 64
    same "$(field start '[.tasks[].pid] | unique | length')" 72
    same "$(field recovered .lost)" null
    same "$(losses | jq -c '[length, .[-1] < .[0]]')" '[50,true]'
    same "$(losses | jq -c --argjson alone "$alone" '[., $alone] | transpose | map(select((.[0] / .[1] - 1 | fabs) > 1e-4))')" '[]'
}
