# For `load values`, after helpers: training graph.json, and comparing what it gives with values worked out in a test.
# shellcheck shell=bash
# shellcheck disable=SC2154 # run sets output

# column NAME DTYPE VALUES: a placeholder's examples, given by a jq expression.
column() {
    arrays npy "$1.npy" "$2" "$(jq -nc "$3")"
}

# train FLAGS...: each argument may hold several.
train() {
    local flags
    read -ra flags <<<"$*"
    exits 0 dtf-run graph.json --json --log-every 1 --threads 1 --export out.safetensors "${flags[@]}"
}

# The step events of $output, as a list of a jq filter's values.
steps() {
    jq -cs "map(select(.event == \"step\") | $1)" <<<"$output"
}

trained() {
    arrays show out.safetensors | jq -c "$1"
}

# near FOUND EXPECTED: JSON and a jq expression have the same numbers in the same order, to rounding.
near() {
    jq -en --argjson found "$1" '[$found, ('"$2"') | [.. | scalars]] | transpose
        | all(map(type) == ["number", "number"] and (.[0] - .[1] | fabs) <= 1e-5 * ([(.[1] | fabs), 1] | max))' \
        >/dev/null || same "$1" "$(jq -nc "$2")"
}
