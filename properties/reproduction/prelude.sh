#!/bin/bash
# Run this as root, beside job.nomad.hcl, on a machine that you can throw away:  bash repro.sh
# It has PIDs and a network of its own, but a Nomad client also changes the machine's cgroups.
# It leaves the client's log, the status and a process listing in a new folder here.
if [ "$1" != inside ]; then
  if pgrep -x nomad >/dev/null; then echo "Nomad runs on this machine. Use another."; exit 2; fi
  exec unshare --pid --net --mount-proc --fork --kill-child bash "$0" inside
fi
if [ $$ != 1 ] || ! up=$(ip -o link show up) || [ "$up" ]; then
  echo "This kills processes and restores snapshots, so it runs only under its own unshare."; exit 2
fi
ip link set lo up
DIR=/tmp/repro CLIENT=http://127.0.0.1:5646 JOB=job.nomad.hcl
text=$(cat $JOB) && OUT=$(mktemp -d evidence.XXXX) && cp $JOB "$OUT" || exit 2
exec 3>"$OUT/client.log" 4>"$OUT/alloc-status.txt" 5>"$OUT/ps.txt"
mkdir -p $DIR && mount -t tmpfs repro $DIR && cd $DIR || exit 2
echo "$text" >$JOB
unset "${!NOMAD_@}"
export DOCKER_HOST=unix:///dev/null/docker.sock NOMAD_CLI_SHOW_HINTS=0

# Each task notes its start, its parent, its signals and its end in truth.log.
mkdir -m 777 config tasks && touch client.log tasks/truth.log && chmod 666 tasks/truth.log
cat >tasks/task.sh <<'END'
note() { echo "$(date +%T) $NAME $$ $*" >>truth.log; }
stop() { note "gets $1"; [ -e "stubborn.$NAME" ] || { note ends; exit 130; }; }
NAME=$1; cd /tmp/repro/tasks; rm -f "exit.$NAME" "stubborn.$NAME"; note "starts under $PPID"
for signal in INT QUIT TERM; do trap "stop SIG$signal" $signal; done
for signal in HUP USR1 USR2; do trap "note gets SIG$signal" $signal; done
until [ -s "exit.$NAME" ]; do sleep 0.1; done
note ends; exit "$(cat "exit.$NAME")"
END
cat >offline.hcl <<'END'
@OFFLINE@
END
cat >server.hcl <<'END'
server {
  enabled           = true
  bootstrap_expect  = 1
  heartbeat_grace   = "1h"
  min_heartbeat_ttl = "1s"
}
END
nomad version | grep -q '^Nomad v1\.[0-6]\.' && NO_CGROUPS='no_cgroups = true'
cat >config/client.hcl <<END
log_level = "DEBUG"
ports { http = 5646 }
client {
  enabled = true
  servers = ["127.0.0.1"]
}
plugin "raw_exec" {
  config {
    enabled = true
    $NO_CGROUPS
  }
}
END

step() { echo "== $(date +%T) $1"; }
await() { for _ in $(seq 300); do "$@" >/dev/null 2>&1 && return; sleep 0.2; done; echo "Gave up on: $*"; cat client.log >&3; exit 3; }
field() { awk -v name="$1" -v n="$2" '$2 == name && $4 == "starts" { found = $n } END { print found }' tasks/truth.log; }
pid_of() { field "$1" 3; }
parent_of() { field "$1" 6; }
executors() { awk '$4 == "starts" { last[$2] = $6 } END { for (task in last) print last[task] }' tasks/truth.log; }
heard() { tail -n "+$1" client.log | grep -q 'allocation updates applied'; }
start_server() {
  nomad agent -config offline.hcl -config server.hcl -data-dir $DIR/server >server.log 2>&1 &
  SERVER=$! && disown && await nomad operator raft list-peers
}
start_client() {
  local from=$(($(wc -l <client.log) + 1))
  nomad agent -config offline.hcl -config config -data-dir $DIR/client >>client.log 2>&1 &
  AGENT=$! && disown && await heard $from
}
kill_client() { kill -9 "$AGENT"; }
skip_lines() { local n=$1; while ((n)) && read -r line; do [[ $line = *alloc_id=* ]] && ((n--)); done; }
kill_client_after() { tail -n 0 -f client.log | { skip_lines "$1"; kill_client; } & disown; sleep 0.5; }
reboot_node() {
  local others=$(ps -e -o pid= | grep -vwE "1|$SERVER|$BASHPID")
  kill -STOP $others 2>/dev/null; kill -9 $others 2>/dev/null
}
take_pid() { echo $(($1 - 1)) >/proc/sys/kernel/ns_last_pid; sleep 3600 & STRANGERS+=" $!" && disown; echo 20000 >/proc/sys/kernel/ns_last_pid; }
is_ready() { nomad node status -quiet -filter 'Status == "ready"' | grep . && nomad job plan "$JOB" | grep 'successfully allocated'; }
allocation() { ALLOC=$(nomad job allocs -t '{{range .}}{{.ID}}{{end}}' a) && [ "$ALLOC" ]; }
has_begun() { grep -q starts tasks/truth.log || ! kill -0 "$AGENT"; }
place() {
  await is_ready
  nomad operator snapshot save unplaced.snap >/dev/null
  kill -STOP "$AGENT"
  nomad job run -detach "$JOB" >/dev/null && await allocation && nomad operator snapshot save pending.snap >/dev/null
  kill -CONT "$AGENT"
  await has_begun
}
show() {
  sleep "$1"
  step "What the tasks did"; cat tasks/truth.log
  { echo '$ ps -ef | grep task.sh'; ps -efww | grep '[t]ask.sh'; echo '$'; } >&5
  step "What still runs"; ps -e -o pid=,args= | grep '[t]ask.sh' || echo Nothing.
  for pid in $STRANGERS; do kill -0 "$pid" 2>/dev/null || echo "The stranger on PID $pid was killed."; done
  kill -CONT "$SERVER"; nomad alloc status "$ALLOC" >status.txt 2>&1; cat status.txt >&4; cat client.log >&3
  step "What Nomad says"; sed -n '/^Client Status/p; /^Task "/p; /^Recent Events/,/^$/p' status.txt
}
