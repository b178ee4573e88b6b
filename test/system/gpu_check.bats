#!/usr/bin/env bats
# A GPU is checked before its first use, and passed over if it is unfit. All are test devices (test_device.h).
# shellcheck disable=SC2154,SC2030,SC2031 # the helpers and bats set variables, and each test has its own

# bats file_tags=sweep

load helpers

setup() {
    setup_scratch
    unset CUDA_VISIBLE_DEVICES
    export DTF_GPU_PLUGIN=${DTF_BIN:-$top/build/bin}/../test/device.so DTF_TEST_GPUS=2 DTF_TEST_GPU_LOG=$PWD/gpu.log
    records=$XDG_CACHE_HOME/dtf/gpus
}

# opened: the devices that were opened and closed since the last call, for a check or for a run.
opened() {
    touch gpu.log
    jq -cs 'map(.gpu) | sort' gpu.log
    rm gpu.log
}

# checks DEVICES [VARIABLE=VALUE...]: a start checks just those, and finds all fit.
checks() {
    exits 0 env "${@:2}" dtf-inspect devices --json
    same "$(jq -c .passed_over <<<"$output") $(opened)" "[] $1"
}

@test "a GPU is checked once for each driver and build, whatever its number" {
    checks '[1]' CUDA_VISIBLE_DEVICES=1
    checks '[0]'
    checks '[]' CUDA_VISIBLE_DEVICES=1,0
    checks '[0,1]' DTF_TEST_GPU_DRIVER=2
    cp "$DTF_GPU_PLUGIN" rebuilt.so
    checks '[0,1]' DTF_GPU_PLUGIN="$PWD/rebuilt.so"
    touch -d yesterday rebuilt.so
    checks '[0,1]' DTF_GPU_PLUGIN="$PWD/rebuilt.so"
    checks '[]'
}

# bats test_tags=threads
@test "of tasks that start at once, one checks each GPU" {
    export DTF_TEST_GPU_HOLD=$PWD/hold
    touch hold
    for task in a b c; do start "$task" dtf-inspect devices --json; done
    has_both_records_open() { (($(find "/proc/${pids[$1]}/fd" -lname '*/gpus/*.json' | wc -l) == 2)); }
    for task in a b c; do wait_until has_both_records_open "$task"; done
    rm hold
    for task in a b c; do
        finish_with 0 "$task"
        same "$(jq '.devices | length' "$task.out")" 3
    done
    same "$(opened)" '[0,1]'
}

@test "a damaged record is made again, and without a cache each start checks" {
    export DTF_TEST_GPUS=1
    checks '[0]'
    local record=("$records"/*.json) damage
    for damage in 's/}//' 's/passed/pissed/' 's/driver/drover/' d; do
        sed -i "$damage" "${record[0]}"
        checks '[0]'
        checks '[]'
    done
    rm "${record[0]}"
    mkfifo "${record[0]}"
    checks '[0]'
    checks '[0]' DTF_CACHE_DIR=/dev/null/cache
    checks '[0]' HOME= XDG_CACHE_HOME=
    exits 0 dtf-run "$small" --cache-dir given
    rm gpu.log
    checks '[]' DTF_CACHE_DIR=given
}

@test "a read-only cache serves what it has" {
    checks '[0]' DTF_TEST_GPUS=1
    # shellcheck disable=SC2016 # the inner shell expands them
    local read_only=(unshare -rm sh -c 'mount --bind -o ro "$0" "$0" && exec "$@"' "$XDG_CACHE_HOME")
    "${read_only[@]}" true || skip "this needs a mount namespace"
    checks '[1]' "${read_only[@]}"
    checks '[1]' "${read_only[@]}"
}

@test "a wrong value is remembered, and a full memory or a crash is not" {
    DTF_TEST_GPU_BYTES=1000 exits 0 dtf-inspect devices
    contains "$output" 'no GPUs: ' 'GPU 1 (Test device 1): its check could not be finished: ' 'out of GPU memory'
    DTF_TEST_GPU_FAULTS='0:crashing 1:wrong' exits 0 dtf-inspect devices
    contains "$output" 'GPU 0 (Test device 0): its check could not be finished: it ended by signal 9: the test device crashes' \
        'GPU 1 (Test device 1): it failed its check: Tanh: it gives ' ' at element 776, and the CPU '
    exits 0 dtf-inspect devices --json
    same "$(jq -c '[.devices[1:][].model, .passed_over[].number]' <<<"$output")" '["Test device 0",1]'
    rm "$(grep -o "$records/[0-9a-f]*.json" <<<"$output")" gpu.log
    checks '[1]'
}

@test "a run passes over unfit GPUs, says why, and uses the others or the CPU" {
    export DTF_TEST_GPUS=5 DTF_TEST_GPU_FAULTS='0:old 2:wrong 3:incomplete'
    exits 0 dtf-inspect devices
    same "$(opened)" '[1,2,4]'
    exits 0 dtf-run "$small"
    contains "$stderr" '/job:worker/task:0 passes over GPU 0 (Test device 0): it is too old; GPU 2 (Test device 2): it failed' \
        'GPU 3 (Test device 3): a library is missing'
    same "$(opened)" '[1,4]'
    exits 0 dtf-run "$small" --workers 2 --set train.collective=nccl
    exits 0 dtf-run "$small" --set config.gpu_options.visible_device_list=4 --set config.device_count.GPU=1
    same "$(opened)" '[4]'
    CUDA_VISIBLE_DEVICES=2 exits 0 dtf-run "${seeded[@]}" --export passed-over.safetensors
    contains "$stderr" '/job:worker/task:0 has no GPU: GPU 0 (Test device 2): it failed its check'
    CUDA_VISIBLE_DEVICES='' exits 0 dtf-run "${seeded[@]}" --export cpu.safetensors
    cmp passed-over.safetensors cpu.safetensors
}

@test "an unfit GPU is an error, with its reason, where it was asked for" {
    export DTF_TEST_GPU_FAULTS='0:old 1:old'
    local asking
    for asking in nodes.relu1.device=/gpu:0 config.device_count.GPU=1 config.gpu_options.visible_device_list=1 \
        train.collective=nccl; do
        refuses 'GPU 0 (Test device 0), GPU 1 (Test device 1): it is too old' dtf-run "$small" --set "$asking"
    done
    exits 0 dtf-run "$small" --set nodes.relu1.device=/gpu:0 --set config.allow_soft_placement=true
    exits 0 dtf-run "$small" --set config.device_count.GPU=0
    [[ $stderr != *GPU* ]]

    export DTF_TEST_GPU_FAULTS=0:incomplete
    for asking in nodes.relu1.device=/gpu:1 config.device_count.GPU=2 config.gpu_options.visible_device_list=1,0; do
        refuses 'a library is missing' dtf-run "$small" --set "$asking"
    done
    exits 0 dtf-run "$small" --set config.device_count.GPU=1

    DTF_GPU_PLUGIN=$PWD/missing.so refuses missing.so dtf-run "$small" --set config.device_count.GPU=1
    CUDA_VISIBLE_DEVICES=7 exits 0 dtf-run "$small" --set config.device_count.GPU=1
}
