#!/usr/bin/env bats
# The user's files: what dtf-run writes, what it must leave alone, and what it refuses to start from.
# shellcheck disable=SC2154 # helpers.bash and run set the variables

load helpers

setup() {
    setup_scratch
    cat >graph.json <<'END'
{"nodes": [
    {"name": "id", "op": "Placeholder", "dtype": "int64", "shape": [-1]},
    {"name": "x", "op": "Placeholder", "shape": [-1, 2]},
    {"name": "pet", "op": "Placeholder", "dtype": "int64", "shape": [-1]},
    {"name": "body/w", "op": "Variable", "shape": [2, 2], "init": "glorot_uniform"},
    {"name": "head/b", "op": "Variable", "shape": [2], "init": "zeros"},
    {"name": "product", "op": "MatMul", "inputs": ["x", "body/w"]},
    {"name": "logits", "op": "Add", "inputs": ["product", "head/b"]},
    {"name": "guess", "op": "ArgMax", "inputs": ["logits"]},
    {"name": "flat", "op": "Reshape", "inputs": ["x"], "shape": [-1]},
    {"name": "losses", "op": "SparseSoftmaxCrossEntropy", "inputs": ["logits", "pet"]},
    {"name": "loss", "op": "Mean", "inputs": ["losses"]}],
 "data": {"train": {"id": {"path": "train.csv", "columns": "id"},
                    "x": {"path": "train.csv", "columns": ["a", "b"]},
                    "pet": {"path": "train.csv", "columns": "pet", "classes": ["cat", "dog"]}},
          "eval": {"id": {"path": "test.csv", "columns": "id"},
                   "x": {"path": "test.csv", "columns": ["a", "b"]},
                   "pet": {"path": "test.csv", "columns": "pet", "classes": ["cat", "dog"]}}},
 "train": {"loss": "loss", "batch_size": 2, "steps": 4, "optimizer": {"type": "sgd", "learning_rate": 0.1}},
 "eval": {"metrics": ["loss"], "batch_size": 2}}
END
    printf 'id,a,b,pet\n0,1,2,dog\n1,4,3,cat\n9,5,6,cat\n' | tee train.csv >test.csv
    arrays safetensors model.safetensors 'body/w=[[1, 0], [0, 1]]' 'head/b=[0, 0.5]'
    trained=(dtf-run graph.json --init model.safetensors)
}

# --- Flags

@test "a repeated --predict writes each node's columns side by side" {
    for where in --threads=1 --workers=2; do
        exits 0 "${trained[@]}" "$where" --predict id --predict logits --predict guess --predict pet --output out.csv
        same "$(cat out.csv)" $'id,cat,dog,guess,pet\n0,1,2.5,dog,dog\n1,4,3.5,cat,cat\n9,5,6.5,dog,cat'
    done
    exits 0 "${trained[@]}" --predict logits --predict product --output out.csv
    same "$(head -n 2 out.csv)" $'logits_cat,logits_dog,product_cat,product_dog\n1,2.5,1,2'
}

@test "predictions that cannot go side by side are refused" {
    refuses "holds one array" "${trained[@]}" --predict id --predict guess --output out.npy
    refuses '"guess:0" is given twice' "${trained[@]}" --predict guess --predict guess:0 --output out.csv
    refuses "with 1 and 2 rows for each example" "${trained[@]}" --predict id --predict flat --output out.csv
    [[ ! -e out.npy && ! -e out.csv ]]
}

@test "a second file for a flag is refused, and a second value of a setting overrides the first" {
    for flag in --init --export --checkpoint-dir --input --output --trace --attach --cancel --reset; do
        refuses "$flag is given twice" dtf-run graph.json "$flag" one "$flag" other
    done
    exits 0 "${trained[@]}" --init model.safetensors --json --steps 9 --data-dir nowhere --steps 2 --data-dir .
    same "$(field "done" .step)" 2
}

@test "--continue needs a checkpoint folder, and training" {
    refuses "needs --checkpoint-dir" dtf-run graph.json --continue
    refuses "--continue goes with training" dtf-run graph.json --continue --checkpoint-dir ckpt --eval
}

# --- What is never replaced

contents() {
    find . -path ./home/cache -prune -o -type f ! -name '*.err' ! -name '*.out' ! -name 'separate-stderr*' -print0 |
        sort -z | xargs -0 cksum
}

# spares MESSAGE_PART FLAG...: the run is refused, and changes no file.
spares() {
    local before
    before=$(contents)
    refuses "$1" dtf-run graph.json "${@:2}"
    same "$(contents)" "$before"
}

@test "no output replaces a file that the run reads" {
    arrays npy x.npy float32 '[[1, 2]]'
    cp test.csv new.csv
    echo secret >token
    mkdir -p tls "$XDG_CONFIG_HOME/dtf"
    touch tls/tls.key
    for flag in --export --trace; do
        spares "the graph file" "$flag" graph.json
        spares "data.train" "$flag" train.csv
        spares "data.eval" "$flag" test.csv
        spares "--init" --init model.safetensors "$flag" model.safetensors
        spares "--feed" --fetch logits --feed x=x.npy "$flag" x.npy
        spares "token" --token-file token "$flag" token
        spares "token" "$flag" "$XDG_CONFIG_HOME/dtf/token"
        spares "--tls" --tls tls "$flag" tls/tls.key
    done
    predict=(--init model.safetensors --predict guess)
    spares "data.train" "${predict[@]}" --output train.csv
    spares "data.eval" "${predict[@]}" --input new.csv --output test.csv
    spares "--input" "${predict[@]}" --input new.csv --output new.csv
    spares "--input" "${predict[@]}" --input 'ne*.csv' --output new.csv
}

@test "a file is known under any name, and through globs" {
    mkdir -p 'days[1]/sub' 'days[1]/a-folder'
    cp train.csv 'days[1]/sub/monday.csv'
    cp train.csv 'days[1]/tuesday.csv'
    ln -s train.csv soft
    ln train.csv hard
    ln -s . here
    for name in soft hard here/train.csv "$PWD//tmp/../train.csv"; do spares "data.train" --export "$name"; done
    days=(--data-dir 'days[1]' --set 'data.train.x.path=["absent.csv", "*"]')
    spares "data.train.x" "${days[@]}" --export 'days[1]/tuesday.csv'
    spares "data.train.x" "${days[@]}" --export 'days[1]/sub/monday.csv'
    spares "cannot write" "${days[@]}" --export 'absent/../days[1]/tuesday.csv'
}

@test "no output replaces another, or takes the place of a folder" {
    ln -s out.csv ahead
    spares "the file of --export" --export out --trace ./out
    spares "the file of --output" --init model.safetensors --predict guess --output out.csv --trace ahead
    spares "needs a folder" --export run --checkpoint-dir run/
    spares "needs a folder" --trace run --logdir run/logs
    exits 0 dtf-run graph.json --export /dev/null --trace /dev/null
}

@test "no output goes into a checkpoint, but one may go beside it" {
    exits 0 dtf-run graph.json --checkpoint-dir ckpt
    cp -r ckpt/ckpt-4 best
    ln ckpt/ckpt-4/manifest.json hard
    ln -s ckpt/ckpt-4/new ahead
    for name in ckpt/ckpt-4/shard-0.safetensors best/manifest.json best/new ahead ckpt/ckpt-8 ckpt/.lock; do
        spares "checkpoint" --export "$name"
        spares "checkpoint" --trace "$name"
    done
    spares "checkpoint" --checkpoint-dir ckpt --predict guess --output ckpt/ckpt-4/out.csv
    spares "hard link" --checkpoint-dir ckpt --export hard
    spares "hard link" --init ckpt/ckpt-4 --export hard
    exits 0 dtf-run graph.json --checkpoint-dir ckpt --export ckpt/model.safetensors
    exits 0 dtf-run graph.json --init ckpt --export ckpt/model.safetensors
}

@test "a sampled trace replaces only a trace" {
    start_cluster 0 1
    start client dtf-run graph.json "${forever[@]}" --master "$master" --json
    wait_for_event client '.event == "step"'
    sample=(dtf-inspect profile --master "$master" --seconds 0.5 --trace)
    refuses "no trace" "${sample[@]}" train.csv
    cmp train.csv test.csv
    exits 0 dtf-run graph.json --checkpoint-dir ckpt --trace trace.json
    refuses "checkpoint" "${sample[@]}" ckpt/ckpt-4/new
    exits 0 "${sample[@]}" trace.json
}

@test "a checkpoint's own path is refused as --checkpoint-dir" {
    exits 0 dtf-run graph.json --checkpoint-dir ckpt
    cp -r ckpt/ckpt-4 best
    for path in ckpt/ckpt-4 ckpt/ckpt-4/ best ckpt/ckpt-2; do
        spares "--init" --checkpoint-dir "$path"
        spares "--init" --checkpoint-dir "$path" --eval
        spares "--init" --checkpoint-dir "$path" --predict guess --output out.csv
    done
}

# --- Exports

# One step, whose loss is still finite.
diverge=(--steps 1 --set train.optimizer.learning_rate=3e38 --set eval=null --set nodes.loss.op=Sum)

@test "a trained value that is not finite is not exported" {
    echo older >out.safetensors
    for where in --threads=1 --ps=1; do
        exits 1 "${trained[@]}" "${diverge[@]}" "$where" --export out.safetensors
        contains "$stderr" '"body/w" is not finite' "nothing is exported"
        same "$(cat out.safetensors)" older
    done
    mkfifo pipe
    start reader cat pipe
    exits 1 "${trained[@]}" "${diverge[@]}" --export pipe
    finish_with 0 reader
    refuses reader.out dtf-run graph.json --init reader.out
}

@test "an infinity is exported from a variable that nothing changes, and from no other" {
    arrays safetensors masked.safetensors 'body/w=[[1, 0], [0, 1]]' 'head/b=[0, 0]' 'mask=[0, -Infinity]'
    masked=(dtf-run graph.json --init masked.safetensors --export out.safetensors
        --set 'nodes.11={"name": "mask", "op": "Variable", "shape": [2], "trainable": false}')
    exits 0 "${masked[@]}"
    contains "$(arrays show out.safetensors)" -Infinity
    exits 1 "${masked[@]}" --set 'nodes.12={"name": "add", "op": "AssignAdd", "inputs": ["mask", "head/b"]}' --target add
    contains "$stderr" '"mask" is not finite'
}

@test "an error after the export says that the export is there" {
    exits 1 dtf-run graph.json --export out.safetensors --trace /dev/full
    contains "$(tail -n 1 <<<"$stderr")" "export was written" out.safetensors
    exits 0 dtf-run graph.json --init out.safetensors --eval
}

@test "a killed run's partial file is cleared by the next, and a replaced file keeps its permissions" {
    touch .dtf-0123456789abcdef.partial
    install -m 664 /dev/null out.csv
    umask 077
    exits 0 "${trained[@]}" --predict guess --output out.csv
    same "$(find . -name '*.partial') $(stat -c %a out.csv)" " 664"
}

# --- Starting from a file

@test "--eval and --predict refuse a file that lacks a variable which they read" {
    arrays safetensors body.safetensors 'body/w=[[1, 0], [0, 1]]'
    body=(dtf-run graph.json --init body.safetensors)
    for more in --threads=1 --ps=1 --workers=2 --init-partly --set=train.ema_decay=0.9; do
        refuses '"head/b"' "${body[@]}" "$more" --eval
        refuses '"head/b"' "${body[@]}" "$more" --predict guess --output out.csv
        [[ ! -e out.csv ]]
        exits 0 "${body[@]}" "$more" --predict product --output product.csv
        same "$(sed -n 2p product.csv)" 1,2
    done
    refuses '"head/b"' "${body[@]}" --predict product --output out.csv --export out.safetensors
}

@test "a container's values make up for those that --init lacks, and a refusal leaves none there" {
    arrays safetensors body.safetensors 'body/w=[[1, 0], [0, 1]]'
    start_cluster 1 1
    shared=(dtf-run graph.json --master "$master" --set nodes.head/b.container=heads)
    refuses '"head/b"' "${shared[@]}" --init body.safetensors --eval
    refuses '"head/b"' "${shared[@]}" --init body.safetensors --eval
    exits 0 "${shared[@]}"
    exits 0 "${shared[@]}" --init body.safetensors --eval
}

@test "training needs half of the model from --init, or --init-partly" {
    arrays safetensors head.safetensors 'head/b=[5, 6]'
    refuses "--init-partly" dtf-run graph.json --init head.safetensors
    contains "$stderr" '"body/w"' "8 B of 24 B"
    exits 0 dtf-run graph.json --init head.safetensors --init-partly --steps 0 --export out.safetensors
    same "$(arrays show out.safetensors | jq -c '.["head/b"] | map(floor)')" '[5,6]'
    half=(--set 'nodes.11={"name": "spare", "op": "Variable", "shape": [2]}')
    arrays safetensors half.safetensors 'body/w=[[1, 0], [0, 1]]'
    exits 0 dtf-run graph.json "${half[@]}" --init half.safetensors
    refuses "under half" dtf-run graph.json "${half[@]}" --set 'nodes.spare.shape=[3]' --init half.safetensors
    refuses "need --init" dtf-run graph.json --init-partly
}

@test "--init-rename replaces the longest prefix of each name" {
    arrays safetensors other.safetensors 'net.w=[[1, 0], [0, 1]]' 'net.top.b=[0, 0.5]'
    other=(dtf-run graph.json --init other.safetensors --predict logits --output out.csv)
    refuses "--init-rename" "${other[@]}"
    exits 0 "${other[@]}" --init-rename net.=body/ --init-rename net.top.=head/
    same "$(sed -n 2p out.csv)" 1,2.5
    refuses '"nett=x" matches none' "${other[@]}" --init-rename net.=body/ --init-rename nett=x
    refuses 'both be named "body/w"' "${other[@]}" --init-rename net.=body/ --init-rename net.top.b=body/w
    refuses "the same prefix" "${other[@]}" --init-rename net.=body/ --init-rename net.=head/
    refuses "expected FROM=TO" "${other[@]}" --init-rename net
}

@test "--init-rename takes a checkpoint's slots along" {
    adam=(--set train.optimizer.type=adam)
    exits 0 dtf-run graph.json "${adam[@]}" --checkpoint-dir ckpt
    exits 0 dtf-run graph.json "${adam[@]}" --init ckpt --export same.safetensors
    sed -E 's,"(body|head)/,"new/\1/,g' graph.json >new.json
    exits 0 dtf-run new.json "${adam[@]}" --init ckpt --init-rename =new/ --export new.safetensors
    same "$(arrays show new.safetensors | sed 's,new/,,g')" "$(arrays show same.safetensors)"
}

@test "--init takes a folder's newest checkpoint, and is not passed over for a neighbour" {
    exits 0 dtf-run graph.json --checkpoint-dir ckpt --checkpoint-every 2
    exits 0 dtf-run graph.json --init ckpt --eval
    contains "$stderr" "starting from ckpt/ckpt-4"
    refuses "passed over for ckpt/ckpt-4" dtf-run graph.json --init ckpt/ckpt-2 --checkpoint-dir ckpt --eval
}
