# For `load models`, after helpers and values: small ONNX files, and graph files for them.
# shellcheck shell=bash
# shellcheck disable=SC2154 # helpers.bash sets top

# These tests start Python often, and a version manager's wrapper takes longer than the scripts do.
setup_file() {
    PATH=$(dirname "$(python3 -c 'import sys; print(sys.executable)')"):$PATH
}

# model [FILE] <<<DESCRIPTION: m.onnx by default; see onnx_writer.py.
# shellcheck disable=SC2120 # the file is optional
model() {
    python3 -BS "$top/test/system/onnx_writer.py" "${1:-m.onnx}"
}

# write_graph [JSON]: both splits give each NAME.npy of this folder to the input NAME. Unless the JSON says otherwise,
# one step of SGD at a rate of 1 lowers m.onnx's "loss", on a batch of 4 in the files' order.
write_graph() {
    jq -n '($ARGS.positional | map({(rtrimstr(".npy")): .}) | add) as $files
        | {model: "m.onnx", data: {train: $files, eval: $files},
           train: {loss: "loss", optimizer: {type: "sgd", learning_rate: 1}, batch_size: 4, steps: 1, shuffle: false}}
          * '"${1:-"{}"}" --args -- *.npy >graph.json
}

# predicted NODE [FLAG...]: all its numbers, as one JSON list.
predicted() {
    dtf-run graph.json --predict "$1" --output predicted.csv "${@:2}" && echo "[$(sed 1d predicted.csv | paste -sd ,)]"
}

# write_line [WEIGHT_OPTIONS]: the line w x + b, which starts at 1 x + 0, on four points of 3 x + 1. The errors are
# -(2 x + 1), so the loss is 21 and the gradients are -17 and -8. A step at a rate of 1/8 leads to w = 3.125 and b = 1,
# where the loss is 7/128 and the gradients are 0.875 and 0.375.
write_line() {
    model <<END
x = input(float32, "batch", 1, data=[[0], [1], [2], [3]])
y = input(float32, "batch", 1, data=[[1], [4], [7], [10]])
fc.weight = weight([[1]], ${1:-})
fc.bias = weight([0], ${1:-})
guess = Gemm(x, fc.weight, fc.bias)
error = guess - y
loss = ReduceMean(error * error, keepdims=0)
output(loss, guess)
END
    write_graph '{train: {optimizer: {learning_rate: 0.125}}}'
}
