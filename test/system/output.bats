#!/usr/bin/env bats
# What a person sees, in a pipe and on a terminal.
# shellcheck disable=SC2154 # run and the helpers set variables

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

@test "on a terminal the steps share one line, which fits its width" {
    on_terminal 30 dtf-run "$small" --steps 3000 --log-every 1
    same "$(grep -c 'step [0-9]*/3000' screen)" 1
    contains "$(<screen)" $'\e[Kstep 3000/3000  loss ' $'\neval at step 3000'
    redraws=$(tr '\r' '\n' <screen | sed -n 's/^\(step .*\)\x1b\[K$/\1/p')
    same "$(wc -L <<<"$redraws")" 29
    (($(wc -l <<<"$redraws") < 1500))
}

@test "a name cannot drive the terminal" {
    exits 2 dtf-run "$small" --fetch $'a\e[2J'
    [[ $stderr != *$'\e'* ]]
}
