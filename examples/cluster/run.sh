#!/usr/bin/env bash
# Runs a cluster of three on this machine until Ctrl-C.
#
#   examples/cluster/run.sh [WINNOW_BINARY [FOLDER]]
#
# Node N speaks Kafka on port 19N92 and HTTP on 18N92; its settings, data and
# log are in FOLDER/N. A node that is stopped can be started again with
# "winnow serve FOLDER/N/server.properties".
set -euo pipefail

winnow=${1:-bin/winnow}
mkdir -p "${2:-winnow-cluster}"
folder=$(cd "${2:-winnow-cluster}" && pwd)

pids=()
trap 'kill "${pids[@]}" 2>/dev/null || true; wait' EXIT
trap 'exit 0' INT TERM

for node in 1 2 3; do
  mkdir -p "$folder/$node"
  cat >"$folder/$node/server.properties" <<PROPERTIES
node.id=$node
process.roles=broker,controller
controller.quorum.voters=1@127.0.0.1:19193,2@127.0.0.1:19293,3@127.0.0.1:19393
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:19${node}92,CONTROLLER://127.0.0.1:19${node}93
http.listener=127.0.0.1:18${node}92
log.dirs=$folder/$node/data
default.replication.factor=3
min.insync.replicas=2
PROPERTIES
  "$winnow" serve "$folder/$node/server.properties" >"$folder/$node/winnow.log" 2>&1 &
  pids+=($!)
done

for node in 1 2 3; do
  until grep -qs "Winnow is ready" "$folder/$node/winnow.log"; do
    for other in 1 2 3; do
      if ! kill -0 "${pids[other - 1]}" 2>/dev/null; then
        echo "node $other did not start: $(tail -n 1 "$folder/$other/winnow.log")" >&2
        exit 1
      fi
    done
    sleep 0.1
  done
done

cat <<READY
Three nodes are running as processes ${pids[*]}. Ctrl-C stops them.
  --bootstrap-server 127.0.0.1:19192,127.0.0.1:19292,127.0.0.1:19392
  console: http://127.0.0.1:18192
  files:   $folder
READY
wait
