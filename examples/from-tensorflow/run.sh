#!/bin/sh
# Usage: examples/from-tensorflow/run.sh [FLAG...]
# In ./logs, TensorFlow trains 50 steps, dtf the next 50, and TensorFlow 50 more. The flags are dtf-run's.
#
# PYTHON is an interpreter that has TensorFlow. Without it only dtf's part runs, from the checkpoint beside this file.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
PATH=${DTF_BIN:-$here/../../build/bin}:$PATH
export TF_CPP_MIN_LOG_LEVEL=3
ps_port=${PS_PORT:-2222} worker_port=${WORKER_PORT:-2223}
hosts="--ps_hosts 127.0.0.1:$ps_port --worker_hosts 127.0.0.1:$worker_port"

ps=
trap '[ -z "$ps" ] || kill "$ps"' EXIT
trap 'exit 130' INT
trap 'exit 143' TERM

# in_tensorflow LAST_STEP
# shellcheck disable=SC2086 # two flags with their values
in_tensorflow() {
    "$PYTHON" "$here/train.py" $hosts --job ps &
    ps=$!
    "$PYTHON" "$here/train.py" $hosts --job worker --last_step "$1"
    kill "$ps"
    wait "$ps" 2>/dev/null || true
    ps=
}

mkdir logs
if [ -n "${PYTHON:-}" ]; then in_tensorflow 50; else cp "$here"/logs/* logs; fi

dtf-run "$here/graph.json" --set "model=$PWD/logs/model.ckpt-50.meta" --ps 1 --workers 2 --log-every 10 \
    --export logs/model.ckpt-100 "$@"

[ -z "${PYTHON:-}" ] || in_tensorflow 150
