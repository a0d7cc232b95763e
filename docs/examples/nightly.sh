#!/bin/bash
# Updates runs/current from latest.csv and forget.txt, has the server take up the new run, and deletes the old one.
# Copy it into the folder that holds those and serve.pid. It needs Linux, curl and jq.
set -euo pipefail
cd "$(dirname "$0")"
old=$(realpath runs/current)
new=$(date +%F-%H%M%S)

exrec update "$old" --out "runs/$new" --add latest.csv --forget-from forget.txt
ln -sfn "$new" runs/current
kill -HUP "$(cat serve.pid)"

id=$(jq -r .id runs/current/manifest.json)
for _ in {1..600}; do
  # /metrics names the run that is served, and needs no key.
  if curl -fsS http://127.0.0.1:8000/metrics | grep "^exrec_run_info{id=\"$id\"" > /dev/null; then
    rm -r "$old"
    exit 0
  fi
  sleep 1
done
ln -sfn "$old" runs/current
echo "The server did not take up runs/$new. See serve.log." >&2
exit 1
