#!/usr/bin/env bats
# Graph files that name ONNX models: their names, what is trained, their files, and dtf-inspect model.
# shellcheck disable=SC2154,SC2030,SC2031 # the helpers and bats set variables, and each test has its own

load helpers
load values
load models

line='[.["fc.weight"], .["fc.bias"]]'

# page_example N: the Nth literal block of dtf-model(5) among those in JSON.
page_example() {
    awk -v wanted="$1" '/^\.Ed/ { inside = 0 } opened && /^[{"]/ && ++count == wanted { inside = 1 }
        inside { print } { opened = /^\.Bd -literal/ }' "$top/man/dtf-model.5"
}

# --- Training

@test "a model trains from its own values, in one process and on either kind of cluster" {
    write_line
    for cluster in '' '--ps 1 --workers 2' '--workers 2 --mode allreduce'; do
        train "$cluster" --steps 2
        near "$(steps .loss)" '[21, 7 / 128]'
        near "$(trained "$line")" '[3.125 - 0.875 / 8, 1 - 0.375 / 8]'
    done
}

@test "the page's first graph file trains as it stands" {
    page_example 1 >graph.json
    model bert.onnx <<'END'
input_ids = input(int64, "batch", "length", data=[[0, 0]] * 32)
labels = input(int64, "batch", data=[1] * 32)
table = weight([[0, 0], [0, 0]])
loss = SoftmaxCrossEntropyLoss(ReduceMean(Gather(table, input_ids), [1], keepdims=0), labels)
output(loss)
END
    mv input_ids.npy ids.npy
    train
    # Adam moves a weight by its rate while the gradient stays the same.
    near "$(steps .loss)" '[(2 | log), (2 | log) - 3e-5]'
    near "$(trained '.table | map(map(. / 3e-5))')" '[[-2, 2], [0, 0]]'
}

@test "the page's head trains on an encoder, and is exported with it" {
    column label int64 '[2, 2, 2, 2]'
    model encoder.onnx <<'END'
ids = input(int64, "batch", "length", data=[[0, 1], [0, 1], [0, 1], [0, 1]])
table = weight([[1] * 384, [0] * 384])
last_hidden_state = Gather(table, ids)
output(last_hidden_state)
END
    write_graph "{$(page_example 2)}"
    arrays safetensors zeros.safetensors "w=$(jq -nc '[range(384) | [0, 0, 0, 0]]')"
    exits 0 dtf-run graph.json --json --init zeros.safetensors --export tuned.onnx
    near "$(steps .loss)" '[4 | log]'
    # Each of the 384 means is 1/2, and its weights have moved by that times (the label's one-hot - 1/4).
    echo '{"model": "tuned.onnx", "data": {"eval": {"ids": "ids.npy"}}}' >graph.json
    near "$(predicted logits)" '[range(4) | [-1, -1, 3, -1] | map(. * 384 / 16)]'
}

@test "a run resumes from its checkpoint, and not from the model's values" {
    write_line
    train --checkpoint-dir ckpt
    train --checkpoint-dir ckpt --steps 2 --ps 1 --workers 2
    near "$(steps '[.step, .loss]')" '[[2, 7 / 128]]'
    near "$(predicted guess --checkpoint-dir ckpt)" '[range(4) | . * 193 / 64 + 61 / 64]'
    near "$(predicted guess)" '[0, 1, 2, 3]'
}

@test "--init takes an ONNX file's values by name, and starts at step 0" {
    write_line
    model other.onnx <<'END'
old.bias = weight([1])
old.weight = weight([[3.125]])
sum = old.weight + old.bias
output(sum)
END
    train --init other.onnx --init-rename old.=fc.
    near "$(steps '[.step, .loss]')" '[[1, 7 / 128]]'
    refuses "no name matches" dtf-run graph.json --init other.onnx
}

@test "--eval uses the model's own values, but not in place of a checkpoint that is missing" {
    write_line
    exits 0 dtf-run graph.json --eval --json --set 'eval.metrics=["loss"]'
    near "$(field eval .metrics.loss)" 21
    mkdir empty
    refuses "empty has no checkpoint" dtf-run graph.json --eval --set 'eval.metrics=["loss"]' --checkpoint-dir empty
}

# --- Names

@test "two models are chained by a node with an input's name, and told apart by a prefix" {
    model <<'END'
x = input(float32, "batch", 1, data=[[1], [1], [1], [1]])
w = weight([[3]])
y = x @ w
loss = ReduceMean(y, keepdims=0)
output(y)
END
    write_graph '{model: ["m.onnx", {path: "m.onnx", prefix: "top/"}], train: {loss: "top/loss"},
                  nodes: [{name: "top/x", op: "Add", inputs: ["y", 2]}]}'
    train
    near "$(steps .loss)" '[(3 + 2) * 3]'
    near "$(trained '[.w, .["top/w"]]')" '[3 - 3, 3 - 5]'
    for glob in w top/w; do
        train --set "model.1.frozen=$glob"
        near "$(trained '[.w, .["top/w"]]')" '[0, 3]'
    done
    refuses '"prefix"' dtf-run graph.json --set model.1.prefix=null
}

@test "a value inside the model can be the loss, a metric, a prediction or a fetch" {
    write_line
    write_graph '{nodes: [{name: "mean", op: "Mean", inputs: ["error"]}], train: {loss: "mean", metrics: ["loss"]}}'
    train
    near "$(steps '[.loss, .metrics.loss]')" '[[-4, 21]]'
    near "$(trained "$line")" '[1 - 1.5, -1]'
    near "$(predicted error)" '[-1, -3, -5, -7]'
    exits 0 dtf-run graph.json --json --fetch error --feed x=y.npy --feed y=x.npy
    near "$(field fetch .value)" '[1, 3, 5, 7]'
}

write_with_gaps() {
    model <<'END'
x = input(float32, "batch", data=[1, 2, 3, 6])
spare = input(float32, "batch")
bias = weight(0)
loss = ReduceMean(x + bias, keepdims=0)
with_spare = ReduceMean(spare + bias, keepdims=0)
odd = ReduceSum(Cast(NonZero(x), to=1), keepdims=0) + acme.Blend(acme.Blend(x)) + Frobnicate(bias)
output(loss, with_spare, odd)
END
    write_graph
}

@test "an input or an op that the run does not need is not asked for" {
    write_with_gaps
    train
    near "[$(steps .loss), $(trained .bias)]" '[3, -1]'
    refuses '"spare"' dtf-run graph.json --set train.loss=with_spare
}

@test "all the ops that are needed and missing come in one list" {
    write_with_gaps
    refuses m.onnx dtf-run graph.json --set train.loss=odd
    same "$(grep -oE '^ +[A-Za-z.]+' <<<"$stderr" | LC_ALL=C sort | xargs)" "Frobnicate NonZero acme.Blend"
    contains "$(grep Blend <<<"$stderr")" "and 1 more"
    dtf-inspect model m.onnx --json >listing.json
    same "$(jq -c '[.models[0].missing[].op] | sort' listing.json)" '["Frobnicate","NonZero","acme.Blend"]'
}

@test "a name that the model lacks is answered with those that it has" {
    write_line
    refuses 'm.onnx takes "x", "y" and gives "loss", "guess"' dtf-run graph.json --set data.train.pixels=x.npy
}

@test "a model that was exported for one batch size is refused, even at that size" {
    model <<'END'
x = input(float32, 4, data=[1, 2, 3, 4])
bias = weight(0)
loss = ReduceMean(x + bias, keepdims=0)
output(loss)
END
    write_graph
    refuses 'batches of exactly 4 in "x"' dtf-run graph.json
    contains "$stderr" dynamic
}

# --- What is trained

# write_kinds [WEIGHT_OPTIONS [LAST_LINE]]: a variable for each line of the page's table, and the loss depends on all.
# The options go to each of them but "shift" and "gain".
write_kinds() {
    model <<END
x = input(float32, "batch", 2, data=[[1, 2], [3, 5], [4, 4], [0, 1]])
y = input(int64, "batch", data=[0, 1, 1, 1])
mean = weight([0, 0], ${1:-})
variance = weight([1, 1], ${1:-})
mask = weight([-1e999, -9], ${1:-})
classes = weight([1, 2], ${1:-})
kernel = weight([[1, 0], [0, 1]], ${1:-})
extra_bias = weight([0, 0], ${1:-})
bound = weight(50, ${1:-})
gain = weight([1, 1], ${1:+mark='PARAMETER'})
shift = weight([0, 0], ${1:+mark='BUFFER'})
normal = BatchNormalization(x, [1.0, 1.0], [0.0, 0.0], mean, variance)
logits = Clip(Max(normal @ kernel + extra_bias, mask), None, bound) * gain + shift
loss = SoftmaxCrossEntropyLoss(logits, y, classes)
output(loss)
${2:-}
END
    write_graph
    initial='{"mean": [0, 0], "variance": [1, 1], "classes": [1, 2], "kernel": [[1, 0], [0, 1]], "extra_bias": [0, 0],
              "bound": 50, "gain": [1, 1], "shift": [0, 0], "mask": [null, -9]}'
}

# moves NAMES [MODEL_KEYS]: a step changes just those variables, and dtf-inspect lists just those as trained.
moves() {
    local keys="model={\"path\": \"m.onnx\"${2:+, $2}}"
    exits 0 dtf-run graph.json --set "$keys" --export out.safetensors
    same "$(arrays show out.safetensors | sed 's/-Infinity/null/' |
        jq -r --argjson old "$initial" '[to_entries[] | select(.value != $old[.key]).key] | join(" ")')" "$1"
    same "$(dtf-inspect model graph.json --set "$keys" --json |
        jq -r '[.models[0].variables[] | select(.trained).name] | sort | join(" ")')" "$1"
}

@test "without marks, a variable's use or name decides, and the line to paste settles the rest" {
    write_kinds
    refuses "parameters or buffers" dtf-run graph.json
    local paste
    paste=$(grep '^ *"model":' <<<"$stderr")
    same "$(jq -c '.model.frozen | sort' <<<"{$paste}")" '["gain","shift"]'
    write_graph "{$paste}"
    train
    moves "extra_bias kernel" '"frozen": ["gain", "shift"]'
    moves "extra_bias gain kernel" '"frozen": "shift", "trained": "gain"'
    refuses '"shift"' dtf-run graph.json --set 'model={"path": "m.onnx", "trained": "gain"}'
    near "$(predicted logits --set model=m.onnx)" '[1, 2, 3, 5, 4, 4, 0, 1]'
}

@test "PyTorch's marks decide before use and name, but not for statistics, masks and class weights" {
    write_kinds "mark='PARAMETER'"
    # The bound is trained too, and has no gradient while nothing reaches it.
    moves "extra_bias gain kernel" '"frozen": "bound"'
    dtf-inspect model m.onnx --json | jq -e '.models[0].variables[] | select(.name == "bound").trained'
    write_kinds "mark='BUFFER'"
    moves gain
}

@test "so does dtf's list of what is not trained" {
    write_kinds '' "metadata('dtf.untrained', '[\"kernel\", \"bound\", \"gain\"]')"
    moves "extra_bias shift"
}

@test "a buffer is trained only by its whole name, and some variables never" {
    write_kinds "mark='BUFFER'"
    moves "gain kernel" '"trained": "kernel"'
    for glob in 'kern*' mean mask; do
        refuses "matches only what is not trained" \
            dtf-run graph.json --set "model={\"path\": \"m.onnx\", \"trained\": \"$glob\"}"
    done
    write_kinds
    refuses "a loss's class weights" dtf-run graph.json --set 'model={"path": "m.onnx", "trained": "classes"}'
    refuses "an op's setting" dtf-run graph.json --set 'model={"path": "m.onnx", "trained": "bound"}'
}

@test "of frozen and trained, the glob that says more wins" {
    write_kinds
    moves "extra_bias" '"frozen": "*", "trained": "extra*"'
    moves "extra_bias gain shift" '"frozen": "ker*", "trained": "*"'
    moves "kernel" '"frozen": ["*", "kerne*"], "trained": "kernel"'
    refuses "equally closely" dtf-run graph.json --set 'model={"path": "m.onnx", "frozen": "ke*", "trained": "*el"}'
    refuses 'did you mean "kernel"' dtf-run graph.json --set 'model={"path": "m.onnx", "frozen": "kernal"}'
}

@test "trained freezes nothing by itself, and the run says so" {
    write_line
    train --set 'model={"path":"m.onnx","trained":"fc.bias"}'
    near "$(trained "$line")" '[3.125, 1]'
    contains "$stderr" 'add "frozen": "*"'
}

@test "a frozen variable has no slots" {
    write_line
    train --set train.optimizer.type=adam --set 'model={"path":"m.onnx","frozen":"*.weight"}' --checkpoint-dir ckpt
    near "$(trained "$line")" '[1, 0.125]'
    exits 0 dtf-inspect checkpoint ckpt/ckpt-1
    same "$(grep -oE 'fc\.[a-z_/]+' <<<"$output" | sort -u | xargs)" "fc.bias fc.bias/adam_m fc.bias/adam_v fc.weight"
}

@test "parameters that were stored once are parted if they have one repeated value, and tied otherwise" {
    model <<'END'
a.bias = weight([0, 0])
a.weight = weight([1, 2])
b.bias = Identity(a.bias)
b.weight = Identity(a.weight)
x = input(float32, "batch", 2, data=[[1, 1]] * 4)
loss = ReduceMean(x * a.weight + a.bias + 3.0 * (x * b.weight + b.bias), keepdims=0)
output(loss)
END
    write_graph
    train
    same "$(trained .)" '{"a.bias":[-0.5,-0.5],"a.weight":[-1,0],"b.bias":[-1.5,-1.5]}'
}

@test "those that the newer exporter has merged are parted by its notes, and one that is used twice stays one" {
    model <<'END'
graph_metadata("pkg.torch.export.ExportedProgram.graph_signature", """
p_a_weight: PARAMETER target='a.weight'
p_b_weight: PARAMETER target='b.weight'
p_gone: PARAMETER target='gone'""")
x = input(float32, "batch", 2, data=[[1, 1]] * 4)
a.weight = weight([1, 2], mark="PARAMETER")
first = Mul(x, a.weight, source="(args = (%x, %p_a_weight), kwargs = {})")
second = Mul(first, a.weight, source="(args = (%first, %p_b_weight), kwargs = {})")
third = Mul(second, a.weight, source="(args = (%second, %p_a_weight), kwargs = {})")
loss = ReduceMean(third, keepdims=0)
output(loss)
END
    write_graph
    train
    # The loss is the mean of a a b over two columns.
    same "$(trained .)" '{"a.weight":[0,-2],"b.weight":[0.5,0]}'
    contains "$stderr" '1 of its parameters ("gone")'
}

@test "training says when a parameter is read by a node that had none" {
    model <<'END'
graph_metadata("pkg.torch.export.ExportedProgram.graph_signature", "p_scale: PARAMETER target='scale'")
x = input(float32, "batch", 2, data=[[1, 1]] * 4)
scale = weight([1, 1], mark="PARAMETER")
first = Mul(x, scale, source="(args = (%x, %p_scale), kwargs = {})")
second = Mul(first, scale, source="(args = (%first, %b_ones), kwargs = {})")
loss = ReduceMean(second, keepdims=0)
output(loss)
END
    write_graph
    train
    contains "$stderr" '"scale" may have been merged with an equal constant'
}

# --- Files

@test "weights of float16, bfloat16 and float64 are read, and trained in float32" {
    column x float32 '[1, 1, 1, 1]'
    for dtype in float16:10 bfloat16:16 float64:11; do
        model <<END
x = input(${dtype%:*}, "batch")
bias = weight([-2.5, 0.15625, 256], dtype=${dtype%:*})
loss = ReduceSum(bias, keepdims=0) * Cast(ReduceMean(x, keepdims=0), to=${dtype#*:})
output(loss)
END
        write_graph '{train: {optimizer: {learning_rate: (1 / 4096)}}}'
        train
        near "$(steps .loss)" '[253.65625]'
        same "$(trained '.bias | map(. + 1 / 4096)')" '[-2.5,0.15625,256]'
    done
}

@test "external data is found beside the model, from any folder" {
    mkdir -p 'my models/weights'
    (cd 'my models' && write_line "file='weights/m.data'")
    exits 0 dtf-run 'my models/graph.json' --json --ps 1 --export out.safetensors
    near "$(trained "$line")" '[3.125, 1]'
    rm 'my models/weights/m.data'
    refuses weights/m.data dtf-run 'my models/graph.json'
}

@test "external data outside the model's folder is refused, by any path" {
    mkdir inner
    cd inner
    ln -s .. up
    for place in ../m.data "$BATS_TEST_TMPDIR/m.data" up/m.data; do
        write_line "file='$place'"
        refuses folder dtf-run graph.json
    done
}

@test "no output replaces the model or its data" {
    write_line "file='m.data'"
    cat m.onnx m.data >before
    ln -s m.onnx link.npy
    ln m.data second.npy
    for file in m.onnx m.data link.npy second.npy; do
        refuses "would replace" dtf-run graph.json --export "$file"
        refuses "would replace" dtf-run graph.json --trace "$file"
        [[ $file != *.npy ]] || refuses "would replace" dtf-run graph.json --predict guess --output "$file"
    done
    cat m.onnx m.data | cmp - before
}

# --- dtf-inspect

@test "dtf-inspect model lists inputs, outputs and variables, and why each is trained or not" {
    write_kinds
    exits 0 dtf-inspect model m.onnx
    contains "$(tr -s ' ' <<<"$output")" "m.onnx: opset 20, from onnx_writer" "x float32 [batch, 2]" "y int64 [batch]" \
        $'OUTPUT TYPE\nloss ' "kernel float32 [2, 2] 16 B yes a layer's weight" "gain float32 [2] 8 B ? " \
        "24 B of 76 B are trained" "dtf has all the ops" "BatchNorm keeps to the moving statistics" \
        TrainingMode.TRAINING
    exits 0 dtf-inspect model m.onnx --json
    same "$(jq -c '.models[] | [.path, .opset, .inputs[].name, .outputs[].name, .missing]' <<<"$output")" \
        '["m.onnx",20,"x","y","loss",[]]'
    contains "$(jq -r '.models[0].variables[] | "\(.name) \(.shape) \(.bytes): \(.why)"' <<<"$output")" \
        "mean [2] 8: a BatchNorm's moving statistic" "mask [2] 8: not finite" "classes [2] 8: a loss's class weights" \
        "kernel [2,2] 16: a layer's weight" "extra_bias [2] 8: named as a weight or bias" \
        "bound [] 4: an op's setting" "shift [2] 8: a parameter or a buffer"
}

@test "a model with a table of 16 positions is placed without its data, and trains on shorter examples" {
    model <<END
x = input(float32, "batch", "length", data=[[1, 2, 3]] * 4)
position.weight = weight($(jq -nc '[range(16)]'))
loss = ReduceMean(x * Slice(position.weight, [0], Shape(x, start=1)), keepdims=0)
output(loss)
END
    write_graph
    train
    near "$(steps .loss)" '[8 / 3]'
    near "$(trained '.["position.weight"]')" '[0 - 1 / 3, 1 - 2 / 3, 2 - 1, range(3; 16)]'
    rm x.npy
    exits 0 dtf-inspect placement graph.json --ps 1 --workers 2 --json
    contains "$(jq -r '.nodes[] | select(.name == "position.weight").device' <<<"$output")" /job:ps/
}
