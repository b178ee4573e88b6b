#!/usr/bin/env bats
# --cluster slurm and contrib/slurm/train.sbatch, under a real Slurm with four nodes.
# shellcheck disable=SC2154,SC2016 # the helpers set variables, and ranks expand their own

load helpers
load launchers

setup() {
    PATH=$PATH:/usr/sbin
    need_root
    need_program slurmctld slurmd srun
    setup_scratch
    unset DTF_TOKEN # a shared home needs no set-up
    start sandbox "$top/contrib/slurm/sandbox" --nodes 'r[1-2]n[009-010]' sh -c 'echo "$SLURM_CONF"; exec sleep infinity'
    wait_until test -s sandbox.out
    slurm=(nsenter --target "$(pgrep --parent "${pids[sandbox]}")" --net --mount --uts --pid "--wdns=$PWD"
        env "SLURM_CONF=$(<sandbox.out)")
}

teardown() {
    [[ ! -v slurm ]] || "${slurm[@]}" sh -c 'squeue; tail -n 8 /run/slurm/*.log' || true
    end_processes
}

# submit NAME DTF_RUN_FLAG...: sets $job, which writes NAME.out and NAME.err.
submit() {
    touch "$1.out" "$1.err"
    job=$("${slurm[@]}" sbatch --parsable --output "$1.out" --error "$1.err" "${sbatch_flags[@]}" \
        "$top/contrib/slurm/train.sbatch" "${mlp[@]}" "${@:2}")
}

# job_has KEY=VALUE
job_has() {
    "${slurm[@]}" scontrol show job "$job" | grep -qw -- "$1"
}

# job_ends STATE CODE
job_ends() {
    wait_until job_has 'JobState=\(COMPLETED\|FAILED\|CANCELLED\|TIMEOUT\)'
    contains "$("${slurm[@]}" scontrol show job "$job")" "JobState=$1 " "ExitCode=$2:"
}

# Slurm holds a requeued job back for two minutes, until its old credentials have expired. They are dated in whole
# seconds, so a test need only wait for the next.
hurry() {
    wait_until job_has Reason=BeginTime
    "${slurm[@]}" scontrol update "JobId=$job" StartTime=now+2
}

resumes_from_queue() {
    wait_until job_has JobState=PENDING
    local saved
    saved=$(last_step "$1" checkpoint)
    hurry
    wait_until has_event "$1" ".event == \"start\" and .step == $saved"
    goes_on "$1"
    job_has Restarts=1
}

# Runs a rank, and leaves its exit code in a file.
noting_code=(bash -c 'trap : TERM; "$@"; code=$?; echo $code >"code.$SLURM_PROCID"; exit $code' -)

@test "srun trains the MLP across nodes with zero-padded names, to the same bits as a local cluster" {
    exits 0 "${slurm[@]}" srun -N 4 -n 5 --output run.out dtf-run "${mlp[@]}" --steps 200 --cluster slurm --ps 2 \
        --export slurm.safetensors
    has_learnt run
    same "$(hosts_of run)" "ps:0@r2n009 ps:1@r2n010 worker:0@r1n009 worker:1@r1n009 worker:2@r1n010"
    exits 0 dtf-run "${mlp[@]}" --steps 200 --ps 2 --workers 3 --threads 1 --export local.safetensors
    cmp slurm.safetensors local.safetensors
}

@test "ranks that are dealt in turn find their hosts, even in a nested list" {
    exits 0 "${slurm[@]}" srun -N 4 -n 5 --distribution cyclic --output run.out \
        env 'SLURM_STEP_NODELIST=r[1-2]n[009-010]' dtf-run "$small" --json --cluster slurm --ps 1
    same "$(hosts_of run)" "ps:0@r1n009 worker:0@r1n009 worker:1@r1n010 worker:2@r2n009 worker:3@r2n010"
}

@test "every rank exits with the run's code: done, failed, bad data, and stopped" {
    local ranks=(srun -N 2 -n 3 "${noting_code[@]}" dtf-run "${seeded[@]}" --cluster slurm --ps 1)
    exits 0 "${slurm[@]}" "${ranks[@]}"
    same "$(cat code.{0,1,2} | xargs)" "0 0 0"
    exits 1 "${slurm[@]}" "${ranks[@]}" --set train.optimizer.learning_rate=1e30
    same "$(cat code.{0,1,2} | xargs)" "1 1 1"
    exits 2 "${slurm[@]}" "${ranks[@]}" --set data.train.x=absent.npy
    same "$(cat code.{0,1,2} | xargs)" "2 2 2"
    start run "${slurm[@]}" "${ranks[@]}" "${forever[@]}" --json
    goes_on run
    "${slurm[@]}" scancel --signal=TERM 4 # the fourth job of this Slurm
    finish_with 143 run
    same "$(cat code.{0,1,2} | xargs)" "143 143 143"
}

@test "the sbatch script trains the MLP" {
    submit job --ps 1 --steps 200
    job_ends COMPLETED 0
    has_learnt job
    [ -f "ckpt-$job/ckpt-200/manifest.json" ]
}

@test "scancel --signal=TERM saves, and a second job ends with the model of a run that never stopped" {
    export CHECKPOINT_DIR=ckpt
    submit first --ps 1 "${forever[@]}"
    goes_on first
    "${slurm[@]}" scancel --signal=TERM "$job"
    job_ends FAILED 143
    saved_last_step first

    saved=$(last_step first checkpoint)
    submit second --ps 1 --steps $((saved + 200)) --export resumed.safetensors
    job_ends COMPLETED 0
    same "$(last_step second start)" "$saved"
    has_learnt second
    exits 0 dtf-run "${mlp[@]}" --steps $((saved + 200)) --ps 1 --workers 2 --threads 1 --export whole.safetensors
    cmp resumed.safetensors whole.safetensors
}

@test "a plain scancel saves too, in an all-reduce" {
    submit job "${forever[@]}"
    goes_on job
    "${slurm[@]}" scancel "$job"
    wait_until job_has JobState=CANCELLED
    saved_last_step job
}

@test "a job that is requeued saves, and resumes" {
    submit job --ps 1 "${forever[@]}"
    goes_on job
    "${slurm[@]}" scontrol requeue "$job"
    wait_until job_has JobState=PENDING
    saved_last_step job
    resumes_from_queue job
}

@test "near its time limit the job saves, requeues itself, and resumes" {
    sbatch_flags=(--time 10)
    submit job --ps 1 "${forever[@]}"
    goes_on job
    "${slurm[@]}" scontrol update "JobId=$job" TimeLimit=2 # Slurm looks at the limits twice a minute
    wait_until job_has JobState=PENDING
    saved_last_step job
    resumes_from_queue job
}

# lose TASK FLAG...: starts a job, and kills that task after a checkpoint.
lose() {
    submit job --ps 1 --checkpoint-every 50 --timeout 10 "${@:2}"
    wait_until has_event job '.event == "checkpoint"'
    "${slurm[@]}" kill -KILL "$(task_pid job "$1")"
}

@test "a job that loses its ps task requeues itself, and resumes" {
    lose /job:ps/task:0 "${forever[@]}"
    resumes_from_queue job
    contains "$(<job.err)" "lost /job:ps/task:0"
}

@test "a job that loses its chief requeues itself" {
    lose /job:worker/task:0 "${forever[@]}"
    wait_until job_has JobState=PENDING
    hurry
    wait_until has_event job '.event == "start" and .step >= 50'
}

@test "a job that loses another worker finishes without it, and completes after one requeue" {
    lose /job:worker/task:1 --steps 4000 --checkpoint-every 200
    wait_until job_has JobState=PENDING
    has_learnt job
    has_event job '.event == "recovered" and .lost == "/job:worker/task:1"'
    hurry
    job_ends COMPLETED 0
    same "$(last_step job start)" 4000
}

@test "each rank has as many threads as Slurm gave it CPUs" {
    (($(nproc) >= 2)) || skip "this needs two cores"
    start run "${slurm[@]}" srun -N 1 -n 2 --cpus-per-task 2 dtf-run "$small" "${forever[@]}" --json --cluster slurm
    wait_for_event run '.event == "start"'
    exits 0 "${slurm[@]}" nsenter --net=/run/netns/r1n009 dtf-inspect cluster --json --master "$(head -n 1 run.out | jq -r .master)"
    same "$(jq -c '[.tasks[].threads]' <<<"$output")" '[2,2]'
}

@test "two jobs train side by side on one node" {
    sbatch_flags=(--nodes 1 --ntasks 2 --nodelist r2n010 --hold)
    submit one --ps 1 "${forever[@]}"
    first=$job
    submit two "${forever[@]}"
    "${slurm[@]}" scontrol release "$first,$job"
    for name in one two one; do goes_on $name; done
    "${slurm[@]}" scancel --signal=TERM "$first"
    job=$first job_ends FAILED 143
    goes_on two
}
