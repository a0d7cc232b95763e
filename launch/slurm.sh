#!/usr/bin/env bash
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=launch/common.sh
source "$root/launch/common.sh"

usage() {
  cat <<'END'
Trains on a Slurm cluster's GPUs. Run it on a login node. docs/scaling.md has the details.

  slurm.sh setup [--python PYTHON] [--cuda 12|13]       install this checkout, with JAX for CUDA
  slurm.sh run [--nodes N] [--gpus N] -- TRAIN_FLAGS... submit `exrec train`

  --venv FOLDER     the environment, on a file system that the nodes share (default: ~/exrec-venv)
  --python PYTHON   3.11 or newer (default: python3)
  --cuda N          CUDA's major version (default: 12)
  --nodes N         default: 1
  --gpus N          on each node (default: 1)
  --sbatch OPTION   passed on to sbatch, as in --sbatch --time=4:00:00; may be repeated
  --restarts N      how often the job may requeue itself at its time limit (default: 20)
  --dry-run         print the commands and run none

example:
  launch/slurm.sh run --nodes 2 --gpus 4 --sbatch --partition=gpu -- --config small_diffusion --workdir runs/hotel
END
}

action='' venv=$HOME/exrec-venv python=python3 cuda=12 nodes=1 gpus=1 restarts=20 options=()
while (($#)); do
  case $1 in
    --venv | --python | --cuda | --nodes | --gpus | --restarts) need_value "$@" && printf -v "${1#--}" %s "$2" && shift ;;
    --sbatch)
      # sbatch would take a bare word for the script to run.
      [[ ${2:-} == -?* && $2 != -- ]] || refuse "--sbatch takes one option in one word, as in --sbatch --time=4:00:00."
      options+=("$2") && shift
      ;;
    --dry-run) dry_run=true ;;
    -h | --help) usage && exit ;;
    --) shift && break ;;
    setup | run) action=$1 ;;
    *) refuse "There is no command or flag $1. Flags of 'exrec train' go after '--'. See --help." ;;
  esac
  shift
done
[[ $venv == /* ]] || venv=$PWD/$venv

case $action in
  setup)
    (($# == 0)) || refuse "Only run takes flags after '--'."
    # pip only warns of an extra that JAX lacks, and installs it for the CPU.
    [[ $cuda == 1[23] ]] || refuse "--cuda must be 12 or 13, not '$cuda'."
    $dry_run || "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
      refuse "$python is not Python 3.11 or newer. Load a module that has one, or name one with --python."
    act "$python" -m venv "$venv"
    act "$venv/bin/python" -m pip install "${root}[gcs]" "jax[cuda$cuda]"
    ;;
  run)
    need_number --nodes "$nodes" 1
    need_number --gpus "$gpus" 1
    need_number --restarts "$restarts" 0
    [[ -n $(flag_value --config "$@") ]] || refuse "After '--', give the flags of 'exrec train', with --config among them."
    need_program sbatch "Run this on the cluster's login node."
    $dry_run || [[ -x $venv/bin/exrec ]] || refuse "$venv has no exrec. Run 'slurm.sh setup' first, or give --venv."
    # One task for each GPU, all of a node's GPUs visible to each: --gpus-per-task would hide them from one another.
    act sbatch --job-name=exrec "--nodes=$nodes" "--ntasks-per-node=$gpus" "--gres=gpu:$gpus" --cpus-per-task=4 \
      --requeue --signal=TERM@180 --open-mode=append ${options[@]+"${options[@]}"} \
      "$root/launch/slurm_job.sh" "$restarts" "$venv/bin/exrec" train "$@" --set sharding.multihost=true
    ;;
  *) refuse "Choose setup or run. See --help." ;;
esac
