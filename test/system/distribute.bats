#!/usr/bin/env bats
# Each way of distributing a graph gives the model that one process gives.
# shellcheck disable=SC2154 # the helpers set these

# bats file_tags=sweep

load helpers

tangled=("$top"/test/fixtures/distribute/*/)
sample=("${tangled[@]}" "$cases"/{conv,sparse-clip-ema,wide-and-deep})

# conforms ARGUMENT...: compares with TensorFlow's stored answers.
conforms() {
    python3 "$cases/check.py" dtf-run "$@"
}

# The step events of $output, as a list of a jq filter's values.
steps() {
    jq -cs "map(select(.event == \"step\") | $1)" <<<"$output"
}

fetched() {
    jq -cs 'map(select(.event == "fetch") | {(.name): .value}) | add' <<<"$output"
}

# close A B TOLERANCE: for two JSON values of one form.
close() {
    jq -en --argjson a "$1" --argjson b "$2" --argjson tolerance "$3" \
        '[[$a | .. | numbers], [$b | .. | numbers]] | transpose | length > 0 and all(.[0] - .[1] | fabs <= $tolerance)' \
        >/dev/null || same "$1" "$2"
}

# bats test_tags=slow
@test "shared weights and tables conform on every shape" {
    conforms "${tangled[@]}"
}

@test "towers conform" {
    conforms --shape local --shape async-1 --shape sync --shape allreduce --flags='--set config.device_count.CPU=3' \
        "${sample[@]}"
}

# bats test_tags=slow
@test "workers that carry several slices conform" {
    conforms --shape sync --shape allreduce --flags='--set train.replicas=11' "${sample[@]}"
}

@test "a container and an unoptimized graph conform" {
    conforms --shape local --shape async-1 --shape sync \
        --flags='--set config.container=kept --set config.opt_level=0' "${tangled[@]}"
}

# bats test_tags=slow
@test "a bound on staleness of 0 makes async workers take turns" {
    conforms --shape local --flags='--ps 2 --workers 3 --mode async --set train.max_staleness=0' "${sample[@]}"
}

@test "nodes that are pinned to three workers in turn conform" {
    for case in "${sample[@]}" "$cases/batch-norm"; do
        copy=pinned/$(basename "$case")
        mkdir -p pinned
        cp -r "$case" "$copy"
        jq '.nodes |= [to_entries[] | .value + if .value.op == "Variable" then {}
                                              else {device: "/job:worker/task:\(.key % 3)"} end]' \
            "$case/graph.json" >"$copy/graph.json"
    done
    conforms --shape local --flags='--workers 3' pinned/*
    conforms --shape local --flags='--ps 2 --workers 3' pinned/*
    conforms --shape local --flags='--ps 2 --workers 3 --mode async' pinned/*
}

@test "nodes that are pinned to a ps task conform in each replica" {
    conforms --shape sync --shape async-1 --flags='--set nodes.second.device=/job:ps --set nodes.x.device=/job:ps' \
        "$top/test/fixtures/distribute/shared-weights"
}

@test "allreduce gives the same bits with any number of mirrors" {
    for workers in 1 2 3; do
        exits 0 dtf-run "$small" --workers "$workers" --threads 1 --set train.replicas=9 --export "$workers.safetensors"
    done
    cmp 1.safetensors 2.safetensors
    cmp 1.safetensors 3.safetensors
}

@test "random draws do not depend on the slicing" {
    arrays npy x.npy float32 "$(jq -nc '[range(11) | [., 1, 2 - .]]')"
    cat >graph.json <<'JSON'
{"nodes": [{"name": "x", "op": "Placeholder", "shape": [-1, 3]},
           {"name": "w", "op": "Variable", "shape": [3], "init": "ones"},
           {"name": "thinned", "op": "Dropout", "inputs": ["w"], "rate": 0.2},
           {"name": "scaled", "op": "Mul", "inputs": ["x", "thinned"]},
           {"name": "flat", "op": "Reshape", "inputs": ["scaled"], "shape": [-1, 1]},
           {"name": "kept", "op": "Dropout", "inputs": ["flat"], "rate": 0.3},
           {"name": "turned", "op": "Transpose", "inputs": ["kept"]},
           {"name": "rest", "op": "Dropout", "inputs": ["turned"], "rate": 0.3},
           {"name": "loss", "op": "Mean", "inputs": ["rest"]}],
 "data": {"train": {"x": "x.npy"}},
 "train": {"loss": "loss", "optimizer": {"type": "sgd", "learning_rate": 0.1}, "batch_size": 7, "steps": 5}}
JSON
    exits 0 dtf-run graph.json --json --log-every 1
    alone=$(steps .loss)
    exits 0 dtf-run graph.json --json --log-every 1 --ps 1 --workers 3 --set config.device_count.CPU=2
    close "$(steps .loss)" "$alone" 1e-5
}

# bats test_tags=threads
@test "big gradients are cut up and put together again" {
    cat >graph.json <<'JSON'
{"nodes": [{"name": "w", "op": "Variable", "shape": [601, 503], "init": {"type": "normal", "stddev": 1}},
           {"name": "loss", "op": "L2Loss", "inputs": ["w"]}],
 "train": {"loss": "loss", "optimizer": {"type": "adam", "learning_rate": 0.1}, "ema_decay": 0.5, "steps": 3}}
JSON
    exits 0 dtf-run graph.json --threads 1 --export alone.safetensors
    for shape in '--ps 2 --workers 2' '--ps 2 --workers 1 --mode async' '--workers 4'; do
        # shellcheck disable=SC2086 # several flags
        exits 0 dtf-run graph.json --threads 1 $shape --export shared.safetensors
        cmp alone.safetensors shared.safetensors
    done
}

@test "a bfloat16 wire changes the losses, but only a little" {
    for shape in '--ps 2 --workers 2' '--ps 1 --workers 1 --mode async' '--workers 2' '--workers 3'; do
        read -ra flags <<<"--json --log-every 1 --threads 1 $shape"
        exits 0 dtf-run "$cases/mlp-sgd/graph.json" "${flags[@]}"
        exact=$(steps .loss)
        exits 0 dtf-run "$cases/mlp-sgd/graph.json" "${flags[@]}" --set train.wire=bfloat16
        close "$(steps .loss)" "$exact" 0.02
        [[ $(steps .loss) != "$exact" ]]
    done
}

# bats test_tags=threads
@test "backup workers give the usual model when all replicas see the same examples" {
    for case in "${tangled[@]}"; do
        # Each replica takes the whole of the 37 examples.
        exits 0 dtf-run "$case/graph.json" --json --log-every 1 --init "$case/init.safetensors" \
            --set train.batch_size=37
        alone=$(steps '[.loss, .metrics]')
        exits 0 dtf-run "$case/graph.json" --json --log-every 1 --init "$case/init.safetensors" --ps 2 --workers 3 \
            --set train.batch_size=74 --set train.replicas_to_aggregate=2 --set config.device_count.CPU=2
        close "$(steps '[.loss, .metrics]')" "$alone" 1e-4
    done
}

@test "an AUC is that of the whole batch on any cluster" {
    case=$cases/wide-and-deep
    jq '.nodes += [{name: "chance", op: "Sigmoid", inputs: ["add1"]}, {name: "area", op: "AUC", inputs: ["chance", "y"]},
                   {name: "auc", op: "Identity", inputs: ["area"]}]
        | .train.metrics = ["auc"] | .eval.metrics = ["auc"]' "$case/graph.json" >graph.json
    train=(dtf-run graph.json --data-dir "$case" --init "$case/init.safetensors" --json --log-every 1)
    exits 0 "${train[@]}"
    alone="[$(steps .metrics), $(field eval .metrics)]"
    exits 0 "${train[@]}" --ps 1 --workers 3 --set config.device_count.CPU=2
    close "[$(steps .metrics), $(field eval .metrics)]" "$alone" 1e-3
}

write_assignments() {
    cat >graph.json <<'JSON'
{"nodes": [{"name": "v", "op": "Variable", "shape": [3], "partitions": 2, "trainable": false,
            "init": {"type": "constant", "value": [1, 2, 3]}},
           {"name": "before", "op": "Sum", "inputs": ["v"]},
           {"name": "doubled", "op": "AssignAdd", "inputs": ["v", "v"]},
           {"name": "between", "op": "Sum", "inputs": ["v", "^doubled"]},
           {"name": "raised", "op": "AssignAdd", "inputs": ["v", 1, "^between"]},
           {"name": "after", "op": "Sum", "inputs": ["raised"]},
           {"name": "w", "op": "Variable", "shape": []},
           {"name": "loss", "op": "Mul", "inputs": ["w", "after"]}],
 "train": {"loss": "loss", "metrics": ["before", "between", "after", "w"], "steps": 3,
           "optimizer": {"type": "sgd", "learning_rate": 1}}}
JSON
}

@test "assignments take effect in order, once a step" {
    write_assignments
    for shape in '' '--ps 2 --workers 3' '--workers 3' '--ps 2 --workers 1 --mode async' \
        '--ps 2 --workers 2 --set config.container=kept'; do
        # shellcheck disable=SC2086 # several flags
        exits 0 dtf-run graph.json --json --log-every 1 $shape --export out.safetensors
        close "$(steps '.metrics | [.before, .between, .after, .w]')" '[[6,12,15,0],[15,30,33,-15],[33,66,69,-48]]' 1e-4
        close "$(arrays show out.safetensors | jq -c .v)" '[15,23,31]' 0
    done
}

@test "a fetch sees a variable as the assignments before it left it" {
    write_assignments
    exits 0 dtf-run graph.json --json --ps 2 --workers 1 --repeat 2 --fetch v --fetch between --fetch raised \
        --fetch w/grad
    close "$(fetched)" '[[3,5,7],30,[7,11,15],33]' 0
}

@test "the average of a variable follows its assignments" {
    write_assignments
    exits 0 dtf-run graph.json --ps 2 --workers 2 --steps 1 --set nodes.v.trainable=true --set train.ema_decay=0.5 \
        --export out.safetensors
    close "$(arrays show out.safetensors | jq -c '[.v, .["v/ema"]]')" '[[3,5,7],[2,3.5,5]]' 0
}
