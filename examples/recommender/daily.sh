#!/bin/sh
# Usage: daily.sh DAY_FOLDER MODEL_FOLDER [FLAG...]
# Trains on from yesterday's model, then writes scores.parquet and picks.jsonl in the day's folder. After a crash, run it
# again: it goes on where it was. The flags, such as --ps 2 --workers 2, go to each dtf-run.
set -eu

day=${1:?usage: daily.sh DAY_FOLDER MODEL_FOLDER [FLAG...]} model=${2:?give the folder of the model}
shift 2
set -- "$(dirname "$0")/graph.json" --data-dir "$day" --checkpoint-dir "$model" "$@"

dtf-run "$@" --continue
dtf-run "$@" --predict probability --carry impression --output "$day/scores.parquet"
dtf-run "$@" --input "$day/requests.csv" --predict picks --predict best --carry request --output "$day/picks.jsonl"
