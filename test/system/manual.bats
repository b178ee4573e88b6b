#!/usr/bin/env bats
# The manual covers what the programs offer, and its examples work.
# shellcheck disable=SC2154 # helpers sets the variables

load helpers

# words_of PAGE [MACRO]: the words on the page's macro lines, one a line.
words_of() {
    grep -E "^\.(It )?${2:-}" "$top/man/$1" | tr -s ' ' '\n' | sort -u
}

@test "every op and every attribute is in dtf-graph(5)" {
    dtf-inspect ops --json >ops.json
    same "$(jq -r '.ops[].name' ops.json | sort | comm -23 - <(words_of dtf-graph.5 Ic))" ""
    same "$(jq -r '.ops[].attributes[].name' ops.json | sort -u | comm -23 - <(words_of dtf-graph.5 Cm))" ""
    (($(jq '.ops | length' ops.json) > 50))
}

@test "each program's page has exactly the flags of its --help" {
    local main program
    for main in "$top"/cmd/dtf-*/main.c; do
        program=$(basename "$(dirname "$main")")
        "$program" --help | grep -oE -- '(^|[ ,])--[a-z][a-z_-]*' | sed 's/.*--/-/' | sort -u >help.txt
        grep -qx -- -token-file help.txt
        printf '%s\n' -help -version >>help.txt
        grep -E '^\.(.* )?Fl ' "$top/man/$program.1" | tr ' ' '\n' | grep -E '^-[a-z]' | sort -u >page.txt
        same "$program: $(sort -u help.txt | comm -3 - page.txt)" "$program: "
    done
}

@test "the example in dtf-graph(5) finds its minimum" {
    sed -n '/^{$/,/^}$/p' "$top/man/dtf-graph.5" >graph.json
    exits 0 dtf-run graph.json --json
    same "$(field step '.metrics.x - 3 | fabs < 1e-4')" true
}

@test "the example in dtf-data(5) learns its table" {
    sed -n '/^{$/,/^}$/p' "$top/man/dtf-data.5" >graph.json
    grep -E '^C(ustomer|[0-9]),' "$top/man/dtf-data.5" >t.csv
    exits 0 dtf-run graph.json --checkpoint-dir ckpt
    exits 0 dtf-run graph.json --checkpoint-dir ckpt --input t.csv --predict guess --output guesses.csv
    same "$(xargs <guesses.csv)" "guess Left Stayed Stayed"
}

@test "examples/cluster/start.sh fits its line, and leaves nothing running" {
    local ports
    ports=$(free_ports 4 | xargs)
    PORTS=$ports exits 0 "$top/examples/cluster/start.sh" "$top/examples/cluster/graph.json" --json
    same "$(grep -c ' up ' <<<"$output")" 3
    output=$(grep '^{' <<<"$output")
    same "$(field start '.tasks | length')" 3
    same "$(field step '.metrics | [.slope, .intercept] | map(. * 1000 | round)')" '[2000,-1000]'
    same "$(ss -Htln | grep -E ":(${ports// /|}) ")" ""
}
