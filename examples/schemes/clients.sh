#!/bin/sh
# Usage: examples/schemes/clients.sh [FLAG...]
# One dtf-run a worker, each with its own worker as its master, trains one model in a container. The flags go to each.
set -eu

here=$(dirname "$0")
PATH=${DTF_BIN:-$here/../../build/bin}:$PATH

# shellcheck disable=SC2086 # three ports, split at the spaces
set -- ${PORTS:-2222 2223 2224} "$@"
ps=127.0.0.1:$1 worker0=127.0.0.1:$2 worker1=127.0.0.1:$3
shift 3

tasks=
trap 'kill $tasks 2>/dev/null || true; wait' EXIT
trap 'exit 130' INT
trap 'exit 143' TERM
start() {
    "$@" --ps_hosts "$ps" --worker_hosts "$worker0,$worker1" --threads 1 &
    tasks="$tasks $!"
}
start dtf-ps
start dtf-worker --task_index 0
start dtf-worker --task_index 1

run() { dtf-run "$here/xor.json" --set config.container=xor "$@"; }
run --mode async --master "$worker0" --set 'train.workers=[0]' --set eval=null "$@" &
first=$!
run --mode async --master "$worker1" --set 'train.workers=[1]' --set eval=null "$@"
wait "$first"

# The model has outlived both runs.
dtf-inspect variables --master "$ps"
run --eval --master "$ps" --shutdown
wait
