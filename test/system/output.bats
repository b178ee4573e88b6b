#!/usr/bin/env bats
# What a person sees, in a pipe and on a terminal.
# shellcheck disable=SC2154 # run and the helpers set variables

# bats file_tags=sweep

load helpers

# on_terminal COLUMNS COMMAND...: what it wrote to a terminal of that width is in the file `screen`.
on_terminal() {
    # shellcheck disable=SC2016 # the inner shell expands it
    TERM=xterm timeout "$patience" python3 -c 'import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))' \
        sh -c 'stty cols "$0" && exec "$@"' "$@" </dev/null >screen
}

@test "in a pipe, results are plain lines on standard output, and notes go to standard error" {
    exits 0 dtf-run "${seeded[@]}" --log-every 4 --checkpoint-dir ckpt
    same "${#lines[@]}" 3
    [[ ${lines[0]} =~ ^step\ 4/8\ \ loss\ [0-9.]+\ \ accuracy\ [0-9.]+\ \ [0-9]+\ examples/s ]]
    contains "${lines[2]}" "eval at step 8 on 37 examples:" " loss " " accuracy "
    contains "$stderr" "starting from ${seeded[2]}" "saved ckpt/ckpt-8" "done at step 8"
    [[ $output$stderr != *[$'\r\e']* ]]
}

@test "a long run shows the time left" {
    start client dtf-run "$small" "${forever[@]}"
    wait_until grep -q 'examples/s  .* left$' client.out
}

# The texts that were drawn in place, without their styles.
redraws() {
    tr '\r' '\n' <screen | sed -n 's/\x1b\[[0-9]*m//g; s/^\(step .*\)\x1b\[J$/\1/p'
}

# rows: what is left on the screen.
rows() {
    sed 's/\r$//; s/.*\r\x1b\[J//; s/\x1b\[[0-9]*[mK]//g' screen
}

@test "on a terminal the steps share one line, which fits its width" {
    for columns in 10 30; do
        on_terminal "$columns" dtf-run "$small" --steps 3000 --log-every 1
        same "$(rows | grep -c 'step [0-9]*/3000')" 1
        contains "$(rows)" $'\nstep 3000/3000  loss ' $'\neval at step 3000'
        (($(redraws | wc -L) < columns && $(redraws | wc -L) > columns / 2))
        (($(redraws | wc -l) < 1500))
    done
}

@test "the line has a bar and a plot of the loss, in ASCII outside UTF-8, and notes do not garble it" {
    falling=("${seeded[@]}" --steps 40 --log-every 1 --set eval.every=10 --checkpoint-every 15)
    LC_ALL=C.UTF-8 on_terminal 120 dtf-run "${falling[@]}" --checkpoint-dir a
    redraws | LC_ALL=C.UTF-8 grep -E '^step 31/40 +█{12,}░{3,}  loss [0-9.]+ +[▇█].*[▁▂]  accuracy '
    (($(redraws | LC_ALL=C.UTF-8 wc -L) < 120))
    rows | grep -x 'dtf-run: saved a/ckpt-15'
    rows | LC_ALL=C.UTF-8 grep -E '^step 40/40  loss .*/s  [▇█].*▁'
    LC_ALL=C on_terminal 120 dtf-run "${falling[@]}" --checkpoint-dir b
    redraws | grep -E '^step 31/40 +#{12,}-{3,}  loss [0-9.]+ +\^.*_  accuracy '
    run ! env LC_ALL=C grep -P '[\x80-\xff]' screen
}

@test "colour needs a terminal, and is never under NO_COLOR or TERM=dumb" {
    for command in "dtf-run $small" "dtf-inspect devices" "dtf-ps --wrong"; do
        read -ra words <<<"$command"
        on_terminal 80 env -u NO_COLOR "${words[@]}" || true
        grep -q $'\e\[[0-9]*m' screen
        on_terminal 80 env NO_COLOR=1 "${words[@]}" || true
        run ! grep $'\e\[[0-9]*m' screen
        on_terminal 80 env TERM=dumb "${words[@]}" || true
        run ! grep $'\e' screen
    done
}

@test "a resized window is fitted, and a signal leaves whole lines and a free cursor" {
    start client script -qefc "stty cols 100; tty >terminal; TERM=xterm exec dtf-run $small ${forever[*]} --ps 1 --checkpoint-dir ckpt" screen
    wait_until grep -q 'examples/s' client.out
    stty -F "$(<terminal)" cols 40
    is_narrow() { (($(redraws | tail -n 1 | wc -c) <= 40)); }
    LC_ALL=C wait_until is_narrow
    kill -TERM "$(pgrep -P "${pids[client]}")"
    finish_with 143 client
    cp client.out screen
    [[ $(rows | tail -n 2) == step\ *$'\n'"dtf-run: the run was stopped at step "* ]]
    same "$(tail -c 1 screen | od -An -c | tr -d ' ')" '\n'
}

@test "dtf-inspect --watch follows a task and the master as they go, and fits the window" {
    start_cluster 1 1
    start plain dtf-inspect cluster --master "$master" --watch
    start json dtf-inspect cluster --master "$master" --watch --json
    start drawn script -qefc "stty cols 50 rows 4; TERM=xterm exec dtf-inspect cluster --master $master --watch" /dev/null
    wait_until grep -q 'ps/task:0 .* up ' plain.out
    wait_for_event json '.tasks[0].state == "up"'
    wait_until grep -q 'and 2 more' drawn.out
    kill -KILL "${pids[ps0]}"
    wait_until grep -q 'ps/task:0 .* down ' plain.out
    wait_for_event json '.tasks[0].state == "down"'
    wait_until grep -q 'and 3 more' drawn.out # the reason takes a row
    kill -KILL "${pids[master]}"
    wait_for_event json '.error.code == "unavailable"'
    run ! grep $'\e' plain.out
    (($(grep -c $'\e\[H' drawn.out) > 1 && $(sed 's/\x1b\[[0-9]*[A-Za-z]//g; s/\r//' drawn.out | wc -L) == 49))
    refuses "ops does not take --watch" dtf-inspect ops --watch
    DTF_TOKEN=wrong refuses token dtf-inspect cluster --master "${worker_addresses[0]}" --watch
}

@test "a name cannot drive the terminal" {
    exits 2 dtf-run "$small" --fetch $'a\e[2J'
    [[ $stderr != *$'\e'* ]]
}
