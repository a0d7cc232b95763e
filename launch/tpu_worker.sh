#!/usr/bin/env bash
# What tpu.sh runs on each worker: install, train FLAGS..., or stop.
#
# gcloud sends a command again, up to ten times, whenever ssh exits with 255: after a dropped connection, and after a
# command that itself exits so. Hence `train` starts one trainer for each value of LAUNCH, however often it is called.
set -euo pipefail

home=$HOME/exrec
log=$home/train.log
# Tells tpu.sh that the SIGTERM came from `stop`, not from a preemption.
stopped=99

# Holds the worker, as file 9, for one install or one trainer at a time.
take_worker() {
  exec 9>"$home/train.lock"
  flock --nonblock 9 && return
  echo "An earlier run or install is still going on this worker. Waiting for it; 'tpu.sh stop' ends a run." >&2
  flock 9
}

install() {
  take_worker
  rm -rf "$home/source"
  mkdir "$home/source"
  tar -xzf "$HOME/exrec-source.tar.gz" -C "$home/source"
  cd "$home/source"
  # The image's Python is older than this package needs, so uv fetches another. Ubuntu 24.04 refuses `pip --user`.
  python3 -m pip install --quiet --upgrade --target "$home/uv" uv
  [[ -d $home/venv ]] || "$home/uv/bin/uv" venv --python 3.12 "$home/venv"
  "$home/uv/bin/uv" pip install --quiet --python "$home/venv" --reinstall-package exrec_jax '.[gcs]' 'jax[tpu]'
}

# run_trainer FOLDER ARGUMENT...: runs exrec, and leaves its status in the launch's folder.
run_trainer() {
  local launch=$1 status=0
  shift
  take_worker
  (
    # `stop` writes its mark and then reads the number, so in this order it cannot miss a trainer.
    echo "$BASHPID" >"$launch/pid"
    [[ ! -e $launch/stop ]] || exit 143
    cd "$home/source" && exec "$home/venv/bin/exrec" "$@"
  ) || status=$?
  rm "$launch/pid"
  if ((status == 255)); then status=1; fi
  if ((status != 0)) && [[ -e $launch/stop ]]; then status=$stopped; fi
  echo "$status" >"$launch/status"
}

train() {
  local launch=$home/launches/${LAUNCH:?} shown
  mkdir -p "$launch"
  touch "$log"
  shown=$(wc -c <"$log")
  # The trainer inherits file 8, so the launch is locked for as long as it lives. It shares no pipe with the
  # connection, which could otherwise stall or end it.
  exec 8>"$launch/lock"
  if flock --nonblock 8 && [[ ! -e $launch/started ]]; then
    touch "$launch/started"
    (trap '' HUP && run_trainer "$launch" "$@") </dev/null >>"$log" 2>&1 &
  fi
  exec 8>&-

  flock --shared "$launch/lock" true &
  tail --follow --sleep-interval=0.2 "--pid=$!" "--bytes=+$((shown + 1))" "$log"
  [[ -s $launch/status ]] && exit "$(<"$launch/status")"
  echo "The trainer is gone and left no status, as after a restart of this worker. The same command resumes." >&2
  exit 1
}

stop() {
  local launch live=()
  shopt -s nullglob
  for launch in "$home"/launches/*; do
    flock --nonblock --shared "$launch/lock" true || live+=("$launch")
  done
  ((${#live[@]})) || echo "Nothing is training on this worker." >&2
  # All are marked first, or a launch that is waiting its turn would start when the trainer ends.
  for launch in "${live[@]}"; do touch "$launch/stop"; done
  # A launch that is waiting has no number yet, and a trainer may have ended meanwhile.
  for launch in "${live[@]}"; do { kill -TERM "$(cat "$launch/pid")" || true; } 2>/dev/null; done
  for launch in "${live[@]}"; do flock --shared "$launch/lock" true; done
}

mkdir -p "$home"
case ${1:-} in
  install) install ;;
  train) train "$@" ;;
  stop) stop ;;
  *)
    echo "Run launch/tpu.sh on your own machine; it calls this script." >&2
    exit 2
    ;;
esac
