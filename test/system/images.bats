#!/usr/bin/env bats
# Training and predicting from folders of images.
# shellcheck disable=SC2154 # the helpers set top and stderr

load helpers

pictures() {
    python3 "$top/test/system/pictures.py" "$@"
}

setup() {
    setup_scratch
    pictures train 7 red green blue
    pictures val 2 red green
    cat >graph.json <<'GRAPH'
{"nodes": [
   {"name": "x", "op": "Placeholder", "shape": [-1, 3, 8, 8]},
   {"name": "y", "op": "Placeholder", "dtype": "int64", "shape": [-1]},
   {"name": "flat", "op": "Reshape", "inputs": ["x"], "shape": [-1, 192]},
   {"name": "scaled", "op": "Div", "inputs": ["flat", 255]},
   {"name": "w", "op": "Variable", "shape": [192, 3]},
   {"name": "logits", "op": "MatMul", "inputs": ["scaled", "w"]},
   {"name": "guess", "op": "ArgMax", "inputs": ["logits"]},
   {"name": "losses", "op": "SparseSoftmaxCrossEntropy", "inputs": ["logits", "y"]},
   {"name": "loss", "op": "Mean", "inputs": ["losses"]},
   {"name": "labels", "op": "Cast", "inputs": ["y"], "dtype": "float32"},
   {"name": "mean_label", "op": "Mean", "inputs": ["labels"]}],
 "data": {"train": {"x": {"path": "train", "random_crop": true}, "y": {"path": "train", "label": "folder"}},
          "eval": {"x": "val", "y": "val"}},
 "train": {"loss": "loss", "batch_size": 8, "replicas": 2, "steps": 40,
           "optimizer": {"type": "sgd", "learning_rate": 0.02}},
 "eval": {"metrics": ["loss", "mean_label"]}}
GRAPH
}

@test "classes are training's folders, in evaluation and in predictions from a checkpoint alone" {
    echo "by whom" >train/LICENSE.txt
    exits 0 dtf-run graph.json --checkpoint-dir ckpt --json
    contains "$output$stderr" "passed over" "LICENSE.txt"
    same "$(field eval '[.metrics.mean_label, .metrics.loss < 0.3]')" "[1.5,true]" # blue, green, red

    rm -r train
    mkdir new
    cp val/red/0.png new/b.png
    cp val/green/1.png new/a.png
    exits 0 dtf-run graph.json --checkpoint-dir ckpt --input new --predict guess --carry path --output guesses.csv
    same "$(xargs <guesses.csv)" "path,guess a.png,green b.png,red"
}

@test "an evaluation folder with another class, or a damaged image, is refused by name" {
    mv val/green val/lime
    refuses 'val/lime/0.png' dtf-run graph.json
    contains "$stderr" '"lime"' "blue"
    mv val/lime val/green
    truncate -s 100 train/blue/3.png
    refuses "train/blue/3.png: the PNG is cut off" dtf-run graph.json
}

# bats test_tags=threads
@test "random crops are the same on any cluster and after a restart, and differ with the seed" {
    exits 0 dtf-run graph.json --set train.shuffle=false --threads 1 --export alone.safetensors
    flags=(--set train.shuffle=false --ps 1 --workers 2 --threads 2 --checkpoint-dir ckpt)
    exits 0 dtf-run graph.json "${flags[@]}" --steps 17
    exits 0 dtf-run graph.json "${flags[@]}" --export cluster.safetensors
    same "$(arrays show cluster.safetensors)" "$(arrays show alone.safetensors)"
    exits 0 dtf-run graph.json --set train.shuffle=false --set train.seed=5 --export other.safetensors
    [[ $(arrays show other.safetensors) != "$(arrays show alone.safetensors)" ]]
}

@test "a GPU is given the same crops" {
    exits 0 dtf-run graph.json --set train.replicas=1 --export cpu.safetensors
    unset CUDA_VISIBLE_DEVICES
    export DTF_GPU_PLUGIN=${DTF_BIN:-$top/build/bin}/../test/device.so DTF_TEST_GPUS=1 DTF_TEST_GPU_LOG=$PWD/gpu.log
    dtf-inspect devices && rm gpu.log # of its check
    exits 0 dtf-run graph.json --set train.replicas=1 --export gpu.safetensors
    same "$(jq -s "map(.kernels) | max > 40" gpu.log)" true
    same "$(arrays show gpu.safetensors)" "$(arrays show cpu.safetensors)"
}

@test "evaluation and prediction take no random crop" {
    # At this scale, training's own copies are shrunk.
    exits 0 dtf-run graph.json --checkpoint-dir ckpt --set 'data.train.x.random_crop={"scale": [0.9, 1]}'
    exits 0 dtf-run graph.json --checkpoint-dir ckpt --set 'data.train.x.random_crop={"scale": [0.9, 1]}' \
        --input train --predict x --output inherited.npy
    exits 0 dtf-run graph.json --checkpoint-dir ckpt --input train --predict x --output covered.npy \
        --set 'data.eval.x={"path": "val", "resize": "cover", "random_crop": false}'
    cmp inherited.npy covered.npy
}
