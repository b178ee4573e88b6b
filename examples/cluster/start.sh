#!/bin/sh
# Usage: examples/cluster/start.sh [GRAPH [FLAG...]]
# Starts a master, a ps task and two workers by hand, trains on them, and ends them. The flags are dtf-run's.
#
# On real hosts, put their names in the spec, start each task on its host, and give all the same DTF_TOKEN.
set -eu

here=$(dirname "$0")
PATH=${DTF_BIN:-$here/../../build/bin}:$PATH
[ $# -gt 0 ] || set -- "$here/graph.json"

# shellcheck disable=SC2086 # four ports, split at the spaces
set -- ${PORTS:-2220 2222 2223 2224} "$@"
master=127.0.0.1:$1
spec="ps|127.0.0.1:$2,worker|127.0.0.1:$3;127.0.0.1:$4"
shift 4

pids=
trap 'kill $pids 2>/dev/null || true; wait' EXIT
trap 'exit 130' INT
trap 'exit 143' TERM
start() {
    "$@" --cluster_spec "$spec" &
    pids="$pids $!"
}

start dtf-master --listen "$master"
start dtf-ps --task_index 0 --threads 1
start dtf-worker --task_index 0 --threads 1
start dtf-worker --task_index 1 --threads 1

# There is no need to sleep first: a run waits for its master and its tasks.
dtf-run "$@" --master "$master"

dtf-inspect cluster --master "$master"
dtf-inspect runs --master "$master"
