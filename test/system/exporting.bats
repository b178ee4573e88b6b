#!/usr/bin/env bats
# --export to ONNX, as a whole run has it. export_test.c looks inside the files, and test/slow/onnx.bats runs them.
# shellcheck disable=SC2154 # helpers.bash and run set the variables

load helpers

setup() {
    setup_scratch
    # After step N, "w" is N everywhere.
    cat >graph.json <<'END'
{"nodes": [{"name": "w", "op": "Variable", "shape": [4, 2]},
           {"name": "total", "op": "Sum", "inputs": ["w"]},
           {"name": "loss", "op": "Neg", "inputs": ["total"]},
           {"name": "idle", "op": "NoOp"}],
 "train": {"loss": "loss", "steps": 2, "optimizer": {"type": "sgd", "learning_rate": 1}}}
END
}

# The last initializer's bytes end the file.
last_values() {
    tail -c 32 "$1" | od -An -v -t f4 | xargs
}

@test "a name that ends in .onnx, in any case, gets a model whose bytes do not depend on the cluster" {
    exits 0 dtf-run "${seeded[@]}" --set train.replicas=2 --export alone.onnx
    contains "$stderr" '--export: the output is "biasadd2" (what the loss judges)' '"outputs": [NODE, ...]'
    grep -q Gemm alone.onnx
    exits 0 dtf-run "${seeded[@]}" --set train.replicas=2 --ps 2 --workers 2 --export ps.ONNX
    exits 0 dtf-run "${seeded[@]}" --set train.replicas=2 --workers 2 --export ring.Onnx --set 'outputs=["biasadd2"]'
    [[ $stderr != *--export* ]]
    cmp alone.onnx ps.ONNX
    cmp alone.onnx ring.Onnx
}

@test "read back as a model or by --init, an export predicts what its graph does" {
    for name in conv lengths schedule-clip-ema; do
        graph=$cases/$name/graph.json
        run=(dtf-run "$graph" --checkpoint-dir "$name")
        exits 0 "${run[@]}" --init "$cases/$name/init.safetensors" --export m.onnx
        [[ $stderr =~ output\ is\ \"([^\"]*)\" ]]
        predict=(--predict "${BASH_REMATCH[1]}" --output)
        exits 0 "${run[@]}" "${predict[@]}" own.npy
        exits 0 dtf-run "$graph" --init m.onnx "${predict[@]}" loaded.npy
        cmp own.npy loaded.npy
        jq '{model: "m.onnx", data: {eval: (.data.eval | del(.y, .next))}}' "$graph" >model.json
        exits 0 dtf-run model.json --data-dir "$cases/$name" "${predict[@]}" read.npy
        { arrays show own.npy && arrays show read.npy; } |
            jq -se 'map(flatten) | transpose | length > 0 and all(.[0] - .[1] | fabs < 1e-5)'
    done
}

@test "a run with moving averages exports those, whole, under the variables' names" {
    exits 0 dtf-run graph.json --export plain.onnx
    same "$(last_values plain.onnx)" "2 2 2 2 2 2 2 2"
    averaged=(dtf-run graph.json --set train.ema_decay=0.5 --set nodes.w.partitions=3 --ps 2 --checkpoint-dir ckpt)
    exits 0 "${averaged[@]}" --export both.safetensors
    exits 0 "${averaged[@]}" --target idle --export averaged.onnx
    same "$(last_values averaged.onnx)" "$(arrays show both.safetensors | jq -r '.["w/ema"][][]' | xargs)"
    cmp <(head -c -32 plain.onnx) <(head -c -32 averaged.onnx)
    run ! cmp -s plain.onnx averaged.onnx
}

@test "a value that is not finite leaves the older model, and nothing else" {
    mkdir out
    echo older >out/m.onnx
    arrays safetensors bad.safetensors 'w=[[1, 2], [3, 4], [NaN, 6], [7, 8]]'
    exits 1 dtf-run graph.json --init bad.safetensors --target idle --export out/m.onnx
    contains "$stderr" '"w" is not finite (NaN in row 2)' "nothing is exported"
    same "$(ls -A out) $(<out/m.onnx)" "m.onnx older"
}

@test "what cannot be exported is refused before the first step" {
    refuses '"idle" (NoOp) has no value' dtf-run graph.json "${forever[@]}" --set 'outputs=["idle"]' --export m.onnx
    mkfifo pipe.onnx
    refuses "pipe.onnx is no regular file, and a model of over 2" \
        dtf-run graph.json "${forever[@]}" --set 'nodes.w.shape=[25000, 20000]' --export pipe.onnx
    [[ ! -e m.onnx ]]
}

@test "a model that goes to a pipe is whole though a ps is lost on the way" {
    big=(dtf-run graph.json --set 'nodes.4={"name": "big", "op": "Variable", "shape": [3000, 1500], "init": "he_normal"}')
    exits 0 "${big[@]}" --export calm.onnx
    start_cluster 1 1
    mkfifo pipe.onnx
    start run "${big[@]}" --export pipe.onnx --master "$master" --checkpoint-dir ckpt
    exec {pipe}<pipe.onnx
    dd bs=1 count=100 <&"$pipe" >found.onnx 2>/dev/null
    end_with KILL ps0
    start_task ps 0 {pipe}<&-
    timeout "$patience" cat <&"$pipe" >>found.onnx
    finish_with 0 run
    contains "$(<run.err)" "recovered from the loss of /job:ps/task:0"
    cmp found.onnx calm.onnx
}
