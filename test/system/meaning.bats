#!/usr/bin/env bats
# A graph means one whole batch: small graphs whose right values are worked out here.
# shellcheck disable=SC2154,SC2030,SC2031 # the helpers and bats set variables, and each test has its own

# bats file_tags=sweep

load helpers
load values

clusters=('' '--ps 1 --workers 2' '--workers 4' '--set train.replicas=7')

# write_graph <<<JSON: a node is NAME: [OP, INPUT..., ATTRIBUTES], and each placeholder reads NAME.npy in both splits.
# Unless the JSON says otherwise, two steps of SGD at a rate of 1 lower "loss", on batches of 4 in the file's order.
write_graph() {
    jq '.nodes |= [to_entries[] | {name: .key, op: .value[0], inputs: [.value[1:][] | scalars]}
                                  + ([.value[] | objects] | add) | if .inputs == [] then del(.inputs) else . end]
        | ([.nodes[] | select(.op == "Placeholder") | {(.name): "\(.name).npy"}] | add) as $files
        | {data: {train: $files, eval: $files},
           train: {loss: "loss", optimizer: {type: "sgd", learning_rate: 1}, batch_size: 4, steps: 2, shuffle: false}}
          * . | if .eval then . else del(.data.eval) end' >graph.json
}

# --- Losses

# The mean of (w - x)^2 over x = 1, 2, 6. From 0, a rate of 1/4 takes w half of the way to their mean of 3.
write_masked() {
    column x float32 '[1, 2, 6, 100]'
    column mask float32 '[1, 1, 1, 0]'
    write_graph <<'JSON'
{"nodes": {"x": ["Placeholder", {"shape": [-1]}], "mask": ["Placeholder", {"shape": [-1]}],
           "w": ["Variable", {"shape": []}], "errors": ["SquaredDifference", "w", "x"],
           "kept": ["Mul", "errors", "mask"], "total": ["Sum", "kept"], "count": ["Sum", "mask"],
           "loss": ["Div", "total", "count"]},
 "train": {"metrics": ["count"], "optimizer": {"learning_rate": 0.25}}}
JSON
}

masked_is_right() {
    near "$(steps '[.loss, .metrics.count]')" '[[41 / 3, 3], [20.75 / 3, 3]]'
    near "$(trained .w)" 2.25
}

@test "a masked loss is divided by the whole batch's count, even where a slice has none" {
    write_masked
    for cluster in "${clusters[@]}"; do
        train "$cluster"
        masked_is_right
    done
}

@test "an async worker accumulates the gradients of its slices" {
    write_masked
    for slices in 2 4 5; do
        train --ps 1 --workers 1 --mode async --set "train.replicas=$slices"
        masked_is_right
    done
}

@test "so does a model-parallel graph" {
    write_masked
    for slices in 2 4 5; do
        train --ps 1 --workers 2 --set "train.replicas=$slices" \
            --set nodes.errors.device=/job:worker/task:0 --set nodes.kept.device=/job:worker/task:1
        masked_is_right
    done
}

@test "a class-weighted loss learns the logit of the weighted classes" {
    column y float32 '[1, 0, 0, 0]'
    write_graph <<'JSON'
{"nodes": {"y": ["Placeholder", {"shape": [-1]}], "w": ["Variable", {"shape": []}],
           "zeros": ["Mul", "y", 0], "logits": ["Add", "zeros", "w"], "losses": ["SigmoidCrossEntropy", "logits", "y"],
           "extra": ["Mul", "y", 8], "weights": ["Add", "extra", 1], "weighted": ["Mul", "losses", "weights"],
           "total": ["Sum", "weighted"], "weight": ["Sum", "weights"], "loss": ["Div", "total", "weight"]},
 "train": {"steps": 30, "optimizer": {"learning_rate": 4}}}
JSON
    for cluster in "${clusters[@]}"; do
        train "$cluster"
        near "$(trained .w)" '9 / 3 | log'
    done
}

@test "a summed loss is not averaged, and a penalty beside it counts once" {
    column x float32 '[1, 2, 3, 4]'
    write_graph <<'JSON'
{"nodes": {"x": ["Placeholder", {"shape": [-1]}], "w": ["Variable", {"shape": [], "init": "ones"}],
           "each": ["Mul", "x", "w"], "total": ["Sum", "each"], "penalty": ["L2Loss", "w"],
           "loss": ["Add", "total", "penalty"]}}
JSON
    for cluster in "${clusters[@]}"; do
        train "$cluster"
        near "$(steps .loss)" '[10 + 1 / 2, -100 + 100 / 2]'
        near "$(trained .w)" -10
    done
}

# --- Evaluation

# write_metrics <<<JSON: as write_graph, with a placeholder x and a loss that changes nothing.
write_metrics() {
    jq '{nodes: {x: ["Placeholder", {shape: [-1]}], w: ["Variable", {shape: []}], idle: ["Mul", "x", "w"],
                 squares: ["Square", "idle"], loss: ["Mean", "squares"]}} * .' | write_graph
}

@test "an RMSE, a maximum and an R-squared are those of the whole evaluation set" {
    column x float32 '[1, 2, 3, 4, 5, 6, 7]'
    column guess float32 '[1, 2, 3, 4, 5, 9, 3]'
    write_metrics <<'JSON'
{"nodes": {"guess": ["Placeholder", {"shape": [-1]}], "errors": ["SquaredDifference", "guess", "x"],
           "mse": ["Mean", "errors"], "rmse": ["Sqrt", "mse"], "worst": ["Max", "errors"],
           "mean": ["Mean", "x"], "spreads": ["SquaredDifference", "x", "mean"], "spread": ["Sum", "spreads"],
           "error": ["Sum", "errors"], "unexplained": ["Div", "error", "spread"], "r2": ["Sub", 1, "unexplained"]},
 "eval": {"metrics": ["rmse", "worst", "r2"]}}
JSON
    for size in 1 3 7 100; do
        for cluster in '' '--ps 1 --workers 3'; do
            train "$cluster" --set "eval.batch_size=$size"
            near "$(field eval '[.examples, (.metrics | .rmse, .worst, .r2)]')" '[7, (25 / 7 | sqrt), 16, 1 - 25 / 28]'
        done
    done
}

@test "a metric that pairs examples is averaged over batches, and the one beside it is not" {
    column x float32 '[0, 1, 10, 13, 20, 28]'
    write_metrics <<'JSON'
{"nodes": {"column": ["Reshape", "x", {"shape": [-1, 1]}], "row": ["Reshape", "x", {"shape": [1, -1]}],
           "gaps": ["Sub", "column", "row"], "widest": ["Max", "gaps"], "most": ["Max", "x"]},
 "eval": {"metrics": ["widest", "most"]}}
JSON
    for cluster in "${clusters[@]}"; do
        train "$cluster" --set eval.batch_size=2
        near "$(field eval '.metrics | [.widest, .most]')" '[(1 + 3 + 8) / 3, 28]'
        train "$cluster" --set eval.batch_size=3
        near "$(field eval '.metrics | [.widest, .most]')" '[(10 + 15) / 2, 28]'
    done
}

# The batches 1 2 3, 4 5 6 and 7 have the successors 2 3 0, 5 6 0 and 0.
@test "so is one that pairs each example with the successors in its batch" {
    column x float32 '[range(1; 8) | [.]]'
    write_metrics <<'JSON'
{"nodes": {"x": ["Placeholder", {"shape": [-1, 1]}],
           "top": ["Slice", "x", {"begin": [0, 0], "size": [1, -1]}], "first": ["Sum", "top"],
           "padded": ["Pad", "x", {"paddings": [[0, 1], [0, 0]]}],
           "next": ["Slice", "padded", {"begin": [1, 0], "size": [-1, -1]}],
           "pairs": ["MatMul", "next", "x", {"transpose_b": true}], "mean": ["Mean", "pairs"]},
 "eval": {"metrics": ["mean", "first"], "batch_size": 3}}
JSON
    for cluster in "${clusters[@]}"; do
        train "$cluster"
        near "$(field eval .metrics.mean)" '(3 * (5 * 6 / 9) + 3 * (11 * 15 / 9) + 0) / 7'
    done
}

# auc_is_right SCORE: a rising jq function of 0 to 99. Examples 50 and 97 beat 50 and 96 of the 98 negative ones.
auc_is_right() {
    column x float32 "[range(100) | $1]"
    column y int64 '[range(100) | if . == 50 or . == 97 then 1 else 0 end]'
    write_metrics <<'JSON'
{"nodes": {"y": ["Placeholder", {"dtype": "int64", "shape": [-1]}], "auc": ["AUC", "x", "y"],
           "twice": ["Mul", "auc", 2], "gini": ["Sub", "twice", 1], "shifted": ["Add", "x", "auc"],
           "least": ["Min", "shifted"]},
 "train": {"batch_size": 100, "steps": 1, "metrics": ["auc", "gini", "least"]},
 "eval": {"batch_size": 7, "metrics": ["auc", "gini", "least"]}}
JSON
    local expected="(146 / 196 | [., 2 * . - 1, . + (0 | $1)])"
    for cluster in "${clusters[@]}"; do
        train "$cluster"
        near "$(steps '.metrics | [.auc, .gini, .least]')" "$expected"
        near "$(field eval '.metrics | [.auc, .gini, .least]')" "$expected"
    done
}

@test "the AUC of rare events is exact, and other nodes can use it" {
    auc_is_right '(. + 1) * 1e-9'
}

@test "so is that of logits" {
    auc_is_right '. * 3 - 20'
}

@test "tied scores count half in an AUC" {
    column x float32 '[-5, 2, 2, 2]'
    column y bool '[false, false, true, true]'
    write_metrics <<'JSON'
{"nodes": {"y": ["Placeholder", {"dtype": "bool", "shape": [-1]}], "auc": ["AUC", "x", "y"]},
 "train": {"metrics": ["auc"]}, "eval": {"batch_size": 1, "metrics": ["auc"]}}
JSON
    train --workers 2
    near "[$(steps .metrics.auc), $(field eval .metrics.auc)]" '[0.75, 0.75, 0.75]'
}

# A process's user time.
ticks() {
    cut -d ' ' -f 14 "/proc/$1/stat"
}

has_computed_for() {
    (($(ticks "$1") >= $2))
}

@test "SIGINT does not wait for the end of an evaluation" {
    # 20 million examples of 34 million operations each, in two passes: many minutes on any CPU.
    truncate -s 20M zeros
    write_graph <<'JSON'
{"nodes": {"x": ["Placeholder", {"shape": [-1, 1]}], "w": ["Variable", {"shape": [1, 4096], "init": "glorot_uniform"}],
           "sum": ["Add", "x", "w"], "loss": ["Mean", "sum"],
           "big": ["Variable", {"shape": [4096, 4096], "init": "glorot_uniform", "trainable": false}],
           "product": ["MatMul", "sum", "big"], "mean": ["Mean", "product"], "centred": ["Sub", "product", "mean"],
           "distances": ["Abs", "centred"], "spread": ["Mean", "distances"]},
 "data": {"train": {"x": {"path": "zeros", "format": "bytes"}}, "eval": {"x": {"path": "zeros", "format": "bytes"}}},
 "train": {"steps": 1}, "eval": {"metrics": ["spread"], "batch_size": 4}}
JSON
    for cluster in '' '--workers 2'; do
        # shellcheck disable=SC2086 # several flags
        start run dtf-run graph.json --json --threads 1 $cluster
        wait_for_event run '.event == "step"'
        worker=$(task_pid run /job:worker/task:0)
        wait_until has_computed_for "$worker" $(($(ticks "$worker") + 20)) # only the evaluation is left to do that
        kill -INT "${pids[run]}"
        finish_with 130 run
        same "$(events run '.event == "eval"')" ""
    done
}

@test "a metric that fits only one batch is averaged with a warning, and refused before training if the last is shorter" {
    column x float32 '[0, 1, 10, 13, 20, 28]'
    write_metrics <<'JSON'
{"nodes": {"pair": ["Reshape", "x", {"shape": [2]}], "most": ["Max", "pair"]}, "eval": {"metrics": ["most"]}}
JSON
    train --set eval.batch_size=2
    near "$(field eval .metrics.most)" '(1 + 13 + 28) / 3'
    contains "$stderr" '"pair" (Reshape) fits one batch but not the whole evaluation set'
    column x float32 '[0, 1, 10, 13, 20]'
    exits 2 dtf-run graph.json --json --log-every 1 --set eval.batch_size=2
    contains "$stderr" 'the last batch is shorter'
    same "$(steps .step)" '[]'
}

@test "many slices that cross between tasks keep in step" {
    column x float32 '[range(400)]'
    write_metrics <<'JSON'
{"nodes": {"twice": ["Mul", "x", 2], "most": ["Max", "twice"]}, "eval": {"metrics": ["most"], "batch_size": 1}}
JSON
    for setting in train.replication=in_graph nodes.most.device=/job:ps/task:0; do
        train --ps 1 --workers 3 --set "$setting" --set train.replicas=40
        near "$(field eval .metrics.most)" 798
    done
}

# --- BatchNorm and Training

# The batch has a mean of 6 and a variance of 17. Its halves have means of 2 and 10, and variances of 1.
write_batch_norm() {
    column x float32 '[[1], [3], [9], [11]]'
    write_graph <<'JSON'
{"nodes": {"x": ["Placeholder", {"shape": [-1, 1]}],
           "scale": ["Variable", {"shape": [1], "init": "ones"}], "offset": ["Variable", {"shape": [1]}],
           "mean": ["Variable", {"shape": [1], "trainable": false, "init": {"type": "constant", "value": 2}}],
           "variance": ["Variable", {"shape": [1], "trainable": false, "init": {"type": "constant", "value": 4}}],
           "norm": ["BatchNorm", "x", "scale", "offset", "mean", "variance", {"momentum": 0.5, "epsilon": 1e-9}],
           "loss": ["Max", "norm"]},
 "train": {"steps": 1}}
JSON
}

# batch_norm_gives GREATEST MEAN VARIANCE: the greatest normalized value is the loss, and the scale's gradient.
batch_norm_gives() {
    near "[$(steps .loss), $(trained '[.scale, .offset, .mean, .variance]')]" "[($1), 1 - ($1), -1, $2, $3]"
}

@test "BatchNorm takes the whole batch's statistics" {
    write_batch_norm
    for cluster in "${clusters[@]}" '--workers 2 --set nodes.norm.statistics=batch'; do
        train "$cluster"
        batch_norm_gives '5 / (17 | sqrt)' '(2 + 6) / 2' '(4 + 17 * 4 / 3) / 2'
    done
}

@test "a run says when its slices wait for each other too often to save memory" {
    write_batch_norm
    jq '.nodes += [range(4) as $i | .nodes[] | select(.name == "norm")
                   | .name = "norm\($i + 1)" | .inputs[0] = "norm\(if $i > 0 then $i else "" end)"]
        | (.nodes[] | select(.name == "loss")).inputs = ["norm4"]' graph.json >deep.json
    exits 0 dtf-run deep.json --set train.replicas=2
    contains "$stderr" "saves no memory"
    exits 0 dtf-run deep.json --workers 2
    same "$(grep -c "saves no memory" <<<"$stderr")" 0
}

@test "BatchNorm can take each slice's statistics, however the slices are shared out" {
    write_batch_norm
    for cluster in '' '--ps 1 --workers 2' '--ps 1 --workers 1 --mode async' \
        '--ps 1 --workers 2 --set nodes.norm.device=/job:worker/task:1'; do
        train "$cluster" --set train.replicas=2 --set nodes.norm.statistics=slice
        batch_norm_gives 1 '(2 + 6) / 2' '(4 + 1 * 2) / 2'
    done
}

@test "or the moving ones, which it then leaves alone" {
    write_batch_norm
    for cluster in "${clusters[@]}"; do
        train "$cluster" --set nodes.norm.statistics=moving
        batch_norm_gives '(11 - 2) / 2' 2 4
    done
    refuses moving dtf-run graph.json --set nodes.norm.statistics=replica
}

@test "Training is true in steps, and false in evaluation and prediction" {
    column x float32 '[1, 2, 3, 4]'
    write_metrics <<'JSON'
{"nodes": {"training": ["Training"], "negated": ["Neg", "x"], "chosen": ["Select", "training", "x", "negated"],
           "total": ["Sum", "chosen"]},
 "train": {"metrics": ["total"]}, "eval": {"metrics": ["total"]}}
JSON
    train --workers 2 --checkpoint-dir ckpt
    near "[$(steps .metrics.total), $(field eval .metrics.total)]" '[10, 10, -10]'
    exits 0 dtf-run graph.json --checkpoint-dir ckpt --predict chosen --output chosen.npy
    near "$(arrays show chosen.npy)" '[-1, -2, -3, -4]'
}

@test "a prediction that mixes examples is of the whole set, or is refused" {
    column x float32 '[range(10) | [.]]'
    write_graph <<'JSON'
{"nodes": {"x": ["Placeholder", {"shape": [-1, 1]}], "w": ["Variable", {"shape": []}], "moved": ["Add", "x", "w"],
           "loss": ["Mean", "moved"], "centred": ["Sub", "moved", "loss"], "row": ["Transpose", "x"],
           "shared": ["Softmax", "row"], "shares": ["Transpose", "shared"],
           "pairs": ["Reshape", "x", {"shape": [-1, 2]}], "of_pair": ["Softmax", "pairs"],
           "grouped": ["Reshape", "of_pair", {"shape": [-1, 1]}]},
 "eval": {"metrics": ["loss"]}}
JSON
    train --checkpoint-dir ckpt
    predict=(dtf-run graph.json --checkpoint-dir ckpt --output found.npy --workers 2 --predict)
    exits 0 "${predict[@]}" centred
    near "$(arrays show found.npy)" '[range(10) | [. - 4.5]]'
    exits 0 "${predict[@]}" shares --set eval.batch_size=10
    near "$(arrays show found.npy)" '[range(10) | [exp / ([range(10) | exp] | add)]]'
    refuses '"loss" (Mean) mixes examples' "${predict[@]}" centred --set eval.batch_size=4
    refuses '"shared" (Softmax) mixes examples' "${predict[@]}" shares --set eval.batch_size=4
    contains "$stderr" '--set eval.batch_size=10'
    exits 0 "${predict[@]}" grouped --set eval.batch_size=4
    near "$(arrays show found.npy)" '[range(10) | [(. % 2 | exp) / (1 + (1 | exp))]]'
}

# --- Shapes

@test "a column against a vector is refused, and either Reshape that the message shows is accepted" {
    column guess float32 '[[1], [2], [3], [4]]'
    column y float32 '[1, 2, 3, 4]'
    write_graph <<'JSON'
{"nodes": {"guess": ["Placeholder", {"shape": [-1, 1]}], "y": ["Placeholder", {"shape": [-1]}],
           "w": ["Variable", {"shape": []}], "moved": ["Add", "guess", "w"], "shaped": ["Identity", "y"],
           "errors": ["SquaredDifference", "moved", "shaped"], "loss": ["Mean", "errors"]},
 "train": {"steps": 1}}
JSON
    refuses '"errors"' dtf-run graph.json
    contains "${stderr// /}" Reshape '[-1,1]' '[1,-1]'
    train --workers 2 --set nodes.shaped.op=Reshape --set 'nodes.shaped.shape=[-1,1]'
    near "$(steps .loss)" 0
    train --workers 2 --set nodes.shaped.op=Reshape --set 'nodes.shaped.shape=[1,-1]'
    near "$(steps .loss)" '(6 * 1 + 4 * 4 + 2 * 9) / 16'
}

@test "Range counts the whole batch" {
    column x float32 '[1, 10, 100, 1000]'
    write_metrics <<'JSON'
{"nodes": {"places": ["Range", "x", {"axis": 0}], "weights": ["Cast", "places", {"dtype": "float32"}],
           "weighted": ["Mul", "x", "weights"], "total": ["Sum", "weighted"]},
 "train": {"metrics": ["total"]}}
JSON
    for cluster in "${clusters[@]}"; do
        train "$cluster"
        near "$(steps .metrics.total)" '[3210, 3210]'
    done
}

# Each element of x, times its place in the example, plus that of y.
write_sequences() {
    column x float32 '[[1, 2], [3, 4], [5, 6], [7, 8]]'
    column y float32 '[range(4) | [0, 0]]'
    column long float32 '[[1, 1, 1], [1, 2, 3]]'
    write_graph <<'JSON'
{"nodes": {"x": ["Placeholder", {"shape": [-1, "length"]}], "y": ["Placeholder", {"shape": [-1, "length"]}],
           "places": ["Range", "x", {"axis": 1}], "weights": ["Cast", "places", {"dtype": "float32"}],
           "weighted": ["Mul", "x", "weights"], "sum": ["Add", "weighted", "y"],
           "flat": ["Reshape", "sum", {"shape": ["batch*length", 1]}],
           "w": ["Variable", {"shape": [1, 1], "init": "ones"}], "product": ["MatMul", "flat", "w"],
           "back": ["Reshape", "product", {"shape": [-1, "length"]}], "loss": ["Mean", "back"]},
 "data": {"eval": {"x": "long.npy", "y": "long.npy"}},
 "train": {"steps": 1}, "eval": {"metrics": ["loss"]}}
JSON
}

@test "one graph trains at one length, and evaluates and predicts at others" {
    write_sequences
    for cluster in "${clusters[@]}"; do
        rm -rf ckpt
        train "$cluster" --checkpoint-dir ckpt
        near "[$(steps .loss), $(trained .w), $(field eval .metrics.loss)]" '[20 / 8, -1.5, -1.5 * 20 / 6]'
    done
    exits 0 dtf-run graph.json --checkpoint-dir ckpt --predict back --output back.npy --workers 2
    same "$(arrays show back.npy)" '[[-1.5,-3.0,-4.5],[-1.5,-6.0,-13.5]]'
    column longer float32 '[[2, 2, 2, 2, 2]]'
    exits 0 dtf-run graph.json --checkpoint-dir ckpt --predict back --output back.npy --input longer.npy
    same "$(arrays show back.npy)" '[[-3.0,-6.0,-9.0,-12.0,-15.0]]'
}

@test "a named axis takes its size from a table's columns and from a window of bytes" {
    write_sequences
    printf '1,1,1,1\n2,2,2,2\n' >table.csv
    printf '\1\1\1\1\2\2\2\2' >bytes
    train --set data.eval.x=table.csv --set 'data.eval.y={"path":"bytes","format":"bytes","window":4}'
    near "$(field eval '[.examples, .metrics.loss]')" '[2, -1.5 * 30 / 8]'
}

@test "an error about shapes gives the named sizes, and says if they are assumed" {
    column x float32 '[range(4) | [1, 2, 3]]'
    write_graph <<'JSON'
{"nodes": {"x": ["Placeholder", {"shape": [-1, "length"]}], "w": ["Variable", {"shape": [2, 1]}],
           "y": ["MatMul", "x", "w"], "loss": ["Mean", "y"]}}
JSON
    exits 2 dtf-run graph.json
    contains "$stderr" 'where "length" is 3'
    exits 2 dtf-inspect placement graph.json
    contains "$stderr" 'assuming, without opening the data, that "length" is 64'
}

@test "a name with two sizes in one split is refused" {
    write_sequences
    column wide float32 '[range(4) | [0, 0, 0]]'
    exits 2 dtf-run graph.json --set data.train.y=wide.npy
    contains "$stderr" length '"x"' '"y"'
}

@test "a Reshape to a name that its input does not come from is refused" {
    write_sequences
    refuses '"flat"' dtf-run graph.json --set 'nodes.flat.shape=["batch*width", 1]'
    contains "$stderr" width
    refuses '"flat"' dtf-run graph.json --set 'nodes.flat.inputs=["w"]'
}

# --- Placement

# collectives FILTER [FLAG...]: sets $found to its values for those that two workers need, less the gradients'.
collectives() {
    exits 0 dtf-inspect placement graph.json --workers 2 --json "${@:2}"
    same "$(jq -c '[.collectives[] | .bytes, (.to, .why | length) | . > 0] | unique' <<<"$output")" '[true]'
    found=$(jq -c "[.collectives[] | select(.tensor | contains(\"grad\") | not) | $1] | unique" <<<"$output")
}

@test "a plain mean needs no collective but those of its loss and gradients" {
    write_masked
    collectives '[.kind, .bytes]' --set nodes.loss.op=Mean --set 'nodes.loss.inputs=["errors"]' --set train.metrics=null
    same "$found" '[["sum",4]]'
    same "$(jq '.collectives | length' <<<"$output")" 2
}

@test "nothing is gathered for a time-major model, or for two views that are joined along the batch" {
    column x float32 '[range(4) | [., 1, 2]]'
    write_graph <<'JSON'
{"nodes": {"x": ["Placeholder", {"shape": [-1, 3]}], "w": ["Variable", {"shape": [1, 2], "init": "ones"}],
           "negated": ["Neg", "x"], "views": ["Concat", "x", "negated", {"axis": 0}],
           "by_time": ["Transpose", "views", {"perm": [1, 0]}], "rows": ["Reshape", "by_time", {"shape": [-1, 1]}],
           "hidden": ["MatMul", "rows", "w"], "kept": ["Dropout", "hidden", {"rate": 0.5}],
           "steps": ["Reshape", "kept", {"shape": [3, -1, 2]}], "halves": ["Split", "steps", {"num": 2, "axis": 1}],
           "errors": ["SquaredDifference", "halves:0", "halves:1"], "loss": ["Mean", "errors"]},
 "train": {"optimizer": {"learning_rate": 0.01}}}
JSON
    exits 0 dtf-inspect placement graph.json --workers 2 --json
    same "$(jq -c '.collectives | map(.kind) | unique' <<<"$output")" '["sum"]'
    train
    local alone
    alone="[$(steps .loss), $(trained .w)]"
    for cluster in "${clusters[@]}"; do
        train "$cluster"
        near "[$(steps .loss), $(trained .w)]" "$alone"
    done
}

@test "a placement shows each collective that a graph needs, and why" {
    write_masked
    collectives 'select(.tensor == "count") | [.kind, .bytes]'
    same "$found" '[["sum",4]]'
    why=$(jq -r 'first(.collectives[] | select(.tensor == "count")).why' <<<"$output")
    exits 0 dtf-inspect placement graph.json --workers 2
    contains "$output" "$why"

    collectives 'select(.tensor == "count") | .kind' --set nodes.count.op=Max
    same "$found" '["maximum"]'

    column x float32 '[1, 2, 3, 4]'
    write_metrics <<'JSON'
{"nodes": {"column": ["Reshape", "idle", {"shape": [-1, 1]}],
           "pairs": ["MatMul", "column", "column", {"transpose_b": true}], "loss": ["Max", "pairs"]}}
JSON
    collectives 'select(.kind == "gather") | .kind'
    same "$found" '["gather"]'
}
