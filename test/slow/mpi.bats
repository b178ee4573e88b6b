#!/usr/bin/env bats
# --cluster mpi under Open MPI's mpirun, across two hosts.
# shellcheck disable=SC2154,SC2016 # the helpers set variables, and ranks expand their own

load helpers
load hosts
load launchers

setup() {
    need_program mpirun
    setup_scratch
    unset DTF_TOKEN # a shared home needs no set-up
    start_network
    add_host a
    add_host b
    publish a 10.77.0.1
    publish b 10.77.0.2
    publish b 127.0.1.1 b # as Debian sets a host up

    # What mpirun takes for ssh.
    printf '#!/bin/sh\nshift\nexec nsenter --target %s --net --mount --uts --wdns="$PWD" sh -c "$*"\n' "${pids[b]}" >reach-b
    chmod +x reach-b
    mpirun=(mpirun --allow-run-as-root --mca plm_rsh_agent "$PWD/reach-b" --host 'a:2,b:2' --bind-to none -n 4)
}

teardown() { end_network; }

@test "mpirun trains the MLP on ps tasks, to the same bits as a local cluster" {
    start run on a "${mpirun[@]}" dtf-run "${mlp[@]}" --steps 200 --cluster mpi --ps 1 --threads 1 --export mpi.safetensors
    finish_with 0 run
    has_learnt run
    same "$(hosts_of run)" "ps:0@b worker:0@a worker:1@a worker:2@b"
    exits 0 dtf-run "${mlp[@]}" --steps 200 --ps 1 --workers 3 --threads 1 --export local.safetensors
    cmp mpi.safetensors local.safetensors
}

@test "mpirun trains the MLP with MPI's own all-reduce" {
    start run on a "${mpirun[@]}" --mca mpi_yield_when_idle 1 dtf-run "${mlp[@]}" --steps 200 --cluster mpi \
        --set train.collective=mpi
    finish_with 0 run
    has_learnt run
}

@test "mpirun exits with the code of a run that fails" {
    start run on a "${mpirun[@]}" dtf-run "$small" --cluster mpi --ps 1 --set data.train.x=absent.npy
    finish_with 2 run
    contains "$(<run.err)" absent.npy
}

@test "SIGUSR1 to mpirun saves, SIGTERM saves and stops, and the same command resumes" {
    local command=("${mpirun[@]}" --mca odls_base_sigkill_timeout 3 dtf-run "${mlp[@]}" --cluster mpi --ps 1 --checkpoint-dir ckpt)
    start first on a "${command[@]}" "${forever[@]}"
    goes_on first
    kill -USR1 "${pids[first]}"
    wait_for_event first '.event == "checkpoint"'
    goes_on first
    reported=$(last_step first step)
    kill -TERM "${pids[first]}"
    finish first
    saved=$(find ckpt -name manifest.json | grep -oE '[0-9]+' | sort -n | tail -n 1)
    ((saved >= reported))
    start second on a "${command[@]}" --steps $((saved + 20))
    finish_with 0 second
    same "$(last_step second start)" "$saved"
}
