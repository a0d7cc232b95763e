#!/usr/bin/env bash
# The job that slurm.sh submits: slurm_job.sh RESTARTS COMMAND...
set -euo pipefail

restarts=$1
shift

# scancel sends SIGTERM here too, and the job must stay alive while its tasks save.
trap : TERM

# srun inherits neither the job's CPUs for each task nor, after --export=NONE, its environment. Where the cluster sets
# KillOnBadExit, the first task to save and exit would end the others.
status=0
srun "--cpus-per-task=${SLURM_CPUS_PER_TASK:-1}" --export=ALL --kill-on-bad-exit=0 --wait=120 "$@" || status=$?

# Requeueing would revive a cancelled job. Its tasks can end before SIGTERM comes here, so only Slurm can tell.
if ((status == 143)) && [[ $(squeue --noheader "--jobs=$SLURM_JOB_ID" --format=%T) == RUNNING ]]; then
  if ((${SLURM_RESTART_COUNT:-0} < restarts)); then
    scontrol requeue "$SLURM_JOB_ID"
  else
    echo "Not requeued, after $restarts restarts. Submit the same command to resume." >&2
  fi
fi
exit "$status"
