#!/usr/bin/env bats
# What Table and EmbeddingBag compute, on each kind of cluster.
# shellcheck disable=SC2154 # run and the helpers set variables

# bats file_tags=sweep

load helpers
load gpu

job() {
    python3 "$top/test/system/table_job.py" "$@"
}

# like_a_variable FLAG...: the same bits in every row, and the same evaluation.
like_a_variable() {
    exits 0 dtf-run variable.json --json --threads 1 --export variable.safetensors "$@"
    local loss
    loss=$(field eval .metrics.loss)
    exits 0 dtf-run table.json --json --threads 1 --export table.safetensors "$@"
    job same table.safetensors variable.safetensors
    same "$(field eval .metrics.loss)" "$loss"
}

with_optimizer() {
    like_a_variable --set "train.optimizer={\"learning_rate\": 0.05, $1}" "${@:2}"
}

# counts_rightly FLAG...: each step's loss, the evaluation and the export of counted.json.
counts_rightly() {
    exits 0 dtf-run counted.json --json --log-every 1 --threads 1 --export counted.safetensors "$@"
    same "$(jq -r 'if .event == "step" then .loss else .metrics.loss // empty end' <<<"$output" &&
        arrays show counted.safetensors)" "$(<counted.expected)"
}

# with_nodes NODE...: counted.json with more nodes, as more.json.
with_nodes() {
    jq '.nodes += $ARGS.positional' counted.json --jsonargs "$@" >more.json
}

@test "a Table gives the model of a variable with a row for each key, under each optimizer" {
    job write
    with_optimizer '"type": "sgd", "l2": 0.1'
    with_optimizer '"type": "momentum", "momentum": 0.9, "use_nesterov": true, "weight_decay": 0.1'
    with_optimizer '"type": "adagrad"' --set train.ema_decay=0.9
    with_optimizer '"type": "rmsprop", "centered": true' --set train.clip_value=0.01
    with_optimizer '"type": "adam", "l2": 0.1' --set train.clip_global_norm=0.05
    with_optimizer '"type": "adam", "lazy": true'
    with_optimizer '"type": "adamw", "weight_decay": 0'
    with_optimizer '"type": "ftrl", "l1_regularization_strength": 0.001'
}

@test "and on each kind of cluster" {
    job write
    like_a_variable --ps 3 --workers 2 --set train.replicas=5 --set train.clip_global_norm=0.05
    like_a_variable --workers 3
    like_a_variable --ps 2 --workers 1 --mode async
    like_a_variable --ps 2 --workers 2 --set train.replication=in_graph --set config.device_count.CPU=2
}

@test "and with the rest of the model on GPUs" {
    setup_gpu
    job write
    local flags=(--threads 1 --set train.replicas=2 --set train.clip_global_norm=0.05)
    on_cpu exits 0 dtf-run variable.json "${flags[@]}" --export cpu.safetensors
    for cluster in "" "--ps 2 --workers 1"; do
        # shellcheck disable=SC2086
        exits 0 dtf-run variable.json "${flags[@]}" $cluster --export variable.safetensors
        alike cpu.safetensors variable.safetensors
        # shellcheck disable=SC2086
        exits 0 dtf-run table.json "${flags[@]}" $cluster --export table.safetensors
        job near table.safetensors cpu.safetensors
    done
}

@test "the number of tasks changes no bit of a Table" {
    job write
    local flags=(--threads 1 --set train.replicas=3 --set train.clip_global_norm=0.05)
    exits 0 dtf-run table.json "${flags[@]}" --export alone.safetensors
    for cluster in "--ps 3 --workers 2" "--workers 3"; do
        # shellcheck disable=SC2086
        exits 0 dtf-run table.json "${flags[@]}" $cluster --export cluster.safetensors
        cmp alone.safetensors cluster.safetensors
    done
}

@test "workers that are out of step train a Table" {
    job write
    for flags in "--mode async" "--set train.replicas_to_aggregate=2"; do
        # shellcheck disable=SC2086
        exits 0 dtf-run table.json --json --ps 2 --workers 3 --steps 300 $flags \
            --set train.optimizer.learning_rate=1
        jq -en "$(field eval .metrics.loss) < 0.3" # guessing gives 0.69
    done
}

@test "min_count admits a key and ttl drops it, by the whole batch's sightings" {
    job counted 1 3
    counts_rightly
    job counted 3 0
    counts_rightly --workers 2
    job counted 4 5
    counts_rightly --ps 3 --workers 2 --set train.replicas=3 --set train.clip_global_norm=1000
}

@test "keys that every slice looks up are sighted once a step" {
    job counted 3 0
    jq '.nodes += [{name: "key", op: "Const", dtype: "int64", value: [7]},
            {name: "own", op: "EmbeddingLookup", inputs: ["table", "key"]},
            {name: "ones", op: "Equal", inputs: ["ids", "ids"]}, {name: "real", op: "Cast", inputs: ["ones"], dtype: "float32"},
            {name: "count", op: "Sum", inputs: ["real"]}, {name: "all", op: "Mul", inputs: ["own", "count"]},
            {name: "total", op: "Sum", inputs: ["all"]}] | .train.loss = "total"' counted.json >constant.json
    exits 0 dtf-run constant.json --json --log-every 1 --steps 3 --set train.replicas=3
    same "$(jq -cs 'map(select(.event == "step").loss)' <<<"$output")" "[0,0,6000]"
}

@test "a frozen Table admits no key" {
    job write
    jq '(.nodes[] | select(.name == "users")).trainable = false' table.json >frozen.json
    exits 0 dtf-run frozen.json --ps 2 --workers 1 --export frozen.safetensors
    same "$(arrays show frozen.safetensors | jq -c '[.["users/keys"], (.["items/keys"] | length > 0)]')" "[[],true]"
}

@test "padding does not count in a bag, and is never looked up" {
    printf '{"ids": %s}\n' '[1, 2, 2, 2]' '[]' '[0]' >bags.jsonl
    jq -n '{nodes: [{name: "ids", op: "Placeholder", dtype: "int64", shape: [-1, "length"]},
            {name: "table", op: "Const", value: [[4], [10], [2]]},
            (("sum", "mean", "sqrtn") | {name: ., op: "EmbeddingBag", inputs: ["table", "ids"], combiner: .}),
            {name: "all", op: "Concat", inputs: ["sum", "mean", "sqrtn"], axis: 1}],
        data: {eval: {ids: {path: "bags.jsonl", pad: -1}}}}' >bags.json
    exits 0 dtf-run bags.json --predict all --output all.npy
    same "$(arrays show all.npy)" "[[16.0,4.0,8.0],[0.0,0.0,0.0],[4.0,4.0,4.0]]"
}

@test "a bag's weights are as many as its ids" {
    echo '{"ids": [0, 1, 2], "weights": [1]}' >bags.jsonl
    jq -n '{nodes: [{name: "ids", op: "Placeholder", dtype: "int64", shape: [-1, "length"]},
            {name: "weights", op: "Placeholder", shape: [-1, "length"]}, {name: "sizes", op: "Abs", inputs: ["weights"]},
            {name: "table", op: "Const", value: [4, 10, 2]},
            {name: "bag", op: "EmbeddingBag", inputs: ["table", "ids", "sizes"]}], data: {eval: "bags.jsonl"}}' >bags.json
    exits 1 dtf-run bags.json --predict bag --output bag.npy
    contains "$stderr" 'node "bag"' "has 3 ids and 1 weight;"
    jq '.nodes[1].shape[1] = "other"' bags.json >other.json
    refuses 'node "bag" (EmbeddingBag): expected a weight for each id' dtf-run other.json --predict bag --output bag.npy
}

@test "any other use of a Table is refused" {
    job counted 1 0
    with_nodes '{"name": "norm", "op": "L2Loss", "inputs": ["table"]}'
    refuses 'node "norm" (L2Loss): "table" is a Table, which can only be the first input of' dtf-run more.json
    with_nodes '{"name": "set", "op": "Assign", "inputs": ["table", 0]}'
    refuses '"table" is a Table' dtf-run more.json
    refuses '"table" is a Table, which has no value of its own' dtf-run counted.json --fetch table
    refuses "only a Variable's gradient can be fetched" dtf-run counted.json --fetch table/grad
    with_nodes '{"name": "other", "op": "Table", "dim": 4, "init": "glorot_uniform"}'
    refuses 'depends on the number of rows' dtf-run more.json
    with_nodes '{"name": "table/keys", "op": "Variable", "shape": []}'
    refuses 'has the name under which the keys of "table" are saved' dtf-run more.json
    with_nodes '{"name": "bag", "op": "EmbeddingBag", "inputs": ["table", "ids"]}'
    refuses 'the whole batch would be one bag' dtf-run more.json
}

@test "one long bag does not set the memory of every step" {
    python3 -c 'for count in [3] * 4095 + [20000]: print({"ids": list(range(count))})' | tr "'" '"' >bags.jsonl
    jq -n '{nodes: [{name: "ids", op: "Placeholder", dtype: "int64", shape: [-1, "length"]},
            {name: "table", op: "Table", dim: 32768, init: "ones"},
            {name: "bags", op: "EmbeddingBag", inputs: ["table", "ids"]}, {name: "loss", op: "Mean", inputs: ["bags"]}],
        data: {train: {ids: "bags.jsonl"}},
        train: {loss: "loss", optimizer: {type: "sgd", learning_rate: 1}, batch_size: 32, steps: 2, shuffle: false}}' >bags.json
    exits 0 dtf-run bags.json --ps 1 --workers 1 --set train.replicas=2 # its bound is 84 GB
}
