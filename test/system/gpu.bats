#!/usr/bin/env bats
# Runs on GPUs, by default the test device's (gpu.bash). test/slow/gpu.bats has every case in every shape.
# shellcheck disable=SC2154,SC2030,SC2031 # the helpers and bats set variables, and each test has its own

# bats file_tags=sweep

load helpers
load gpu

setup() {
    setup_gpu
    seq 1 1500 >numbers.txt
    dense=("$top/test/system/recovery/dense.json" --data-dir .)
    sparse=("$top/test/system/recovery/sparse.json" --data-dir .)
    one=(--set config.device_count.GPU=1)
}

# conforms SHAPE CASE...
conforms() {
    local shape=$1
    shift
    "$cases/check.py" dtf-run --shape "$shape" "${@/#/$cases/}"
}

# like_cpu FLAG...: the run's variables and evaluation are those of the same run without GPUs.
like_cpu() {
    exits 0 dtf-run "$@" --export gpu.safetensors --json
    local loss
    loss=$(field eval .metrics.loss)
    on_cpu exits 0 dtf-run "$@" --set config.allow_soft_placement=true --export cpu.safetensors --json
    alike gpu.safetensors cpu.safetensors
    same "$(field eval ".metrics.loss / $loss - 1 | fabs < 1e-3")" true
}

# device_of NODE: in the placement that is $output.
device_of() {
    jq -r --arg name "$1" '[.nodes[] | select(.name == $name) | .device] | join(" ")' <<<"$output"
}

# --- Results

# bats test_tags=threads
@test "dense, sparse and convolutional cases match on one GPU" {
    conforms gpu-local mlp-adam schedule-clip-ema sparse-clip-ema wide-and-deep conv batch-norm
}

@test "cases match with ps tasks, whether the variables are on their GPUs or not" {
    conforms gpu-sync sparse-and-dense
    conforms gpu-ps schedule-clip-ema sparse-adam
    conforms gpu-async-1 sparse-clip-ema
}

@test "cases match in all-reduce, and with variables in host memory" {
    conforms gpu-allreduce sparse-and-dense
    conforms gpu-host-variables wide-and-deep
}

# bats test_tags=threads
@test "cases match with towers, and with NCCL's sums" {
    need_gpus 2
    conforms gpu-towers schedule-clip-ema sparse-and-dense
    conforms gpu-nccl schedule-clip-ema sparse-and-dense
}

@test "initial values, dropout and partitioned variables are as on the CPU" {
    like_cpu "${dense[@]}" "${one[@]}" --steps 20 --set nodes.w2.partitions=3
    like_cpu "${sparse[@]}" "${one[@]}" --steps 20 --set nodes.table.device=/cpu:0
    like_cpu "${dense[@]}" "${one[@]}" --steps 20 --set train.replicas=3
}

# bats test_tags=threads
@test "large tensors, which are copied beside the queue, arrive whole" {
    local wide=(--set 'nodes.w1.shape=[6,4200]' --set 'nodes.w2.shape=[4200,64]' --set 'train.optimizer={"type":"sgd","learning_rate":0.01}')
    like_cpu "${dense[@]}" "${wide[@]}" "${one[@]}" --steps 4 --set data.eval.bytes.stride=700 --set data.eval.next.stride=700 --set nodes.w2.device=/cpu:0
    [[ -n ${DTF_TEST_GPU:-} ]] || same "$(counts 'map(.copies_beside >= 8)')" '[true]'
}

@test "feeds, fetches, strings and predictions cross to and from a GPU" {
    cat >graph.json <<'END'
{"nodes": [{"name": "x", "op": "Placeholder", "shape": [-1]},
           {"name": "v", "op": "Variable", "shape": [3], "init": "ones", "device": "/gpu:0"},
           {"name": "more", "op": "AssignAdd", "inputs": ["v", "x"]},
           {"name": "y", "op": "Mul", "inputs": ["more", 2], "device": "/gpu:0"},
           {"name": "word", "op": "Const", "dtype": "string", "value": "hello"},
           {"name": "said", "op": "Identity", "inputs": ["word"]}]}
END
    arrays npy x.npy float32 '[1, 2, 3]'
    exits 0 dtf-run graph.json --feed x=x.npy --fetch y --fetch said
    contains "$output" '4.0, 6.0, 8.0' hello
    exits 0 dtf-run "${seeded[@]}" --predict argmax1 --output gpu.csv
    on_cpu exits 0 dtf-run "${seeded[@]}" --predict argmax1 --output cpu.csv
    cmp gpu.csv cpu.csv
}

@test "a checkpoint goes from a GPU to the CPU and back" {
    exits 0 dtf-run "${sparse[@]}" --steps 5 --checkpoint-dir ckpt
    on_cpu exits 0 dtf-run "${sparse[@]}" --steps 10 --checkpoint-dir ckpt
    exits 0 dtf-run "${sparse[@]}" --steps 15 --checkpoint-dir ckpt --export mixed.safetensors --json
    same "$(field start .step)" 10
    on_cpu exits 0 dtf-run "${sparse[@]}" --steps 15 --export cpu.safetensors
    alike mixed.safetensors cpu.safetensors
}

# --- A step

@test "a steady step waits once, allocates nothing, repeats its addresses, and brings back only its loss" {
    need_test_device
    local run=(dtf-run "${dense[@]}" "${one[@]}" --set eval=null --set train.clip_global_norm=1 --set nodes.w2.partitions=2)
    exits 0 "${run[@]}" --steps 20
    exits 0 "${run[@]}" --steps 120
    # shellcheck disable=SC2016 # they are jq's variables
    same "$(counts '. as [$short, $long] | $long | with_entries(.value -= $short[.key])
        | [.waits, .allocations, .distinct_flushes, .bytes_down, .unpinned_copies, .tf32_kernels]')" '[100,0,0,400,0,0]'
    exits 0 "${run[@]}" --steps 2 --set config.gpu_options.allow_tf32=true
    same "$(counts 'map(.tf32_kernels == .kernels)')" '[true]'
}

# The id is out of range from step 4 on, and the loss does not depend on it.
write_faulty_graph() {
    cat >graph.json <<'END'
{"nodes": [{"name": "count", "op": "Variable", "dtype": "int64", "shape": [1], "trainable": false},
           {"name": "one", "op": "Const", "dtype": "int64", "value": 1},
           {"name": "id", "op": "AssignAdd", "inputs": ["count", "one"]},
           {"name": "table", "op": "Const", "value": [[1], [2], [3], [4]]},
           {"name": "row", "op": "EmbeddingLookup", "inputs": ["table", "id"], "device": "/device:GPU"},
           {"name": "w", "op": "Variable", "shape": [1]},
           {"name": "loss", "op": "Sum", "inputs": ["w", "^row"]}],
 "train": {"loss": "loss", "optimizer": {"type": "sgd", "learning_rate": 1}, "steps": 10},
 "config": {"container": "kept"}}
END
}

@test "a fault that a kernel finds late names its step and node, and nothing of that step is applied" {
    write_faulty_graph
    start_cluster 1 1
    local places # of the variable and the loss: with both on the CPU, no copy waits for the fault
    for places in /job:worker/gpu:0,/gpu:0 /job:ps/cpu:0,/gpu:0 /job:ps/gpu:0,/gpu:0 /job:worker/cpu:0,/cpu:0; do
        local run=(dtf-run graph.json --master "$master" --set "nodes.w.device=${places%,*}"
            --set "nodes.loss.device=${places#*,}" --set "nodes.count.device=${places%,*}")
        exits 1 "${run[@]}"
        contains "$stderr" 'step 4: node "row" (EmbeddingLookup): ' ' 4 '
        exits 0 "${run[@]}" --set train=null --fetch w
        contains "$output" '[-3.0]'
        exits 0 dtf-run --master "$master" --reset kept
    done
}

@test "a fault on one of NCCL's workers ends the run, though the other waits in a sum" {
    need_gpus 2
    arrays npy x.npy float32 '[0, 1, 0, 1, 0, 1, 0, 9]'
    cat >graph.json <<'END'
{"nodes": [{"name": "x", "op": "Placeholder", "shape": [-1]},
           {"name": "computed", "op": "Abs", "inputs": ["x"]},
           {"name": "id", "op": "Cast", "inputs": ["computed"], "dtype": "int64"},
           {"name": "table", "op": "Const", "value": [[1], [2]]},
           {"name": "row", "op": "EmbeddingLookup", "inputs": ["table", "id"]},
           {"name": "w", "op": "Variable", "shape": [1]},
           {"name": "product", "op": "Mul", "inputs": ["row", "w"]},
           {"name": "loss", "op": "Mean", "inputs": ["product"]}],
 "data": {"train": {"x": "x.npy"}},
 "train": {"loss": "loss", "optimizer": {"type": "sgd", "learning_rate": 1}, "steps": 10, "batch_size": 2,
           "shuffle": false, "collective": "nccl"}}
END
    exits 1 dtf-run graph.json --workers 2 "${one[@]}"
    contains "$stderr" 'step 4: node "row" (EmbeddingLookup): ' ' 9 '
}

# --- Recovery

wait_for_steps() {
    wait_for_more run step 2
}

train() {
    start run dtf-run "$@" "${one[@]}" --master "$master" "${forever[@]}" --json --log-every 5 --checkpoint-dir ckpt
    wait_for_steps
}

kill_task() {
    kill -KILL "${pids[$1]}"
    finish "$1"
}

wait_for_recovery() {
    wait_until grep -q "\"event\":\"recovered\".*\"lost\":\"$1\"" run.out
    wait_for_steps
}

# stops_like_calm_run FLAG...: the test device gives the same bits. On a real GPU, whose roundings may vary and then
# add up over thousands of steps, the two must only have learnt as much.
stops_like_calm_run() {
    kill -INT "${pids[run]}"
    finish_with 130 run
    local step loss
    step=$(events run '.event == "checkpoint"' | jq -s 'last.step')
    exits 0 dtf-run "$@" "${one[@]}" --threads 1 --steps "$step" --export calm.safetensors --json
    loss=$(field eval .metrics.loss)
    exits 0 dtf-run "$@" "${one[@]}" --steps "$step" --checkpoint-dir ckpt --export found.safetensors --json
    same "$(field start .step)" "$step"
    same "$(field eval ".metrics.loss / $loss - 1 | fabs < 0.02")" true
    [[ -n ${DTF_TEST_GPU:-} ]] || same "$(arrays show found.safetensors | cksum)" "$(arrays show calm.safetensors | cksum)"
}

# bats test_tags=threads
@test "sync goes on without a dead worker, and after a ps that had variables on its GPU is back" {
    local model=("${sparse[@]}" --set nodes.table.device=/job:ps/gpu:0 --set nodes.w2.device=/job:ps/gpu:0)
    start_cluster 1 2
    train "${model[@]}" --checkpoint-every 20
    exits 0 dtf-inspect variables --master "$master"
    contains "$output" /job:ps/replica:0/task:0/device:GPU:0
    kill_task worker0
    wait_for_recovery /job:worker/task:0
    wait_for_event run '.event == "checkpoint"'
    kill_task ps0
    start_task ps 0
    wait_for_recovery /job:ps/task:0
    stops_like_calm_run "${model[@]}" --ps 1 --workers 2
}

# start_worker_on_own_gpu INDEX
start_worker_on_own_gpu() {
    local visible
    IFS=, read -ra visible <<<"${CUDA_VISIBLE_DEVICES:-0,1,2}"
    CUDA_VISIBLE_DEVICES=${visible[$1]} start_task worker "$1"
}

# bats test_tags=threads
@test "NCCL's group is made anew when a worker dies, and when it is back" {
    need_gpus 2
    local model=("${dense[@]}" --set train.collective=nccl)
    plan_cluster 0 2
    start_master
    start_worker_on_own_gpu 0
    start_worker_on_own_gpu 1
    train "${model[@]}"
    kill_task worker0
    wait_for_recovery /job:worker/task:0
    start_worker_on_own_gpu 0
    wait_until grep -qF "/job:worker/task:0 is back" run.err
    wait_for_steps
    stops_like_calm_run "${model[@]}" --workers 2
}

# Applying them would make the loss NaN, and that would end the run.
@test "sums that a halt cuts short are not applied" {
    need_test_device
    plan_cluster 0 3
    start_master
    for index in 0 1 2; do start_worker_on_own_gpu "$index"; done
    train "${dense[@]}" --set train.collective=nccl
    kill_task worker2
    wait_for_recovery /job:worker/task:2
    kill -INT "${pids[run]}"
    finish_with 130 run
}

# --- Which GPUs

@test "devices lists the GPUs, or says why there are none" {
    need_test_device
    CUDA_VISIBLE_DEVICES=3,1 exits 0 dtf-inspect devices --json
    same "$(jq -c '.devices[1:] | map([.name, .model, .memory_bytes])' <<<"$output")" \
        '[["/device:GPU:0","Test device 3",1000000000],["/device:GPU:1","Test device 1",1000000000]]'
    CUDA_VISIBLE_DEVICES=7 exits 0 dtf-inspect devices
    contains "$output" 'no GPUs: CUDA_VISIBLE_DEVICES is "7": no test device is visible'
    DTF_GPU_PLUGIN=libm.so.6 exits 0 dtf-inspect devices
    contains "$output" 'not one of this version'
    DTF_GPU_PLUGIN=$PWD/missing.so exits 0 dtf-run "$small"
    contains "$stderr" '/job:worker/task:0 has no GPU: cannot load DTF_GPU_PLUGIN' missing.so
}

# The task and index of each GPU in the placement that a run logged in $stderr: "00 01 10".
gpus_in_use() {
    grep -oE 'job:[a-z]+/replica:0/task:[0-9]+/device:GPU:[0-9]+' <<<"$stderr" | sort -u | tr -cd '0-9\n' | cut -c 2- | xargs
}

@test "the workers of a host share out its GPUs, within visible_device_list and device_count" {
    need_test_device
    local run=(dtf-run "$small" --set config.log_device_placement=true)
    exits 0 "${run[@]}" --ps 1 --workers 2
    same "$(gpus_in_use)" "00 01 10 11"
    exits 0 "${run[@]}" --workers 5
    same "$(gpus_in_use)" "00 10 20 30 40"
    rm -f gpu.log
    CUDA_VISIBLE_DEVICES=3,2,1 exits 0 "${run[@]}" --set config.gpu_options.visible_device_list=2,0
    same "$(counts 'map(.gpu) | sort')" '[1,3]'
    exits 0 "${run[@]}" --set config.gpu_options.visible_device_list=2,0 "${one[@]}"
    same "$(counts 'map(.gpu)')" '[2]'
    exits 0 "${run[@]}" --set config.device_count.GPU=0
    [[ ! -e gpu.log ]]
    refuses 'has GPU 4, but /job:worker/task:0 sees only 4' "${run[@]}" --set config.gpu_options.visible_device_list=4
}

# bats test_tags=slow
@test "ranks under a launcher share out the GPUs, and a ps opens none" {
    need_test_device
    exits 0 mpirun --oversubscribe --allow-run-as-root -n 3 dtf-run "$small" --cluster mpi --ps 1 "${one[@]}"
    same "$(counts 'map(.gpu) | sort')" '[0,2]'
}

# nccl_under_slurm VISIBLE...: a rank for each, with what --gpus-per-task sets whether it binds them or not.
nccl_under_slurm() {
    local rank
    for ((rank = 0; rank < $#; rank++)); do
        start "rank$rank" env SLURM_STEP_NUM_TASKS=$# SLURM_PROCID=$rank SLURM_STEP_NODELIST=localhost \
            SLURM_STEP_TASKS_PER_NODE=$# SLURM_GPUS_PER_TASK=1 SLURM_TRES_PER_TASK=gres/gpu=1 \
            CUDA_VISIBLE_DEVICES="${*:rank+1:1}" dtf-run "$small" --cluster slurm --set train.collective=nccl
    done
    for ((rank = 0; rank < $#; rank++)); do finish_with 0 "rank$rank"; done
}

@test "Slurm's ranks have GPUs of their own, whether it has bound them or not" {
    need_test_device
    nccl_under_slurm 0,1 0,1
    same "$(counts 'map(.gpu) | sort')" '[0,1]'
    nccl_under_slurm 0,1 2,3
    same "$(counts 'map(.gpu) | sort')" '[0,1,2,3]'
    nccl_under_slurm 0,1 2,3 0,1 2,3
    same "$(counts 'map(.gpu) | sort')" '[0,1,2,3]'
}

@test "so have TF_CONFIG's workers under --gpu-bind=none" {
    need_test_device
    plan_cluster 0 2
    local index cluster
    cluster=$(printf '{"worker": ["%s", "%s"]}' "${worker_addresses[@]}")
    for index in 0 1; do
        start "worker$index" env TF_CONFIG="{\"cluster\": $cluster, \"task\": {\"type\": \"worker\", \"index\": $index}}" \
            SLURM_GPUS_PER_TASK=2 SLURM_GPU_BIND=none dtf-run "$small" --cluster tf_config --set train.collective=nccl
    done
    for index in 0 1; do finish_with 0 "worker$index"; done
    same "$(counts 'map(.gpu) | sort')" '[0,1,2,3]'
}

@test "two of NCCL's ranks on one device are refused" {
    need_test_device
    CUDA_VISIBLE_DEVICES=2 exits 1 dtf-run "$small" --workers 2 --set train.collective=nccl
    contains "$stderr" 'ranks 0 and 1 are both on test device 2'
}

@test "a missing GPU is refused with the devices that exist, unless placement is soft" {
    refuses 'asks for device "/gpu:200"' dtf-run "$small" --set nodes.relu1.device=/gpu:200
    contains "$stderr" task:0/device:CPU:0 task:0/device:GPU:0 allow_soft_placement
    exits 0 dtf-run "$small" --set nodes.relu1.device=/gpu:200 --set config.allow_soft_placement=true
    on_cpu refuses 'dtf-inspect devices' dtf-run "$small" --set nodes.relu1.device=/gpu:0
    on_cpu refuses 'nccl needs a GPU on every worker' dtf-run "$small" --workers 2 --set train.collective=nccl
}

@test "placement shows a graph on GPUs that need not exist" {
    on_cpu exits 0 dtf-inspect placement "$small" --ps 1 --gpus 2 --set nodes.out/w.device=/gpu:1 --json
    same "$(device_of relu1)" /job:worker/replica:0/task:0/device:GPU:0
    same "$(device_of replica_1/relu1)" /job:worker/replica:0/task:0/device:GPU:1
    same "$(device_of hidden/w)" /job:ps/replica:0/task:0/device:CPU:0
    same "$(device_of out/w)" /job:ps/replica:0/task:0/device:GPU:1
    on_cpu exits 0 dtf-inspect placement "$small" --gpus 2 "${one[@]}" --json
    same "$(device_of hidden/w) $(device_of replica_1/relu1)" "/job:worker/replica:0/task:0/device:GPU:0 "
}

@test "running out of a GPU's memory gives the bytes needed and free" {
    cat >graph.json <<'END'
{"nodes": [{"name": "v", "op": "Variable", "shape": [1000000, 1000000]},
           {"name": "tall", "op": "Const", "value": 1, "shape": [1000000, 1]},
           {"name": "flat", "op": "Const", "value": 1, "shape": [1, 1000000]},
           {"name": "square", "op": "Add", "inputs": ["tall", "flat"]},
           {"name": "of_square", "op": "Sum", "inputs": ["square"]},
           {"name": "of_tall", "op": "Sum", "inputs": ["tall"]},
           {"name": "of_v", "op": "Sum", "inputs": ["v"]}]}
END
    refuses '(4000000000000 bytes) of memory on GPU 0' dtf-run graph.json --fetch of_v
    contains "$stderr" ' bytes) free'
    exits 1 dtf-run graph.json --fetch of_square
    contains "$stderr" 'node "square" (Add): ' memory ' bytes' free
    exits 0 dtf-run graph.json --fetch of_tall
    exits 1 dtf-run graph.json --fetch of_tall --set config.gpu_options.per_process_gpu_memory_fraction=1e-6
    contains "$stderr" 'node "tall" (Const): out of GPU memory' per_process_gpu_memory_fraction
}

@test "--logdir counts variables that are on a GPU, also while it trains" {
    board() { python3 "$top/test/system/event_files.py" "$1" | jq -c "$2"; }
    has_histograms() { [[ $(board gpu '.tags["variables/hidden/w"] | length > 1') == true ]]; }
    start run dtf-run "${seeded[@]}" "${one[@]}" "${forever[@]}" --logdir gpu
    wait_until has_histograms
    kill -INT "${pids[run]}"
    finish_with 130 run
    on_cpu exits 0 dtf-run "${seeded[@]}" --logdir cpu
    first='.tags | map_values(.[0].value | objects)'
    same "$(board gpu "$first")" "$(board cpu "$first")"
    contains "$(board gpu '.graph["hidden/w"].device')" /device:GPU:0
}

@test "a trace shows when a task waited for its GPU" {
    exits 0 dtf-run "${dense[@]}" "${one[@]}" --steps 10 --trace trace.json
    same "$(jq -c '[.traceEvents[].cat | select(. == "gpu" or . == "input")] | unique' trace.json)" '["gpu","input"]'
}
