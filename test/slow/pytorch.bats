#!/usr/bin/env bats
# PyTorch's modules go to dtf and back, among them pretrained ones from the Hugging Face hub, which take 600 MB.
# They run in MODELS_PYTHON if that has what they import, and otherwise in the environment of tools.txt.
# shellcheck disable=SC2154 # the helpers set variables

load helpers

export HF_HOME=${HF_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/huggingface} # fixed before each test gets a scratch home
export HF_HUB_DISABLE_PROGRESS_BARS=1 PYTHONDONTWRITEBYTECODE=1

# need_python [MODULE...]: sets $python.
need_python() {
    local has='import importlib.util, sys; sys.exit(not all(map(importlib.util.find_spec, sys.argv[1:])))'
    python=${MODELS_PYTHON:-}
    [[ $python ]] && "$python" -c "$has" torch transformers onnx onnxruntime "$@" && return
    python=$("$top/test/slow/tools" path timm)/python || skip "conda-forge's timm has not been fetched"
}

# need_model NAME
need_model() {
    "$python" -c 'import huggingface_hub, sys; huggingface_hub.hf_hub_download(sys.argv[1], "config.json")' "$1" ||
        skip "the hub does not give $1"
}

# tests CLASS...
tests() {
    need_python
    "$python" "$top/test/slow/pytorch_export.py" "$@"
}

# Shows the figures even if the test passes.
pretrained() {
    "$python" "$top/test/slow/pytorch_pretrained.py" "$@" >figures.out
    sed 's/^/# /' figures.out >&3
}

@test "dtf_torch exports what trains as in PyTorch, and leaves the module alone" {
    tests Faithful
}

@test "dtf_torch names inputs, outputs and axes, and refuses a trace that is baked" {
    tests Names Refusals
}

@test "dtf_torch loads by name, or says what does not fit" {
    tests Loading
}

@test "dtf_torch takes a model of over 2 GB there and back" {
    tests Large
}

@test "a published MiniLM gives ONNX Runtime's outputs, and fine-tunes under a head in nodes" {
    need_python
    need_model Xenova/all-MiniLM-L6-v2
    pretrained published
}

@test "distilgpt2 follows PyTorch's losses on two workers, and loads back" {
    need_python
    need_model distilbert/distilgpt2
    pretrained distilgpt2
}

@test "ResNet-18 follows PyTorch's losses on two workers, and loads back" {
    need_python timm
    need_model timm/resnet18.a1_in1k
    pretrained resnet18 "$fashion_mnist"
}

@test "examples/fine-tune learns its topics, and ONNX Runtime serves them" {
    local example=$top/examples/fine-tune fortunes=${FORTUNES:-/usr/share/games/fortunes}
    [[ -f $fortunes/computers ]] || skip "fortunes is not installed"
    need_python
    need_model sentence-transformers/all-MiniLM-L6-v2
    "$python" "$example/prepare.py" --fortunes "$fortunes"
    cp "$example/minilm.json" .
    patience=800 exits 0 dtf-run minilm.json --workers 2 --export tuned.onnx --json
    echo "# $(field eval .metrics)" >&3
    same "$(field eval '.metrics.accuracy > 0.7')" true
    exits 0 "$python" "$example/serve.py" tuned.onnx <<<$'My compiler has a bug.\nThis soup needs more garlic.'
    same "$(cut -d ' ' -f 1 <<<"$output" | xargs)" "computers food"
}
