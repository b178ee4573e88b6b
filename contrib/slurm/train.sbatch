#!/bin/bash
# Usage: sbatch [SBATCH_FLAG...] train.sbatch GRAPH [DTF_RUN_FLAG...]
# Trains with one dtf task for each Slurm task. Near its time limit, or after losing a task, the job goes
# back into the queue, and resumes from its last checkpoint. Those are in ckpt-JOB_ID, or in $CHECKPOINT_DIR.
#
#SBATCH --job-name=dtf
#SBATCH --nodes=2
#SBATCH --ntasks=3
#SBATCH --cpus-per-task=1
#SBATCH --time=1:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

most_restarts=20

out_of_time=false
trap 'out_of_time=true; scancel --signal=TERM "$SLURM_JOB_ID"' USR1

# In the background, since a trap does not run while a command is in the foreground.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" dtf-run --cluster slurm \
    --checkpoint-dir "${CHECKPOINT_DIR:-ckpt-$SLURM_JOB_ID}" --keep 3 "$@" &
wait $!
code=$?
if $out_of_time; then # the trap cut the wait short
    wait $!
    code=$?
fi

case $code in
0 | 1 | 2) again=false ;;        # done, or a retry would fail too
130 | 143) again=$out_of_time ;; # stopped, by the trap or by someone who meant it
*) again=true ;;                 # 200, or the signal that killed a task, which srun reports in its place
esac
if $again && ((${SLURM_RESTART_COUNT:-0} < most_restarts)); then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$code"
