#!/usr/bin/env bats
# One graph file gives one model, however many workers share the work.

# bats file_tags=sweep

load helpers

# Neither the batch nor the data set divides evenly among two or three workers, and the steps cross three epochs' ends.
write_random_job() {
    arrays npy images.npy float32 "$(jq -nc '[range(23) as $i | [range(36) | ($i * 36 + .) | . * . | sin]]')"
    arrays npy labels.npy int64 "$(jq -nc '[range(23) % 3]')"
    cat >graph.json <<'JSON'
{
  "nodes": [
    {"name": "images", "op": "Placeholder", "shape": [-1, 6, 6, 1]},
    {"name": "labels", "op": "Placeholder", "dtype": "int64", "shape": [-1]},
    {"name": "cropped", "op": "RandomCrop", "inputs": ["images"], "size": [4, 4]},
    {"name": "flipped", "op": "RandomFlip", "inputs": ["cropped"]},
    {"name": "flat", "op": "Reshape", "inputs": ["flipped"], "shape": [-1, 16]},
    {"name": "thinned", "op": "Dropout", "inputs": ["flat"], "rate": 0.4},
    {"name": "w", "op": "Variable", "shape": [16, 3], "init": "glorot_uniform"},
    {"name": "logits", "op": "MatMul", "inputs": ["thinned", "w"]},
    {"name": "losses", "op": "SparseSoftmaxCrossEntropy", "inputs": ["logits", "labels"]},
    {"name": "loss", "op": "Mean", "inputs": ["losses"]}
  ],
  "data": {"train": {"images": "images.npy", "labels": "labels.npy"}},
  "train": {"loss": "loss", "optimizer": {"type": "sgd", "learning_rate": 0.1}, "batch_size": 7, "steps": 12}
}
JSON
}

# losses FLAG...: sets $losses to the list of the twelve.
losses() {
    exits 0 dtf-run graph.json --threads 1 --log-every 1 --json "$@"
    losses=$(jq -cs 'map(select(.event == "step").loss)' <<<"$output")
    same "$(jq length <<<"$losses")" 12
}

# are_within TOLERANCE LIST LIST: prints true or false.
are_within() {
    echo "comparing $2 with $3" >&2
    jq -n "[$2, $3] | transpose | all(.[0] - .[1] | fabs < $1)"
}

@test "dropout, cropping, flipping and shuffling give the same losses on any number of workers" {
    write_random_job
    losses
    alone=$losses
    for cluster in '--ps 1 --workers '{1,2,3} '--mode allreduce --workers '{2,3} '--mode async --ps 1 --workers 1' \
        '--ps 2 --workers 3 --set train.replication=in_graph' '--ps 1 --workers 2 --set train.replicas=3'; do
        echo "$cluster"
        read -ra flags <<<"$cluster"
        losses "${flags[@]}"
        same "$(are_within 1e-5 "$losses" "$alone")" true
    done
}

@test "a gradient that leaves while it is being made gives the same bits as one that stays" {
    arrays npy ids.npy int64 "$(jq -nc '[range(256) | . * . % 13]')"
    cat >graph.json <<'JSON'
{
  "nodes": [
    {"name": "ids", "op": "Placeholder", "dtype": "int64", "shape": [-1]},
    {"name": "table", "op": "Variable", "shape": [13, 800], "init": "glorot_uniform", "trainable": false},
    {"name": "rows", "op": "EmbeddingLookup", "inputs": ["table", "ids"]},
    {"name": "x", "op": "Relu", "inputs": ["rows"]},
    {"name": "w", "op": "Variable", "shape": [800, 1024], "init": "glorot_uniform", "partitions": 1},
    {"name": "y", "op": "MatMul", "inputs": ["x", "w"]},
    {"name": "loss", "op": "L2Loss", "inputs": ["y"]}
  ],
  "data": {"train": {"ids": "ids.npy"}},
  "train": {"loss": "loss", "optimizer": {"type": "sgd", "learning_rate": 0.001}, "batch_size": 256, "steps": 3,
            "replicas": 2}
}
JSON
    jq '(.nodes[] | select(.name == "w").partitions) = 3' graph.json >cut.json
    exits 0 dtf-run graph.json --threads 1 --export alone.safetensors
    exits 0 dtf-run graph.json --threads 1 --export mirrored.safetensors --workers 2 --mode allreduce
    exits 0 dtf-run cut.json --threads 1 --export cut.safetensors --ps 2 --workers 2
    cmp alone.safetensors mirrored.safetensors
    cmp alone.safetensors cut.safetensors
}

@test "the seed drives each of dropout, cropping, flipping and shuffling" {
    write_random_job
    jq '(.nodes[] | select(.name == "w").init) = "zeros" | .train.shuffle = false' graph.json >fixed.json
    for random in Dropout RandomCrop RandomFlip shuffle nothing; do
        echo "$random"
        jq --arg random "$random" '.train.shuffle = ($random == "shuffle") | .nodes[] |= (
            if .op == $random then .
            elif .op == "RandomCrop" then {name, inputs, op: "Slice", begin: [0, 0, 0, 0], size: [-1, 4, 4, 1]}
            elif .op == "RandomFlip" or .op == "Dropout" then {name, inputs, op: "Identity"}
            else . end)' fixed.json >graph.json
        losses --set train.seed=1
        first=$losses
        losses --set train.seed=2
        same "$(are_within 1e-5 "$losses" "$first")" "$([[ $random == nothing ]] && echo true || echo false)"
    done
}

@test "AUC is within 0.001 of the exact value, and the same on any number of workers" {
    # Clicks are rare, their scores crowd near 0 and tie, and the sorted order leaves most batches with one class.
    exact=$(python3 - <<'PYTHON'
import random
rng = random.Random(0)
scores = [round(rng.betavariate(1, 15), 4) for _ in range(2003)]
rows = sorted((int(rng.random() < score), score) for score in scores)
with open("scores.csv", "w") as file:
    file.writelines(f"{score},{label}\n" for label, score in rows)
negatives, positives = ([score for label, score in rows if label == wanted] for wanted in (0, 1))
print(sum((p > n) + (p == n) / 2 for p in positives for n in negatives) / len(positives) / len(negatives))
PYTHON
    )
    cat >graph.json <<'JSON'
{
  "nodes": [
    {"name": "scores", "op": "Placeholder", "shape": [-1]},
    {"name": "labels", "op": "Placeholder", "shape": [-1]},
    {"name": "scale", "op": "Variable", "shape": []},
    {"name": "scaled", "op": "Mul", "inputs": ["scores", "scale"]},
    {"name": "auc", "op": "AUC", "inputs": ["scaled", "labels"]}
  ],
  "data": {"eval": {"scores": {"path": "scores.csv", "columns": [0]}, "labels": {"path": "scores.csv", "columns": [1]}}},
  "eval": {"metrics": ["auc"], "batch_size": 50}
}
JSON
    arrays safetensors model.safetensors scale=1
    evaluate=(dtf-run graph.json --eval --init model.safetensors --threads 1 --json)
    exits 0 "${evaluate[@]}"
    alone=$(field eval .metrics.auc)
    same "$(are_within 0.001 "[$alone]" "[$exact]")" true
    for workers in 1 2 3; do
        exits 0 "${evaluate[@]}" --ps 1 --workers "$workers"
        same "$(field eval '[.examples, .metrics.auc]')" "[2003,$alone]"
    done
}
