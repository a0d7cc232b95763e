#!/usr/bin/env bash
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=launch/common.sh
source "$root/launch/common.sh"

usage() {
  cat <<'END'
Trains on a Cloud TPU slice. docs/clusters.md has the details.

  tpu.sh create NAME --zone ZONE --type TYPE [--spot]   ask for a slice, and wait for it
  tpu.sh setup  NAME --zone ZONE                        install this checkout on every worker
  tpu.sh run    NAME --zone ZONE -- TRAIN_FLAGS...      run `exrec train` on every worker
  tpu.sh stop   NAME --zone ZONE                        make the trainers save and exit
  tpu.sh fetch  gs://BUCKET/RUN FOLDER                  copy a run here, without its checkpoints
  tpu.sh delete NAME --zone ZONE                        delete the slice, which ends its charges

  --project PROJECT   default: gcloud's
  --type TYPE         such as v5litepod-16 or v6e-8
  --runtime VERSION   default: the one for TYPE, if that is v5e or v6e
  --spot              create: ask for a spot slice. run: with --type, replace a preempted slice and resume
  --restarts N        how often run may replace the slice (default: 20)
  --dry-run           print the commands and run none

example:
  launch/tpu.sh run hotel --zone us-west4-a -- --config small_diffusion --workdir gs://my-bucket/runs/hotel
END
}

poll_seconds=30
zone='' project='' type='' runtime='' spot=false restarts=20 words=()
while (($#)); do
  case $1 in
    --zone | --project | --type | --runtime | --restarts) need_value "$@" && printf -v "${1#--}" %s "$2" && shift ;;
    --spot) spot=true ;;
    --dry-run) dry_run=true ;;
    -h | --help) usage && exit ;;
    --) shift && break ;;
    -*) refuse "There is no flag $1. Flags of 'exrec train' go after '--'. See --help." ;;
    *) words+=("$1") ;;
  esac
  shift
done
action=${words[0]:-} name=${words[1]:-}
place=("--zone=$zone" ${project:+"--project=$project"})

choose_runtime() {
  case $type in
    '') refuse "Give --type, such as v5litepod-16, so that the slice can be made." ;;
    v5litepod-*) runtime=${runtime:-v2-alpha-tpuv5-lite} ;;
    v6e-*) runtime=${runtime:-v2-alpha-tpuv6e} ;;
  esac
  [[ -n $runtime ]] || refuse "No runtime is known for $type. Give --runtime; 'gcloud compute tpus tpu-vm versions list' has them."
}

state() {
  gcloud compute tpus queued-resources describe "$name" "${place[@]}" '--format=value(state.state)'
}

# Waits while the slice is on its way in or out, and prints the state that it comes to.
settled_state() {
  local now before='' misses=0
  while true; do
    if now=$(state); then misses=0; else now=UNKNOWN misses=$((misses + 1)); fi
    if [[ $now =~ ^(ACTIVE|SUSPENDED|FAILED)$ ]] || ((misses == 5)); then break; fi
    [[ $now == "$before" ]] || say "$name is $now."
    before=$now
    sleep "$poll_seconds"
  done
  echo "$now"
}

create() {
  local now request=("$name" "${place[@]}" "--node-id=$name" "--accelerator-type=$type" "--runtime-version=$runtime")
  if $spot; then request+=(--spot); fi
  act gcloud compute tpus queued-resources create "${request[@]}" || return
  if $dry_run; then return 0; fi
  now=$(settled_state)
  [[ $now == ACTIVE ]] && return
  say "$name is $now. 'gcloud compute tpus queued-resources describe' says why. Delete it before you create it again."
  return 1
}

delete() {
  act gcloud compute tpus queued-resources delete "$name" "${place[@]}" --force --quiet
}

on_workers() {
  act gcloud compute tpus tpu-vm ssh "$name" "${place[@]}" --worker=all "--command=$1"
}

# Takes what an install needs, committed or not, and leaves data, runs and history behind.
pack() {
  archive=exrec-source.tar.gz
  if ! $dry_run; then
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    archive=$scratch/$archive
  fi
  act tar -czf "$archive" -C "$root" --exclude=__pycache__ pyproject.toml setup.py README.md LICENSE exrec_jax configs launch
}

setup() {
  act gcloud compute tpus tpu-vm scp "$archive" "$name:exrec-source.tar.gz" "${place[@]}" --worker=all &&
    on_workers 'rm -rf exrec/source && mkdir -p exrec/source && tar -xzf exrec-source.tar.gz -C exrec/source && bash exrec/source/launch/tpu_worker.sh install'
}

train() {
  on_workers "$(quoted bash exrec/source/launch/tpu_worker.sh train "$@" --set sharding.multihost=true)"
}

# The workers can go a while before the state says so.
preempted() {
  for _ in 1 2 3 4; do
    case $(settled_state) in
      SUSPENDED) return 0 ;;
      ACTIVE) sleep "$poll_seconds" ;;
      *) return 1 ;;
    esac
  done
  return 1
}

train_through_preemptions() {
  local status=0 replaced=0
  # Packed now, so that edits made while it trains do not reach a later slice.
  $dry_run || pack
  train "$@" || status=$?
  # Status 2 is a mistake in the flags or the data, which a new slice would only repeat.
  while ((status != 0 && status != 2)) && preempted; do
    if ((replaced++ == restarts)); then
      say "$name was preempted again after $restarts replacements. The same command replaces it and resumes."
      break
    fi
    say "$name was preempted. Replacing it ($replaced of $restarts)."
    status=0
    { delete && create && setup && train "$@"; } || status=$?
  done
  return "$status"
}

case $action in
  create | setup | run | stop | delete)
    ((${#words[@]} == 2)) || refuse "$action takes one name. See --help."
    [[ -n $zone ]] || refuse "Give --zone, such as us-west4-a."
    ;;
  fetch) [[ ${#words[@]} == 3 && $name == gs://* ]] || refuse "fetch takes gs://BUCKET/RUN and a folder." ;;
  *) refuse "Choose create, setup, run, stop, fetch or delete. See --help." ;;
esac
[[ $action == run || $# == 0 ]] || refuse "Only run takes flags after '--'."
need_number --restarts "$restarts" 0
need_program gcloud "Install the Google Cloud CLI and run 'gcloud init'."

case $action in
  create) choose_runtime && create ;;
  setup)
    pack
    setup
    ;;
  run)
    [[ $(flag_value --workdir "$@") == gs://* ]] ||
      refuse "The workers share no disk, and theirs go with the slice. After '--', give --workdir gs://BUCKET/RUN."
    if $spot; then
      choose_runtime
      train_through_preemptions "$@"
    else
      train "$@"
    fi
    ;;
  stop) on_workers 'bash exrec/source/launch/tpu_worker.sh stop' ;;
  fetch) act gcloud storage rsync "$name" "${words[2]}" --recursive '--exclude=^checkpoints/' ${project:+"--project=$project"} ;;
  delete) delete ;;
esac
