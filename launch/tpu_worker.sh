#!/usr/bin/env bash
# What tpu.sh runs on each worker: install, train FLAGS..., or stop.
set -euo pipefail

home=$HOME/exrec
cd "$home/source"

case ${1:-} in
  install)
    # The image's Python is older than this package needs, so uv fetches another.
    python3 -m pip install --quiet --user uv
    [[ -d $home/venv ]] || python3 -m uv venv --python 3.12 "$home/venv"
    python3 -m uv pip install --quiet --python "$home/venv" --reinstall-package exrec_jax '.[gcs]' 'jax[tpu]'
    ;;
  train)
    # Training outlives a dropped connection. The lock makes the next connection wait for it, not fight over the chips.
    trap '' HUP
    exec 9>"$home/train.lock"
    if ! flock --nonblock 9; then
      echo "An earlier run is still training on this worker. Waiting for it; its output is in $home/train.log." >&2
      flock 9
    fi
    status=0
    {
      echo "$BASHPID" >"$home/train.pid"
      exec "$home/venv/bin/exrec" "$@"
    } </dev/null 2>&1 | tee -p --append "$home/train.log" || status=$?
    rm -f "$home/train.pid"
    exit "$status"
    ;;
  stop)
    # A free lock means that the number in the file, if there is one, is no longer the trainer's.
    if flock --nonblock "$home/train.lock" true; then
      echo "Nothing is training on this worker." >&2
    else
      kill -TERM "$(cat "$home/train.pid")"
      flock "$home/train.lock" true
    fi
    ;;
  *)
    echo "Run launch/tpu.sh on your own machine; it calls this script." >&2
    exit 2
    ;;
esac
