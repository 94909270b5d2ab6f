#!/bin/bash
# Run this as root, beside job.nomad.hcl, on a machine that you can throw away:  bash repro.sh
# It has PIDs and a network of its own, but a Nomad client also changes the machine's cgroups.
if [ "$1" != inside ]; then
  if pgrep -x nomad >/dev/null; then echo "Nomad runs on this machine. Use another."; exit 2; fi
  exec unshare --pid --net --mount-proc --fork --kill-child bash "$0" inside
fi
if [ $$ != 1 ] || ! up=$(ip -o link show up) || [ "$up" ]; then
  echo "This kills processes and restores snapshots, so it runs only under its own unshare."; exit 2
fi
ip link set lo up
DIR=/tmp/repro CLIENT=http://127.0.0.1:5646 JOB=job.nomad.hcl
text=$(cat $JOB) && mkdir -p $DIR && mount -t tmpfs repro $DIR && cd $DIR || exit 2
echo "$text" >$JOB
unset "${!NOMAD_@}"
export DOCKER_HOST=unix:///dev/null/docker.sock NOMAD_CLI_SHOW_HINTS=0

# Each task notes its start, its parent, its signals and its end in truth.log.
cat >task.sh <<'END'
note() { echo "$(date +%T.%2N) $NAME $$ $*" >>/tmp/repro/truth.log; }
stop() { note "gets $1"; [ -e /tmp/repro/stubborn.$$ ] || { note ends; exit 130; }; }
NAME=$1; note "starts under $PPID"
for signal in INT QUIT TERM; do trap "stop SIG$signal" $signal; done
trap 'note ends; exit $(cat /tmp/repro/code)' USR1
while :; do sleep 0.1; done
END
cat >agent.hcl <<'END'
bind_addr            = "127.0.0.1"
disable_update_check = true
log_level            = "DEBUG"
advertise {
  http = "127.0.0.1"
  rpc  = "127.0.0.1"
  serf = "127.0.0.1"
}
consul {
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
}
END
nomad version | grep -q '^Nomad v1\.[0-6]\.' && NO_CGROUPS='no_cgroups = true'
cat >client.hcl <<END
ports { http = 5646 }
client {
  enabled           = true
  servers           = ["127.0.0.1"]
  network_interface = "lo"
  cpu_total_compute = 10000
  options = {
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault,cni,bridge"
    "driver.allowlist"     = "raw_exec"
  }
}
plugin "raw_exec" {
  config {
    enabled = true
    $NO_CGROUPS
  }
}
plugin "docker" {
  config { endpoint = "$DOCKER_HOST" }
}
END

step() { echo "== $(date +%T.%2N) $1"; }
await() { for _ in $(seq 300); do "$@" >/dev/null 2>&1 && return; sleep 0.2; done; echo "Gave up on: $*"; exit 3; }
field() { awk -v name="$1" -v n="$2" '$2 == name && $4 == "starts" { found = $n } END { print found }' truth.log; }
pid_of() { field "$1" 3; }
parent_of() { field "$1" 6; }
executors() { awk '$4 == "starts" { last[$2] = $6 } END { for (task in last) print last[task] }' truth.log; }
heard() { tail -n "+$1" client.log | grep -q 'allocation updates applied'; }
start_client() {
  local from=$(($(wc -l <client.log) + 1))
  nomad agent -config agent.hcl -config client.hcl -data-dir $DIR/client >>client.log 2>&1 &
  AGENT=$! && disown && await heard $from
}
kill_client() { kill -9 "$AGENT"; }
reboot_node() {
  local others=$(ps -e -o pid= | grep -vwE "1|$SERVER|$BASHPID")
  kill -STOP $others 2>/dev/null; kill -9 $others 2>/dev/null
}
take_pid() { echo $(($1 - 1)) >/proc/sys/kernel/ns_last_pid; sleep 3600 & STRANGERS+=" $!" && disown; echo 20000 >/proc/sys/kernel/ns_last_pid; }
is_ready() { nomad node status -quiet -filter 'Status == "ready"' | grep . && nomad job plan "$JOB" | grep 'successfully allocated'; }
allocation() { ALLOC=$(nomad job allocs -t '{{range .}}{{.ID}}{{end}}' a) && [ "$ALLOC" ]; }
place() {
  await is_ready
  nomad operator snapshot save unplaced.snap
  kill -STOP "$AGENT"
  nomad job run -detach "$JOB" && await allocation && nomad operator snapshot save pending.snap
  kill -CONT "$AGENT"
  await grep -q starts truth.log
}
show() {
  sleep 3
  step "What Nomad says"; nomad alloc status "$ALLOC" | sed -n '/^Client Status/p; /^Task "/p; /^Recent Events/,/^$/p'
  step "What the tasks did"; cat truth.log
  step "What still runs"; ps -e -o pid=,args= | grep '[t]ask.sh' || echo Nothing.
  for pid in $STRANGERS; do kill -0 "$pid" 2>/dev/null || echo "The stranger on PID $pid was killed."; done
}

touch client.log truth.log
nomad agent -config agent.hcl -server -bootstrap-expect 1 -data-dir $DIR/server >server.log 2>&1 &
SERVER=$! && disown && await nomad operator raft list-peers
start_client
