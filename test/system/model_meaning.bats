#!/usr/bin/env bats
# What a model's ops mean in training and on a cluster, and that the importer's rewrites keep it.
# shellcheck disable=SC2016 # jq has variables too
# shellcheck disable=SC2154,SC2030,SC2031 # the helpers and bats set variables, and each test has its own

load helpers
load values
load models

clusters=('' '--ps 1 --workers 2')

# The kinds of collective that two workers need.
collectives() {
    dtf-inspect placement graph.json --workers 2 --json | jq -r '.collectives | map(.kind) | unique | join(" ")'
}

# --- Training and inference

# write_noisy EXPRESSION: of x, which is 400 ones. The metrics are its mean, least and greatest.
write_noisy() {
    model <<END
x = input(float32, "batch", 100, data=[[1] * 100] * 4)
bias = weight(0)
noisy = $1
mean = ReduceMean(noisy, keepdims=0)
least = ReduceMin(noisy, keepdims=0)
most = ReduceMax(noisy, keepdims=0)
loss = mean + bias
output(loss)
END
    write_graph '({metrics: ["mean", "least", "most"]} | {train: ., eval: .})'
    train
}

# A quarter is zeroed in the step, to within four standard deviations, and nothing in the evaluation.
drops_in_training_only() {
    near "$(field step '.metrics | [.least, .most]')" '[0, 4 / 3]'
    same "$(field step '.metrics.mean - 1 | fabs < 0.12')" true
    near "$(field eval '.metrics | [.least, .most]')" '[1, 1]'
}

@test "a Dropout in training mode drops only in training, and any other never" {
    write_noisy 'Dropout(x, 0.25, True)'
    drops_in_training_only
    write_noisy 'Dropout(x, 0.25, False)'
    near "$(field step '.metrics | [.least, .most]')" '[1, 1]'
}

@test "so does any Dropout of opset 11, which has no mode" {
    write_noisy 'Dropout(x, ratio=0.25); opset(11)'
    drops_in_training_only
}

@test "so does that of PyTorch's attention, which it exports without a mode" {
    write_noisy 'Dropout(x, 0.25); producer("pytorch")'
    drops_in_training_only
    write_noisy 'Dropout(x, 0.25)'
    near "$(field step '.metrics | [.least, .most]')" '[1, 1]'
}

@test "so does the mask of stochastic depth, in either spelling, while other draws go on in evaluation" {
    for mask in 'Cast(Less(RandomUniformLike(x), 0.75), to=1)' 'Floor(0.75 + RandomUniformLike(x))'; do
        write_noisy "x * $mask / 0.75"
        drops_in_training_only
    done
    write_noisy 'Floor(2.0 * RandomUniformLike(x))'
    near "$(field eval '.metrics | [.least, .most]')" '[0, 1]'
}

# write_norm TRAINING_MODE: x has the mean 3, and the variance 14/4, or 14/3 without bias.
write_norm() {
    local outputs=(normal 'normal, new_mean, new_variance')
    model <<END
x = input(float32, "batch", 1, data=[[1], [2], [3], [6]])
scale = weight([1])
offset = weight([0])
mean = weight([1])
variance = weight([4])
${outputs[$1]} = BatchNormalization(x, scale, offset, mean, variance, epsilon=0.5, momentum=0.75, training_mode=$1)
most = ReduceMax(normal, keepdims=0)
loss = 0.0 * most
output(loss)
END
    write_graph '({metrics: ["most"]} | {train: ., eval: .})'
}

@test "a BatchNorm in training mode takes the whole batch's statistics, and moves its own by the unbiased variance" {
    write_norm 1
    for cluster in "${clusters[@]}"; do
        train "$cluster"
        near "$(field step .metrics.most)" '(6 - 3) / (14 / 4 + 0.5 | sqrt)'
        near "$(trained '[.mean, .variance]')" '[0.75 + 3 / 4, 3 + 14 / 3 / 4]'
        near "$(field eval .metrics.most)" '(6 - 1.5) / (3 + 14 / 12 + 0.5 | sqrt)'
    done
}

keeps_its_statistics() {
    near "[$(field step .metrics.most), $(field eval .metrics.most)]" '(6 - 1) / (4.5 | sqrt) | [., .]'
    near "$(trained '[.mean, .variance]')" '[1, 4]'
}

@test "one for inference keeps to its moving statistics, and so does one whose statistics are frozen" {
    write_norm 0
    train
    keeps_its_statistics
    write_norm 1
    train --set 'model={"path":"m.onnx","frozen":["mean","variance"]}'
    keeps_its_statistics
}

@test "no gradient passes dtf's StopGradient" {
    model <<'END'
x = input(float32, "batch", data=[1, 1, 1, 1])
bias = weight(3)
loss = ReduceMean(x * bias * dtf.StopGradient(x * bias), keepdims=0)
output(loss)
END
    write_graph
    train
    near "[$(steps .loss), $(trained .bias)]" '[9, 3 - 3]'
}

# --- On a cluster

@test "the batch's size, as a divisor or the end of a range, is the whole batch's" {
    model <<'END'
x = input(float32, "batch", data=[1, 2, 3, 6])
bias = weight(1)
size = Gather(Shape(x), 0)
loss = ReduceSum(x * bias * Cast(Range(0, size, 1), to=1), keepdims=0) / Cast(size, to=1)
output(loss)
END
    write_graph
    for cluster in "${clusters[@]}" '--workers 2 --mode allreduce'; do
        train "$cluster"
        near "[$(steps .loss), $(trained .bias)]" '(2 + 6 + 18) / 4 | [., 1 - .]'
    done
}

@test "a Gather from a variable sends only the rows that are used, and refuses a negative id" {
    model <<END
ids = input(int64, "batch", data=[7, 999, 7, 0])
table = weight($(jq -nc '[range(1000) | [., 1]]'))
loss = ReduceSum(Gather(table, ids), keepdims=0)
output(loss)
END
    write_graph
    train --ps 2 --workers 2
    near "$(steps .loss)" '[7 + 999 + 7 + 4]'
    near "$(trained .table)" '[range(1000) | [., 1]] | .[0] = [-1, 0] | .[7] = [5, -1] | .[999] = [998, 0]'
    exits 0 dtf-inspect placement graph.json --ps 2 --workers 2 --json
    same "$(jq '[.edges[].bytes] | length > 0 and max < 100' <<<"$output")" true
    column ids int64 '[7, -1, 7, 0]'
    refuses 'the value -1 for "ids"' dtf-run graph.json
}

# write_picks EXPRESSION: of `scores`, which is x at first, of `i`, and of `rows`, which numbers the examples.
write_picks() {
    model <<END
x = input(float32, "batch", "length", data=[[1, 2, 3], [4, 5, 6], [7, 8, 9], [10, 11, 12]])
i = input(int64, "batch", data=[2, 0, 1, 2])
factor = weight(1, mark="PARAMETER")
scores = x * factor
rows = Range(0, Gather(Shape(x), 0), 1)
points = Concat(Unsqueeze(rows, [1]), Unsqueeze(i, [1]), axis=1)
picked = $1
loss = ReduceSum(picked, keepdims=0)
output(loss, picked)
END
    write_graph
}

# picks_are VALUES GRADIENT
picks_are() {
    near "$(predicted picked --workers 2)" "$1"
    train --workers 2
    near "$(trained .factor)" "1 - ($2)"
}

@test "x[arange(batch), i] stays within each worker's examples, as a GatherND and as a flattened Gather" {
    for picked in 'GatherND(scores, points)' 'Gather(Reshape(scores, [-1]), i + rows * Gather(Shape(x), 1))'; do
        write_picks "$picked"
        picks_are '[3, 4, 8, 12]' '3 + 4 + 8 + 12'
        same "$(collectives)" sum
    done
}

@test "and so does an assignment to it" {
    write_picks 'ScatterND(scores, points, Cast(i, to=1))'
    picks_are '[[1, 2, 2], [0, 5, 6], [7, 1, 9], [10, 11, 2]]' '1 + 2 + 5 + 6 + 7 + 9 + 10 + 11'
    same "$(collectives)" sum
}

@test "picks from other examples are gathered, and are right too" {
    write_picks 'GatherND(scores, Concat(Unsqueeze(i, [1]), Unsqueeze(i, [1]), axis=1))'
    picks_are '[9, 1, 5, 9]' '9 + 1 + 5 + 9'
    contains "$(collectives)" gather
    write_picks 'Gather(Reshape(scores, [-1]), i + rows * 2)'
    picks_are '[3, 3, 6, 9]' '3 + 3 + 6 + 9'
}

# --- Rewrites

# reads_as OPS EXPRESSION VALUES [ROWS]: the expression of the matrix x is computed by those ops, in any order and less
# those that only name or hold a value. VALUES is a jq filter of x's first row.
reads_as() {
    local rows=${4:-[-1.5, 0.5, 2]}
    model <<END
x = weight([$rows])
gain = weight([2, 3, 4])
shift = weight([5, 6, 7])
y = $2
output(y)
END
    echo '{"model": "m.onnx", "fetch": ["y"]}' >graph.json
    exits 0 dtf-run graph.json --json
    near "$(field fetch .value)" "[$rows][0] | $3"
    same "$2: $(dtf-inspect placement graph.json --json | jq -r '[.nodes[] | select(.kind == "user").op]
        - ["Identity", "Const"] | sort | join(" ")')" "$2: $1"
}

@test "arithmetic that changes nothing is dropped, unless it adds an axis" {
    reads_as Tanh 'Tanh((1.0 * x + 0.0) / 1.0)' 'map(tanh)'
    reads_as 'Add Div' '1.0 / (x + 0.001)' 'map(1 / (. + 0.001))'
    reads_as Mul 'x * [[[1.0]]]' .
    same "$(field fetch .shape)" '[1,1,3]'
}

@test "small powers and inverse roots get ops of their own" {
    reads_as Square '(x ** 2.0) ** 1.0' 'map(. * .)'
    reads_as 'Mul Square' 'x ** 3.0' 'map(. * . * .)'
    reads_as 'Rsqrt Sqrt' '(x ** 0.5) ** -0.5' 'map(pow(.; -0.25))' '[1, 4, 9]'
    reads_as Pow 'x ** -2.0' 'map(1 / . / .)'
    reads_as Rsqrt '1.0 / Sqrt(x)' 'map(1 / sqrt)' '[1, 4, 9]'
    reads_as 'Div Sqrt' '2.0 / Sqrt(x)' 'map(2 / sqrt)' '[1, 4, 9]'
}

@test "a vector that is added to a product's columns is a bias" {
    reads_as 'BiasAdd MatMul' 'shift + x @ [[1.0, 0, 0], [0, 0, 1], [0, 1, 0]]' '[.[0] + 5, .[2] + 6, .[1] + 7]'
    reads_as 'Add MatMul' 'shift + x @ [[1.0], [1], [1]]' '[add + (5, 6, 7)]'
}

@test "a product of two scaled factors is scaled once, unless that scale would underflow" {
    reads_as 'MatMul Mul' '(x * 2.0) @ Transpose(x * 3.0)' '[6 * (5, 11, 11, 25)]' '[1, 2], [3, 4]'
    reads_as 'MatMul Mul Mul' '(x * 1e-25) @ (x * 2e-25)' '[2 * (7, 10, 15, 22)]' '[1e25, 2e25], [3e25, 4e25]'
}

@test "a Gelu that is spelt out is one op, but not with other constants" {
    reads_as Gelu 'x * (Erf(x / 1.4142135) + 1.0) * 0.5' 'map(. * (1 + (. / (2 | sqrt) | erf)) / 2)'
    reads_as 'Add Div Erf Mul Mul' 'x * (Erf(x / 1.41) + 1.0) * 0.5' 'map(. * (1 + (. / 1.41 | erf)) / 2)'
    reads_as Gelu '0.5 * x * (1.0 + Tanh(0.79788456 * (x + 0.044715 * x ** 3.0)))' \
        'map(. / 2 * (1 + (0.79788456 * (. + 0.044715 * . * . * .) | tanh)))'
    reads_as 'Add Add Mul Mul Mul Mul Square Tanh' '0.5 * x * (1.0 + Tanh(0.79788456 * (x + 0.044715 * x ** 2.0)))' \
        'map(. / 2 * (1 + (0.79788456 * (. + 0.044715 * . * .) | tanh)))'
}

@test "so is a LayerNorm, but not along another axis or around another mean" {
    local centred='(x - ReduceMean(x, [-1]))' spelt='Add Add Div Mean Mean Mul Sqrt Square Sub'
    local affine='[.[0] * 2 + 5, .[1] * 3 + 6, .[2] * 4 + 7]'
    local scaled='(map(. * .) | add / 3 + 0.25 | sqrt) as $s | map(. / $s)'
    reads_as LayerNorm "$centred / Sqrt(ReduceMean($centred ** 2.0, [-1]) + 0.25) * gain + shift" \
        "map(. - 1 / 3) | $scaled | $affine"
    reads_as "$spelt" "$centred / Sqrt(ReduceMean($centred ** 2.0, [0]) + 0.25) * gain + shift" \
        "map(. - 1 / 3 | . / (. * . + 0.25 | sqrt)) | $affine"
    centred='(x - ReduceMean(gain, [-1]))'
    reads_as "$spelt" "$centred / Sqrt(ReduceMean($centred ** 2.0, [-1]) + 0.25) * gain + shift" \
        "map(. - 3) | $scaled | $affine"
}

@test "a Softmax whose NaNs become zeros is one op, but not if they become something else" {
    local shares='Softmax(x + [[0.0], [-1e999]])' expected='map(exp) | add as $sum | map(. / $sum)'
    reads_as 'Add Softmax' "Where(IsNaN($shares), 0.0, $shares)" "[($expected), [0, 0, 0]]"
    reads_as 'Add Equal Equal Select Softmax' "Where(IsNaN($shares), 0.5, $shares)" "[($expected), [0.5, 0.5, 0.5]]"
}

@test "the logarithm of a Sigmoid or a Softmax stays finite where the share rounds to 0" {
    reads_as 'Neg Neg SigmoidCrossEntropy' 'Log(Sigmoid(x))' '[-200, (0.5 | log), 0]' '[-200, 0, 200]'
    reads_as 'Neg SigmoidCrossEntropy' 'Log(1.0 - Sigmoid(x))' '[0, (0.5 | log), -200]' '[-200, 0, 200]'
    reads_as 'Log Sigmoid Sub' 'Log(2.0 - Sigmoid(x))' '[2, 1.5, 1] | map(log)' '[-200, 0, 200]'
    reads_as LogSoftmax 'Log(Softmax(x))' '[-400, -200, 0]' '[-200, 0, 200]'
}
