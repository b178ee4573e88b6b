#!/usr/bin/env bats
# Bad flags, graphs and data are exit 2 before any work, with a message that names the cause.
# shellcheck disable=SC2154 # run and the helpers set variables

load helpers

# refuses_nodes MESSAGE_PART NODES
refuses_nodes() {
    echo "{\"nodes\": [$2], \"fetch\": [\"a\"]}" >graph.json
    refuses "$1" dtf-run graph.json
    contains "$stderr" "dtf-run: graph.json: "
}

@test "every program has --help and --version, and suggests a flag" {
    for program in dtf-run dtf-ps dtf-worker dtf-master; do
        exits 0 "$program" --help
        contains "$output" "Usage: $program" --token-file
        exits 0 "$program" --version
        contains "$output" "$program "
        refuses "did you mean --threads?" "$program" --thraeds 2
    done
}

@test "every --help, and each verb's, fits 80 by 24 and has an example" {
    mapfile -t verbs < <(dtf-inspect --help | sed -n '3,/^  --/s/^  \([a-z][a-z]*\) .*/dtf-inspect \1/p')
    ((${#verbs[@]} >= 8))
    for command in dtf-{run,ps,worker,master,inspect} "${verbs[@]}"; do
        $command --help >help.txt
        same "$command: $(($(wc -l <help.txt) < 24 && $(wc -L <help.txt) <= 80))" "$command: 1"
        contains "$(<help.txt)" "Usage: $command " $'Example:\n'"  $command"
    done
    [[ $(dtf-inspect data --help) == *--data-dir* && $(dtf-inspect data --help) != *--master* ]]
    dtf-run --help=all | grep -q '^  --keep N  *how many'
}

@test "flags that do not go together" {
    refuses "no graph file" dtf-run
    refuses "no graph file" dtf-run --shutdown --master 127.0.0.1:0 --steps 3
    refuses "--workers: found \"0\"" dtf-run "$small" --workers 0
    refuses "async" dtf-run "$small" --mode asinc
    refuses "leave out --ps" dtf-run "$small" --master 127.0.0.1:0 --ps 1
    refuses "--master: " dtf-run "$small" --master nowhere
    refuses "need a running cluster" dtf-run "$small" --detach
    refuses "need a running cluster" dtf-run --reset model
    refuses "--detach ends" dtf-run "$small" --master 127.0.0.1:0 --detach --export model
    refuses "only one of" dtf-run "$small" --eval --fetch loss
    refuses "needs --output" dtf-run "$small" --predict argmax1
    refuses "needs --predict" dtf-run "$small" --output out.npy
    refuses ".npy, .csv, .jsonl or .parquet" dtf-run "${seeded[@]}" --predict argmax1 --output out.txt
    refuses "needs trained variables" dtf-run "$small" --eval
    refuses "need --checkpoint-dir" dtf-run "$small" --keep 2
    refuses "--checkpoint-every: found \"1.5\"" dtf-run "$small" --checkpoint-dir ckpt --checkpoint-every 1.5
    refuses "--checkpoint-every: found \"0\"" dtf-run "$small" --checkpoint-dir ckpt --checkpoint-every 0
    refuses "need --fetch or --target" dtf-run "$small" --repeat 2
}

@test "a server's cluster and role" {
    plan_cluster 1 1
    refuses "no cluster was given" dtf-ps
    refuses "not both" dtf-ps --cluster_spec "$spec" --ps_hosts "${ps_addresses[0]}"
    refuses "/job:ps/task:1" dtf-ps --cluster_spec "$spec" --task_index 1
    refuses "wroker" dtf-worker --cluster_spec "$spec" --job_name wroker
    refuses "--cluster_spec: " dtf-worker --cluster_spec 'worker|localhost'
    refuses "--listen" dtf-master --cluster_spec "$spec"
    refuses "with --join" dtf-worker --join "$master" --task_index 1
}

@test "graphs that are wrong" {
    refuses "absent.json" dtf-run absent.json
    printf '{\n"nodes": [,]}' >graph.json
    refuses "graph.json: line 2" dtf-run graph.json
    one='{"name": "one", "op": "Const", "value": [1, 1]}'
    refuses_nodes 'did you mean "MatMul"?' "$one"', {"name": "a", "op": "Matmul", "inputs": ["one", "one"]}'
    refuses_nodes 'did you mean "value"?' '{"name": "a", "op": "Const", "valeu": 1}'
    refuses_nodes 'cycle' '{"name": "a", "op": "Neg", "inputs": ["b"]}, {"name": "b", "op": "Neg", "inputs": ["a"]}'
    refuses_nodes '"ghost"' '{"name": "a", "op": "Neg", "inputs": ["ghost"]}'
    refuses_nodes '"one"' "$one, $one"
    refuses_nodes '[3]' "$one"', {"name": "b", "op": "Const", "value": [1, 2, 3]},
        {"name": "a", "op": "Add", "inputs": ["one", "b"]}'
    refuses_nodes '"a"' '{"name": "a", "op": "Variable", "shape": [4294967296, 4294967296]}'
    refuses_nodes '/job:nowhere' '{"name": "a", "op": "Const", "value": 1, "device": "/job:nowhere"}'
    refuses_nodes '"a"' '{"name": "a", "op": "Placeholder", "shape": [2]}'
    echo "{\"nodes\": [$one]}" >graph.json
    refuses "nothing to run" dtf-run graph.json
    refuses 'did you mean "one"?' dtf-run graph.json --fetch onr
    refuses 'did you mean "batch_size"?' dtf-run "$small" --set train.batchsize=3
}

@test "a glob or a setting that would do nothing" {
    cat >graph.json <<'JSON'
{"nodes": [{"name": "deep/w", "op": "Variable", "shape": []}, {"name": "wide/w", "op": "Variable", "shape": []},
           {"name": "loss", "op": "Add", "inputs": ["deep/w", "wide/w"]},
           {"name": "cut", "op": "StopGradient", "inputs": ["loss"]}],
 "train": {"loss": "loss", "steps": 1, "optimizer": [{"variables": "wide/*", "type": "ftrl", "learning_rate": 1},
                                                     {"type": "sgd", "learning_rate": 1}]}}
JSON
    set=(dtf-run graph.json --set)
    exits 0 "${set[@]}" nodes.wide/w.trainable=false
    exits 0 "${set[@]}" 'train.optimizer.0.variables=*'
    refuses 'optimizer[0]: "variables": "Wide*" matches no variable' "${set[@]}" 'train.optimizer.0.variables=Wide*'
    refuses '"loss" matches no variable; the variables are "deep/w", "wide/w"' \
        "${set[@]}" 'train.optimizer.0.variables=["wide/*", "loss"]'
    refuses 'an empty list matches no variable' "${set[@]}" 'train.optimizer.0.variables=[]'
    refuses 'optimizer[1]: the optimizer before it' "${set[@]}" train.optimizer.0.variables=null
    refuses 'an earlier optimizer takes all that "wide/w" matches' \
        "${set[@]}" 'train.optimizer.1.variables=["deep/*", "wide/w"]'
    refuses 'no gradient flows from "cut"' "${set[@]}" train.loss=cut
    refuses '"ema_decay": expected less than 1' "${set[@]}" train.ema_decay=1
    refuses '"opt_level": expected a value from 0 to 1, found 2' "${set[@]}" config.opt_level=2
    refuses 'no comma after the last item' "${set[@]}" 'train.optimizer={"type": "sgd", "learning_rate": 1,}'
}

@test "a byte-order mark and CRLF are fine" {
    { printf '\xef\xbb\xbf' && sed 's/$/\r/' "$small"; } >graph.json
    exits 0 dtf-run graph.json --data-dir "${small%/*}" --json
    same "$(field "done" .step)" 8
}

@test "data that is missing, cut off, uneven or out of range" {
    cp -r "${small%/*}" case
    refuses absent.npy dtf-run case/graph.json --set data.train.x=absent.npy
    head -c 500 case/train-x.npy >case/cut.npy
    refuses cut.npy dtf-run case/graph.json --set data.train.x=cut.npy --ps 1 --workers 2
    refuses cut.npy dtf-run case/graph.json --set data.eval.x=cut.npy
    refuses eval-y.npy dtf-run case/graph.json --set data.train.y=eval-y.npy
    arrays npy case/wild.npy int64 "$(arrays show case/train-y.npy | jq -c '.[-1] = 77')"
    refuses wild.npy dtf-run case/graph.json --set data.train.y=wild.npy
    contains "$stderr" 77
}

@test "the client's own files" {
    refuses "absent.safetensors" dtf-run "$small" --init absent.safetensors
    refuses "cannot write absent/model" dtf-run "$small" --export absent/model
    refuses "Is a directory" dtf-run "$small" --export .
    arrays safetensors other.safetensors 'w=[1]'
    refuses 'no name matches a variable: it has "w"' dtf-run "$small" --init other.safetensors
    arrays safetensors short.safetensors 'unused=[1, 2]'
    refuses '"unused": found float32 [2], expected float32 [3]' dtf-run "$small" --init short.safetensors
    arrays safetensors whole.safetensors 'unused:int32=[1, 2, 3]'
    refuses 'found int32 [3], expected float32 [3]' dtf-run "$small" --init whole.safetensors
    arrays npy x.npy float32 '[[1, 2]]'
    refuses "found the shape [1, 2], expected [?, 13]" dtf-run "$small" --fetch relu1 --feed x=x.npy
    refuses "expected NODE=FILE.npy" dtf-run "$small" --fetch relu1 --feed x.npy
    arrays npy y.npy float32 '[1.5]'
    refuses "y.npy: element 0" dtf-run "$small" --fetch y --feed y=y.npy
}
