# A Docker engine of its own, which has no network and pulls nothing.
export DOCKER_HOST=unix:///run/docker-repro.sock
start_engine() {
  rm -f /run/docker.pid; echo '{}' >daemon.json
  dockerd --host $DOCKER_HOST --data-root $DIR/docker --config-file daemon.json --live-restore="$1" \
    --bridge none --iptables=false --exec-opt native.cgroupdriver=cgroupfs >>docker.log 2>&1 &
  ENGINE=$! && disown && await docker version
}
start_engine true && tar -C root -c . | docker import - 127.0.0.1:5000/busybox:1 >/dev/null || exit 2
cat >config/docker.hcl <<END
plugin "docker" {
  config {
    endpoint = "$DOCKER_HOST"
    gc { image = false }
  }
}
END
