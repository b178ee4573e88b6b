#!/usr/bin/env bats
# A prediction, an evaluation or a fetch comes from one model, and reaches the user once, whatever dies.
# shellcheck disable=SC2154 # the helpers set variables
# bats file_tags=threads

load helpers

# After step N, "w" is N everywhere.
setup() {
    setup_scratch
    cat >graph.json <<'END'
{"nodes": [{"name": "x", "op": "Placeholder", "shape": [-1, 1]},
           {"name": "w", "op": "Variable", "shape": [1, 64]},
           {"name": "guess", "op": "MatMul", "inputs": ["x", "w"]},
           {"name": "total", "op": "Sum", "inputs": ["w"]},
           {"name": "mean", "op": "Mean", "inputs": ["guess"]},
           {"name": "loss", "op": "Neg", "inputs": ["total"]}],
 "data": {"eval": {"x": {"path": "x.csv", "columns": ["x"]}}},
 "train": {"loss": "loss", "optimizer": {"type": "sgd", "learning_rate": 1}},
 "eval": {"metrics": ["mean"], "batch_size": 100}}
END
    { echo x; yes 1 | head -n 40000; } >x.csv
    exits 0 dtf-run graph.json --checkpoint-dir ckpt --steps 1
}

newer_checkpoint() {
    exits 0 dtf-run graph.json --checkpoint-dir ckpt --steps 2 --keep 1
}

# begin_reading COMMAND...: it writes to the pipe out.csv, and is held up there, in mid-output, until read_the_rest.
begin_reading() {
    start_cluster 1 2
    mkfifo out.csv
    start run "$@" --master "$master" --checkpoint-dir ckpt
    exec {pipe}<out.csv
    dd bs=1 count=100 <&"$pipe" >found.txt 2>/dev/null
}

begin_predicting() {
    begin_reading dtf-run graph.json --predict guess --output out.csv "$@"
}

read_the_rest() {
    timeout "$patience" cat <&"$pipe" >>found.txt
    exec {pipe}<&-
    finish run
}

# Servers must not inherit the pipe.
restart() {
    kill -KILL "${pids[$1${2:-}]}"
    finish "$1${2:-}"
    if [[ $1 == master ]]; then start_master; else start_task "$@"; fi {pipe}<&-
}

rows_are() {
    same "$status $(tail -n +2 found.txt | cut -d , -f 1,64 | uniq -c | xargs)" "0 40000 $1"
}

@test "a prediction goes back to its own checkpoint, which --keep leaves alone meanwhile" {
    begin_predicting
    newer_checkpoint
    restart ps 0
    read_the_rest
    rows_are 1,1
    contains "$(<run.err)" "recovered from the loss of /job:ps/task:0"
}

@test "so it does under another master" {
    begin_predicting
    exits 0 dtf-run graph.json --checkpoint-dir ckpt --steps 2
    restart master
    restart ps 0
    read_the_rest
    rows_are 1,1
}

@test "a prediction whose checkpoint is gone ends, and mixes nothing" {
    begin_predicting
    restart master
    newer_checkpoint
    restart ps 0
    read_the_rest
    same "$status" 200
    contains "$(<run.err)" "began with ckpt/ckpt-1 and must end with it"
}

@test "a prediction that began with --init takes no checkpoint that has appeared since" {
    exits 0 dtf-run graph.json --steps 7 --export init.safetensors
    mv ckpt later
    begin_predicting --init init.safetensors
    mv later ckpt
    restart ps 0
    read_the_rest
    rows_are 7,7
}

@test "each fetch is printed once, though the master and then a ps die" {
    begin_reading bash -c '"$@" >out.csv' - dtf-run graph.json --fetch w --repeat 1500 --json
    exits 0 dtf-run graph.json --checkpoint-dir ckpt --steps 2
    restart master
    dd bs=1000 count=70 iflag=fullblock <&"$pipe" >>found.txt 2>/dev/null
    restart ps 0
    read_the_rest
    same "$status $(jq -c 'select(.event == "fetch") | .value[0][0]' found.txt | uniq -c | xargs)" "0 1500 1"
}

@test "an export to a pipe goes on from where a lost ps cut it short" {
    jq '.nodes += [{name: "big", op: "Variable", shape: [3000, 3000], init: "glorot_uniform"}]' graph.json >big.json
    rm -r ckpt
    exits 0 dtf-run big.json --steps 3 --export calm.safetensors
    begin_reading dtf-run big.json --steps 3 --export out.csv
    restart ps 0
    read_the_rest
    same "$status" 0
    contains "$(<run.err)" "recovered from the loss of /job:ps/task:0"
    cmp found.txt calm.safetensors
}

@test "evaluations beside a trainer with --keep 1 each have one whole checkpoint" {
    start trainer dtf-run graph.json --checkpoint-dir ckpt --checkpoint-every 1 --keep 1 "${forever[@]}" --json
    wait_for_event trainer '.event == "checkpoint"'
    head -n 9 x.csv >few.csv
    for _ in {1..15}; do
        exits 0 dtf-run graph.json --checkpoint-dir ckpt --eval --input few.csv --json
        same "$(field eval '.metrics.mean == .step') $stderr" "true dtf-run: starting from checkpoint ckpt/ckpt-$(field eval .step)"
        exits 0 dtf-inspect checkpoint ckpt
        exits 0 dtf-run graph.json --init ckpt --eval --input few.csv
    done
}

@test "an evaluation names the example that spoils it, and the checkpoint that came before --init" {
    printf 'x\n1\n2\n3\ninf\n5\n' >bad.csv
    exits 0 dtf-run graph.json --steps 1 --export init.safetensors
    exits 0 dtf-run graph.json --checkpoint-dir ckpt --init init.safetensors --eval --input bad.csv --workers 2
    contains "$stderr" '"mean" is not finite' 'bad.csv: example 3 has the value inf' "which comes before --init"
}

@test "a loss that its data makes infinite names the file and the example" {
    printf 'x\n1\n2\n3\ninf\n5\n6\n' >bad.csv
    flags=(graph.json --set 'data.train={"x": {"path": "bad.csv", "columns": ["x"]}}' --set train.batch_size=2
        --set train.shuffle=false --set nodes.w.init=ones --steps 9)
    exits 1 dtf-run "${flags[@]}" --set train.loss=mean --ps 1 --workers 2
    contains "$stderr" "step 2" 'in that step, /' 'bad.csv: example 3 has the value inf for "x"'
    [[ $stderr != *"learning rate"* ]]
    # Here the loss stays finite, and the gradient spoils the variable.
    jq '.nodes += [{name: "bent", op: "Tanh", inputs: ["guess"]}, {name: "soft", op: "Mean", inputs: ["bent"]}]' \
        graph.json >soft.json
    flags[0]=soft.json
    exits 1 dtf-run "${flags[@]}" --set train.loss=soft
    contains "$stderr" "step 3" 'in an earlier step, /' 'bad.csv: example 3 '
    exits 1 dtf-run "${flags[@]}" --set train.loss=soft --steps 2 --export out.safetensors
    contains "$stderr" 'variable "w" is not finite' bad.csv
}
