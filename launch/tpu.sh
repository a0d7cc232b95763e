#!/usr/bin/env bash
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=launch/common.sh
source "$root/launch/common.sh"

usage() {
  cat <<'END'
Trains on a Cloud TPU slice. docs/scaling.md has the details.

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
# Exit statuses: tpu_worker.sh's after `stop`, and ssh's when it cannot keep a connection.
stopped=99 disconnected=255
scratch='' own_agent=false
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

clean_up() {
  [[ -z $scratch ]] || rm -rf "$scratch"
  if $own_agent; then ssh-agent -k >/dev/null; fi
}
trap clean_up EXIT

choose_runtime() {
  case $type in
    '') refuse "Give --type, such as v5litepod-16, so that the slice can be made." ;;
    v5litepod-*) runtime=${runtime:-v2-alpha-tpuv5-lite} ;;
    v6e-*) runtime=${runtime:-v2-alpha-tpuv6e} ;;
  esac
  [[ -n $runtime ]] || refuse "No runtime is known for $type. Give --runtime; 'gcloud compute tpus tpu-vm versions list' has them."
}

describe() {
  gcloud compute tpus queued-resources describe "$name" "${place[@]}" "--format=value($1)"
}

# Waits while the slice is on its way in or out, and prints the state that it comes to.
settled_state() {
  local now before='' misses=0
  while true; do
    if now=$(describe state.state); then misses=0; else now=UNKNOWN misses=$((misses + 1)); fi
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

# gcloud reaches the workers all at once, so it cannot ask for a passphrase, and its scp refuses an agent that lacks the
# key. An agent of this script's own leaves the user's as it was.
load_key() {
  local variables key=$HOME/.ssh/google_compute_engine
  if $dry_run || ssh-add -T "$key.pub" 2>/dev/null; then return 0; fi
  # gcloud makes its key at the first connection.
  [[ -f $key ]] || gcloud compute tpus tpu-vm ssh "$name" "${place[@]}" --worker=0 --command=true
  variables=$(ssh-agent -s)
  eval "$variables" >/dev/null
  own_agent=true
  ssh-add "$key" || refuse "ssh-add could not load $key. Run this in a terminal, where it can ask for the passphrase."
}

# Without signs of life, the network drops a quiet worker's connection, and ssh waits hours for a preempted one.
# -n keeps ssh from reading the terminal, which would suspend this script in the background.
on_workers() {
  act gcloud compute tpus tpu-vm ssh "$name" "${place[@]}" --worker=all \
    --ssh-flag=-n --ssh-flag=-oServerAliveInterval=30 "--command=$1"
}

# Takes what an install needs, committed or not, and leaves data, runs and history behind.
pack() {
  archive=exrec-source.tar.gz
  if ! $dry_run; then
    scratch=$(mktemp -d)
    archive=$scratch/$archive
  fi
  # macOS's tar would add a ._NAME beside each file.
  COPYFILE_DISABLE=1 act tar -czf "$archive" -C "$root" --exclude=__pycache__ \
    pyproject.toml setup.py README.md LICENSE exrec_jax configs launch
}

setup() {
  # The script is read from the archive, because a trainer may still be using the unpacked source.
  # shellcheck disable=SC2016
  local install='script=$(tar -xzOf exrec-source.tar.gz launch/tpu_worker.sh) && bash -c "$script" tpu_worker.sh install'
  act gcloud compute tpus tpu-vm scp "$archive" "$name:exrec-source.tar.gz" "${place[@]}" --worker=all &&
    on_workers "$install"
}

train() {
  local launch
  launch=$(date +%Y%m%d-%H%M%S)-$RANDOM
  on_workers "LAUNCH=$launch $(quoted bash exrec/source/launch/tpu_worker.sh train "$@" --set sharding.multihost=true)"
}

# The workers can go a while before the state says so. A slice that its owner deletes is SUSPENDED too.
preempted() {
  for _ in 1 2 3 4; do
    case $(settled_state) in
      SUSPENDED) if [[ $(describe state.stateInitiator) == USER ]]; then return 1; else return 0; fi ;;
      ACTIVE) sleep "$poll_seconds" ;;
      *) return 1 ;;
    esac
  done
  return 1
}

train_through_preemptions() {
  local status=0 replaced=0
  # Packed now, so that edits made while it trains do not reach a later slice.
  $dry_run || pack || return
  train "$@" || status=$?
  # Status 2 is a mistake in the flags or the data, which a new slice would only repeat.
  while ((status != 0 && status != 2 && status != stopped)) && preempted; do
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

run() {
  local status=0
  if $spot; then choose_runtime; fi
  load_key
  if $spot; then train_through_preemptions "$@" || status=$?; else train "$@" || status=$?; fi
  case $status in
    "$stopped") say "Stopped. The same command resumes." && exit 143 ;;
    "$disconnected") say "The connection is lost. Training may be going on: 'tpu.sh stop' ends it." ;;
  esac
  exit "$status"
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
    load_key
    pack
    setup
    ;;
  run)
    [[ $(flag_value --workdir "$@") == gs://* ]] ||
      refuse "The workers share no disk, and theirs go with the slice. After '--', give --workdir gs://BUCKET/RUN."
    run "$@"
    ;;
  stop)
    load_key
    on_workers 'bash exrec/source/launch/tpu_worker.sh stop'
    ;;
  fetch) act gcloud storage rsync "$name" "${words[2]}" --recursive '--exclude=^(checkpoints|compiled-programs)/' ${project:+"--project=$project"} ;;
  delete) delete ;;
esac
