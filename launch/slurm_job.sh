#!/usr/bin/env bash
# The job that slurm.sh submits: slurm_job.sh RESTARTS COMMAND...
set -euo pipefail

restarts=$1
shift

# The warning of the time limit reaches only the tasks. SIGTERM here too means scancel or preemption, after which Slurm
# decides whether the job runs again; the trap keeps the job alive while the tasks save.
ended_by_slurm=false
trap 'ended_by_slurm=true' TERM

status=0
srun "--cpus-per-task=${SLURM_CPUS_PER_TASK:-1}" --wait=120 "$@" || status=$?

if ((status == 143)) && ! $ended_by_slurm; then
  if ((${SLURM_RESTART_COUNT:-0} < restarts)); then
    scontrol requeue "$SLURM_JOB_ID"
  else
    echo "Not requeued, after $restarts restarts. Submit the same command to resume." >&2
  fi
fi
exit "$status"
