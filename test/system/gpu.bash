# For `load gpu`, after the helpers. DTF_TEST_GPU says what the tests run on: the test device if it is unset, "real"
# for the host's GPUs, or the file of another plug-in.
# shellcheck shell=bash disable=SC2154 # the helpers set variables

setup_gpu() {
    local visible=${CUDA_VISIBLE_DEVICES-all}
    setup_scratch
    unset CUDA_VISIBLE_DEVICES DTF_GPU_PLUGIN
    case ${DTF_TEST_GPU:-} in
    "") export DTF_GPU_PLUGIN=${DTF_BIN:-$top/build/bin}/../test/device.so DTF_TEST_GPUS=4 DTF_TEST_GPU_LOG=$PWD/gpu.log ;;
    real) [[ $visible == all ]] || export CUDA_VISIBLE_DEVICES=$visible ;;
    *) export DTF_GPU_PLUGIN=$DTF_TEST_GPU ;;
    esac
    gpu_count=$(dtf-inspect devices --json | jq '.devices | map(select(.type == "GPU")) | length')
    ((gpu_count > 0)) || { dtf-inspect devices && false; }
    rm -f gpu.log # of their checks
}

need_gpus() {
    ((gpu_count >= $1)) || skip "this needs $1 GPUs"
}

need_test_device() {
    [[ -z ${DTF_TEST_GPU:-} ]] || skip "this needs the test device"
}

on_cpu() {
    CUDA_VISIBLE_DEVICES='' "$@"
}

# counts FILTER: over the list of what the test devices that were closed have counted, which is then forgotten.
counts() {
    jq -cs "$1" gpu.log
    rm gpu.log
}

# alike FILE FILE: two exports agree to rounding.
alike() {
    python3 "$top/test/system/alike.py" "$@"
}
