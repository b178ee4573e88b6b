#!/usr/bin/env bats
# The recommender example: three days of a shop's log, from the files as they arrive.
# shellcheck disable=SC2154 # the helpers set top, master and pids

# bats file_tags=sweep

load helpers

example=$top/examples/recommender

# Small batches make day two last long enough for a kill.
day() {
    "$example/daily.sh" "day$1" "$2" --set train.batch_size=$(($1 == 2 ? 2 : 50)) --set train.replicas=2 "${@:3}"
}

@test "three days end on the same bits, though a ps is killed on the second" {
    for number in 1 2 3; do
        "$example/log.py" "day$number" --day "$number" --rows 10000
        day "$number" calm --threads 1 >calm.out 2>&1
    done
    mv day3/picks.jsonl day3/scores.parquet .

    start_cluster 2 2
    day 1 shaken --master "$master" >shaken.out 2>&1
    start run day 2 shaken --master "$master" --json --checkpoint-every 500
    wait_for_event run '.event == "checkpoint"'
    end_with KILL ps1
    start_task ps 1
    finish_with 0 run
    has_event run '.event == "recovered"'
    day 3 shaken --master "$master" >shaken.out 2>&1

    cmp picks.jsonl day3/picks.jsonl
    cmp scores.parquet day3/scores.parquet
    for model in calm shaken; do
        exits 0 dtf-run "$example/graph.json" --data-dir day3 --checkpoint-dir $model --eval --json --export $model.safetensors
    done
    cmp calm.safetensors shaken.safetensors
    same "$(field eval '.metrics.auc > 0.65')" true

    # Each request has five of its own candidates, from the best down.
    same "$(jq -r .request picks.jsonl)" "$(tail -n +2 day3/requests.csv | cut -d , -f 1)"
    offered=$(tail -n +2 day3/requests.csv | tr -d '\r' | jq -Rs 'split("\n")[:-1] | map(split(",")[3] | split("|") | map(tonumber))')
    same "$(jq -s --argjson offered "$offered" \
        '[., $offered] | transpose | all(.[1] as $all | .[0] | (.picks | length == 5 and . - $all == []) and (.best | . == (sort | reverse)))' \
        picks.jsonl)" true
}
